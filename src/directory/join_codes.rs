//! Finds the listings of one game by their join code.

use std::collections::BTreeSet;

use crate::mirror::ListingChange;
use crate::model::{Endpoint, JoinCode};

/// A set of (code, address) pairs. It is not a map because two listings can have the same code: a server that
/// has moved briefly has its code at both addresses, and very rarely two front ends generate the same code at
/// the same time.
#[derive(Default)]
pub(super) struct JoinCodeIndex(BTreeSet<(JoinCode, Endpoint)>);

impl JoinCodeIndex {
    pub(super) fn apply(&mut self, change: &ListingChange) {
        let [old, new] = change.details().map(|details| details.code_in_use());
        if old != new {
            if let Some(code) = old {
                self.0.remove(&(code, change.id.endpoint));
            }
            self.0.extend(new.map(|code| (code, change.id.endpoint)));
        }
    }

    pub(super) fn find(&self, code: JoinCode) -> Vec<Endpoint> {
        let holders = self.0.range((code, Endpoint::LOWEST)..=(code, Endpoint::HIGHEST));
        holders.map(|&(_, endpoint)| endpoint).collect()
    }
}

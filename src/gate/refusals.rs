//! The last refused write of each host, for an admin who is asked why a server is missing.

use quick_cache::sync::Cache;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Host, Ip, Refusal, Timestamp};

const HOSTS: usize = 16_384;

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct PastRefusal {
    pub at: Timestamp,
    pub code: &'static str,
    pub detail: String,
}

pub(crate) struct Refusals(Cache<Host, PastRefusal>);

impl Default for Refusals {
    fn default() -> Self {
        Self(Cache::new(HOSTS))
    }
}

impl Refusals {
    pub(crate) fn note(&self, ip: Ip, refusal: &Refusal, at: Timestamp) {
        self.0.insert(
            ip.host(),
            PastRefusal { at, code: refusal.code.into(), detail: refusal.detail.to_string() },
        );
    }

    pub(crate) fn last(&self, ip: Ip) -> Option<PastRefusal> {
        self.0.peek(&ip.host())
    }
}

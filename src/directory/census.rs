//! Running counts of the listed servers.

use std::collections::BTreeMap;

use strum::EnumCount;

use super::row::Row;
use crate::model::{Country, Protocol};

/// Of one game, or of all.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    servers: [u32; Protocol::COUNT],
    pub players: u64,
    /// Rises whenever the rows that are counted here change.
    pub revision: u64,
}

impl Counts {
    pub(super) fn none(revision: u64) -> Self {
        Self { revision, ..Self::default() }
    }

    pub(crate) fn servers(&self) -> u64 {
        self.servers.iter().copied().map(u64::from).sum()
    }

    pub(crate) fn servers_of(&self, protocol: Protocol) -> u64 {
        self.servers[protocol as usize].into()
    }

    pub(super) fn replace(&mut self, old: Option<&Row>, new: Option<&Row>, revision: u64) {
        if let Some(old) = old {
            self.servers[old.protocol as usize] -= 1;
            self.players -= u64::from(old.details.players());
        }
        if let Some(new) = new {
            self.servers[new.protocol as usize] += 1;
            self.players += u64::from(new.details.players());
        }
        self.revision = revision;
    }
}

/// The servers of all games, by what the tracker has found out about them.
#[derive(Clone, Default)]
pub(crate) struct Census {
    pub reachable: i64,
    pub unreachable: i64,
    /// Only the operator's database can add a key.
    pub countries: BTreeMap<Option<Country>, i64>,
}

impl Census {
    pub(super) fn replace(&mut self, old: Option<&Row>, new: Option<&Row>) {
        for (row, step) in [(old, -1), (new, 1)] {
            let Some(row) = row else { continue };
            match row.details.extras().reachable {
                Some(true) => self.reachable += step,
                Some(false) => self.unreachable += step,
                None => {}
            }
            *self.countries.entry(row.place.map(|place| place.country)).or_default() += step;
        }
    }
}

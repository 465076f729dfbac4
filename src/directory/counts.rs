//! Running counts of the listed servers.

use std::collections::BTreeMap;

use strum::EnumCount;

use super::row::Row;
use crate::model::{Country, Protocol, ServerDetails};

/// The server and player counts of one game, or of all games together.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ServerCounts {
    servers: [u32; Protocol::COUNT],
    pub players: u64,
    /// A number that increases whenever one of the counted rows changes. The cache uses it to detect that a
    /// list is out of date.
    pub revision: u64,
    /// Like `revision`, but it also increases when only a listing's large fields or its privacy change. Lists
    /// that include large fields are validated against this number.
    pub revision_with_large_fields: u64,
    /// The number of private listings. They are not included in `servers` or `players`.
    pub private: u64,
    /// The total size of the large fields of all listings, including private ones.
    pub large_bytes: usize,
}

impl ServerCounts {
    pub(super) fn none(revision: u64) -> Self {
        Self { revision, revision_with_large_fields: revision, ..Self::default() }
    }

    pub(crate) fn servers(&self) -> u64 {
        self.servers.iter().copied().map(u64::from).sum()
    }

    pub(crate) fn servers_of(&self, protocol: Protocol) -> u64 {
        self.servers[protocol as usize].into()
    }

    /// Returns whether a change from `old` to `new` affects what [`Self::count_listing`] counts.
    pub(super) fn are_changed_by([old, new]: [&ServerDetails; 2]) -> bool {
        old.large() != new.large() || old.is_private() != new.is_private()
    }

    pub(super) fn count_listing(&mut self, details: [&ServerDetails; 2], revision: u64) {
        let [was_private, is_private] = details.map(|it| u64::from(it.is_private()));
        let [old_bytes, new_bytes] = details.map(|it| it.large().bytes());
        self.private = self.private + is_private - was_private;
        self.large_bytes = self.large_bytes + new_bytes - old_bytes;
        self.revision_with_large_fields = revision;
    }

    pub(super) fn count_row(&mut self, old: Option<&Row>, new: Option<&Row>, revision: u64) {
        if let Some(old) = old {
            self.servers[old.protocol as usize] -= 1;
            self.players -= u64::from(old.details.players());
        }
        if let Some(new) = new {
            self.servers[new.protocol as usize] += 1;
            self.players += u64::from(new.details.players());
        }
        (self.revision, self.revision_with_large_fields) = (revision, revision);
    }
}

/// The number of servers in all games by reachability check result and by country, for the metrics.
#[derive(Clone, Default)]
pub(crate) struct CountryAndCheckCounts {
    pub reachable: i64,
    pub unreachable: i64,
    /// The number of servers in each country, with `None` for an unknown country. Entries are never removed,
    /// but the map is bounded because its keys come only from the operator's country database.
    pub countries: BTreeMap<Option<Country>, i64>,
}

impl CountryAndCheckCounts {
    pub(super) fn replace(&mut self, old: Option<&Row>, new: Option<&Row>) {
        for (row, step) in [(old, -1), (new, 1)] {
            let Some(row) = row else { continue };
            match row.details.reachable() {
                Some(true) => self.reachable += step,
                Some(false) => self.unreachable += step,
                None => {}
            }
            *self.countries.entry(row.location.map(|location| location.country)).or_default() +=
                step;
        }
    }
}

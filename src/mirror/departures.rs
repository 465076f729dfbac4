//! Remembers when each departed server was first seen, so that it keeps its age if it comes back.
//!
//! Every front end sees every removal, so each fills its own table, and a registration never has to ask the
//! store. The registry also saves the table in the store, for the front ends that start later.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Buf;
use parking_lot::Mutex;

use crate::model::{Listing, ListingId, PerShard, Shard, StableId, Timestamp, shrink};

/// The most servers that one shard of the table remembers. All 64 shards remember 114,688.
const MOST_IN_SHARD: usize = 1792;
/// The number of servers that a full shard drops at once, because choosing them takes a pass over the shard.
const DROPPED_AT_ONCE: usize = MOST_IN_SHARD / 8;

/// What a returning server is recognized by: its stable id or, if it has none, a hash of its game and address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ServerKey([u8; 16]);

impl ServerKey {
    fn new(ListingId { endpoint, game }: &ListingId, stable: Option<StableId>) -> Self {
        if let Some(StableId(bytes)) = stable {
            return Self(bytes);
        }
        let mut address = Vec::with_capacity(96);
        endpoint.write_prefixed(&mut address);
        address.extend(game.as_str().as_bytes());
        let hash = blake3::hash(&address);
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    fn shard(self) -> Shard {
        Shard::of_hash(self.0[0])
    }
}

#[derive(Clone, Copy)]
struct Departure {
    first_seen: Timestamp,
    left_at: Timestamp,
}

impl Departure {
    fn is_recent(self, now: Timestamp) -> bool {
        now - self.left_at <= Departures::KEPT_FOR
    }
}

#[derive(Default)]
struct ShardDepartures {
    servers: HashMap<ServerKey, Departure>,
    has_unsaved_changes: bool,
}

impl ShardDepartures {
    /// Adds a departure, unless a later one of the same server is known. If the shard is full, it first drops
    /// the servers that were listed for the shortest time. A flood of short-lived servers therefore cannot make
    /// it forget the established ones.
    fn insert(&mut self, key: ServerKey, departure: Departure) {
        if self.servers.len() >= MOST_IN_SHARD && !self.servers.contains_key(&key) {
            let mut ages: Vec<_> =
                self.servers.iter().map(|(&key, it)| (it.left_at - it.first_seen, key)).collect();
            let (youngest, ..) = ages.select_nth_unstable_by_key(DROPPED_AT_ONCE, |&(age, _)| age);
            youngest.iter().for_each(|(_, key)| _ = self.servers.remove(key));
            // Removals leave marks in the table, which would otherwise make it double its size.
            self.servers = std::mem::take(&mut self.servers).into_iter().collect();
        }
        let known = self.servers.entry(key).or_insert(departure);
        if known.left_at <= departure.left_at {
            *known = departure;
        }
    }
}

/// The servers that have left in the last 24 hours. The table is divided into shards by a hash of the server,
/// and not by its subnet, because a server with a stable id may come back at any address.
#[derive(Default)]
pub(crate) struct Departures(PerShard<Mutex<ShardDepartures>>);

impl Departures {
    pub(crate) const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

    pub(super) fn note(&self, listing: &Listing, now: Timestamp) {
        let key = ServerKey::new(&listing.id, listing.stable_id());
        let mut shard = self.0[key.shard()].lock();
        shard.insert(key, Departure { first_seen: listing.first_seen(), left_at: now });
        shard.has_unsaved_changes = true;
    }

    /// Returns when the server was first seen, if it has left within [`Self::KEPT_FOR`].
    pub(crate) fn first_seen(
        &self,
        id: &ListingId,
        stable: Option<StableId>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let key = ServerKey::new(id, stable);
        let departure = *self.0[key.shard()].lock().servers.get(&key)?;
        departure.is_recent(now).then_some(departure.first_seen)
    }

    /// Drops the shard's servers that left too long ago, and frees their memory.
    pub(crate) fn prune(&self, shard: Shard, now: Timestamp) {
        let servers = &mut self.0[shard].lock().servers;
        servers.retain(|_, departure| departure.is_recent(now));
        shrink(servers);
    }

    /// Encodes the shard and marks it as saved, or returns `None` if it has not changed since it was last saved.
    /// Each server takes 32 bytes: its key, and its two times in big-endian order.
    pub(crate) fn take_unsaved(&self, shard: Shard) -> Option<Vec<u8>> {
        let mut shard = self.0[shard].lock();
        if !std::mem::take(&mut shard.has_unsaved_changes) {
            return None;
        }
        let mut bytes = Vec::with_capacity(32 * shard.servers.len());
        for (key, Departure { first_seen, left_at }) in &shard.servers {
            bytes.extend(key.0);
            bytes.extend([first_seen.0.to_be_bytes(), left_at.0.to_be_bytes()].as_flattened());
        }
        Some(bytes)
    }

    pub(crate) fn mark_unsaved(&self, shard: Shard) {
        self.0[shard].lock().has_unsaved_changes = true;
    }

    /// Adds the servers in `bytes`, which [`Self::take_unsaved`] encoded on this front end or another.
    pub(crate) fn merge(&self, bytes: &[u8]) {
        for entry in bytes.as_chunks::<32>().0 {
            let mut entry = &entry[..];
            let key = ServerKey(entry.get_u128().to_be_bytes());
            let (first_seen, left_at) = (Timestamp(entry.get_u64()), Timestamp(entry.get_u64()));
            self.0[key.shard()].lock().insert(key, Departure { first_seen, left_at });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Patch;
    use crate::testing::{listing, server};

    #[test]
    fn a_server_is_known_by_its_id_or_else_its_address_for_24_hours() {
        let (departures, id, left_at) =
            (Departures::default(), Some(StableId([7; 16])), Timestamp(5000));
        let plain = listing("game", "192.0.2.1:1");
        let details =
            Patch { id, first_seen: Some(Timestamp(9)), ..Patch::default() }.into_details();
        departures.note(&plain, left_at);
        departures.note(&Listing { details, ..listing("game", "192.0.2.2:1") }, left_at);

        let restarted = Departures::default();
        Shard::all()
            .filter_map(|shard| departures.take_unsaved(shard))
            .for_each(|it| restarted.merge(&it));
        let last_moment = left_at + Duration::from_secs(24 * 3600);
        let find =
            |game, address, id| restarted.first_seen(&server(game, address), id, last_moment);
        assert_eq!(find("game", "192.0.2.1:1", None), Some(plain.registered_at));
        assert_eq!(find("game", "198.51.100.1:9", id), Some(Timestamp(9)));
        assert_eq!(
            [find("other", "192.0.2.1:1", None), find("game", "192.0.2.2:1", None)],
            [None; 2]
        );

        let too_late = last_moment + Duration::from_millis(1);
        assert_eq!(restarted.first_seen(&plain.id, None, too_late), None);
        Shard::all().for_each(|shard| restarted.prune(shard, too_late));
        assert!(restarted.0.iter().all(|shard| shard.lock().servers.is_empty()));
    }

    #[test]
    fn a_flood_fills_a_bounded_table_and_displaces_no_established_server() {
        let (departures, now) = (Departures::default(), Timestamp(1_000_000));
        let leave = |number: u64, registered_at| {
            let id = Some(StableId(u128::from(number).to_be_bytes()));
            let details = Patch { id, ..Patch::default() }.into_details();
            let listing = Listing { details, registered_at, ..listing("game", "192.0.2.1:1") };
            departures.note(&listing, now);
            listing
        };
        // All these ids begin with a zero byte, so they are in the first shard.
        let established: Vec<_> = (0..1000).map(|number| leave(number, Timestamp(1))).collect();
        for number in 1000..20_000 {
            leave(number, Timestamp(999_000));
            assert!(departures.0[Shard::FIRST].lock().servers.len() <= 114_688 / Shard::COUNT);
        }
        assert!(
            established
                .iter()
                .all(|it| departures.first_seen(&it.id, it.stable_id(), now).is_some())
        );
    }
}

//! Works out when a registering server was first seen, and saves the ages of departed servers in the store, so
//! that they survive the restarts of front ends too.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Registry;
use super::replacing::EarlierListings;
use crate::model::{Listing, ListingId, Shard, StableId, Timestamp};

const SAVE_INTERVAL: Duration = Duration::from_secs(10);

impl Registry {
    /// Returns when the server was first seen, if it is listed or has left within the last 24 hours. It is
    /// recognized by its stable id or, if it has none, by its address. `known` is the listing at its address.
    pub(super) fn first_seen(
        &self,
        id: &ListingId,
        stable: Option<StableId>,
        known: Option<&Listing>,
        earlier: &EarlierListings,
    ) -> Option<Timestamp> {
        let here = known.filter(|known| known.stable_id() == stable).map(Listing::first_seen);
        let departed =
            || self.mirror.records.departures.first_seen(id, stable, self.mirror.clock.now());
        here.or_else(|| earlier.first_seen()).or_else(departed)
    }

    /// Adds the departed servers that the store has to this front end's table. Returns false if some could not
    /// be read.
    pub(crate) async fn load_departures(&self) -> bool {
        let load = async |shard| {
            let bytes = self.store.load_departures(shard).await;
            bytes.map(|bytes| self.mirror.records.departures.merge(&bytes)).is_ok()
        };
        join_all(Shard::all().map(load)).await.into_iter().all(|is_loaded| is_loaded)
    }

    /// Saves the changed shards of the table. Every front end has the same departures, so each shard is saved
    /// only by its lease holder.
    pub(crate) async fn save_departures(&self) {
        let departures = &self.mirror.records.departures;
        for shard in Shard::all().filter(|&shard| self.store.holds_lease(shard)) {
            if let Some(bytes) = departures.take_unsaved(shard)
                && self.store.save_departures(shard, bytes).await.is_err()
            {
                return departures.mark_unsaved(shard);
            }
        }
    }

    /// Runs forever, dropping old departures and saving new ones.
    pub(crate) async fn keep_departures(&self) -> anyhow::Result<()> {
        // When this front end started, the others may have had departures that they had not saved yet. It
        // therefore reads the store again in each of its first two rounds, before it saves.
        let mut loads_left = 2u8;
        loop {
            sleep(SAVE_INTERVAL).await;
            if loads_left > 0 {
                if !self.load_departures().await {
                    continue;
                }
                loads_left -= 1;
            }
            for shard in Shard::all() {
                self.mirror.records.departures.prune(shard, self.mirror.clock.now());
                tokio::task::yield_now().await;
            }
            self.save_departures().await;
        }
    }
}

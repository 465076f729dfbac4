//! The store that needs no set-up: servers in memory, saved on a clean shutdown.

mod archive;
mod disk;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod occupancy;
mod saved;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use self::disk::Disk;
pub(crate) use self::disk::peek;
use self::occupancy::Occupancy;
use self::saved::Saved;
use super::{FrontEnd, Proof, Store, Target, Update, WriteError, codec};
use crate::metrics::{Departure, Metrics};
use crate::mirror::{Entry, Mirror, ShardEvent};
use crate::model::{
    Extras, History, Host, KeyHash, Keys, Listing, Moment, Patch, PerShard, Quotas, Secret,
    ServerId, Shard,
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// The shard's writes wait while these are removed.
const EXPIRIES_AT_ONCE: usize = 1024;

pub(super) struct EmbeddedStore {
    /// There is no other copy of the listings, so a ping that renews one in the mirror is done.
    mirror: Arc<Mirror>,
    /// A write holds its shard's lock from its first read to its last change.
    occupancy: PerShard<Mutex<Occupancy>>,
    disk: Arc<Mutex<Disk>>,
    secret: watch::Sender<Secret>,
    own: FrontEnd,
    metrics: Arc<Metrics>,
}

impl EmbeddedStore {
    pub(super) fn open(
        data_dir: &Path,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let path = data_dir.join(disk::NAME);
        let open = || {
            let (disk, secret) = Disk::open(data_dir)?;
            let secret = watch::Sender::new(secret);
            let disk = Arc::new(disk.into());
            let own = FrontEnd::this_one(&mirror);
            let store = Self { mirror, occupancy: PerShard::default(), disk, secret, own, metrics };
            store.disk.lock().take_servers(|saved| store.restore(saved))?;
            for shard in Shard::all() {
                store.mirror.advance(shard, ShardEvent::CaughtUp);
            }
            anyhow::Ok(store)
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    fn sweep(&self, shard: Shard) {
        let now = self.mirror.clock.moment();
        loop {
            let overdue = self.mirror.records.overdue(shard, now, EXPIRIES_AT_ONCE);
            if overdue.is_empty() {
                return;
            }
            let mut occupancy = self.occupancy[shard].lock();
            let mut editor = self.mirror.records.edit(shard);
            for id in overdue {
                if editor.remove_if(&id, |entry| entry.deadline <= now) {
                    occupancy.remove(&id);
                    self.metrics.removed[Departure::Expired].inc();
                    self.mirror.note_removal(&id, Departure::Expired.into());
                }
            }
        }
    }

    fn lock(&self, id: &ServerId) -> MutexGuard<'_, Occupancy> {
        self.occupancy[Shard::of(id.endpoint.ip)].lock()
    }

    /// The target's entry, if the proof gives a right to it.
    fn authorize(
        &self,
        target: &Target,
        new_key: Option<KeyHash>,
        now: Moment,
    ) -> Result<Entry, WriteError> {
        let entry = self.mirror.records.get(&target.id);
        let entry = entry.filter(|entry| entry.deadline > now).ok_or(WriteError::NotRegistered)?;
        let proven = match target.proof {
            Proof::Key(key) => entry.keys.is_some_and(|keys| {
                keys.current == key || (keys.previous == key && Some(keys.current) == new_key)
            }),
            Proof::Registration(registration) => entry.listing.registration == registration,
            Proof::Address => entry.keys.is_none(),
        };
        (proven && entry.listing.protocol == target.protocol)
            .then_some(entry)
            .ok_or(WriteError::NotYours)
    }

    fn put(&self, listing: &Listing, keys: Option<Keys>, deadline: Moment) {
        // It lives to the end, so that the directory hears of a listing that has its keys.
        let mut editor = self.mirror.records.edit_shard_of(&listing.id);
        editor.upsert(listing.clone(), Some(deadline));
        self.mirror.records.set_keys(&listing.id, keys);
    }

    fn save(&self, shard: Shard) -> Vec<u8> {
        let _writes = self.occupancy[shard].lock();
        let now = self.mirror.clock.moment();
        let mut bytes = Vec::new();
        for Entry { listing, deadline, keys, .. } in self.mirror.records.entries(shard) {
            Saved { listing, keys, left: deadline - now }.write(&mut bytes);
        }
        bytes
    }

    /// A damaged server is left out, and registers again. Only its own listing is at stake.
    fn restore(&self, mut bytes: &[u8]) {
        let now = self.mirror.clock.moment();
        while !bytes.is_empty() {
            let saved = Saved::read(&mut bytes).and_then(|saved| {
                let is_new = self.mirror.records.get(&saved.listing.id).is_none();
                is_new.then_some(saved).ok_or(saved::ONE)
            });
            match saved {
                Ok(Saved { listing, keys, left }) => {
                    self.lock(&listing.id).add(&listing.id);
                    self.put(&listing, keys, now + left.min(listing.ttl()));
                }
                Err(what) => self.metrics.report_damage(what),
            }
        }
    }
}

/// What `held` becomes when its own key registers again.
fn renewed(held: Listing, mut offered: Listing) -> Listing {
    let findings = held.details.extras().findings();
    if findings != Extras::default() {
        offered.details = offered.details.with_extras(|own| *own = findings.patched(own.clone()));
    }
    if offered.stable_id() == held.stable_id() {
        offered.registered_at = held.registered_at;
    }
    Listing { id: held.id, registration: held.registration, ..offered }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn register(
        &self,
        mut listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError> {
        let mut occupancy = self.lock(&listing.id);
        let now = self.mirror.clock.moment();
        let mut keys = key.map(Keys::new);
        match self.mirror.records.get(&listing.id) {
            Some(Entry { listing: holder, deadline, keys: held, .. }) if deadline > now => {
                if holder.protocol == listing.protocol && held.map(|keys| keys.current) == key {
                    (listing, keys) = (renewed(holder, listing), held);
                } else if listing.stable_id().is_some() && holder.stable_id() == listing.stable_id()
                {
                    keys = keys.or(held);
                } else {
                    return Err(WriteError::AddressTaken { holder, expires_in: deadline - now });
                }
            }
            // Expired but not yet swept: the new listing takes its place in the quotas.
            Some(_) => {}
            None => {
                occupancy.check(&listing.id, quotas).map_err(WriteError::Quota)?;
                listing.id.game =
                    codec::shared(listing.id.game.as_str()).unwrap_or(listing.id.game);
                occupancy.add(&listing.id);
            }
        }
        self.put(&listing, keys, now + listing.ttl());
        Ok(listing)
    }

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, WriteError> {
        let _writes = self.lock(&target.id);
        let now = self.mirror.clock.moment();
        let Entry { mut listing, keys, .. } = self.authorize(target, update.new_key, now)?;
        if let Some((keys, new_key)) = keys.zip(update.new_key)
            && new_key != keys.current
        {
            let keys = Keys { current: new_key, previous: keys.current };
            self.mirror.records.set_keys(&listing.id, Some(keys));
        }
        // Most heartbeats change nothing, and then need no editor.
        if update.ttl_ms == Some(listing.ttl_ms) && update.patch == Patch::default() {
            self.mirror.records.extend(&listing.id, now + listing.ttl());
            return Ok(listing);
        }
        listing.details = listing.details.patched(update.patch);
        listing.ttl_ms = update.ttl_ms.unwrap_or(listing.ttl_ms);
        self.mirror
            .records
            .edit_shard_of(&listing.id)
            .upsert(listing.clone(), update.ttl_ms.map(|_| now + listing.ttl()));
        Ok(listing)
    }

    async fn remove(&self, target: &Target) -> Result<(), WriteError> {
        let mut occupancy = self.lock(&target.id);
        self.authorize(target, None, self.mirror.clock.moment())?;
        occupancy.remove(&target.id);
        self.mirror.records.edit_shard_of(&target.id).remove_if(&target.id, |_| true);
        Ok(())
    }

    async fn broadcast(&self, _: &[u8]) -> Result<(), WriteError> {
        Ok(())
    }

    async fn broadcasts(&self, _: &mut String) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn tends(&self, _: Shard) -> bool {
        true
    }

    fn secret(&self) -> watch::Receiver<Secret> {
        self.secret.subscribe()
    }

    async fn history(&self, _: Host) -> History {
        History::default()
    }

    async fn front_ends(&self) -> Vec<FrontEnd> {
        vec![self.own.clone()]
    }

    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    async fn run(self: Arc<Self>) -> anyhow::Error {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            // This store's clock is the system's, which may be corrected at any time.
            self.mirror.clock.follow(SystemTime::now().into());
            for shard in Shard::all() {
                self.sweep(shard);
                tokio::task::yield_now().await;
            }
        }
    }

    async fn close(&self) -> anyhow::Result<()> {
        self.disk.lock().save_servers(|shard| self.save(shard)).context("cannot save the servers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Unobserved, listing};

    #[tokio::test]
    async fn the_key_of_an_expired_listing_has_no_hold_on_the_one_that_replaces_it_unswept() {
        let (directory, mirror) =
            (tempfile::tempdir().unwrap(), Arc::new(Mirror::new(Arc::new(Unobserved))));
        let metrics = Metrics::new().unwrap().into();
        let store = EmbeddedStore::open(directory.path(), mirror.clone(), metrics).unwrap();
        let (server, old_key) = (listing("game", "192.0.2.1:1"), KeyHash::of(b"old"));
        let target = |proof| Target { id: server.id.clone(), protocol: server.protocol, proof };
        for new_key in [Some(KeyHash::of(b"new")), None] {
            store.register(server.clone(), Some(old_key), Quotas::UNLIMITED).await.unwrap();
            mirror.records.age(2 * server.ttl());
            store.register(server.clone(), new_key, Quotas::UNLIMITED).await.unwrap();
            assert_eq!(store.remove(&target(Proof::Key(old_key))).await, Err(WriteError::NotYours));
            let proof = new_key.map_or(Proof::Address, Proof::Key);
            assert_eq!(store.remove(&target(proof)).await, Ok(()));
        }
    }
}

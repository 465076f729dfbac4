//! The default store, which needs no Redis. It keeps the servers in memory, and saves their changes to the
//! data directory.
//!
//! A write checks the quotas (`quota_counts`), changes the mirror, and marks the server as unsaved. Four
//! times a second, `saving` passes the unsaved servers to `log_writer`, which encodes them (`log_entry`) and
//! appends them to a file (`log_file`). Moderation's items and the secret are kept in a redb database instead
//! (`database_file`, `tables` and `moderation`). `departure_files` saves the ages of departed servers, and
//! `cooldowns` is kept only in memory.

mod cooldowns;
mod database_file;
mod departure_files;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
pub(super) mod log_entry;
pub(super) mod log_file;
mod log_writer;
mod moderation;
mod quota_counts;
mod saving;
pub(super) mod tables;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use self::cooldowns::Cooldowns;
use self::database_file::DatabaseFile;
pub(crate) use self::database_file::peek;
use self::departure_files::DepartureFiles;
use self::log_writer::{ChangedServer, ChangedServers, LogWriter};
use self::moderation::EmbeddedModerationStore;
use self::quota_counts::QuotaCounts;
use super::{
    FrontEndInfo, FrontEnds, ListingUpdate, ModerationStore, Store, WriteError, WriteTarget, codec,
};
use crate::metrics::{FaultKind, Metrics, RemovalReason};
use crate::mirror::{Mirror, Record, ShardEvent};
use crate::model::{
    Host, HostIncidents, KeyHash, KeyHashes, Listing, ListingId, MonotonicTime, PerShard, Quota,
    Quotas, RandomId, SeatChange, Secret, Shard, Timestamp, settle_seats,
};
use crate::scheduler::{TaskSupervisor, cooperatively};

const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// The most expired listings that one scan collects. A scan holds the lock that the shard's pings need, so it
/// has to be short.
const EXPIRIES_AT_ONCE: usize = 1024;

pub(super) struct EmbeddedStore {
    /// The mirror is this store's only copy of the listings in memory, so a ping that renews a listing there
    /// needs no further write.
    mirror: Arc<Mirror>,
    /// One lock for each shard. A write holds it from its first read to its last change, which makes the
    /// write atomic.
    writes: PerShard<Mutex<ShardWrites>>,
    log_writer: Mutex<LogWriter>,
    disk: Arc<Mutex<DatabaseFile>>,
    secret: watch::Sender<Secret>,
    departure_files: DepartureFiles,
    cooldowns: Mutex<Cooldowns>,
    own: FrontEndInfo,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct ShardWrites {
    quota_counts: QuotaCounts,
    /// The servers that have changed since the last save. The next save fills in their `current` records.
    unsaved: ChangedServers,
}

impl ShardWrites {
    fn note_unsaved(&mut self, id: &ListingId, before: Option<Record>) {
        let changed = || ChangedServer { saved: before.map(Box::new), current: None };
        self.unsaved.entry(id.clone()).or_insert_with(changed);
    }
}

impl EmbeddedStore {
    pub(super) fn open(
        data_dir: &Path,
        own: FrontEndInfo,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let (disk, secret) = DatabaseFile::open(data_dir).with_context(|| {
            format!("cannot open {}", data_dir.join(database_file::NAME).display())
        })?;
        let store = Self {
            writes: PerShard::default(),
            log_writer: LogWriter::new(data_dir).into(),
            disk: Arc::new(disk.into()),
            secret: watch::Sender::new(secret),
            departure_files: DepartureFiles::new(data_dir),
            cooldowns: Mutex::default(),
            own,
            mirror,
            metrics,
        };
        store
            .read_servers(data_dir)
            .with_context(|| format!("cannot read the saved servers in {}", data_dir.display()))?;
        for shard in Shard::all() {
            store.mirror.apply_shard_event(shard, ShardEvent::CaughtUp);
        }
        Ok(store)
    }

    /// Removes expired listings from every shard, once every [`SWEEP_INTERVAL`]. It never returns.
    async fn keep_expiring(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            // This store takes its dates from the system clock, which can be adjusted at any time, so read it
            // again.
            self.mirror.clock.follow(SystemTime::now().into());
            for shard in Shard::all() {
                self.sweep(shard).await;
            }
        }
    }

    async fn sweep(&self, shard: Shard) {
        let now = self.mirror.clock.monotonic_now();
        loop {
            let overdue =
                cooperatively(|| self.mirror.records.overdue(shard, now, EXPIRIES_AT_ONCE)).await;
            if overdue.is_empty() {
                return;
            }
            for id in overdue {
                cooperatively(|| self.expire(&id, now)).await;
            }
        }
    }

    /// Removes the listing, unless it was renewed after the scan found that it had expired.
    fn expire(&self, id: &ListingId, now: MonotonicTime) {
        if self.remove_if(&mut self.lock(id), id, |entry| entry.deadline <= now) {
            self.metrics.removed[RemovalReason::Expired].inc();
            self.mirror.note_removal(id, RemovalReason::Expired.into(), None);
        }
    }

    fn remove_if(
        &self,
        writes: &mut ShardWrites,
        id: &ListingId,
        condition: impl FnOnce(&Record) -> bool,
    ) -> bool {
        let Some(removed) = self.mirror.records.edit_shard_of(id).remove_if(id, condition) else {
            return false;
        };
        writes.quota_counts.remove(id);
        writes.note_unsaved(id, Some(removed));
        true
    }

    fn lock(&self, id: &ListingId) -> MutexGuard<'_, ShardWrites> {
        self.writes[Shard::of(id.endpoint.ip)].lock()
    }

    /// Returns the target's record if it has not expired and the target's proof authorizes the write.
    fn authorize(
        &self,
        target: &WriteTarget,
        new_key: Option<KeyHash>,
        now: MonotonicTime,
    ) -> Result<Record, WriteError> {
        let entry = self.mirror.records.get(&target.id);
        let entry = entry.filter(|entry| entry.deadline > now).ok_or(WriteError::NotRegistered)?;
        target.owns(&entry, new_key).then_some(entry).ok_or(WriteError::NotYours)
    }
}

/// Returns the listing to store when a server registers again with the same key. It is `offered`, with the
/// registration id and tracker fields of `held`, and with the dates of `held` if the stable id is unchanged.
fn renewed(held: Listing, mut offered: Listing, now: Timestamp) -> Listing {
    offered.details =
        settle_seats(&held.details, offered.details.with_tracker_fields_of(&held.details), now);
    if offered.stable_id() == held.stable_id() {
        offered.registered_at = held.registered_at;
        offered.details = offered.details.with_first_seen(held.details.first_seen());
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
        let mut writes = self.lock(&listing.id);
        let (records, now) = (&self.mirror.records, self.mirror.clock.monotonic_now());
        let (before, mut keys) = (records.get(&listing.id), key.map(KeyHashes::new));
        match before.clone() {
            Some(Record { listing: holder, deadline, keys: held }) if deadline > now => {
                let loses_account =
                    holder.details.account().is_some() && listing.details.account().is_none();
                if holder.protocol == listing.protocol && held.map(|keys| keys.current) == key {
                    (listing, keys) = (renewed(holder, listing, self.mirror.clock.now()), held);
                } else if listing.details.has_same_owner(&holder.details) {
                    keys = keys.or(held);
                } else {
                    return Err(WriteError::AddressTaken { holder, expires_in: deadline - now });
                }
                // A server that gives up its account starts to count against `servers_per_ip`.
                if loses_account
                    && writes.quota_counts.check(&listing.id, quotas) == Err(Quota::ServersPerIp)
                {
                    return Err(WriteError::Quota(Quota::ServersPerIp));
                }
            }
            // The old listing has expired but has not been removed yet. It is still counted in the quotas, so
            // the new listing reuses that count.
            Some(_) => {}
            None => {
                writes.quota_counts.check(&listing.id, quotas).map_err(WriteError::Quota)?;
                listing.id.game =
                    codec::shared(listing.id.game.as_str()).unwrap_or(listing.id.game);
                writes.quota_counts.add(&listing.id);
            }
        }
        writes.note_unsaved(&listing.id, before);
        records.edit_shard_of(&listing.id).upsert(listing.clone(), keys, Some(now + listing.ttl()));
        Ok(listing)
    }

    async fn update(
        &self,
        target: &WriteTarget,
        update: ListingUpdate,
    ) -> Result<Listing, WriteError> {
        let mut writes = self.lock(&target.id);
        let (records, now) = (&self.mirror.records, self.mirror.clock.monotonic_now());
        let before = self.authorize(target, update.new_key, now)?;
        // Extending the deadline needs neither the mirror's shard editor nor a save to disk.
        if update.only_renews(&before.listing) {
            records.extend(&target.id, now + before.listing.ttl());
            return Ok(before.listing);
        }
        let renews = update.ttl_ms.is_some();
        let Record { listing, keys, .. } = update.apply(&before, self.mirror.clock.now());
        writes.note_unsaved(&listing.id, Some(before));
        let deadline = renews.then(|| now + listing.ttl());
        records.edit_shard_of(&listing.id).upsert(listing.clone(), keys, deadline);
        Ok(listing)
    }

    async fn remove(&self, target: &WriteTarget) -> Result<(), WriteError> {
        // A ban may remove thousands of listings in a row, and a removal never awaits. `cooperatively` makes
        // the task yield regularly, so that it does not block the async worker.
        cooperatively(|| {
            let mut writes = self.lock(&target.id);
            self.authorize(target, None, self.mirror.clock.monotonic_now())?;
            self.remove_if(&mut writes, &target.id, |_| true);
            Ok(())
        })
        .await
    }

    async fn change_seats(
        &self,
        target: &WriteTarget,
        change: SeatChange,
    ) -> Result<Listing, WriteError> {
        let (mut writes, clock) = (self.lock(&target.id), &self.mirror.clock);
        let before = self.authorize(target, None, clock.monotonic_now())?;
        let details =
            change.apply(&before.listing.details, clock.now()).ok_or(WriteError::NoSeats)?;
        let (listing, keys) = (Listing { details, ..before.listing.clone() }, before.keys);
        writes.note_unsaved(&listing.id, Some(before));
        self.mirror.records.edit_shard_of(&listing.id).upsert(listing.clone(), keys, None);
        Ok(listing)
    }

    async fn start_cooldown(&self, number: u64, length: Duration) -> Result<bool, WriteError> {
        Ok(self.cooldowns.lock().start(number, length, self.mirror.clock.monotonic_now()))
    }

    async fn broadcast(&self, _: &[u8]) -> Result<(), WriteError> {
        Ok(())
    }

    async fn broadcasts(&self, _: &mut String) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn moderation(&self) -> Arc<dyn ModerationStore> {
        Arc::new(EmbeddedModerationStore { disk: self.disk.clone(), metrics: self.metrics.clone() })
    }

    fn holds_lease(&self, _: Shard) -> bool {
        true
    }

    fn secret(&self) -> watch::Receiver<Secret> {
        self.secret.subscribe()
    }

    async fn incidents(&self, _: Host) -> HostIncidents {
        HostIncidents::default()
    }

    async fn save_departures(&self, shard: Shard, bytes: Vec<u8>) -> Result<(), WriteError> {
        self.departure_files.write(shard, bytes).await.map_err(|error| {
            tracing::error!("cannot save the ages of departed servers: {error}");
            self.metrics.faults[FaultKind::Disk].inc();
            WriteError::Unavailable
        })
    }

    async fn load_departures(&self, shard: Shard) -> Result<Vec<u8>, WriteError> {
        self.departure_files.read(shard).await.map_err(|error| {
            tracing::error!("cannot read the ages of departed servers: {error}");
            self.metrics.faults[FaultKind::Disk].inc();
            WriteError::Unavailable
        })
    }

    fn front_end_id(&self) -> &RandomId {
        &self.own.id
    }

    async fn front_ends(&self) -> FrontEnds {
        FrontEnds { running: vec![self.own.clone()], silent: Vec::new() }
    }

    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    async fn run(self: Arc<Self>) -> anyhow::Error {
        let mut tasks = TaskSupervisor::default();
        tasks.start("the expiry of servers", self.clone().keep_expiring());
        tasks.start("the saving of servers", self.keep_saving());
        tasks.failure().await
    }

    async fn close(&self) -> anyhow::Result<()> {
        self.save(usize::MAX).context("cannot save the servers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::OwnershipProof;
    use crate::testing::{NoObserver, listing};

    #[tokio::test]
    async fn the_key_of_an_expired_listing_has_no_hold_on_the_one_that_replaces_it_unswept() {
        let (directory, mirror) =
            (tempfile::tempdir().unwrap(), Arc::new(Mirror::new(Arc::new(NoObserver))));
        let metrics = Metrics::new().unwrap().into();
        let store = EmbeddedStore::open(
            directory.path(),
            FrontEndInfo::this_one(&mirror, Vec::new()),
            mirror.clone(),
            metrics,
        )
        .unwrap();
        let (server, old_key) = (listing("game", "192.0.2.1:1"), KeyHash::of(b"old"));
        let target =
            |proof| WriteTarget { id: server.id.clone(), protocol: server.protocol, proof };
        for new_key in [Some(KeyHash::of(b"new")), None] {
            store.register(server.clone(), Some(old_key), Quotas::UNLIMITED).await.unwrap();
            mirror.records.age(2 * server.ttl());
            store.register(server.clone(), new_key, Quotas::UNLIMITED).await.unwrap();
            assert_eq!(
                store.remove(&target(OwnershipProof::Key(old_key))).await,
                Err(WriteError::NotYours)
            );
            let proof = new_key.map_or(OwnershipProof::Address, OwnershipProof::Key);
            assert_eq!(store.remove(&target(proof)).await, Ok(()));
        }
    }
}

//! The store that needs no set-up: servers in memory, saved on a clean shutdown.

mod disk;
mod holdings;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use bytes::Buf;
use parking_lot::{Mutex, MutexGuard};

use self::disk::Disk;
use self::holdings::Holdings;
use super::codec::{self, Keys};
use super::roster::Entry;
use super::shard::PerShard;
use super::{
    CommitError, FrontEnd, Ledger, Mirror, Proof, Shard, Store, Target, Update, WriteError,
};
use crate::metrics::{Departure, Metrics};
use crate::model::{KeyHash, Listing, Quotas, ServerId, Timestamp};

const SWEEP_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct EmbeddedStore {
    /// Its roster is the record of the listings, so a ping renews one without coming here.
    mirror: Arc<Mirror>,
    /// A write holds its shard's lock from its first read to its last change.
    holdings: PerShard<Mutex<Holdings>>,
    /// Locked for the whole of a commit.
    disk: Arc<Mutex<Disk>>,
    own: FrontEnd,
    metrics: Arc<Metrics>,
}

impl EmbeddedStore {
    pub(super) fn open(
        data_dir: &Path,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let path = data_dir.join("store.redb");
        let open = || {
            std::fs::create_dir_all(data_dir)?;
            let (disk, secret) = Disk::open(&path)?;
            mirror.ledger.send_replace(disk.load_ledger()?.into());
            let disk = Arc::new(disk.into());
            let own = FrontEnd::this_one(&mirror);
            let store = Self { mirror, holdings: PerShard::default(), disk, own, metrics };
            store.disk.lock().take_servers(|saved| store.restore(saved))?;
            store.mirror.secret.send_replace(secret);
            store.mirror.loaded.send_replace(true);
            anyhow::Ok(store)
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    fn sweep(&self, shard: Shard) {
        let now = self.mirror.clock.now();
        for id in self.mirror.roster.overdue(shard, now, usize::MAX) {
            let mut holdings = self.lock(&id);
            if self.mirror.roster.remove_if(&id, |entry| entry.deadline <= now) {
                holdings.remove(&id);
                self.metrics.removed[Departure::Expired].inc();
            }
        }
    }

    fn lock(&self, id: &ServerId) -> MutexGuard<'_, Holdings> {
        self.holdings[Shard::of(id.endpoint.ip)].lock()
    }

    /// The target's entry, if the proof gives a right to it.
    fn authorize(
        &self,
        target: &Target,
        keys: Option<Keys>,
        new_key: Option<KeyHash>,
        now: Timestamp,
    ) -> Result<Entry, WriteError> {
        let entry = self.mirror.roster.get(&target.id);
        let entry = entry.filter(|entry| entry.deadline > now).ok_or(WriteError::NotRegistered)?;
        let proven = match target.proof {
            Proof::Key(key) => keys.is_some_and(|keys| {
                keys.current == key || (keys.previous == key && Some(keys.current) == new_key)
            }),
            Proof::Registration(registration) => entry.listing.registration == registration,
            Proof::Address => keys.is_none(),
        };
        (proven && entry.listing.protocol == target.protocol)
            .then_some(entry)
            .ok_or(WriteError::NotYours)
    }

    /// Saves the time that each listing has left, because no server can ping a stopped tracker.
    fn save(&self, shard: Shard) -> Vec<u8> {
        let holdings = self.holdings[shard].lock();
        let now = self.mirror.clock.now();
        let mut saved = Vec::new();
        for Entry { listing, deadline, .. } in self.mirror.roster.entries(shard) {
            codec::write_sized(&codec::name(&listing.id), &mut saved);
            codec::write_sized(
                &codec::record(&listing, holdings.keys.get(&listing.id).copied()),
                &mut saved,
            );
            saved.extend(((deadline - now).as_millis() as u32).to_be_bytes());
        }
        saved
    }

    fn restore(&self, mut saved: &[u8]) -> Option<()> {
        let now = self.mirror.clock.now();
        while !saved.is_empty() {
            let id = codec::read_name(codec::read_sized(&mut saved)?)?;
            let (listing, keys) = codec::read_record(id, codec::read_sized(&mut saved)?)?;
            let left = Duration::from_millis(saved.try_get_u32().ok()?.into());
            self.lock(&listing.id).add(&listing.id, keys);
            self.mirror.roster.upsert(listing, Some(now + left));
        }
        Some(())
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn register(
        &self,
        mut listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError> {
        let mut holdings = self.lock(&listing.id);
        let now = self.mirror.clock.now();
        match self.mirror.roster.get(&listing.id) {
            Some(Entry { listing: holder, deadline, .. }) if deadline > now => {
                if holder.protocol != listing.protocol
                    || holdings.keys.get(&holder.id).copied().map(|keys| keys.current) != key
                {
                    return Err(WriteError::AddressTaken { holder, expires_in: deadline - now });
                }
                listing = Listing { ttl_ms: listing.ttl_ms, details: listing.details, ..holder };
            }
            // Expired but not yet swept: the new listing takes its place in the quotas.
            Some(_) => {
                holdings.remove(&listing.id);
                holdings.add(&listing.id, key.map(Keys::new));
            }
            None => {
                holdings.check(&listing.id, quotas).map_err(WriteError::Quota)?;
                listing.id.game =
                    codec::shared(listing.id.game.as_str()).unwrap_or(listing.id.game);
                holdings.add(&listing.id, key.map(Keys::new));
            }
        }
        self.mirror.roster.upsert(listing.clone(), Some(now + listing.ttl()));
        Ok(listing)
    }

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, WriteError> {
        let mut holdings = self.lock(&target.id);
        let now = self.mirror.clock.now();
        let keys = holdings.keys.get(&target.id).copied();
        let mut listing = self.authorize(target, keys, update.new_key, now)?.listing;
        if let Some((keys, new_key)) = keys.zip(update.new_key)
            && new_key != keys.current
        {
            holdings
                .keys
                .insert(listing.id.clone(), Keys { current: new_key, previous: keys.current });
        }
        listing.details = listing.details.patched(update.patch);
        listing.ttl_ms = update.ttl_ms.unwrap_or(listing.ttl_ms);
        self.mirror.roster.upsert(listing.clone(), update.ttl_ms.map(|_| now + listing.ttl()));
        Ok(listing)
    }

    async fn remove(&self, target: &Target) -> Result<(), WriteError> {
        let mut holdings = self.lock(&target.id);
        self.authorize(
            target,
            holdings.keys.get(&target.id).copied(),
            None,
            self.mirror.clock.now(),
        )?;
        holdings.remove(&target.id);
        self.mirror.roster.remove_if(&target.id, |_| true);
        Ok(())
    }

    async fn commit(&self, base: &Ledger, next: Ledger) -> Result<(), CommitError> {
        let disk = self.disk.clone();
        let mirror = self.mirror.clone();
        let expected = base.manifest().clone();
        let commit = move || {
            let disk = disk.lock();
            let held = mirror.ledger();
            if *held.manifest() != expected {
                return Err(CommitError::Conflict);
            }
            disk.save_ledger(&held, &next).map_err(|error| {
                tracing::error!("cannot write to the data directory: {error:#}");
                CommitError::Unavailable
            })?;
            mirror.ledger.send_replace(next.into());
            Ok(())
        };
        tokio::task::spawn_blocking(commit).await.unwrap_or(Err(CommitError::Unavailable))
    }

    async fn refresh_ledger(&self) {}

    fn front_ends(&self) -> Vec<FrontEnd> {
        vec![self.own.clone()]
    }

    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    async fn run(self: Arc<Self>) -> anyhow::Error {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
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

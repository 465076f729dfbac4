//! The store that many front ends share: a single Redis, a cluster or a Sentinel group.

mod archive;
mod broadcast;
mod control;
mod feed;
mod follower;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod glance;
mod history;
mod large;
mod layout;
mod load;
mod locator;
mod migration;
mod node;
mod pace;
mod progress;
mod recovery;
mod router;
mod scripts;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use futures_util::future::join_all;
use redis::{Script, ScriptInvocation};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::warn;

use self::follower::Follower;
use self::layout::Layout;
use self::locator::Locator;
use self::node::Command;
use self::pace::Lane;
use self::progress::Progress;
use self::router::{Failure, Router};
use super::codec;
use super::ledger::Manifest;
use super::{FrontEnd, Proof, Store, Target, Update, WriteError};
use crate::config::{self, RedisUrl};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{
    History, Host, KeyHash, Keys, Listing, Moment, PerShard, Quotas, Secret, ServerId, Shard,
};

/// Each holds a copy of its shard's names while it runs. A load is some 50 round trips in a row, so
/// with fewer, a busy Redis would keep a front end reloading for minutes.
const CONCURRENT_LOADS: usize = 16;
/// A write's script takes about as long as this many simple commands.
const WRITE_COST: u32 = 16;
/// For the last renewals, at a shutdown.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);

pub(super) struct RedisStore {
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    router: Router,
    layout: Layout,
    own: FrontEnd,
    front_ends: parking_lot::Mutex<Vec<FrontEnd>>,
    secret: watch::Sender<Secret>,
    /// The ledger whose chunks were last looked for.
    checked_manifest: tokio::sync::Mutex<Manifest>,
    /// Counts down from each time that an old front end is seen.
    old_front_end_memory: AtomicU8,
    recovery_grace: Duration,
    progress: PerShard<Progress>,
    loads: Arc<Semaphore>,
}

pub(super) fn check(url: &RedisUrl, settings: &config::Store) -> anyhow::Result<()> {
    Locator::new(url, settings).map(drop)
}

impl RedisStore {
    pub(super) async fn connect(
        url: &RedisUrl,
        settings: &config::Store,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let connect = async {
            mirror.records.copy_a_store();
            let store = Self {
                own: FrontEnd::this_one(&mirror),
                mirror,
                metrics,
                router: Router::connect(Locator::new(url, settings)?).await?,
                layout: Layout::new(&settings.prefix),
                front_ends: Default::default(),
                secret: watch::Sender::new(Secret::generate()),
                checked_manifest: Default::default(),
                old_front_end_memory: 0.into(),
                recovery_grace: settings.recovery_grace,
                progress: PerShard::default(),
                loads: Semaphore::new(CONCURRENT_LOADS).into(),
            };
            store.sync_control().await?;
            store.announce().await;
            anyhow::Ok(store)
        };
        connect.await.with_context(|| format!("cannot use Redis at {url}"))
    }

    /// A call of `script` with the keys and the first argument that every write has.
    fn call(&self, script: &'static Script, id: &ServerId) -> ScriptInvocation<'static> {
        let mut call = script.key(self.layout.record(id));
        let of_shard = |name| self.layout.key(Shard::of(id.endpoint.ip), name);
        call.key(of_shard("feed")).key(of_shard("large"));
        call.arg(codec::name(id));
        call
    }

    fn call_on(&self, script: &'static Script, target: &Target) -> ScriptInvocation<'static> {
        let (kind, proof): (_, &[u8]) = match &target.proof {
            Proof::Key(key) => ("key", &key.0),
            Proof::Registration(registration) => ("registration", &registration.0),
            Proof::Address => ("address", &[]),
        };
        let mut call = self.call(script, &target.id);
        call.arg(target.protocol as u8).arg(kind).arg(proof);
        call
    }

    async fn write(
        &self,
        id: &ServerId,
        call: ScriptInvocation<'static>,
    ) -> Result<Listing, WriteError> {
        let shard = Shard::of(id.endpoint.ip);
        if !self.mirror.is_reachable(shard) {
            return Err(WriteError::Unavailable);
        }
        let timer = self.metrics.store_duration.start_timer();
        let reply =
            self.router.paced(shard, Lane::Writes, WRITE_COST, &Command::Script(call)).await;
        timer.observe_duration();
        let (outcome, listing, expires_in): (String, Vec<u8>, u64) = reply.map_err(write_error)?;
        let listing = codec::read_listing(id.clone(), &listing).ok_or(WriteError::Damaged);
        match outcome.as_str() {
            "changed" => {
                self.progress[shard].catch_up().await;
                listing
            }
            "unchanged" => listing,
            "not_registered" => Err(WriteError::NotRegistered),
            "damaged" => Err(WriteError::Damaged),
            "full" => Err(WriteError::Full),
            "not_yours" => Err(WriteError::NotYours),
            "address_taken" => Err(WriteError::AddressTaken {
                holder: listing?,
                expires_in: Duration::from_millis(expires_in),
            }),
            quota => Err(quota.parse().map_or(WriteError::Unavailable, WriteError::Quota)),
        }
    }

    /// Also moves the mirror's deadline, which the feed would not do: it carries no renewals.
    /// Otherwise the listing would look overdue at its old deadline, and Redis be asked about it.
    async fn write_renewing(
        &self,
        id: &ServerId,
        call: ScriptInvocation<'static>,
    ) -> Result<Listing, WriteError> {
        let now = self.mirror.clock.moment();
        let listing = self.write(id, call).await?;
        self.mirror.records.extend(id, now + listing.ttl());
        Ok(listing)
    }
}

fn write_error(failure: Failure) -> WriteError {
    warn!("a write failed: {failure}");
    match failure {
        Failure::Damaged(_) => WriteError::Damaged,
        Failure::OutOfMemory => WriteError::Full,
        Failure::Unavailable(_) | Failure::Incompatible(_) => WriteError::Unavailable,
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn register(
        &self,
        listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError> {
        let mut call = self.call(&scripts::REGISTER, &listing.id);
        call.key(self.layout.index_of(&listing.id))
            .arg(codec::record(&listing, key.map(Keys::new)));
        call.arg(&[quotas.servers_per_ip, quotas.games_per_ip, quotas.servers_per_subnet]);
        Self::add_texts(&mut call, listing.details.extras());
        self.write_renewing(&listing.id, call).await
    }

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, WriteError> {
        let mut call = self.call_on(&scripts::UPDATE, target);
        call.arg(update.new_key.as_ref().map_or(&[][..], |key| &key.0));
        call.arg(update.ttl_ms.map(|ttl| ttl.to_string()).unwrap_or_default());
        call.arg(codec::fields(&update.patch));
        Self::add_texts(&mut call, &update.patch.extras);
        match update.ttl_ms {
            Some(_) => self.write_renewing(&target.id, call).await,
            None => self.write(&target.id, call).await,
        }
    }

    async fn remove(&self, target: &Target) -> Result<(), WriteError> {
        let mut call = self.call_on(&scripts::REMOVE, target);
        call.key(self.layout.index_of(&target.id));
        let result = self.write(&target.id, call).await.map(drop);
        // Redis does not know a ghost, so it is removed from the mirror alone. The mirror has no
        // keys, so only a registration can prove the right to that.
        match (&result, target.proof) {
            (Err(WriteError::NotRegistered), Proof::Registration(registration))
                if self
                    .mirror
                    .records
                    .edit_shard_of(&target.id)
                    .remove_if(&target.id, |entry| {
                        entry.is_ghost && entry.listing.registration == registration
                    }) =>
            {
                Ok(())
            }
            _ => result,
        }
    }

    async fn broadcast(&self, message: &[u8]) -> Result<(), WriteError> {
        self.send_broadcast(message).await
    }

    async fn broadcasts(&self, position: &mut String) -> Vec<Vec<u8>> {
        self.read_broadcasts(position).await.unwrap_or_default()
    }

    fn tends(&self, shard: Shard) -> bool {
        self.progress[shard].holds_lease.load(SeqCst)
    }

    fn secret(&self) -> watch::Receiver<Secret> {
        self.secret.subscribe()
    }

    async fn history(&self, host: Host) -> History {
        self.read_history(host).await.unwrap_or_default()
    }

    async fn front_ends(&self) -> Vec<FrontEnd> {
        if self.mirror.is_reachable(Shard::FIRST)
            && let Ok(running) = self.read_presence().await
        {
            *self.front_ends.lock() = running;
        }
        self.front_ends.lock().clone()
    }

    fn lag(&self) -> Duration {
        let oldest = self.progress.iter().map(|progress| progress.synced.load(SeqCst)).min();
        self.mirror.clock.moment() - Moment(oldest.unwrap_or(0))
    }

    async fn run(self: Arc<Self>) -> anyhow::Error {
        let (mut tasks, start) = (JoinSet::new(), Instant::now());
        tasks.spawn(self.clone().keep_glancing());
        for shard in Shard::all() {
            tasks.spawn(Follower::new(self.clone(), shard).run());
            tasks.spawn(self.clone().keep_up(shard, start));
        }
        tokio::select! {
            error = self.follow_control() => error,
            () = self.router.maintain() => anyhow!("the Redis router stopped"),
            () = self.share_incidents() => anyhow!("the sharing of incidents stopped"),
            () = self.keep_announcing() => anyhow!("the announcements stopped"),
            ended = tasks.join_next() => anyhow!("a Redis task stopped: {ended:?}"),
        }
    }

    async fn close(&self) -> anyhow::Result<()> {
        let connected = Shard::all().filter(|&shard| self.router.primary(shard).is_some());
        // What cannot be sent is made up for by each server's next ping.
        let _ = timeout(LONGEST_FLUSH, join_all(connected.map(|shard| self.renew(shard)))).await;
        Ok(())
    }
}

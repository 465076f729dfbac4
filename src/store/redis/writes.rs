//! Sends a registration, an update, a removal or a change of held seats to Redis.
//!
//! A write waits while its shard is recovering, so that it applies to the restored record. A write can also
//! be the first to notice that Redis has lost a record. In that case it asks the shard's follower to poll,
//! which begins the recovery, and then the write is sent again.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::batches;
use super::client::RedisClient;
use super::cursor::WrittenEntries;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::write_batch_queue::BatchedWriteKind;
use super::write_call::{WriteCalls, WriteKind, WriteReply, write_error};
use crate::mirror::Record;
use crate::model::{KeyHash, KeyHashes, Listing, Quotas, SeatChange, Shard};
use crate::store::codec::RecordContents;
use crate::store::{ListingUpdate, OwnershipProof, WriteError, WriteTarget};

/// The flow control cost of one write: its script takes Redis about as long as this many simple commands.
pub(super) const WRITE_COST: u32 = 16;
const LONGEST_RECOVERY_WAIT: Duration = Duration::from_secs(5);
const RECOVERY_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a write waits for the poll that shows whether Redis has lost the record.
const LONGEST_POLL_WAIT: Duration = Duration::from_secs(1);

pub(super) struct RedisWrite<'a> {
    target: WriteTarget,
    kind: WriteKind<'a>,
}

impl<'a> RedisWrite<'a> {
    pub(super) fn register(listing: &'a Listing, key: Option<KeyHash>, quotas: Quotas) -> Self {
        let target = WriteTarget {
            proof: key.map_or(OwnershipProof::Address, OwnershipProof::Key),
            ..WriteTarget::of(listing)
        };
        Self { target, kind: WriteKind::Register { listing, key, quotas } }
    }

    pub(super) fn update(target: &WriteTarget, update: &'a ListingUpdate) -> Self {
        Self { target: target.clone(), kind: WriteKind::Update(update) }
    }

    pub(super) fn remove(target: &WriteTarget) -> Self {
        Self { target: target.clone(), kind: WriteKind::Remove }
    }

    pub(super) fn seats(target: &WriteTarget, change: SeatChange) -> Self {
        Self { target: target.clone(), kind: WriteKind::Seats(change) }
    }

    pub(super) async fn run(self, client: &Arc<RedisClient>) -> Result<Listing, WriteError> {
        let (id, records, now) =
            (&self.target.id, &client.mirror.records, client.mirror.clock.monotonic_now());
        let mut result = self.send(client).await;
        if self.may_have_met_a_loss(client, &result) {
            result = match client.followers[self.shard()].catch_up(LONGEST_POLL_WAIT).await {
                // The retry is rare, so it is boxed to keep the future of every write small.
                true => Box::pin(self.send(client)).await,
                false => Err(WriteError::Unavailable),
            };
        }
        match (&self.kind, &result) {
            (WriteKind::Register { .. }, Err(WriteError::NotRegistered)) => {
                return Err(WriteError::Unavailable);
            }
            // Renewals are not published in the feed, so the mirror's deadline is extended here. Otherwise
            // the listing would look overdue at its old deadline, and cause a needless expiry check.
            (_, Ok(listing)) if self.renews() => records.extend(id, now + listing.ttl()),
            // Some games do not retry a failed write before their listing expires. The write is therefore
            // queued as a pending renewal, like a ping, and is sent when Redis is back.
            (_, Err(WriteError::Unavailable)) if self.renews() && self.is_by_owner(client) => {
                records.renew(id.game.as_str(), id.endpoint, now, |_| true);
            }
            _ => {}
        }
        result
    }

    fn shard(&self) -> Shard {
        Shard::of(self.target.id.endpoint.ip)
    }

    fn renews(&self) -> bool {
        match self.kind {
            WriteKind::Register { .. } => true,
            WriteKind::Update(update) => update.ttl_ms.is_some(),
            WriteKind::Remove | WriteKind::Seats(_) => false,
        }
    }

    /// Returns whether the mirror has the target listing and this write's proof of ownership matches it.
    fn is_by_owner(&self, client: &RedisClient) -> bool {
        let new_key = if let WriteKind::Update(update) = self.kind { update.new_key } else { None };
        let entry = client.mirror.records.get(&self.target.id);
        entry.is_some_and(|entry| self.target.owns(&entry, new_key))
    }

    /// Returns whether the refusal suggests that Redis has lost data. That is so if the mirror says that the
    /// writer owns the listing, or if `create.lua` did not find this front end's position in the feed.
    fn may_have_met_a_loss(
        &self,
        client: &RedisClient,
        result: &Result<Listing, WriteError>,
    ) -> bool {
        use WriteError::{AddressTaken, NotRegistered, NotYours};
        match (&self.kind, result) {
            (WriteKind::Register { .. }, Err(NotRegistered)) => true,
            (_, Err(NotRegistered | NotYours | AddressTaken { .. })) => self.is_by_owner(client),
            _ => false,
        }
    }

    async fn until_writable(&self, client: &RedisClient) -> Result<(), WriteError> {
        let (shard, mut deadline) = (self.shard(), None);
        while client.mirror.is_reachable(shard) {
            if !client.followers[shard].is_recovering.load(SeqCst) {
                return Ok(());
            }
            if *deadline.get_or_insert(Instant::now() + LONGEST_RECOVERY_WAIT) < Instant::now() {
                break;
            }
            sleep(RECOVERY_CHECK_INTERVAL).await;
        }
        Err(WriteError::Unavailable)
    }

    async fn send(&self, client: &Arc<RedisClient>) -> Result<Listing, WriteError> {
        self.until_writable(client).await?;
        let follower = &client.followers[self.shard()];
        let turn_to_read = follower.turn_to_read.try_lock();
        let calls = WriteCalls { client, target: &self.target, wants_unread: turn_to_read.is_ok() };
        let timer = client.metrics.store_duration.start_timer();
        let reply = match self.send_in_batch(client, calls).await? {
            Some(reply) => reply,
            // This is rarer, so it is boxed to keep the future of every write small.
            None => Box::pin(self.send_alone(client, calls)).await?,
        };
        timer.observe_duration();
        drop(turn_to_read);
        let WriteReply { result, written } = reply;
        if let Some(written) = written {
            self.read_back(client, written).await?;
        } else if result == Err(WriteError::NoSeats) {
            // The mirror showed room, so it is behind. Later reservations would make the same choice.
            follower.catch_up(client.catch_up_time()).await;
        }
        result
    }

    /// Sends a write whose result the mirror predicts to a short script, which stores it if Redis agrees with the mirror.
    /// Returns `None` if the write is of another kind, or if Redis does not agree.
    async fn send_in_batch(
        &self,
        client: &Arc<RedisClient>,
        calls: WriteCalls<'_>,
    ) -> Result<Option<WriteReply>, WriteError> {
        let asked = client.mirror.clock.monotonic_now();
        let known = || client.mirror.records.get(&self.target.id);
        let (reply, offered) = match self.kind {
            WriteKind::Register { listing, key, quotas }
                if listing.details.large().is_empty() && known().is_none() =>
            {
                let add = |script: &mut _| calls.add_creation(script, listing, key, quotas);
                (
                    batches::send(client, BatchedWriteKind::Create, self.shard(), add).await?,
                    self.offered(),
                )
            }
            WriteKind::Update(update)
                if update.ttl_ms.is_some() && update.patch.large.is_empty() =>
            {
                let Some(old) = known().filter(|old| self.target.owns(old, update.new_key)) else {
                    return Ok(None);
                };
                let is_plain = update.only_renews(&old.listing);
                let new =
                    (!is_plain).then(|| update.clone().apply(&old, client.mirror.clock.now()));
                let new = new.filter(|new| new.listing != old.listing || new.keys != old.keys);
                let add = |script: &mut _| calls.add_replacement(script, &old, new.as_ref());
                let reply =
                    batches::send(client, BatchedWriteKind::Replace, self.shard(), add).await?;
                let Record { listing, keys, .. } = new.unwrap_or(old);
                (reply, Some((listing, keys)))
            }
            _ => return Ok(None),
        };
        Ok(reply.map(|reply| WriteReply::read(reply, &self.target, offered, asked)))
    }

    /// Returns the record that a registration stores if its address is free.
    fn offered(&self) -> Option<RecordContents> {
        let WriteKind::Register { listing, key, .. } = self.kind else { return None };
        Some((listing.clone(), key.map(KeyHashes::new)))
    }

    /// Sends the write to the script that applies all the rules for it.
    async fn send_alone(
        &self,
        client: &RedisClient,
        calls: WriteCalls<'_>,
    ) -> Result<WriteReply, WriteError> {
        let class = match (&self.kind, self.target.proof) {
            (WriteKind::Remove, OwnershipProof::Registration(_)) => WorkClass::Removals,
            _ => WorkClass::Writes,
        };
        let (command, asked) =
            (RedisCommand::Script(calls.full(&self.kind)), client.mirror.clock.monotonic_now());
        let reply =
            client.router.query_with_flow_control(self.shard(), class, WRITE_COST, &command).await;
        Ok(WriteReply::read(reply.map_err(write_error)?, &self.target, self.offered(), asked))
    }

    /// Waits until the mirror has the write's change. Usually the reply's own entries are enough for that.
    async fn read_back(
        &self,
        client: &RedisClient,
        written: WrittenEntries,
    ) -> Result<(), WriteError> {
        let (shard, longest) = (self.shard(), client.catch_up_time());
        let follower = &client.followers[shard];
        let read = async {
            let is_applied =
                follower.cursor.lock().await.apply_written(client, shard, written).await;
            is_applied || follower.catch_up(longest).await
        };
        let is_read = timeout(longest, read).await.unwrap_or(false);
        // If Redis failed before any front end read this change from the feed, no front end can restore it. The write
        // may therefore be lost, and must not be reported as successful. A far front end can take seconds to learn of a
        // loss, so there a late poll counts as a failure too.
        let may_be_lost = (!is_read && client.distance.is_far())
            || follower.is_recovering.load(SeqCst)
            || client.router.primary(shard).is_none();
        if may_be_lost { Err(WriteError::Unavailable) } else { Ok(()) }
    }
}

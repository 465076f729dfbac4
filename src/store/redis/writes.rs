//! Sends a registration, an update, a removal or a change of held seats to Redis.
//!
//! A write waits while its shard is recovering, so that it applies to the restored record. A write can also
//! be the first to notice that Redis has lost a record. In that case it asks the shard's follower to poll,
//! which begins the recovery, and then the write is sent again.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tracing::{error, warn};

use super::client::RedisClient;
use super::cursor::WrittenEntries;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::write_call::{WriteCall, WriteCalls, WriteReply};
use crate::model::{KeyHash, Listing, Quotas, SeatChange, Shard};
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

pub(super) enum WriteKind<'a> {
    Register { listing: &'a Listing, key: Option<KeyHash>, quotas: Quotas },
    Update(&'a ListingUpdate),
    Remove,
    Seats(SeatChange),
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

    pub(super) async fn run(self, client: &RedisClient) -> Result<Listing, WriteError> {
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
    /// writer owns the listing, or if `register_new.lua` did not find this front end's position in the feed.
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

    async fn send(&self, client: &RedisClient) -> Result<Listing, WriteError> {
        self.until_writable(client).await?;
        let follower = &client.followers[self.shard()];
        let turn_to_read = follower.turn_to_read.try_lock();
        let calls = WriteCalls { client, target: &self.target, wants_unread: turn_to_read.is_ok() };
        let mut reply = None;
        if let WriteKind::Update(update) = self.kind
            && let Some(call) = calls.replacement(update)
        {
            reply = self.query(client, call).await?;
        }
        if reply.is_none() {
            reply = self.query(client, calls.full(&self.kind)).await?;
        }
        drop(turn_to_read);
        let WriteReply { result, written } = reply.ok_or(WriteError::Damaged)?;
        if let Some(written) = written {
            self.read_back(client, written).await?;
        } else if result == Err(WriteError::NoSeats) {
            // The mirror showed room, so it is behind. Later reservations would make the same choice.
            follower.catch_up(client.catch_up_time()).await;
        }
        result
    }

    /// Returns `None` if the call is a replacement, and Redis does not have the record that it expects.
    async fn query(
        &self,
        client: &RedisClient,
        call: WriteCall,
    ) -> Result<Option<WriteReply>, WriteError> {
        let class = match (&self.kind, self.target.proof) {
            (WriteKind::Remove, OwnershipProof::Registration(_)) => WorkClass::Removals,
            _ => WorkClass::Writes,
        };
        let (command, asked) =
            (RedisCommand::Script(call.script), client.mirror.clock.monotonic_now());
        let timer = client.metrics.store_duration.start_timer();
        let reply =
            client.router.query_with_flow_control(self.shard(), class, WRITE_COST, &command).await;
        timer.observe_duration();
        let reply: Option<_> = reply.map_err(write_error)?;
        Ok(reply.map(|reply| WriteReply::read(reply, &self.target, call.listing, asked)))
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

pub(super) fn write_error(failure: RedisFailure) -> WriteError {
    match &failure {
        RedisFailure::Script(_) => error!("a write's script failed: {failure}"),
        _ => warn!("a write failed: {failure}"),
    }
    match failure {
        RedisFailure::Damaged(_) => WriteError::Damaged,
        RedisFailure::Script(_) => WriteError::ScriptFailed,
        RedisFailure::OutOfMemory => WriteError::Full,
        RedisFailure::Unavailable(_) | RedisFailure::Incompatible(_) => WriteError::Unavailable,
    }
}

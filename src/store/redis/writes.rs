//! Sends a registration, an update, a removal or a change of held seats to Redis.
//!
//! A write waits while its shard is recovering, so that it applies to the restored record. A write can also
//! be the first to notice that Redis has lost a record. In that case it asks the shard's follower to poll,
//! which begins the recovery, and then the write is sent again.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use redis::ScriptInvocation;
use tokio::time::{Instant, sleep};
use tracing::{error, warn};

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::model::{
    HeldSeats, KeyHash, KeyHashes, LargeFieldValues, Listing, Quotas, SeatChange, Shard,
};
use crate::store::{ListingUpdate, OwnershipProof, WriteError, WriteTarget, codec};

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

enum WriteKind<'a> {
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
    /// writer owns the listing, or if `register.lua` did not find this front end's position in the feed.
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
        let class = match (&self.kind, self.target.proof) {
            (WriteKind::Remove, OwnershipProof::Registration(_)) => WorkClass::Removals,
            _ => WorkClass::Writes,
        };
        let (shard, command) = (self.shard(), RedisCommand::Script(self.call(client)));
        let timer = client.metrics.store_duration.start_timer();
        let reply = client.router.query_with_flow_control(shard, class, WRITE_COST, &command).await;
        timer.observe_duration();
        let (outcome, listing, expires_in): (String, Vec<u8>, u64) = reply.map_err(write_error)?;
        let listing =
            codec::read_listing(self.target.id.clone(), &listing).ok_or(WriteError::Damaged);
        match outcome.as_str() {
            "changed" => {
                let follower = &client.followers[shard];
                let is_read = follower.catch_up(client.catch_up_time()).await;
                // If Redis failed before any front end read this change from the feed, no front end can
                // restore it. The write may therefore be lost, and must not be reported as successful. A far
                // front end can take seconds to learn of a loss, so there a late poll counts as a failure too.
                if (!is_read && client.distance.is_far())
                    || follower.is_recovering.load(SeqCst)
                    || client.router.primary(shard).is_none()
                {
                    return Err(WriteError::Unavailable);
                }
                listing
            }
            "no_seats" => {
                // The mirror showed room, so it is behind. Later reservations would make the same choice.
                client.followers[shard].catch_up(client.catch_up_time()).await;
                Err(WriteError::NoSeats)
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

    fn call(
        &self,
        RedisClient { layout, followers, .. }: &RedisClient,
    ) -> ScriptInvocation<'static> {
        let (id, shard) = (&self.target.id, self.shard());
        let script = match self.kind {
            WriteKind::Register { .. } => &scripts::REGISTER,
            WriteKind::Update(_) => &scripts::UPDATE,
            WriteKind::Remove => &scripts::REMOVE,
            WriteKind::Seats(_) => &scripts::CHANGE_SEATS,
        };
        let mut call = script.key(layout.record(id));
        call.key(layout.key(shard, "feed")).key(layout.key(shard, "large")).arg(codec::name(id));
        match self.kind {
            WriteKind::Register { listing, key, quotas } => {
                call.key(layout.index_of(id)).arg(codec::record(listing, key.map(KeyHashes::new)));
                call.arg(&[quotas.servers_per_ip, quotas.games_per_ip, quotas.servers_per_subnet]);
                call.arg(&*followers[shard].position.lock());
                add_texts(&mut call, listing.details.large());
            }
            WriteKind::Update(update) => {
                add_proof(&mut call, &self.target);
                call.arg(update.new_key.as_ref().map_or(&[][..], |key| &key.0));
                call.arg(update.ttl_ms.map(|ttl| ttl.to_string()).unwrap_or_default());
                call.arg(codec::patch(&update.patch));
                add_texts(&mut call, &update.patch.large);
            }
            WriteKind::Remove => add_proof(call.key(layout.index_of(id)), &self.target),
            WriteKind::Seats(change) => {
                add_proof(&mut call, &self.target);
                call.arg(match change {
                    SeatChange::Hold(reservation) => codec::reservation(&reservation),
                    SeatChange::Release(id) => id.0.into(),
                });
                call.arg(HeldSeats::MOST_RESERVATIONS);
            }
        }
        call
    }
}

fn add_proof(call: &mut ScriptInvocation<'_>, target: &WriteTarget) {
    let (kind, proof): (_, &[u8]) = match &target.proof {
        OwnershipProof::Key(key) => ("key", &key.0),
        OwnershipProof::Registration(registration) => ("registration", &registration.0),
        OwnershipProof::Address => ("address", &[]),
    };
    call.arg(target.protocol.0).arg(kind).arg(proof);
}

/// Appends the texts of the large fields as the script's last arguments, if the write sets any.
fn add_texts(call: &mut ScriptInvocation<'_>, large: &LargeFieldValues) {
    if !large.is_empty() {
        call.arg(&large.texts());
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

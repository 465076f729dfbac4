//! Builds the script call for a write, and reads the script's reply.

use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::client::RedisClient;
use super::cursor::WrittenEntries;
use super::scripts;
use super::writes::WriteKind;
use crate::mirror::Record;
use crate::model::{
    HeldSeats, KeyHashes, LargeFieldValues, Listing, MonotonicTime, SeatChange, Shard,
};
use crate::store::{ListingUpdate, OwnershipProof, WriteError, WriteTarget, codec};

/// Builds the calls for one write.
#[derive(Clone, Copy)]
pub(super) struct WriteCalls<'a> {
    pub client: &'a RedisClient,
    pub target: &'a WriteTarget,
    /// Whether the reply should bring the feed's entries that this front end has not read.
    pub wants_unread: bool,
}

pub(super) struct WriteCall {
    pub script: ScriptInvocation<'static>,
    /// The listing that the call stores, unless the reply has another.
    pub listing: Option<Listing>,
}

impl WriteCalls<'_> {
    /// Returns the call in which Redis applies the rules for the write.
    pub(super) fn full(self, kind: &WriteKind<'_>) -> WriteCall {
        let (layout, id) = (&self.client.layout, &self.target.id);
        let mut script = self.begin(match kind {
            WriteKind::Register { .. } => &scripts::REGISTER,
            WriteKind::Update(_) => &scripts::UPDATE,
            WriteKind::Remove => &scripts::REMOVE,
            WriteKind::Seats(_) => &scripts::CHANGE_SEATS,
        });
        script.key(layout.key(Shard::of(id.endpoint.ip), "large"));
        match *kind {
            WriteKind::Register { listing, key, quotas } => {
                script
                    .key(layout.index_of(id))
                    .arg(codec::record(listing, key.map(KeyHashes::new)));
                script.arg(&[
                    listing.ttl_ms,
                    quotas.servers_per_ip,
                    quotas.games_per_ip,
                    quotas.servers_per_subnet,
                ]);
                add_texts(&mut script, listing.details.large());
                return WriteCall { script, listing: Some(listing.clone()) };
            }
            WriteKind::Update(update) => {
                add_proof(&mut script, self.target);
                script.arg(update.new_key.as_ref().map_or(&[][..], |key| &key.0));
                script.arg(update.ttl_ms.map(|ttl| ttl.to_string()).unwrap_or_default());
                script.arg(codec::patch(&update.patch));
                add_texts(&mut script, &update.patch.large);
            }
            WriteKind::Remove => add_proof(script.key(layout.index_of(id)), self.target),
            WriteKind::Seats(change) => {
                add_proof(&mut script, self.target);
                script.arg(match change {
                    SeatChange::Hold(reservation) => codec::reservation(&reservation),
                    SeatChange::Release(id) => id.0.into(),
                });
                script.arg(HeldSeats::MOST_RESERVATIONS);
            }
        }
        WriteCall { script, listing: None }
    }

    /// Applies a heartbeat to the mirror's copy of the record, and returns a call that stores the result if Redis has the
    /// same copy. That costs Redis less than half as much as the full call. Returns `None` for the rarer updates, which
    /// have large fields or do not renew, and for those that the copy would refuse.
    pub(super) fn replacement(self, update: &ListingUpdate) -> Option<WriteCall> {
        let ttl_ms = update.ttl_ms.filter(|_| update.patch.large.is_empty())?;
        let mirror = &self.client.mirror;
        let old = mirror
            .records
            .get(&self.target.id)
            .filter(|old| self.target.owns(old, update.new_key))?;
        let is_plain = update.only_renews(&old.listing);
        let new =
            if is_plain { old.clone() } else { update.clone().apply(&old, mirror.clock.now()) };
        let encode = |Record { listing, keys, .. }: &Record| codec::record(listing, *keys);
        let is_changed = !is_plain && (new.listing != old.listing || new.keys != old.keys);
        let mut script = self.begin(&scripts::REPLACE);
        script
            .arg(encode(&old))
            .arg(if is_changed { encode(&new) } else { Vec::new() })
            .arg(ttl_ms);
        Some(WriteCall { script, listing: Some(new.listing) })
    }

    /// Adds the keys and arguments with which every write begins. `write.lua` reads them.
    fn begin(self, script: &'static Script) -> ScriptInvocation<'static> {
        let (RedisClient { layout, followers, .. }, id) = (self.client, &self.target.id);
        let shard = Shard::of(id.endpoint.ip);
        let (mut call, position) =
            (script.key(layout.record(id)), followers[shard].position.lock());
        call.key(layout.key(shard, "feed")).arg(codec::name(id));
        call.arg(&*position).arg(self.wants_unread && !position.is_empty());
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

/// What a write's script has returned. It is a list of strings, which leaves out the parts that do not apply:
///
/// ```text
/// outcome  listing  detail  id change  id change …
/// ```
///
/// After a change, `detail` is the id of the feed entry that comes before those in the reply. If the address is taken, it is
/// the milliseconds that the holder has left.
pub(super) struct WriteReply {
    pub result: Result<Listing, WriteError>,
    /// The feed's entries up to the write's own, if it has changed anything.
    pub written: Option<WrittenEntries>,
}

impl WriteReply {
    pub(super) fn read(
        reply: Vec<Vec<u8>>,
        target: &WriteTarget,
        offered: Option<Listing>,
        asked: MonotonicTime,
    ) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap_or_default();
        let mut parts = reply.into_iter();
        let [outcome, listing, detail] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let listing = if listing.is_empty() {
            offered
        } else {
            codec::read_listing(target.id.clone(), &listing)
        };
        let (listing, detail) = (listing.ok_or(WriteError::Damaged), text(detail));
        let result = match &*text(outcome) {
            "changed" => {
                let entries =
                    std::iter::from_fn(|| Some((text(parts.next()?), parts.next()?))).collect();
                return Self {
                    result: listing,
                    written: Some(WrittenEntries { after: detail, entries, asked }),
                };
            }
            "unchanged" => listing,
            "no_seats" => Err(WriteError::NoSeats),
            "not_registered" => Err(WriteError::NotRegistered),
            "damaged" => Err(WriteError::Damaged),
            "full" => Err(WriteError::Full),
            "not_yours" => Err(WriteError::NotYours),
            "address_taken" => listing.and_then(|holder| {
                let expires_in = Duration::from_millis(detail.parse().unwrap_or(0));
                Err(WriteError::AddressTaken { holder, expires_in })
            }),
            quota => Err(quota.parse().map_or(WriteError::Unavailable, WriteError::Quota)),
        };
        Self { result, written: None }
    }
}

//! Builds the script call for a write, and reads the script's reply.

use std::time::Duration;

use redis::ScriptInvocation;
use tracing::{error, warn};

use super::client::RedisClient;
use super::cursor::WrittenEntries;
use super::router::RedisFailure;
use super::scripts;
use crate::mirror::Record;
use crate::model::{
    HeldSeats, KeyHash, KeyHashes, LargeFieldValues, Listing, MonotonicTime, Quotas, SeatChange,
    Shard,
};
use crate::store::codec::{self, RecordContents};
use crate::store::{ListingUpdate, OwnershipProof, WriteError, WriteTarget};

pub(super) enum WriteKind<'a> {
    Register { listing: &'a Listing, key: Option<KeyHash>, quotas: Quotas },
    Update(&'a ListingUpdate),
    Remove,
    Seats(SeatChange),
}

/// Builds the calls for one write.
#[derive(Clone, Copy)]
pub(super) struct WriteCalls<'a> {
    pub client: &'a RedisClient,
    pub target: &'a WriteTarget,
    /// Whether the reply should bring the feed's entries that this front end has not read.
    pub wants_unread: bool,
}

impl WriteCalls<'_> {
    /// Returns the call in which Redis applies all the rules for the write.
    pub(super) fn full(self, kind: &WriteKind<'_>) -> ScriptInvocation<'static> {
        let (layout, id) = (&self.client.layout, &self.target.id);
        let script = match kind {
            WriteKind::Register { .. } => &scripts::REGISTER,
            WriteKind::Update(_) => &scripts::UPDATE,
            WriteKind::Remove => &scripts::REMOVE,
            WriteKind::Seats(_) => &scripts::CHANGE_SEATS,
        };
        let mut call = script.prepare_invoke();
        match *kind {
            WriteKind::Register { listing, key, quotas } => {
                self.add_creation(&mut call, listing, key, quotas);
                add_texts(&mut call, listing.details.large());
            }
            WriteKind::Update(update) => {
                self.add_proof(&mut call);
                call.arg(update.new_key.as_ref().map_or(&[][..], |key| &key.0));
                call.arg(update.ttl_ms.map(|ttl| ttl.to_string()).unwrap_or_default());
                call.arg(codec::patch(&update.patch));
                add_texts(&mut call, &update.patch.large);
            }
            WriteKind::Remove => {
                self.add_proof(&mut call);
                call.key(layout.index_of(id));
            }
            WriteKind::Seats(change) => {
                self.add_proof(&mut call);
                call.arg(match change {
                    SeatChange::Hold(reservation) => codec::reservation(&reservation),
                    SeatChange::Release(id) => id.0.into(),
                });
                call.arg(HeldSeats::MOST_RESERVATIONS);
            }
        }
        call.key(layout.key(Shard::of(id.endpoint.ip), "large"));
        call
    }

    pub(super) fn add_creation(
        self,
        call: &mut ScriptInvocation<'_>,
        listing: &Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) {
        self.begin(call);
        call.key(self.client.layout.index_of(&listing.id))
            .arg(codec::record(listing, key.map(KeyHashes::new)));
        call.arg(&[
            listing.ttl_ms,
            quotas.servers_per_ip,
            quotas.games_per_ip,
            quotas.servers_per_subnet,
        ]);
    }

    /// Adds a write that renews `old`, and replaces it if there is a `new` record.
    pub(super) fn add_replacement(
        self,
        call: &mut ScriptInvocation<'_>,
        old: &Record,
        new: Option<&Record>,
    ) {
        let encode = |Record { listing, keys, .. }: &Record| codec::record(listing, *keys);
        self.begin(call);
        call.arg(encode(old))
            .arg(new.map(encode).unwrap_or_default())
            .arg(new.unwrap_or(old).listing.ttl_ms);
    }

    /// Adds the keys and arguments with which every write begins. `write.lua` reads them.
    fn begin(self, call: &mut ScriptInvocation<'_>) {
        let (RedisClient { layout, followers, .. }, id) = (self.client, &self.target.id);
        let shard = Shard::of(id.endpoint.ip);
        call.key(layout.record(id)).key(layout.key(shard, "feed")).arg(codec::name(id));
        let position = followers[shard].position.lock();
        call.arg(&*position).arg(self.wants_unread && !position.is_empty());
    }

    /// Begins a write that needs a proof of ownership.
    fn add_proof(self, call: &mut ScriptInvocation<'_>) {
        let (kind, proof): (_, &[u8]) = match &self.target.proof {
            OwnershipProof::Key(key) => ("key", &key.0),
            OwnershipProof::Registration(registration) => ("registration", &registration.0),
            OwnershipProof::Address => ("address", &[]),
        };
        self.begin(call);
        call.arg(self.target.protocol.0).arg(kind).arg(proof);
    }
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
    /// `offered` is the record that the write has sent. The reply leaves it out if it was stored as it is.
    pub(super) fn read(
        reply: Vec<Vec<u8>>,
        target: &WriteTarget,
        offered: Option<RecordContents>,
        asked: MonotonicTime,
    ) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap_or_default();
        let mut parts = reply.into_iter();
        let [outcome, listing, detail] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let own = offered.filter(|_| listing.is_empty());
        let listing = match &own {
            Some((own, _)) => Some(own.clone()),
            None => codec::read_listing(target.id.clone(), &listing),
        };
        let (listing, detail) = (listing.ok_or(WriteError::Damaged), text(detail));
        let result = match &*text(outcome) {
            "changed" => {
                let entries =
                    std::iter::from_fn(|| Some((text(parts.next()?), parts.next()?))).collect();
                return Self {
                    result: listing,
                    written: Some(WrittenEntries { after: detail, entries, own, asked }),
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

/// Logs a failure of Redis, and returns what it means for the writer.
pub(super) fn write_error(failure: RedisFailure) -> WriteError {
    match &failure {
        RedisFailure::Script(_) => error!("a write's script failed: {failure}"),
        _ => warn!("a write failed: {failure}"),
    }
    match failure {
        RedisFailure::Damaged(_) => WriteError::Damaged,
        RedisFailure::Script(_) => WriteError::ScriptFailed,
        RedisFailure::OutOfMemory => WriteError::Full,
        RedisFailure::Unavailable(_)
        | RedisFailure::SeveralSlots
        | RedisFailure::Incompatible(_) => WriteError::Unavailable,
    }
}

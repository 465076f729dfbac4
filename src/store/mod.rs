//! Stores the records (listings with their key hashes and deadlines) behind one interface, [`Store`]. A store
//! applies each write atomically, and keeps this front end's in-memory copy, the [`Mirror`], up to date.
//!
//! `embedded` is the store for a single process, and `redis` is the store that several front ends share. Both
//! encode records with `codec`, and both implement the interface in `moderation` for bans and rules.
//! `migration` converts the data of earlier releases, and `conformance` tests that the two stores behave
//! alike.

pub(crate) mod codec;
#[cfg(test)]
mod conformance;
mod embedded;
pub(crate) mod migration;
mod moderation;
mod redis;

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz {
    pub(crate) use super::embedded::fuzz::saved_servers;
    pub(crate) use super::migration::fuzz::old_data;
    pub(crate) use super::redis::fuzz::redis_reply;
}

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::embedded::peek;
pub(crate) use self::moderation::{
    ItemBatch, ItemEdit, ModerationError, ModerationItem, ModerationStore,
};
use crate::config::Settings;
use crate::metrics::Metrics;
use crate::mirror::{Mirror, Record};
use crate::model::{
    Host, HostIncidents, KeyHash, Listing, ListingId, Patch, ProtocolNumber, Quota, Quotas,
    RandomId, RegistrationId, SeatChange, Secret, Shard, Timestamp, settle_seats,
};

/// The interface that the embedded store and the Redis store implement.
///
/// Every write is safe to repeat. When a write returns, the mirror already shows its effect, unless the store
/// is slow. The listing that a write returns may have only the digests of its large fields, without the
/// texts.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Registers a server. If the address is already listed, there are three cases.
    ///
    /// With the same protocol and key, the details and TTL are replaced. The registration id and the fields
    /// that the tracker sets are kept, and so are its dates unless the stable id changes.
    ///
    /// With a different key but the same stable id, account or publisher, the new listing replaces the old one. Otherwise the
    /// result is [`WriteError::AddressTaken`].
    async fn register(
        &self,
        listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError>;

    async fn update(
        &self,
        target: &WriteTarget,
        update: ListingUpdate,
    ) -> Result<Listing, WriteError>;

    async fn remove(&self, target: &WriteTarget) -> Result<(), WriteError>;

    /// Holds or releases seats on a server. A hold that does not fit fails with [`WriteError::NoSeats`].
    async fn change_seats(
        &self,
        target: &WriteTarget,
        change: SeatChange,
    ) -> Result<Listing, WriteError>;

    /// Starts a cooldown that all front ends share, unless the one with this number is still running. Returns
    /// true if it has started one.
    async fn start_cooldown(&self, number: u64, length: Duration) -> Result<bool, WriteError>;

    /// Returns the small value that the front ends share under this name. A store that is not shared has none.
    async fn read_shared(&self, _name: &str) -> Result<Option<Vec<u8>>, WriteError> {
        Ok(None)
    }

    /// Replaces that value, and returns true, unless another of this revision or a later one is stored.
    async fn replace_shared(
        &self,
        _name: &str,
        _revision: u64,
        _bytes: Vec<u8>,
    ) -> Result<bool, WriteError> {
        Ok(true)
    }

    /// Describes each of Redis's primaries that can be reached.
    async fn redis_status(&self) -> Vec<RedisStatus> {
        Vec::new()
    }

    /// Sends a short message to the other front ends. They can read it for a few seconds.
    async fn broadcast(&self, message: &[u8]) -> Result<(), WriteError>;

    /// Returns the messages that other front ends have broadcast since `position`, and advances `position`.
    /// An empty `position` starts from one second ago. Returns no messages while the store is unreachable.
    async fn broadcasts(&self, position: &mut String) -> Vec<Vec<u8>>;

    /// The part of the store that keeps bans, rules, block lists and the audit log.
    fn moderation(&self) -> Arc<dyn ModerationStore>;

    /// Whether this front end holds the shard's lease, and so must do the shard's background work, such as
    /// expiry and reachability checks. Normally only one front end holds a lease at a time.
    fn holds_lease(&self, shard: Shard) -> bool;

    /// The generated secret that all front ends of this store share.
    fn secret(&self) -> watch::Receiver<Secret>;

    /// Returns the incidents that front ends have saved in the store for this host, and its shard's last
    /// outage.
    async fn incidents(&self, host: Host) -> HostIncidents;

    /// Replaces the saved copy of one shard of the mirror's table of departed servers.
    async fn save_departures(&self, shard: Shard, bytes: Vec<u8>) -> Result<(), WriteError>;

    /// Returns the bytes that [`Self::save_departures`] last stored for the shard, or no bytes.
    async fn load_departures(&self, shard: Shard) -> Result<Vec<u8>, WriteError>;

    /// The id that this front end has among [`Self::front_ends`].
    fn front_end_id(&self) -> &RandomId;

    /// Returns the front ends. While the store is unreachable, it returns the last ones that it read.
    async fn front_ends(&self) -> FrontEnds;

    /// Returns the time since every shard of the mirror was last known to be up to date with the store.
    fn lag(&self) -> Duration;

    /// Runs the background tasks that expire records and keep the mirror up to date. Returns only on a fatal
    /// error.
    async fn run(self: Arc<Self>) -> anyhow::Error;

    /// Writes out the changes that exist only in this process's memory. It is called at shutdown.
    async fn close(&self) -> anyhow::Result<()>;
}

/// Validates the store's settings or data file as far as that is possible without connecting to Redis.
pub(crate) fn check(settings: &Settings) -> anyhow::Result<()> {
    match &settings.store.redis {
        Some(url) => redis::check(url, &settings.store),
        None => peek(&settings.data_dir).map(drop),
    }
}

/// Opens the store that the settings name. `addresses` are this front end's listeners, which admins are shown.
pub(crate) async fn open(
    settings: &Settings,
    addresses: Vec<String>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
) -> anyhow::Result<Arc<dyn Store>> {
    let own = FrontEndInfo::this_one(&mirror, addresses);
    let Some(url) = &settings.store.redis else {
        return Ok(Arc::new(embedded::EmbeddedStore::open(
            &settings.data_dir,
            own,
            mirror,
            metrics,
        )?));
    };
    Ok(Arc::new(redis::RedisStore::connect(url, &settings.store, own, mirror, metrics).await?))
}

/// The listing that a write is for, and the caller's proof that it may change that listing.
#[derive(Clone, Debug)]
pub(crate) struct WriteTarget {
    pub id: ListingId,
    pub protocol: ProtocolNumber,
    pub proof: OwnershipProof,
}

impl WriteTarget {
    /// Returns a target that matches only this registration, and not a later one at the same address.
    pub(crate) fn of(listing: &Listing) -> Self {
        let proof = OwnershipProof::Registration(listing.registration);
        Self { id: listing.id.clone(), protocol: listing.protocol, proof }
    }

    /// Whether the proof and the protocol authorize a write to `entry`. The previous key is accepted only if
    /// `new_key` is the current key, which means that the caller is retrying a key rotation.
    fn owns(&self, entry: &Record, new_key: Option<KeyHash>) -> bool {
        let is_proven = match self.proof {
            OwnershipProof::Key(key) => entry.keys.is_some_and(|keys| {
                keys.current == key || (keys.previous == key && Some(keys.current) == new_key)
            }),
            OwnershipProof::Registration(registration) => {
                entry.listing.registration == registration
            }
            OwnershipProof::Address => entry.keys.is_none(),
        };
        is_proven && entry.listing.protocol == self.protocol
    }
}

/// The evidence that a caller may change or remove a listing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OwnershipProof {
    Key(KeyHash),
    /// The listing's registration id, taken from a signed ticket or claim, or supplied for an admin's action.
    Registration(RegistrationId),
    /// Only the sender's address. This is accepted only for a listing that has no key.
    Address,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ListingUpdate {
    /// The patch is boxed because it is large, and would be copied into each future that the update passes through.
    pub patch: Box<Patch>,
    /// If set, this replaces the listing's key. The old key then works only to retry this same rotation.
    pub new_key: Option<KeyHash>,
    /// If set, the listing is renewed and this becomes its TTL. `None` leaves the deadline unchanged.
    pub ttl_ms: Option<u32>,
}

impl ListingUpdate {
    /// Returns the record after this update, with its deadline unchanged.
    fn apply(self, old: &Record, now: Timestamp) -> Record {
        let details = &old.listing.details;
        let listing = Listing {
            details: settle_seats(details, details.patched(*self.patch), now),
            ttl_ms: self.ttl_ms.unwrap_or(old.listing.ttl_ms),
            ..old.listing.clone()
        };
        let keys = old.keys.map(|keys| self.new_key.map_or(keys, |new| keys.rotated_to(new)));
        Record { listing, keys, deadline: old.deadline }
    }

    /// Returns whether this update does nothing to `listing` but renew it, as most heartbeats do.
    fn only_renews(&self, listing: &Listing) -> bool {
        self.ttl_ms == Some(listing.ttl_ms) && self.new_key.is_none() && self.patch.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WriteError {
    NotRegistered,
    /// The listing belongs to another key, registration or protocol.
    NotYours,
    AddressTaken {
        holder: Listing,
        expires_in: Duration,
    },
    Quota(Quota),
    /// The server has too few free seats for a reservation.
    NoSeats,
    /// The stored record cannot be read, and was left as it is.
    Damaged,
    /// A Lua script in Redis raised an error. The error has already been logged.
    ScriptFailed,
    /// Redis is out of memory.
    Full,
    /// The store could not be reached or did not answer. The write may or may not have been applied.
    Unavailable,
}

/// A running front end, which is one Muster process.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FrontEnd")]
pub(crate) struct FrontEndInfo {
    pub id: RandomId,
    pub host: String,
    /// The addresses that it listens on, such as `http 192.0.2.1:8080`.
    #[serde(default)]
    pub addresses: Vec<String>,
    pub version: String,
    pub started_at: Timestamp,
    /// The version of the storage format that this front end uses.
    pub format: u32,
    /// Whether it is in another region than Redis. It then leaves the background work to the others.
    #[serde(default)]
    pub far: bool,
}

impl FrontEndInfo {
    fn this_one(mirror: &Mirror, addresses: Vec<String>) -> Self {
        Self {
            id: RandomId::generate(),
            host: gethostname::gethostname().to_string_lossy().into(),
            addresses,
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: mirror.clock.now(),
            format: migration::FORMAT,
            far: false,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct FrontEnds {
    pub running: Vec<FrontEndInfo>,
    pub silent: Vec<SilentFrontEnd>,
}

/// The settings of a Redis primary that matter to Muster. They are absent if it does not allow `INFO`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RedisStatus {
    pub address: String,
    pub maxmemory_policy: Option<String>,
    pub appendonly: Option<bool>,
}

/// A front end that has stopped contacting the store without shutting down. It has crashed or is cut off.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct SilentFrontEnd {
    #[serde(flatten)]
    pub front_end: FrontEndInfo,
    pub last_seen: Timestamp,
}

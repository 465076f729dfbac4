//! Where records live: one interface, with an embedded store and Redis behind it.
//!
//! A store decides each write atomically, and keeps this front end's [`Mirror`] up to date.

mod archive;
pub(crate) mod codec;
#[cfg(test)]
mod conformance;
mod embedded;
mod ledger;
mod redis;

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz {
    pub(crate) use super::embedded::fuzz::saved_servers;
    pub(crate) use super::redis::fuzz::redis_reply;
}

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::archive::{Archive, ArchiveError, Archived, Commit, Page, Place};
pub(crate) use self::embedded::peek;
pub(crate) use self::ledger::Ledger;
use crate::config::Settings;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{
    History, Host, Id, KeyHash, Listing, Patch, Protocol, Quota, Quotas, Registration, Secret,
    ServerId, Shard, Timestamp,
};

/// Every write is safe to repeat. Once it returns, the mirror has its effect, unless the store
/// is slow. The listing that it returns may lack the texts of its large fields.
#[async_trait]
pub(crate) trait Store: Archive {
    /// Lists a server. If the same protocol and key hold the address, replaces the details and the
    /// TTL, and keeps the registration, the tracker's findings, and unless the stable id changes, the date.
    /// If another key holds it under the same stable id, replaces that listing.
    async fn register(
        &self,
        listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError>;

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, WriteError>;

    async fn remove(&self, target: &Target) -> Result<(), WriteError>;

    /// Offers a short message to the other front ends, for a few seconds.
    async fn broadcast(&self, message: &[u8]) -> Result<(), WriteError>;

    /// What the others have offered since `position`, which this moves on. An empty one stands for a
    /// second ago. While the store is away there is nothing.
    async fn broadcasts(&self, position: &mut String) -> Vec<Vec<u8>>;

    /// Whether it is this front end's turn to do a shard's chores. As a rule it is one's at a time.
    fn tends(&self, shard: Shard) -> bool;

    /// The generated secret that all front ends of this store share.
    fn secret(&self) -> watch::Receiver<Secret>;

    /// What the other front ends have told the store of this host.
    async fn history(&self, host: Host) -> History;

    /// Who is running, or while the store is away, who last was.
    async fn front_ends(&self) -> Vec<FrontEnd>;

    /// How long ago the whole mirror was known to be current.
    fn lag(&self) -> Duration;

    /// Expires records and keeps the mirror current. Returns only if that has become impossible.
    async fn run(self: Arc<Self>) -> anyhow::Error;

    /// Saves what only this process holds.
    async fn close(&self) -> anyhow::Result<()>;
}

/// Checks what can be checked without connecting.
pub(crate) fn check(settings: &Settings) -> anyhow::Result<()> {
    match &settings.store.redis {
        Some(url) => redis::check(url, &settings.store),
        None => peek(&settings.data_dir).map(drop),
    }
}

pub(crate) async fn open(
    settings: &Settings,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
) -> anyhow::Result<Arc<dyn Store>> {
    let Some(url) = &settings.store.redis else {
        return Ok(Arc::new(embedded::EmbeddedStore::open(&settings.data_dir, mirror, metrics)?));
    };
    Ok(Arc::new(redis::RedisStore::connect(url, &settings.store, mirror, metrics).await?))
}

/// A listing to change, and the caller's right to change it.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub id: ServerId,
    pub protocol: Protocol,
    pub proof: Proof,
}

impl Target {
    /// This very registration, and no later one at its address.
    pub(crate) fn of(listing: &Listing) -> Self {
        let proof = Proof::Registration(listing.registration);
        Self { id: listing.id.clone(), protocol: listing.protocol, proof }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Proof {
    Key(KeyHash),
    /// Vouched for by a signed ticket or claim, or by an admin.
    Registration(Registration),
    /// The sender's address alone, which is enough only for a listing that has no key.
    Address,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    pub patch: Patch,
    /// Replaces the key. The old key is then good only for repeating this same rotation.
    pub new_key: Option<KeyHash>,
    /// Renews the listing, with this TTL from now on.
    pub ttl_ms: Option<u32>,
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
    /// The stored record cannot be read, and was left as it is.
    Damaged,
    /// Redis is out of memory.
    Full,
    /// The write may or may not have happened.
    Unavailable,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FrontEnd {
    pub id: Id,
    pub host: String,
    pub version: String,
    pub started_at: Timestamp,
    /// The newest stored format that it reads.
    #[serde(default = "first_format")]
    pub format: u32,
}

/// A release that reads no other does not say so.
fn first_format() -> u32 {
    codec::FIRST_FORMAT
}

impl FrontEnd {
    fn this_one(mirror: &Mirror) -> Self {
        Self {
            id: Id::generate(),
            host: gethostname::gethostname().to_string_lossy().into(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: mirror.clock.now(),
            format: codec::FORMAT,
        }
    }
}

//! The rules of a listing: the one door for every protocol's writes.

mod history;
mod refusals;
mod search;

use std::sync::Arc;
use std::time::Duration;

use strum::EnumCount;

use crate::directory::Directory;
use crate::gate::Gate;
use crate::metrics::{Departure, Metrics};
use crate::mirror::Mirror;
pub(crate) use crate::mirror::Renewal;
use crate::model::{
    Code, Details, Endpoint, Game, KeyHash, Listing, Moment, Patch, Protocol, Refusal,
    Registration, ServerId, Signer, Timestamp,
};
pub(crate) use crate::store::{Proof, Target};
use crate::store::{Store, Update, WriteError};

const WHEN_FULL: Duration = Duration::from_secs(30);

pub(crate) struct Registry {
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    gate: Arc<Gate>,
    directory: Arc<Directory>,
    metrics: Arc<Metrics>,
    terms: AllTerms,
}

/// What a protocol says about the listings that it makes.
#[derive(Clone, Copy)]
pub(crate) struct ListingTerms {
    pub default_ttl: Duration,
    /// Whether one forged datagram can make a listing. Such listings have a limit of their own.
    pub is_forgeable: bool,
    /// Makes the datagram with which whoever has a listing's port can remove the listing.
    pub claim: Option<MakeClaim>,
}

type MakeClaim = fn(&Listing, Timestamp, &Signer) -> Vec<u8>;

/// By each protocol's stored number.
pub(crate) type AllTerms = [ListingTerms; Protocol::COUNT];

pub(crate) struct Registered {
    pub listing: Listing,
    /// `false` if the same key had listed the server already.
    pub is_new: bool,
}

impl Registry {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        mirror: Arc<Mirror>,
        gate: Arc<Gate>,
        directory: Arc<Directory>,
        metrics: Arc<Metrics>,
        terms: AllTerms,
    ) -> Self {
        Self { store, mirror, gate, directory, metrics, terms }
    }

    /// A ping: renews the listing if this front end knows it and the sender `owns` it. It waits for
    /// nothing. After [`Renewal::Unknown`], ask the store with [`Self::heartbeat`] or
    /// [`Self::register`].
    pub(crate) fn renew(
        &self,
        game: &str,
        endpoint: Endpoint,
        now: Moment,
        owns: impl FnOnce(&Listing) -> bool,
    ) -> Renewal {
        self.mirror.records.renew(game, endpoint, now, owns)
    }

    /// Makes a batch of calls of [`Self::renew`] quicker, by fetching their records from memory.
    pub(crate) fn prefetch(&self, endpoints: impl Iterator<Item = Endpoint>) {
        self.mirror.records.prefetch(endpoints);
    }

    pub(crate) async fn register(
        &self,
        id: ServerId,
        protocol: Protocol,
        key: Option<KeyHash>,
        details: Arc<Details>,
    ) -> Result<Registered, Refusal> {
        let result = self.try_register(id.clone(), protocol, key, details).await;
        // Most datagram protocols cannot tell a server why, so keep the reason for an admin to look up.
        let ServerId { endpoint: Endpoint { ip, port }, game } = id;
        result.inspect_err(|refusal| self.note_refusal(ip, Some(port), Some(game), refusal))
    }

    async fn try_register(
        &self,
        id: ServerId,
        protocol: Protocol,
        key: Option<KeyHash>,
        details: Arc<Details>,
    ) -> Result<Registered, Refusal> {
        let ttl_ms = self.ttl_ms(&id.game, protocol);
        let quotas = self.gate.policy().quotas(id.endpoint.ip, Some(&id.game));
        let registration = Registration::generate();
        let registered_at = self.mirror.clock.now();
        let offered =
            Listing { id: id.clone(), protocol, registration, registered_at, ttl_ms, details };
        self.gate.check_listing(&offered)?;
        if self.mirror.records.get(&id).is_none() {
            self.check_room(protocol)?;
        }
        let result = self.store.register(offered, key, quotas).await;
        let is_new = result.as_ref().is_ok_and(|listing| listing.registration == registration);
        if is_new || matches!(result, Err(WriteError::Quota(_) | WriteError::AddressTaken { .. })) {
            self.gate.policy().proxies.note_registration(id.endpoint.ip);
        }
        self.metrics.registered.inc_by(is_new.into());
        Ok(Registered { listing: result.map_err(|error| self.explain(error, &id))?, is_new })
    }

    /// Changes the fields given and renews the listing. `new_key` replaces its key.
    pub(crate) async fn heartbeat(
        &self,
        target: &Target,
        patch: Patch,
        new_key: Option<KeyHash>,
    ) -> Result<Listing, Refusal> {
        let ttl_ms = self.ttl_ms(&target.id.game, target.protocol);
        self.update(target, Update { patch, new_key, ttl_ms: Some(ttl_ms) }).await
    }

    /// Changes the fields given, without renewing the listing.
    pub(crate) async fn amend(&self, target: &Target, patch: Patch) -> Result<Listing, Refusal> {
        self.update(target, Update { patch, ..Update::default() }).await
    }

    pub(crate) async fn remove(&self, target: &Target, why: Departure) -> Result<(), Refusal> {
        self.store.remove(target).await.map_err(|error| self.explain(error, &target.id))?;
        self.metrics.removed[why].inc();
        self.mirror.note_removal(&target.id, why.into());
        Ok(())
    }

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, Refusal> {
        self.gate.check_write(&target.id, update.patch.texts())?;
        self.store.update(target, update).await.map_err(|error| self.explain(error, &target.id))
    }

    /// Whether the tracker takes one more server.
    fn check_room(&self, protocol: Protocol) -> Result<(), Refusal> {
        if self.gate.is_paused() {
            let detail = "the tracker's admins have paused new registrations; try again later";
            return Err(Refusal::new(Code::RegistrationPaused, detail).retry_after(WHEN_FULL));
        }
        let policy = self.gate.policy();
        let limits = &policy.settings.limits;
        let totals = self.directory.totals();
        let (name, limit) = if totals.servers() >= limits.max_servers.into() {
            ("max_servers", limits.max_servers)
        } else if self.terms(protocol).is_forgeable
            && totals.servers_of(protocol) >= limits.max_unverified_servers.into()
        {
            ("max_unverified_servers", limits.max_unverified_servers)
        } else {
            return Ok(());
        };
        let detail = format!("the tracker has reached limits.{name}, {limit}; try again later");
        Err(Refusal::new(Code::Full, detail).retry_after(WHEN_FULL))
    }

    fn terms(&self, protocol: Protocol) -> &ListingTerms {
        &self.terms[protocol as usize]
    }

    fn ttl_ms(&self, game: &Game, protocol: Protocol) -> u32 {
        self.gate.policy().ttl(game).unwrap_or(self.terms(protocol).default_ttl).as_millis() as u32
    }
}

//! The rules of a listing: the one door for every protocol's writes.

mod history;
mod refusals;
mod replacing;
mod room;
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
    Code, Details, Endpoint, Extras, Game, JoinCode, KeyHash, Listing, Moment, Patch, Protocol,
    Quotas, Refusal, Registration, ServerId, Signer, Timestamp,
};
use crate::moderation::Moderation;
pub(crate) use crate::store::{Proof, Target};
use crate::store::{Store, Update, WriteError};

const WHEN_FULL: Duration = Duration::from_secs(30);

pub(crate) struct Registry {
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    gate: Arc<Gate>,
    directory: Arc<Directory>,
    moderation: Arc<Moderation>,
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
    /// From a server's answer to a UDP check, the datagram that gives back the place that it took.
    pub farewell: Farewell,
}

impl ListingTerms {
    pub(crate) const fn lasting(default_ttl: Duration) -> Self {
        Self { default_ttl, is_forgeable: false, claim: None, farewell: |_| None }
    }
}

pub(crate) type Farewell = fn(&[u8]) -> Option<Vec<u8>>;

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
        moderation: Arc<Moderation>,
        metrics: Arc<Metrics>,
        terms: AllTerms,
    ) -> Self {
        Self { store, mirror, gate, directory, moderation, metrics, terms }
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
        mut details: Arc<Details>,
    ) -> Result<Registered, Refusal> {
        if details.joining().needs_code() {
            details = details.with_extras(|extras| self.offer_code(&id.game, extras));
        }
        let ttl_ms = self.ttl_ms(&id.game, protocol);
        let registration = Registration::generate();
        let registered_at = self.date_for(&details);
        let offered =
            Listing { id: id.clone(), protocol, registration, registered_at, ttl_ms, details };
        self.gate.check_listing(&offered)?;
        let known = self.listing(&id);
        let extras = offered.details.extras();
        self.check_large_room(known.as_ref(), extras.large_bytes())?;
        self.check_format(extras).await?;
        if !protocol.is_in_format_1() {
            Box::pin(self.moderation.raise_format(protocol.into())).await?;
        }
        if known.is_none() && !self.vacate_for(&offered).await? {
            self.check_room(&offered)?;
        }
        let quotas = match offered.publisher() {
            Some(_) => Quotas::UNLIMITED,
            None => self.gate.policy().quotas(id.endpoint.ip, Some(&id.game)),
        };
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

    async fn update(&self, target: &Target, mut update: Update) -> Result<Listing, Refusal> {
        if update.patch.extras.joining().needs_code() {
            self.offer_code(&target.id.game, &mut update.patch.extras);
        }
        let (id, patch) = (&target.id, &update.patch);
        match self.gate.check_write(id, patch.texts()) {
            Err(Refusal { code: Code::TextRefused, .. })
                if self.listing(id).is_some_and(|known| known.publisher().is_some()) => {}
            result => result?,
        }
        if patch.extras.large_bytes() > 0
            && let Some(known) = self.listing(id)
        {
            let after = known.details.extras().patched(patch.extras.clone());
            self.check_large_room(Some(&known), after.large_bytes())?;
        }
        self.check_format(&patch.extras).await?;
        self.store.update(target, update).await.map_err(|error| self.explain(error, &target.id))
    }

    /// The store takes it only if the listing has none.
    fn offer_code(&self, game: &Game, extras: &mut Extras) {
        let is_free = |&code: &JoinCode| self.directory.find_by_code(game, code).is_none();
        extras.joining_mut().code = std::iter::repeat_with(JoinCode::generate).find(is_free);
    }

    /// A front end that reads only format 1 would drop any extras.
    pub(crate) async fn check_format(&self, extras: &Extras) -> Result<(), Refusal> {
        match extras.first_filled() {
            // Boxed, so that every other write's future stays small.
            Some(field) => Box::pin(self.moderation.raise_format(field)).await,
            None => Ok(()),
        }
    }

    /// Whether a listing of this protocol shows that its server is at its address.
    pub(crate) fn proves_address(&self, protocol: Protocol) -> bool {
        !self.terms(protocol).is_forgeable
    }

    pub(crate) fn terms(&self, protocol: Protocol) -> &ListingTerms {
        &self.terms[protocol as usize]
    }

    fn ttl_ms(&self, game: &Game, protocol: Protocol) -> u32 {
        self.gate.policy().ttl(game).unwrap_or(self.terms(protocol).default_ttl).as_millis() as u32
    }
}

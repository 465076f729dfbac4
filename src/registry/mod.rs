//! The registry, through which every protocol registers, renews, changes and removes listings.
//!
//! This file has the write path: it applies bans, rules and limits, and then calls the store. `capacity`
//! checks that there is room for a write, `long_text` schedules costly work on text, and `replacing` handles
//! a server that has changed its address, `ages` one that has been seen before, and `accounts` one that has
//! an account. `refusals` turns store errors into messages, `incidents` records them for admins,
//! and `search` finds and removes listings for moderation.

mod accounts;
mod ages;
mod capacity;
mod incidents;
mod long_text;
mod refusals;
mod replacing;
mod search;

use std::sync::Arc;
use std::time::Duration;

use strum::EnumCount;

pub(crate) use self::capacity::{LeftOutFields, RegistrationObstacle};
use crate::directory::Directory;
use crate::gate::Gate;
use crate::machine::MemoryMonitor;
use crate::metrics::{Metrics, RemovalReason};
use crate::mirror::Mirror;
pub(crate) use crate::mirror::RenewalResult;
use crate::model::{
    Endpoint, Game, IncidentCause, JoinCode, KeyHash, Listing, ListingId, MonotonicTime, Patch,
    Protocol, ProtocolNumber, Quotas, Refusal, RegistrationId, SeatChange, ServerDetails, Signer,
    Timestamp,
};
use crate::moderation::Moderation;
use crate::scheduler::Scheduler;
use crate::store::{ListingUpdate, Store, WriteError};
pub(crate) use crate::store::{OwnershipProof, WriteTarget};

/// How long a server is told to wait before it retries, when the tracker is full or registration is paused.
const RETRY_AFTER_WHEN_FULL: Duration = Duration::from_secs(30);
/// The most join codes that are tried in search of one that spells no refused word.
const JOIN_CODE_TRIES: usize = 20;

/// Checks every write to a listing, and passes it to the store.
pub(crate) struct Registry {
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    gate: Arc<Gate>,
    directory: Arc<Directory>,
    moderation: Arc<Moderation>,
    metrics: Arc<Metrics>,
    memory: Arc<MemoryMonitor>,
    /// Runs the costly parts of writes. It is separate from the directory's scheduler, so that a flood of
    /// queries cannot delay a write.
    scheduler: Scheduler,
    protocol_rules: AllProtocolRules,
}

/// The ways in which the registry treats one protocol's listings differently from another's.
#[derive(Clone, Copy)]
pub(crate) struct ProtocolRules {
    pub default_ttl: Duration,
    /// Whether a single datagram with a spoofed source address can create a listing. Such listings are capped
    /// by `limits.max_unverified_servers`.
    pub is_forgeable: bool,
    /// Builds a claim: a signed datagram that removes the listing when it is sent from the listing's own
    /// port. `None` if the protocol has no claims.
    pub claim: Option<MakeClaim>,
    /// Takes a server's reply to a UDP reachability check, and builds the datagram that disconnects again.
    /// That frees the connection slot that the check took on the server.
    pub make_disconnect: MakeDisconnect,
}

impl ProtocolRules {
    /// The rules for a protocol that only a later release knows. This release cannot tell whether that
    /// protocol verifies addresses, so it treats the listings as forgeable and sends them no reachability
    /// checks.
    const UNKNOWN: Self = Self { is_forgeable: true, ..Self::with_ttl(Duration::ZERO) };

    /// A watched server is unlisted when it misses queries. Its TTL is long, so that it does not expire while nobody
    /// can ask it.
    pub(crate) const WATCHED: Self = Self::with_ttl(Duration::from_secs(30 * 86_400));

    pub(crate) const fn with_ttl(default_ttl: Duration) -> Self {
        Self { default_ttl, is_forgeable: false, claim: None, make_disconnect: |_| None }
    }
}

pub(crate) type MakeDisconnect = fn(&[u8]) -> Option<Vec<u8>>;

type MakeClaim = fn(&Listing, Timestamp, &Signer) -> Vec<u8>;

/// The rules of every protocol, indexed by the protocol's stored number.
pub(crate) type AllProtocolRules = [ProtocolRules; Protocol::COUNT];

/// The result of a successful write.
pub(crate) struct WriteResult {
    pub listing: Listing,
    /// True if the write created a new registration. False if it updated one that the same key had made.
    pub is_new: bool,
    pub left_out: LeftOutFields,
}

/// The other components of the front end that the registry uses.
pub(crate) struct RegistryDependencies {
    pub store: Arc<dyn Store>,
    pub mirror: Arc<Mirror>,
    pub gate: Arc<Gate>,
    pub directory: Arc<Directory>,
    pub moderation: Arc<Moderation>,
    pub metrics: Arc<Metrics>,
    pub memory: Arc<MemoryMonitor>,
}

impl Registry {
    pub(crate) fn new(
        dependencies: RegistryDependencies,
        protocol_rules: AllProtocolRules,
    ) -> Self {
        let RegistryDependencies { store, mirror, gate, directory, moderation, metrics, memory } =
            dependencies;
        let scheduler = Scheduler::default();
        Self {
            store,
            mirror,
            gate,
            directory,
            moderation,
            metrics,
            memory,
            scheduler,
            protocol_rules,
        }
    }

    /// Handles a ping: renews the listing if it is in this front end's mirror and `owns` returns true for it.
    /// This never waits for the store. If the result is [`RenewalResult::Unknown`], the caller should ask the
    /// store with [`Self::heartbeat`] or [`Self::register`].
    pub(crate) fn renew(
        &self,
        game: &str,
        endpoint: Endpoint,
        now: MonotonicTime,
        owns: impl FnOnce(&Listing) -> bool,
    ) -> RenewalResult {
        self.mirror.records.renew(game, endpoint, now, owns)
    }

    /// Loads the records of these endpoints into the CPU cache, to speed up a batch of [`Self::renew`] calls.
    pub(crate) fn prefetch(&self, endpoints: impl Iterator<Item = Endpoint>) {
        self.mirror.records.prefetch(endpoints);
    }

    pub(crate) async fn register(
        &self,
        id: ListingId,
        protocol: Protocol,
        key: Option<KeyHash>,
        fields: Patch,
    ) -> Result<WriteResult, Refusal> {
        let result = self.try_register(id.clone(), protocol, key, fields, None).await;
        // Most datagram protocols cannot tell a server why, so keep the reason for an admin to look up.
        let ListingId { endpoint: Endpoint { ip, port }, game } = id;
        result.inspect_err(|refusal| self.note_refusal(ip, Some(port), Some(game), refusal))
    }

    /// Lists a watched server. If `quotas` is given, it replaces those of the server's address.
    pub(crate) async fn register_watched(
        &self,
        id: ListingId,
        key: KeyHash,
        fields: Patch,
        quotas: Option<Quotas>,
    ) -> Result<WriteResult, Refusal> {
        self.try_register(id, Protocol::Watched, Some(key), fields, quotas).await
    }

    async fn try_register(
        &self,
        id: ListingId,
        protocol: Protocol,
        key: Option<KeyHash>,
        mut fields: Patch,
        quotas: Option<Quotas>,
    ) -> Result<WriteResult, Refusal> {
        let earlier = self.earlier_listings(&id, fields.id);
        let known = self.listing(&id);
        self.keep_answer(&id, &mut fields);
        fields.first_seen = self.first_seen(&id, fields.id, known.as_ref(), &earlier);
        fields.code = earlier.join_code();
        self.add_join_code(&id.game, &mut fields);
        let same_account = self.other_servers_of_account(&id, &fields);
        let details = fields.into_details();
        let ttl_ms = self.ttl_ms(&id.game, protocol.into());
        let registration = RegistrationId::generate();
        let registered_at = earlier.date(&same_account, self.mirror.clock.now());
        let mut offered = Listing {
            id: id.clone(),
            protocol: protocol.into(),
            registration,
            registered_at,
            ttl_ms,
            details,
        };
        self.gate.check_registration(&offered)?;
        let known = known.map(|known| known.details);
        let fit = |details: &mut Arc<ServerDetails>, is_store_full| {
            let (known, mut patch) =
                (known.clone().unwrap_or_else(ServerDetails::blank), details.to_patch());
            let left_out =
                self.drop_fields_without_room(&id.game, &known, &mut patch, is_store_full);
            *details = patch.into_details();
            left_out
        };
        let has_large_fields = !offered.details.large().is_empty();
        let mut left_out = LeftOutFields::new();
        if self.may_lack_room(has_large_fields) {
            left_out = fit(&mut offered.details, false);
        }
        if self.gate.has_word_rules_for(|| offered.details.clone())
            && let Some(names) = self.check_words(&id, &offered.details).await?
        {
            offered.details = offered.details.patched(Patch::default().with_player_names(names));
        }
        let moved_from = if known.is_none() { earlier.into_same_host() } else { Vec::new() };
        if known.is_none() && moved_from.is_empty() {
            self.check_room(&offered.details, protocol)?;
        }
        let quotas = quotas.unwrap_or_else(|| self.gate.quotas_for(&offered));
        let mut quotas = self.quotas_with_accounts(&offered, known.as_deref(), quotas);
        if !moved_from.is_empty() {
            // The old listing is removed only after the new one is stored, so the quotas must briefly allow
            // both.
            quotas = quotas.with_one_more_server();
        }
        let second_try = (has_large_fields && known.is_some()).then(|| offered.clone());
        let mut result = self.store.register(offered, key, quotas).await;
        if let (Err(WriteError::Full), Some(mut offered)) = (&result, second_try) {
            left_out.extend(fit(&mut offered.details, true));
            result = self.store.register(offered, key, quotas).await;
        }
        let is_new = result.as_ref().is_ok_and(|listing| listing.registration == registration);
        if is_new || matches!(result, Err(WriteError::Quota(_) | WriteError::AddressTaken { .. })) {
            self.gate.policy().proxies.note_registration(id.endpoint.ip);
        }
        self.metrics.registered.inc_by(is_new.into());
        let listing = result.map_err(|error| self.to_refusal(error, &id))?;
        self.metrics.first_seen.inc_by((is_new && listing.details.first_seen().is_none()).into());
        let replaced = [moved_from, same_account].concat();
        if !replaced.is_empty() {
            // An error is ignored, because `remove_superseded` will find the old listing and remove it later.
            let _ = Box::pin(self.remove_replaced(replaced)).await;
        }
        self.note_left_out(&id, &left_out);
        Ok(WriteResult { listing, is_new, left_out })
    }

    /// Applies `patch` to the listing and renews it. If `new_key` is given, it replaces the listing's key.
    pub(crate) async fn heartbeat(
        &self,
        target: &WriteTarget,
        patch: Box<Patch>,
        new_key: Option<KeyHash>,
    ) -> Result<WriteResult, Refusal> {
        let ttl_ms = self.ttl_ms(&target.id.game, target.protocol);
        self.update(target, ListingUpdate { patch, new_key, ttl_ms: Some(ttl_ms) }).await
    }

    /// Applies `patch` to the listing without renewing it.
    pub(crate) async fn patch_fields(
        &self,
        target: &WriteTarget,
        patch: Patch,
    ) -> Result<Listing, Refusal> {
        self.update(target, ListingUpdate { patch: patch.into(), ..ListingUpdate::default() })
            .await
            .map(|it| it.listing)
    }

    /// Holds or releases seats on this registration of a server.
    pub(crate) async fn change_seats(
        &self,
        listing: &Listing,
        change: SeatChange,
    ) -> Result<Listing, Refusal> {
        let result = self.store.change_seats(&WriteTarget::of(listing), change).await;
        result.map_err(|error| self.to_refusal(error, &listing.id))
    }

    pub(crate) async fn remove(
        &self,
        target: &WriteTarget,
        why: RemovalReason,
    ) -> Result<(), Refusal> {
        self.remove_with_cause(target, why, None).await
    }

    async fn remove_with_cause(
        &self,
        target: &WriteTarget,
        why: RemovalReason,
        cause: Option<IncidentCause>,
    ) -> Result<(), Refusal> {
        self.store.remove(target).await.map_err(|error| self.to_refusal(error, &target.id))?;
        self.metrics.removed[why].inc();
        self.mirror.note_removal(&target.id, why.into(), cause);
        Ok(())
    }

    async fn update(
        &self,
        target: &WriteTarget,
        mut update: ListingUpdate,
    ) -> Result<WriteResult, Refusal> {
        self.add_join_code(&target.id.game, &mut update.patch);
        let id = &target.id;
        self.gate.check_server(id, None)?;
        let has_fields = !update.patch.is_empty();
        if has_fields {
            self.keep_answer(id, &mut update.patch);
        }
        let known = || self.listing(id).map_or_else(ServerDetails::blank, |known| known.details);
        let has_large_fields = !update.patch.large.is_empty();
        let mut left_out = LeftOutFields::new();
        if self.may_lack_room(has_large_fields) {
            left_out = self.drop_fields_without_room(&id.game, &known(), &mut update.patch, false);
        }
        if has_fields
            && self.gate.has_word_rules_for(known)
            && let Some(names) = self.check_words(id, &update.patch.clone().into_details()).await?
        {
            *update.patch = update.patch.with_player_names(names);
        }
        let second_try = has_large_fields.then(|| update.clone());
        let mut result = self.store.update(target, update).await;
        if let (Err(WriteError::Full), Some(mut update)) = (&result, second_try) {
            left_out.extend(self.drop_fields_without_room(
                &id.game,
                &known(),
                &mut update.patch,
                true,
            ));
            result = self.store.update(target, update).await;
        }
        let listing = result.map_err(|error| self.to_refusal(error, id))?;
        self.note_left_out(id, &left_out);
        Ok(WriteResult { listing, is_new: false, left_out })
    }

    /// In a game that is queried, a server cannot overwrite what it has answered. Only the next query does that.
    fn keep_answer(&self, id: &ListingId, patch: &mut Patch) {
        if patch.queried.is_none()
            && self.gate.policy().settings.query_protocol(&id.game).is_some()
            && let Some(known) = self.listing(id)
        {
            patch.keep_answer_of(&known.details);
        }
    }

    /// Generates an unused join code for a patch that makes its server private or joinable, or that asks for
    /// a new code. Unless the patch asks for a new code, the store uses this one only if the listing has
    /// none.
    fn add_join_code(&self, game: &Game, patch: &mut Patch) {
        if patch.needs_code() && patch.code.is_none() {
            let is_free = |&code: &JoinCode| self.directory.find_by_code(game, code).is_none();
            let restrictions = self.moderation.restrictions();
            let mut free = std::iter::repeat_with(JoinCode::generate).filter(is_free);
            // The tries are limited, because enough short rules would refuse every code.
            let polite = free
                .by_ref()
                .take(JOIN_CODE_TRIES)
                .find(|&code| !restrictions.spells_refused_word(game, code));
            patch.code = polite.or_else(|| free.next());
        }
    }

    /// Whether registering through this protocol verifies the server's IP address, so that it cannot be
    /// spoofed.
    pub(crate) fn proves_address(&self, protocol: ProtocolNumber) -> bool {
        !self.protocol_rules(protocol).is_forgeable
    }

    pub(crate) fn protocol_rules(&self, protocol: ProtocolNumber) -> &ProtocolRules {
        self.protocol_rules.get(usize::from(protocol.0)).unwrap_or(&ProtocolRules::UNKNOWN)
    }

    fn ttl_ms(&self, game: &Game, protocol: ProtocolNumber) -> u32 {
        self.gate
            .policy()
            .ttl(game)
            .filter(|_| protocol != Protocol::Watched)
            .unwrap_or(self.protocol_rules(protocol).default_ttl)
            .as_millis() as u32
    }
}

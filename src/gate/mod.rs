//! Access control: identifies the client of a request, and decides whether to allow the request.
//!
//! Handlers call [`Gate`], which combines the limits in the settings (`policy`) with the bans and word rules
//! from `moderation`. `proxies` finds the real client behind a trusted proxy, and `connections` limits open
//! connections. `limiter` is the rate-limiting algorithm, `limit` ties a limiter to its setting, and
//! `guesses` limits wrong join codes.
//!
//! In this folder, a *host* is an IPv4 address or an IPv6 /64, and a *subnet* is an IPv4 /24 or an IPv6 /48.

mod connections;
mod guesses;
mod limit;
mod limiter;
mod policy;
mod proxies;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use tokio::sync::watch;

use self::connections::ConnectionLimiter;
pub(crate) use self::connections::ConnectionPermit;
pub(crate) use self::limiter::RateLimiter;
pub(crate) use self::policy::{AccessPolicy, JoinStep, RateLimitKind};
pub(crate) use self::proxies::{TrustedProxies, used_tls};
use crate::config::Settings;
use crate::geoip::AsnDatabase;
use crate::metrics::{CloseReason, HttpTransport};
use crate::model::{
    ErrorCode, Ip, Listing, ListingId, Quotas, Refusal, RegistrationId, Secret, ServerDetails,
    Signer,
};
use crate::moderation::{Moderation, RestrictionIndex, Violation};
use crate::net::http::{ConnectionActivity, Peer, PeerOrigin};

/// Applies the rate limits, quotas, connection limits and bans for every protocol. It also holds the keys
/// that sign tickets.
pub(crate) struct Gate {
    policy: ArcSwap<AccessPolicy>,
    signer: ArcSwap<Signer>,
    moderation: Arc<Moderation>,
    connections: ConnectionLimiter,
    /// Limits open event streams. They are counted separately from connections, because one HTTP/2 or HTTP/3
    /// connection can carry many streams.
    event_readers: ConnectionLimiter,
    /// The maximum number of connections that fit within the process's limit on open files.
    file_budget: usize,
    reloaded: watch::Sender<()>,
}

impl Gate {
    /// `generated` is the signing secret kept in the store. It is used if the settings list no `secrets`.
    pub(crate) fn new(
        settings: Settings,
        asn_database: Option<Arc<AsnDatabase>>,
        generated: &Secret,
        moderation: Arc<Moderation>,
        file_budget: usize,
    ) -> Self {
        Self {
            signer: ArcSwap::from_pointee(signer(&settings, generated)),
            policy: ArcSwap::from_pointee(AccessPolicy::new(settings, asn_database, None)),
            moderation,
            connections: ConnectionLimiter::default(),
            event_readers: ConnectionLimiter::default(),
            file_budget,
            reloaded: watch::Sender::default(),
        }
    }

    /// Returns the current policy, which a settings reload replaces. Do not hold the guard across an `await`.
    pub(crate) fn policy(&self) -> Guard<Arc<AccessPolicy>> {
        self.policy.load()
    }

    /// Returns the current ticket signer. Do not hold the guard across an `await`.
    pub(crate) fn signer(&self) -> Guard<Arc<Signer>> {
        self.signer.load()
    }

    /// Creates the per-connection state for a new connection, with the configured idle timeout.
    pub(crate) fn peer(&self, transport: HttpTransport, origin: PeerOrigin) -> Peer {
        Peer::new(transport, origin, self.policy().settings.listen.idle_timeout)
    }

    /// Returns `limits.max_connections`, or fewer if the limit on open files does not allow that many.
    pub(crate) fn max_connections(&self) -> usize {
        self.file_budget.min(self.policy().settings.limits.max_connections.get() as usize)
    }

    /// Counts a new connection against the front end's total limit. The client may not be known yet, so the
    /// per-host limit is applied later, by [`ConnectionPermit::assign`].
    pub(crate) fn admit_connection(&self) -> Result<ConnectionPermit, CloseReason> {
        self.connections.admit(self.max_connections(), ConnectionActivity::default())
    }

    /// Counts a new event stream against the total and per-host limits. An open stream is never idle, so it
    /// cannot be closed to make room. Streams may therefore use only seven eighths of the connection limit,
    /// which leaves the rest for other requests.
    pub(crate) fn admit_event_reader(
        &self,
        client: Ip,
        peer: &Peer,
    ) -> Result<ConnectionPermit, CloseReason> {
        let most = self.max_connections() - self.max_connections() / 8;
        let permit = self.event_readers.admit(most, peer.activity.clone())?;
        permit.assign(client, &self.policy()).map(|()| permit)
    }

    /// Returns the error for a host that is at its connection limit and has no idle connection to close.
    pub(crate) fn too_many_connections(&self) -> Refusal {
        let detail = format!(
            "limits.connections_per_ip allows one host {} connections, and all are in use; close one",
            self.policy().settings.limits.connections_per_ip
        );
        Refusal::new(ErrorCode::RateLimited, detail).retry_after(Duration::from_secs(1))
    }

    /// Returns a function that tells whether an IP is banned or on a block list. The policy and restrictions
    /// are loaded once, so the function is cheap to call for a whole batch of datagrams.
    pub(crate) fn blocked_hosts(&self) -> impl Fn(Ip) -> bool + use<> {
        let (policy, restrictions) = (self.policy(), self.moderation.restrictions());
        move |ip| restrictions.blocks(ip, &**policy)
    }

    /// Returns true if an admin has paused new registrations and this server is not exempt from the pause. A
    /// server that has been seen before is not new, so it is let in.
    pub(crate) fn is_paused_for(&self, details: &ServerDetails) -> bool {
        self.moderation.restrictions().is_paused()
            && !is_exempt(details)
            && details.first_seen().is_none()
    }

    /// Returns true if there are word rules (filters on a server's text) and this server is not exempt from
    /// them. `details` is called only if there are rules.
    pub(crate) fn has_word_rules_for(&self, details: impl FnOnce() -> Arc<ServerDetails>) -> bool {
        self.moderation.restrictions().has_rules() && !is_exempt(&details())
    }

    pub(crate) fn quotas_for(&self, Listing { id, details, .. }: &Listing) -> Quotas {
        if is_exempt(details) {
            Quotas::UNLIMITED
        } else {
            self.policy().quotas(id.endpoint.ip, Some(&id.game))
        }
    }

    /// Returns true if no restriction or setting could make [`Self::check_listing`] refuse a listing that has
    /// no publisher. The caller can then skip checking such listings one by one.
    pub(crate) fn refuses_nothing(&self) -> bool {
        self.moderation.restrictions().is_empty() && !self.policy().restricts_listings()
    }

    /// Checks a listing against the allowed games, the publishers, bans, block lists and word rules.
    ///
    /// Matching word rules may have to normalize the text of large fields, which is slow. Do not call this on
    /// a thread that serves connections.
    pub(crate) fn check_listing(&self, listing: &Listing) -> Result<(), Violation> {
        let by_settings = self.policy().check_listing(listing);
        by_settings.map_err(|refusal| Violation::Setting(refusal.into()))?;
        self.check_restrictions(&self.moderation.restrictions(), listing)
    }

    /// Checks that a server may register, as [`Self::check_listing`] does, but does not check its text.
    pub(crate) fn check_registration(&self, listing: &Listing) -> Result<(), Refusal> {
        self.check_server(&listing.id, Some(listing))?;
        self.policy().check_listing(listing)
    }

    /// Checks that a server may be listed at this address and in this game. The bans that depend on its id or
    /// its age are checked only if `listing` is given.
    pub(crate) fn check_server(
        &self,
        id: &ListingId,
        listing: Option<&Listing>,
    ) -> Result<(), Refusal> {
        let policy = self.policy();
        policy.check_game(&id.game)?;
        let result = self.moderation.restrictions().check_server(id, listing, &**policy);
        result.map_err(|violation| violation.to_refusal(id.endpoint))
    }

    /// Checks a listing against the given bans, block lists and word rules. They may be ones that are not in
    /// force yet, which lets an admin preview their effect.
    pub(crate) fn check_restrictions(
        &self,
        restrictions: &RestrictionIndex,
        listing: &Listing,
    ) -> Result<(), Violation> {
        let Listing { id, details, .. } = listing;
        restrictions.check_server(id, Some(listing), &**self.policy())?;
        if is_exempt(details) { Ok(()) } else { restrictions.check_words(&id.game, details) }
    }

    /// Returns true if a ban, a block list or a word rule in force refuses the listing, which should have no large
    /// fields. `listing` is called only if there is any of those.
    pub(crate) fn is_restricted(&self, listing: impl FnOnce() -> Listing) -> bool {
        let restrictions = self.moderation.restrictions();
        !restrictions.is_empty() && self.check_restrictions(&restrictions, &listing()).is_err()
    }

    /// Returns the number of bans that refuse nobody on this front end, because it has no ASN database, or one
    /// that has no address of the banned operator.
    pub(crate) fn count_unenforced_bans(&self) -> usize {
        let (policy, restrictions) = (self.policy(), self.moderation.restrictions());
        let is_unknown = |asn| policy.asn_database.as_ref().is_none_or(|it| it.name(asn).is_none());
        restrictions
            .banned_operators()
            .filter(|&(asn, _)| is_unknown(asn))
            .map(|(_, bans)| bans)
            .sum()
    }

    /// Switches to new settings, and has all existing listings checked again under them.
    pub(crate) fn reload(
        &self,
        settings: Settings,
        asn_database: Option<Arc<AsnDatabase>>,
        generated: &Secret,
    ) {
        self.policy.store(AccessPolicy::new(settings, asn_database, Some(&self.policy())).into());
        self.adopt_secret(generated);
        self.moderation.rescan_all();
        self.reloaded.send_replace(());
    }

    /// Waits until `condition` is true of the settings, and returns the policy that has them. A feature's task
    /// waits here while the feature is off, and so costs nothing.
    pub(crate) async fn until(&self, condition: impl Fn(&Settings) -> bool) -> Arc<AccessPolicy> {
        let mut reloaded = self.reloaded.subscribe();
        loop {
            let policy = self.policy.load_full();
            if condition(&policy.settings) {
                return policy;
            }
            // The wait cannot fail, because the sender lives as long as `self`.
            let _ = reloaded.changed().await;
        }
    }

    /// Rebuilds the signer from the current settings and `generated`, the secret kept in the store.
    pub(crate) fn adopt_secret(&self, generated: &Secret) {
        self.signer.store(signer(&self.policy().settings, generated).into());
    }

    /// Checks that the client is not banned, and counts one request against its rate limit. The error
    /// explains the refusal, so this is for protocols that can send an explanation, such as HTTP.
    pub(crate) fn admit(&self, client: Ip, limit_kind: RateLimitKind) -> Result<(), Refusal> {
        let policy = self.policy();
        self.moderation
            .restrictions()
            .check_host(client, &**policy)
            .map_err(|it| it.to_refusal(client))?;
        policy
            .spend(limit_kind, client)
            .map_err(|wait| policy.limit(limit_kind).refusal("one host", wait))
    }

    /// Checks that the client has not tried too many wrong join codes. If the code then turns out to be
    /// wrong, the caller must call [`Self::count_wrong_code`].
    pub(crate) fn admit_code(&self, client: Ip) -> Result<(), Refusal> {
        let policy = self.policy();
        if policy.is_rate_limited(client) { policy.guesses.check(client) } else { Ok(()) }
    }

    pub(crate) fn count_wrong_code(&self, client: Ip) {
        let policy = self.policy();
        if policy.is_rate_limited(client) {
            policy.guesses.count_wrong(client);
        }
    }

    /// Counts one query that a submission causes to this host.
    pub(crate) fn admit_submission_to(&self, target: Ip) -> Result<(), Refusal> {
        let (policy, limit_kind) = (self.policy(), RateLimitKind::SubmissionTargets);
        policy.spend(limit_kind, target).map_err(|wait| {
            policy.limit(limit_kind).refusal("the submissions of one host's servers", wait)
        })
    }

    /// Counts one join step against the server's `limits.joins_per_server`. No entry in `limits.overrides`
    /// turns this limit off, because it protects the game server and not the tracker.
    pub(crate) fn admit_join(&self, server: RegistrationId, step: JoinStep) -> Result<(), Refusal> {
        let limit = &self.policy().server_joins;
        limit
            .limiter
            .spend(&(server, step))
            .map_err(|wait| limit.refusal("one server's players", wait))
    }
}

/// A publisher's server is exempt from the quotas, the word rules and the pause. Bans and rate limits
/// still apply to it.
fn is_exempt(details: &ServerDetails) -> bool {
    details.publisher().is_some()
}

/// Signs with the first of the configured `secrets`, and also accepts signatures made with the others. If
/// none is configured, it uses `generated`.
fn signer(settings: &Settings, generated: &Secret) -> Signer {
    let (signing, retired) = settings.secrets.split_first().unwrap_or((generated, &[]));
    Signer::new(signing, retired)
}

//! Who is calling, and whether they may.

mod connections;
mod limiter;
mod policy;
mod proxies;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};

use self::connections::Connections;
pub(crate) use self::connections::Permit;
pub(crate) use self::limiter::Limiter;
pub(crate) use self::policy::{Allowance, JoinStep, Policy};
pub(crate) use self::proxies::{Proxies, used_tls};
use crate::config::{Rate, Settings};
use crate::metrics::Shed;
use crate::metrics::Transport;
use crate::model::{Code, Field, Ip, Listing, Refusal, Registration, Secret, ServerId, Signer};
use crate::moderation::{Moderation, Sanctions};
use crate::net::http::{Origin, Peer};

pub(crate) struct Gate {
    policy: ArcSwap<Policy>,
    signer: ArcSwap<Signer>,
    moderation: Arc<Moderation>,
    connections: Connections,
    /// Counted apart, because one connection can carry many streams.
    event_readers: Connections,
}

impl Gate {
    /// `generated` is the store's secret.
    pub(crate) fn new(settings: Settings, generated: &Secret, moderation: Arc<Moderation>) -> Self {
        Self {
            signer: ArcSwap::from_pointee(signer(&settings, generated)),
            policy: ArcSwap::from_pointee(Policy::new(settings)),
            moderation,
            connections: Connections::default(),
            event_readers: Connections::default(),
        }
    }

    /// Not to be held across an `await`.
    pub(crate) fn policy(&self) -> Guard<Arc<Policy>> {
        self.policy.load()
    }

    /// Not to be held across an `await`.
    pub(crate) fn signer(&self) -> Guard<Arc<Signer>> {
        self.signer.load()
    }

    /// The other end of a connection that has just opened.
    pub(crate) fn peer(&self, transport: Transport, origin: Origin) -> Peer {
        Peer::new(transport, origin, self.policy().settings.listen.idle_timeout)
    }

    /// Lets in a TCP connection, whose client may not be known yet: see [`Permit::assign`].
    pub(crate) fn admit_connection(&self) -> Result<Permit, Shed> {
        self.connections.admit(&self.policy())
    }

    pub(crate) fn admit_connection_from(&self, client: Ip) -> Result<Permit, Shed> {
        self.connections.admit_client(client, &self.policy())
    }

    pub(crate) fn admit_event_reader(&self, client: Ip) -> Result<Permit, Shed> {
        self.event_readers.admit_client(client, &self.policy())
    }

    /// A test of whether a host is shut out, for use on a whole batch of datagrams.
    pub(crate) fn barred_hosts(&self) -> impl Fn(Ip) -> bool + use<> {
        let (policy, sanctions) = (self.policy(), self.moderation.sanctions());
        move |ip| sanctions.bars(ip) && policy.can_bar(ip)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.moderation.sanctions().is_paused()
    }

    /// Whether [`Self::check_listing`] would pass every listing that has no publisher.
    pub(crate) fn refuses_nothing(&self) -> bool {
        self.moderation.sanctions().is_empty() && !self.policy().is_selective()
    }

    pub(crate) fn check_listing(&self, listing: &Listing) -> Result<(), Refusal> {
        self.check_write(&listing.id, ruled_texts(listing))?;
        self.policy().check_publisher(listing)
    }

    /// Whether this server may be listed with these `texts`, each after the name of its field.
    pub(crate) fn check_write<'a>(
        &self,
        id: &ServerId,
        texts: impl Iterator<Item = (Field<'a>, &'a str)>,
    ) -> Result<(), Refusal> {
        let policy = self.policy();
        policy.check_game(&id.game)?;
        self.moderation.sanctions().check_write(id, texts, || policy.can_bar(id.endpoint.ip))
    }

    /// Whether `sanctions`, which need not be in force, would unlist this server.
    pub(crate) fn would_refuse(&self, sanctions: &Sanctions, listing: &Listing) -> bool {
        let can_bar = || self.policy().can_bar(listing.id.endpoint.ip);
        sanctions.check_write(&listing.id, ruled_texts(listing), can_bar).is_err()
    }

    pub(crate) fn reload(&self, settings: Settings, generated: &Secret) {
        self.policy.store(Policy::new(settings).into());
        self.adopt_secret(generated);
        self.moderation.review();
    }

    pub(crate) fn adopt_secret(&self, generated: &Secret) {
        self.signer.store(signer(&self.policy().settings, generated).into());
    }

    /// Lets in a request from a client who can be told why not.
    pub(crate) fn admit(&self, client: Ip, allowance: Allowance) -> Result<(), Refusal> {
        let policy = self.policy();
        self.moderation.sanctions().check_host(client, || policy.can_bar(client))?;
        policy
            .spend(allowance, client)
            .map_err(|wait| too_fast(allowance.setting(&policy.settings.limits), "one host", wait))
    }

    /// Lets a client try a join code. Right ones count too, or a refusal would tell a guesser enough.
    pub(crate) fn admit_code(&self, client: Ip) -> Result<(), Refusal> {
        self.admit(client, Allowance::JoinCodes)?;
        let policy = self.policy();
        if !policy.is_rate_limited(client) {
            return Ok(());
        }
        let limits = &policy.settings.limits;
        let of_subnet = ("join_codes_per_subnet", limits.join_codes_per_subnet);
        let spent = policy.subnet_codes.spend(&client.subnet());
        spent.map_err(|wait| too_fast(of_subnet, "one subnet", wait))?;
        policy.all_codes.spend(&()).map_err(|wait| {
            tracing::warn!(%client, "limits.all_join_codes is used up, so someone may be guessing codes");
            too_fast(("all_join_codes", limits.all_join_codes), "all hosts together", wait)
        })
    }

    /// No override lifts this, since it guards the server and not the tracker.
    pub(crate) fn admit_join(&self, server: Registration, step: JoinStep) -> Result<(), Refusal> {
        let policy = self.policy();
        let setting = ("joins_per_server", policy.settings.limits.joins_per_server);
        let spent = policy.server_joins.spend(&(server, step));
        spent.map_err(|wait| too_fast(setting, "one server's players", wait))
    }

    /// Charges a client for a list that costs as much as so many more requests.
    pub(crate) fn charge_for_list(&self, client: Ip, requests: u32) -> Result<(), Refusal> {
        self.policy().spend_on_list(client, requests).map_err(|wait| {
            let detail = format!(
                "against limits.lists, this list counts as {} requests; slow down, or ask for less",
                requests + 1
            );
            // The next try spends one more before it comes here.
            let one = Duration::from_secs(1) / self.policy().settings.limits.lists.per_second.get();
            Refusal::new(Code::RateLimited, detail).retry_after(wait.saturating_add(one))
        })
    }
}

fn too_fast((name, rate): (&str, Rate), whom: &str, wait: Duration) -> Refusal {
    let detail =
        format!("limits.{name} allows {whom} {} requests a second; slow down", rate.per_second);
    Refusal::new(Code::RateLimited, detail).retry_after(wait)
}

/// Word rules pass over a publisher's servers.
fn ruled_texts(listing: &Listing) -> impl Iterator<Item = (Field<'_>, &str)> {
    listing.publisher().is_none().then(|| listing.texts()).into_iter().flatten()
}

fn signer(settings: &Settings, generated: &Secret) -> Signer {
    let (signing, retired) = settings.secrets.split_first().unwrap_or((generated, &[]));
    Signer::new(signing, retired)
}

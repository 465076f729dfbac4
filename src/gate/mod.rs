//! Who is calling, and whether they may.

mod connections;
mod limiter;
mod policy;
mod proxies;
mod ranges;
mod refusals;
mod sanctions;

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use tokio::sync::Notify;

pub(crate) use self::connections::{Connections, Place};
pub(crate) use self::limiter::Limiter;
pub(crate) use self::policy::{Allowance, Policy};
pub(crate) use self::proxies::Proxies;
pub(crate) use self::ranges::Ranges;
pub(crate) use self::refusals::{PastRefusal, Refusals};
pub(crate) use self::sanctions::Sanctions;
use crate::config::Settings;
use crate::model::{Code, Ip, Listing, Refusal, Secret, ServerId};
use crate::wire::Signer;

pub(crate) struct Gate {
    policy: ArcSwap<Policy>,
    signer: ArcSwap<Signer>,
    sanctions: ArcSwap<Sanctions>,
    /// Servers that were let in may no longer be welcome.
    pub changed: Notify,
    pub connections: Connections,
    /// Counted apart, because one connection can carry many streams.
    pub event_readers: Connections,
    pub refusals: Refusals,
}

impl Gate {
    /// `generated` is the store's secret.
    pub(crate) fn new(settings: Settings, generated: &Secret) -> Self {
        Self {
            signer: ArcSwap::from_pointee(signer(&settings, generated)),
            policy: ArcSwap::from_pointee(Policy::new(settings)),
            sanctions: ArcSwap::default(),
            changed: Notify::new(),
            connections: Connections::default(),
            event_readers: Connections::default(),
            refusals: Refusals::default(),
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

    /// Not to be held across an `await`.
    pub(crate) fn sanctions(&self) -> Guard<Arc<Sanctions>> {
        self.sanctions.load()
    }

    pub(crate) fn set_sanctions(&self, sanctions: Sanctions) {
        self.sanctions.store(sanctions.into());
        self.changed.notify_one();
    }

    /// Whether [`Self::check_listing`] would pass every listing.
    pub(crate) fn refuses_nothing(&self) -> bool {
        self.sanctions().is_empty() && self.policy().settings.allowed_games.is_none()
    }

    pub(crate) fn check_listing(&self, listing: &Listing) -> Result<(), Refusal> {
        self.check_write(&listing.id, listing.texts())
    }

    /// Whether this server may be listed with these `texts`, each after the name of its field.
    pub(crate) fn check_write<'a>(
        &self,
        id: &ServerId,
        texts: impl Iterator<Item = (&'static str, &'a str)>,
    ) -> Result<(), Refusal> {
        let policy = self.policy();
        let sanctions = self.sanctions();
        policy.check_game(&id.game)?;
        sanctions.check_host(id.endpoint.ip, &policy)?;
        sanctions.check_server(id.endpoint)?;
        sanctions.check_texts(texts)
    }

    pub(crate) fn reload(&self, settings: Settings, generated: &Secret) {
        self.policy.store(Policy::new(settings).into());
        self.adopt_secret(generated);
        self.changed.notify_one();
    }

    pub(crate) fn adopt_secret(&self, generated: &Secret) {
        self.signer.store(signer(&self.policy().settings, generated).into());
    }

    /// Lets in a request from a client who can be told why not.
    pub(crate) fn admit(&self, client: Ip, allowance: Allowance) -> Result<(), Refusal> {
        let policy = self.policy();
        self.sanctions().check_host(client, &policy)?;
        policy.spend(allowance, client).map_err(|wait| {
            let (name, rate) = allowance.setting(&policy.settings.limits);
            let detail = format!(
                "limits.{name} allows one host {} requests a second; slow down",
                rate.per_second
            );
            Refusal::new(Code::RateLimited, detail).retry_after(wait)
        })
    }
}

fn signer(settings: &Settings, generated: &Secret) -> Signer {
    let (signing, retired) = settings.secrets.split_first().unwrap_or((generated, &[]));
    Signer::new(signing, retired)
}

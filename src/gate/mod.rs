//! Who is calling, and whether they may.

mod connections;
mod limiter;
mod policy;
mod proxies;

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

pub(crate) use self::connections::{Connections, Place};
pub(crate) use self::limiter::Limiter;
pub(crate) use self::policy::{Allowance, Policy};
pub(crate) use self::proxies::Proxies;
use crate::config::Settings;
use crate::model::{Code, Ip, Refusal, Secret};
use crate::wire::Signer;

pub(crate) struct Gate {
    policy: ArcSwap<Policy>,
    signer: ArcSwap<Signer>,
    pub connections: Connections,
}

impl Gate {
    /// `generated` is the store's secret.
    pub(crate) fn new(settings: Settings, generated: &Secret) -> Self {
        Self {
            signer: ArcSwap::from_pointee(signer(&settings, generated)),
            policy: ArcSwap::from_pointee(Policy::new(settings)),
            connections: Connections::default(),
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

    pub(crate) fn adopt_secret(&self, generated: &Secret) {
        self.signer.store(signer(&self.policy().settings, generated).into());
    }

    /// Lets in a request from a client who can be told why not.
    pub(crate) fn admit(&self, client: Ip, allowance: Allowance) -> Result<(), Refusal> {
        let policy = self.policy();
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

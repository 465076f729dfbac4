//! Rate limits on wrong join codes, which stop attackers from finding private servers by guessing.
//!
//! Only wrong codes are counted. However, a client that has reached a limit is refused even if its code is
//! right. Otherwise it could keep guessing, and tell right codes from wrong ones by the reply.
//!
//! There is a limit for each host, one for each subnet, and a global one. Attackers in many subnets can use
//! up the global limit. To keep honest players working, each subnet then still gets a few tries of its own,
//! which an attacker uses up at once but an honest player does not. Those tries count against a second global
//! limit of the same size, so that an attacker with very many subnets is still limited.

use std::sync::Arc;
use std::time::Duration;

use super::RateLimiter;
use super::limit::NamedRateLimit;
use crate::config::LimitSettings;
use crate::model::{Host, Ip, Refusal, Subnet};

/// While the usual global limit is used up, each subnet may still try this many wrong codes, and regains one
/// try every `OWN_TRY_INTERVAL`.
const OWN_TRIES: u32 = 3;
const OWN_TRY_INTERVAL: Duration = Duration::from_secs(60);

/// The two global limits, as keys of one rate limiter. `Reserve` is used only while `Usual` is used up.
#[derive(Clone, Copy, Hash)]
enum GlobalGuessBudget {
    Usual,
    Reserve,
}

pub(super) struct JoinCodeGuessLimits {
    by_host: Arc<NamedRateLimit<Host>>,
    by_subnet: Arc<NamedRateLimit<Subnet>>,
    by_all: Arc<NamedRateLimit<GlobalGuessBudget>>,
    own_tries: Arc<RateLimiter<Subnet>>,
}

impl JoinCodeGuessLimits {
    pub(super) fn new(limits: &LimitSettings, old: Option<&Self>) -> Self {
        let per_subnet = ("join_codes_per_subnet", limits.join_codes_per_subnet);
        let own_tries = || Arc::new(RateLimiter::slow(OWN_TRY_INTERVAL, OWN_TRIES));
        Self {
            by_host: NamedRateLimit::new(
                ("join_codes", limits.join_codes),
                old.map(|old| &old.by_host),
            ),
            by_subnet: NamedRateLimit::new(per_subnet, old.map(|old| &old.by_subnet)),
            by_all: NamedRateLimit::new(
                ("all_join_codes", limits.all_join_codes),
                old.map(|old| &old.by_all),
            ),
            own_tries: old.map_or_else(own_tries, |old| old.own_tries.clone()),
        }
    }

    /// Checks whether the client may try a join code, without counting the attempt.
    pub(super) fn check(&self, client: Ip) -> Result<(), Refusal> {
        let Self { by_host, by_subnet, by_all, own_tries } = self;
        let subnet = client.subnet();
        by_host
            .limiter
            .check(&client.host(), 1)
            .map_err(|wait| by_host.refusal("one host", wait))?;
        by_subnet
            .limiter
            .check(&subnet, 1)
            .map_err(|wait| by_subnet.refusal("one subnet", wait))?;
        let Err(wait) = by_all.limiter.check(&GlobalGuessBudget::Usual, 1) else { return Ok(()) };
        own_tries.check(&subnet, 1).and_then(|()| by_all.limiter.check(&GlobalGuessBudget::Reserve, 1)).map_err(|_| {
            tracing::warn!(%client, "limits.all_join_codes is used up, so someone may be guessing codes");
            by_all.refusal("all hosts together", wait)
        })
    }

    pub(super) fn count_wrong(&self, client: Ip) {
        self.by_host.limiter.charge(&client.host(), 1.0);
        self.by_subnet.limiter.charge(&client.subnet(), 1.0);
        if self.by_all.limiter.spend(&GlobalGuessBudget::Usual).is_err() {
            let _ = self.own_tries.spend(&client.subnet());
            self.by_all.limiter.charge(&GlobalGuessBudget::Reserve, 1.0);
        }
    }
}

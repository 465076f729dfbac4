//! All that the fleet must agree on about its certificate, and the rules for when to order one. It does no I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Timestamp;
use crate::net::tls::Challenge;

/// The wait after the first failure. Each further one is four times as long.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Let's Encrypt allows five failed validations, and then one more every 12 minutes. Muster uses four of the five.
const TIME_PER_REFUSAL: Duration = Duration::from_secs(12 * 60);
const REFUSALS_AT_ONCE: u32 = 4;

/// Every front end has a copy in its data directory, and Redis has one too. The highest revision counts.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AcmeState {
    pub revision: u64,
    /// The directory and the domains that this state is for.
    pub directory: String,
    pub domains: Vec<String>,
    /// The account's credentials, as `instant_acme` writes them.
    pub account: Option<String>,
    pub certificate: Option<IssuedCertificate>,
    /// The order in progress. It is stored so that another front end can finish it.
    pub order: Option<OpenOrder>,
    /// Whether to try TLS-ALPN-01 before HTTP-01. It changes whenever the authority cannot validate.
    pub prefers_tls: bool,
    /// The number of orders that have failed in a row, the cause of the last, and when to try again.
    pub failures: u32,
    pub problem: Option<String>,
    pub retry_at: Timestamp,
    /// The time until which the authority counts the past refusals.
    refusals_counted_until: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct IssuedCertificate {
    /// The chain and the private key, in PEM.
    pub chain: String,
    pub key: String,
    pub renew_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenOrder {
    pub url: String,
    /// The private key of the future certificate, in PEM.
    pub key: String,
    pub challenges: Vec<Challenge>,
}

/// Why an order has failed.
#[derive(Debug, thiserror::Error)]
#[error("{advice}")]
pub(super) struct OrderFailure {
    pub kind: FailureKind,
    /// The likely cause and what to do, followed by the authority's own words.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailureKind {
    /// The authority could not be reached, or has a fault of its own. The order can be taken up again.
    Unreachable,
    Refused,
    RateLimited,
    UnknownAccount,
}

impl AcmeState {
    /// Returns the state to go on with under these settings. After a change of them, the old certificate is served
    /// until there is a new one.
    pub(super) fn for_settings(self, directory: &str, domains: Vec<String>) -> Self {
        if self.directory == directory && self.domains == domains {
            return self;
        }
        Self {
            account: self.account.filter(|_| self.directory == directory),
            certificate: self
                .certificate
                .map(|old| IssuedCertificate { renew_at: Timestamp(0), ..old }),
            directory: directory.into(),
            domains,
            ..Self::default()
        }
    }

    /// Returns the state that both this front end and the store should have, given the store's.
    pub(super) fn merged_with(&self, shared: &Self) -> Self {
        let (newer, older) =
            if self.revision > shared.revision { (self, shared) } else { (shared, self) };
        // After Redis has lost the state, a new front end may have begun another, which has no certificate yet.
        let renew_at = |state: &Self| state.certificate.as_ref().map(|it| it.renew_at);
        if renew_at(older) > renew_at(newer) {
            return Self { revision: newer.revision + 1, ..older.clone() };
        }
        newer.clone()
    }

    /// A front end that has just started skips the wait after a failure, because its operator may have mended the
    /// cause. It never skips the authority's own limit.
    pub(super) fn is_order_due(&self, now: Timestamp, has_just_started: bool) -> bool {
        self.certificate.as_ref().is_none_or(|certificate| now >= certificate.renew_at)
            && (now >= self.retry_at || has_just_started)
            && now >= self.allowed_at()
    }

    pub(super) fn next_try(&self) -> Timestamp {
        self.retry_at.max(self.allowed_at())
    }

    fn allowed_at(&self) -> Timestamp {
        self.refusals_counted_until - TIME_PER_REFUSAL * (REFUSALS_AT_ONCE - 1)
    }

    pub(super) fn note_failure(
        &mut self,
        OrderFailure { kind, advice }: &OrderFailure,
        now: Timestamp,
    ) {
        let wait = FIRST_WAIT.saturating_mul(4_u32.saturating_pow(self.failures)).min(LONGEST_WAIT);
        (self.failures, self.problem, self.retry_at) =
            (self.failures + 1, Some(advice.clone()), now + wait);
        let counted_for = match kind {
            FailureKind::Unreachable => return,
            FailureKind::Refused | FailureKind::UnknownAccount => TIME_PER_REFUSAL,
            FailureKind::RateLimited => LONGEST_WAIT + TIME_PER_REFUSAL * (REFUSALS_AT_ONCE - 1),
        };
        self.refusals_counted_until = self.refusals_counted_until.max(now) + counted_for;
        // After a rate limit the order is taken up again, because its certificate may already have been issued.
        self.order.take_if(|_| *kind != FailureKind::RateLimited);
        self.account.take_if(|_| *kind == FailureKind::UnknownAccount);
        self.prefers_tls ^= *kind == FailureKind::Refused;
    }

    /// The certificate is renewed when two thirds of its life have passed on the tracker's own clock. So a clock that
    /// is wrong cannot cause one order after another.
    pub(super) fn note_certificate(
        &mut self,
        chain: String,
        key: String,
        life: Duration,
        now: Timestamp,
    ) {
        self.certificate = Some(IssuedCertificate { chain, key, renew_at: now + life * 2 / 3 });
        (self.order, self.failures, self.problem, self.retry_at) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 86_400;

    /// Returns the seconds of a day at which an order is tried, if every one fails in this way.
    fn tries(kind: FailureKind, is_crashing: bool) -> Vec<u64> {
        let mut state = AcmeState::default();
        let is_tried = |&second: &u64| {
            let now = Timestamp::from_seconds(DAY + second);
            let is_due = state.is_order_due(now, is_crashing);
            is_due
                .then(|| state.note_failure(&OrderFailure { kind, advice: String::new() }, now))
                .is_some()
        };
        (0..DAY).filter(is_tried).collect()
    }

    #[test]
    fn failures_stay_within_the_limits_of_lets_encrypt_even_in_a_crash_loop() {
        assert_eq!(tries(FailureKind::Refused, false)[..8], [0, 5, 25, 105, 720, 2000, 5600, 9200]);
        assert!(
            tries(FailureKind::Refused, true)
                .iter()
                .enumerate()
                .all(|(before, at)| (before as u64) < 5 + at / 720)
        );
        assert_eq!(tries(FailureKind::RateLimited, true)[..2], [0, 3600]);
    }

    #[test]
    fn a_certificate_is_kept_through_a_merge_and_a_change_of_domains() {
        let (mut old, at) = (
            AcmeState::default().for_settings("https://a", vec!["a".into()]),
            Timestamp::from_seconds,
        );
        old.note_certificate("chain".into(), "key".into(), Duration::from_secs(90 * DAY), at(DAY));
        assert_eq!(
            [61 * DAY - 1, 61 * DAY].map(|now| old.is_order_due(at(now), true)),
            [false, true]
        );

        let fresh = AcmeState { revision: 9, ..AcmeState::default() };
        for merged in [old.merged_with(&fresh), fresh.merged_with(&old)] {
            assert!(merged.revision == 10 && merged.certificate == old.certificate);
        }
        let changed = old.for_settings("https://a", vec!["b".into()]);
        assert!(changed.certificate.is_some() && changed.is_order_due(at(DAY), false));
    }
}

//! Rate limits for any number of callers in a fixed amount of memory.

use std::hash::{BuildHasher, Hash, RandomState};
use std::hint::black_box;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::{Clock, MonotonicClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;

use crate::config::Rate;

const WAYS: usize = 5;

pub(crate) struct Limiter<K: Hash + Eq + Clone, C: Clock = MonotonicClock> {
    rule: RateLimiter<K, Debts<K>, C, NoOpMiddleware<C::Instant>>,
    debts: Debts<K>,
}

impl<K: Hash + Eq + Clone> Limiter<K> {
    /// Tracks the 20,480 callers who owe most, in 256 KiB.
    pub(crate) fn new(rate: Rate) -> Self {
        Self::with(rate, 1 << 12, MonotonicClock)
    }

    /// For a few hundred keys at most.
    pub(crate) fn small(rate: Rate) -> Self {
        Self::with(rate, 64, MonotonicClock)
    }
}

impl<K: Hash + Eq + Clone, C: Clock> Limiter<K, C> {
    fn with(rate: Rate, sets: usize, clock: C) -> Self {
        let sets = (0..sets).map(|_| Set::default()).collect();
        let debts = Debts { sets, hasher: RandomState::new(), key: PhantomData };
        let quota = Quota::per_second(rate.per_second).allow_burst(rate.burst);
        Self { rule: RateLimiter::new(quota, debts.clone(), clock), debts }
    }

    /// Brings the caller's debt into the processor's cache. Unlike spending, it waits for no memory.
    pub(crate) fn prefetch(&self, key: &K) {
        black_box(self.debts.place(key).0.is_locked());
    }

    /// Spends `amount` if there is that much.
    pub(crate) fn spend_many(&self, key: &K, amount: usize) -> bool {
        let amount = u32::try_from(amount).ok().and_then(NonZeroU32::new);
        amount.is_some_and(|amount| matches!(self.rule.check_key_n(key, amount), Ok(Ok(()))))
    }

    /// Spends `amount`, which must be within the burst, or says how long until there is that much.
    pub(crate) fn spend_or_wait(&self, key: &K, amount: NonZeroU32) -> Result<(), Duration> {
        let outcome = self.rule.check_key_n(key, amount).map_err(|_| Duration::MAX)?;
        outcome.map_err(|refusal| refusal.wait_time_from(self.rule.clock().now()))
    }

    /// Spends one, or says how long until there is one to spend.
    pub(crate) fn spend(&self, key: &K) -> Result<(), Duration> {
        self.rule.check_key(key).map_err(|refusal| refusal.wait_time_from(self.rule.clock().now()))
    }
}

/// When each caller's allowance will be whole again, in a set-associative table.
///
/// A newcomer takes the place of whoever in its set owes least. So a flood from many addresses
/// cannot wash an abuser out, and an abuser's neighbours in the table do not share its debt.
#[derive(Clone)]
struct Debts<K> {
    sets: Arc<[Set]>,
    /// Keyed at random, so that nobody can aim at another's set.
    hasher: RandomState,
    key: PhantomData<fn(K)>,
}

/// One cache line.
#[derive(Default)]
#[repr(align(64))]
struct Set(Mutex<Ways>);

#[derive(Default)]
struct Ways {
    tags: [u16; WAYS],
    repaid_at: [u64; WAYS],
}

impl<K: Hash> Debts<K> {
    /// The caller's set, and its tag there.
    fn place(&self, key: &K) -> (&Mutex<Ways>, u16) {
        let hash = self.hasher.hash_one(key);
        let set = ((hash & 0xffff_ffff) * self.sets.len() as u64) >> 32;
        (&self.sets[set as usize].0, (hash >> 48) as u16)
    }
}

impl<K: Hash> StateStore for Debts<K> {
    type Key = K;

    fn measure_and_replace<T, F, E>(&self, key: &K, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (set, tag) = self.place(key);
        let mut ways = set.lock();
        let own = ways.tags.iter().position(|&other| other == tag);
        let (decision, repaid_at) = decide(own.map(|way| ways.repaid_at[way].into()))?;
        let way = own.or_else(|| (0..WAYS).min_by_key(|&way| ways.repaid_at[way])).unwrap_or(0);
        ways.tags[way] = tag;
        ways.repaid_at[way] = repaid_at.into();
        Ok(decision)
    }
}

#[cfg(test)]
mod tests {
    use governor::clock::FakeRelativeClock;

    use super::*;

    fn spendable(limiter: &Limiter<u32, FakeRelativeClock>, key: u32) -> usize {
        (0..100).filter(|_| limiter.spend(&key).is_ok()).count()
    }

    #[test]
    fn allows_the_burst_and_then_the_rate() {
        let clock = FakeRelativeClock::default();
        let limiter = Limiter::with(Rate::new(10, 40), 16, clock.clone());
        assert_eq!(spendable(&limiter, 1), 40);
        assert_eq!(limiter.spend(&1), Err(Duration::from_millis(100)));
        clock.advance(Duration::from_secs(1));
        assert_eq!(spendable(&limiter, 1), 10);
    }

    #[test]
    fn a_flood_neither_frees_an_abuser_nor_inherits_its_debt() {
        let limiter = Limiter::with(Rate::new(10, 40), 16, FakeRelativeClock::default());
        assert_eq!(spendable(&limiter, 0), 40);
        let refused = (1..100_000).filter(|key| limiter.spend(key).is_err()).count();
        assert!(refused < 10, "{refused} were taken for the abuser, where 0.1 is expected");
        assert_eq!(spendable(&limiter, 0), 0);
    }
}

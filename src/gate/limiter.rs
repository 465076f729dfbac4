//! A rate limiter that serves any number of callers in a fixed amount of memory.
//!
//! It uses the generic cell rate algorithm (GCRA). Each unit that a caller spends adds a fixed time to the
//! caller's *debt*, and the debt shrinks as real time passes. A caller may spend as long as its debt stays
//! within the time for one full burst. The only state per caller is the time at which its debt reaches zero.
//!
//! Unlike the usual libraries, it can also charge for work that has already been done, which may put a caller
//! over its limit.

use std::hash::{BuildHasher, Hash, RandomState};
use std::hint::black_box;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Rate;

const BUCKET_SIZE: usize = 5;

/// A fixed-size hash table of callers' debts. A new caller replaces the entry with the smallest debt in its
/// bucket. A flood from many addresses therefore cannot evict a heavy user, and callers that hash to the same
/// bucket do not share a debt.
pub(crate) struct RateLimiter<K> {
    /// The debt that spending one unit adds, in nanoseconds.
    interval: u64,
    /// The debt that a full burst adds, in nanoseconds. This is the most debt that spending may reach.
    burst_time: u64,
    began: Instant,
    buckets: Box<[LimiterBucket]>,
    /// Randomly keyed, so that an attacker cannot choose keys that land in a victim's bucket.
    hasher: RandomState,
    key: PhantomData<fn(K)>,
}

/// One bucket of the hash table. It is sized and aligned to fill exactly one CPU cache line.
#[derive(Default)]
#[repr(align(64))]
struct LimiterBucket(Mutex<LimiterBucketEntries>);

#[derive(Default)]
struct LimiterBucketEntries {
    /// For each entry, 16 bits of the key's hash, which identify the caller within the bucket.
    tags: [u16; BUCKET_SIZE],
    /// For each entry, the time at which its debt reaches zero, in nanoseconds since the limiter was created.
    repaid_at: [u64; BUCKET_SIZE],
}

impl<K: Hash> RateLimiter<K> {
    /// Creates a limiter that uses 256 KiB and tracks up to 20,480 callers, keeping those with the most debt.
    pub(crate) fn new(rate: Rate) -> Self {
        Self::slow(Duration::from_secs(1) / rate.per_second.get(), rate.burst.get())
    }

    /// Like [`Self::new`], but takes the time between units, so the rate can be less than one per second.
    pub(super) fn slow(interval: Duration, burst: u32) -> Self {
        Self::with(interval, burst, 1 << 12)
    }

    /// Creates a limiter with a small table, for at most a few hundred distinct keys.
    pub(crate) fn small(rate: Rate) -> Self {
        Self::with(Duration::from_secs(1) / rate.per_second.get(), rate.burst.get(), 64)
    }

    fn with(interval: Duration, burst: u32, buckets: usize) -> Self {
        let interval = (interval.as_nanos() as u64).max(1);
        Self {
            interval,
            burst_time: interval.saturating_mul(burst.into()),
            began: Instant::now(),
            buckets: (0..buckets).map(|_| LimiterBucket::default()).collect(),
            hasher: RandomState::new(),
            key: PhantomData,
        }
    }

    /// Loads the key's bucket into the CPU cache. It takes no lock, so the CPU can continue while the load is
    /// in progress, which it cannot do in [`Self::spend`].
    pub(crate) fn prefetch(&self, key: &K) {
        black_box(self.bucket_of(key).0.is_locked());
    }

    /// Spends one unit. If the caller is at its limit, returns how long it must wait.
    pub(crate) fn spend(&self, key: &K) -> Result<(), Duration> {
        self.spend_many(key, 1)
    }

    pub(crate) fn spend_many(&self, key: &K, amount: usize) -> Result<(), Duration> {
        self.add_debt(key, self.interval.saturating_mul(amount as u64), self.burst_time)
    }

    /// Checks whether the caller could spend `amount` units, without spending them. A negative `amount`
    /// accepts a caller that is up to that many units over its limit.
    pub(super) fn check(&self, key: &K, amount: i64) -> Result<(), Duration> {
        let time = amount.saturating_mul(self.interval as i64);
        self.add_debt(key, 0, self.burst_time.saturating_sub_signed(time))
    }

    /// Spends `amount` units, even if that puts the caller over its limit.
    pub(super) fn charge(&self, key: &K, amount: f64) {
        let _ = self.add_debt(key, (amount * self.interval as f64) as u64, u64::MAX);
    }

    /// Adds `more` nanoseconds to the caller's debt, unless the total would exceed `most`. In that case it
    /// adds nothing, and returns how long the caller must wait for the total to fit.
    fn add_debt(&self, key: &K, more: u64, most: u64) -> Result<(), Duration> {
        let (now, (bucket, tag)) = (self.began.elapsed().as_nanos() as u64, self.bucket_of(key));
        let mut entries = bucket.lock();
        let own = entries.tags.iter().position(|&other| other == tag);
        let debt = own
            .map_or(0, |entry| entries.repaid_at[entry].saturating_sub(now))
            .saturating_add(more);
        if debt > most {
            return Err(Duration::from_nanos(debt - most));
        }
        if more > 0 {
            let entry = own
                .or_else(|| (0..BUCKET_SIZE).min_by_key(|&entry| entries.repaid_at[entry]))
                .unwrap_or(0);
            (entries.tags[entry], entries.repaid_at[entry]) = (tag, now.saturating_add(debt));
        }
        Ok(())
    }

    /// Returns the key's bucket, and the tag that identifies the key within that bucket.
    fn bucket_of(&self, key: &K) -> (&Mutex<LimiterBucketEntries>, u16) {
        let hash = self.hasher.hash_one(key);
        let bucket = ((hash & 0xffff_ffff) * self.buckets.len() as u64) >> 32;
        (&self.buckets[bucket as usize].0, (hash >> 48) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Returns a limiter that refills one unit per hour, so that a test's own running time has no effect.
    fn limiter() -> RateLimiter<u32> {
        RateLimiter::with(HOUR, 40, 16)
    }

    fn spendable(limiter: &RateLimiter<u32>, key: u32) -> usize {
        (0..100).filter(|_| limiter.spend(&key).is_ok()).count()
    }

    /// Simulates the passing of `time` by reducing every debt by that much.
    fn pass(time: Duration, limiter: &RateLimiter<u32>) {
        for LimiterBucket(entries) in &limiter.buckets {
            let earlier = |at: u64| at.saturating_sub(time.as_nanos() as u64);
            let mut entries = entries.lock();
            entries.repaid_at = entries.repaid_at.map(earlier);
        }
    }

    fn hours(result: Result<(), Duration>) -> Result<(), f64> {
        result.map_err(|wait| wait.div_duration_f64(HOUR).round())
    }

    #[test]
    fn allows_the_burst_and_then_the_rate() {
        let limiter = limiter();
        assert_eq!(spendable(&limiter, 1), 40);
        assert_eq!(hours(limiter.spend(&1)), Err(1.0));
        pass(10 * HOUR, &limiter);
        assert_eq!(spendable(&limiter, 1), 10);
    }

    #[test]
    fn a_charge_beyond_the_burst_must_be_repaid_in_full() {
        let limiter = limiter();
        limiter.charge(&1, 100.0);
        assert_eq!(
            [-70, -10, 1].map(|it| hours(limiter.check(&1, it))),
            [Ok(()), Err(50.0), Err(61.0)]
        );
        pass(62 * HOUR, &limiter);
        assert_eq!(spendable(&limiter, 1), 2);
    }

    #[test]
    fn a_flood_neither_frees_an_abuser_nor_inherits_its_debt() {
        let limiter = limiter();
        assert_eq!(spendable(&limiter, 0), 40);
        let refused = (1..100_000).filter(|key| limiter.spend(key).is_err()).count();
        assert!(refused < 10, "{refused} were taken for the abuser, where 0.1 is expected");
        assert_eq!(spendable(&limiter, 0), 0);
    }
}

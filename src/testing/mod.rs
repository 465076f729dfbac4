//! Sample values and stub implementations that the unit tests share.

#![allow(clippy::unwrap_used)]

use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::mirror::{ChangeObserver, ListingChange};
use crate::model::{
    Endpoint, ErrorCode, Host, Listing, ListingId, Protocol, Refusal, RegistrationId,
    ServerDetails, Timestamp,
};
use crate::scheduler::CpuLimit;

pub(crate) fn endpoint(text: &str) -> Endpoint {
    text.parse::<SocketAddr>().unwrap().into()
}

pub(crate) fn server(game: &str, address: &str) -> ListingId {
    ListingId { game: game.parse().unwrap(), endpoint: endpoint(address) }
}

pub(crate) fn listing(game: &str, address: &str) -> Listing {
    Listing {
        id: server(game, address),
        protocol: Protocol::Native.into(),
        registration: RegistrationId(*b"abcdefgh"),
        registered_at: Timestamp(1_000),
        ttl_ms: 60_000,
        details: ServerDetails::blank(),
    }
}

/// Returns a proptest runner with a fixed seed, so that every run tests the same cases.
pub(crate) fn seeded_runner(cases: u32) -> TestRunner {
    let config =
        Config { cases, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

pub(crate) struct NoObserver;

impl ChangeObserver for NoObserver {
    fn changed(&self, _: &ListingChange) {}
}

/// A `CpuLimit` for tests, which refuses work once all hosts together have used more CPU time than `most`.
#[derive(Default)]
pub(crate) struct CpuBudget {
    pub most: Duration,
    pub taken: Mutex<Duration>,
}

impl CpuLimit for CpuBudget {
    fn charge(&self, _: Host, time: Duration) {
        *self.taken.lock() += time;
    }

    fn check(&self, _: Host) -> Result<(), Refusal> {
        let is_within = *self.taken.lock() <= self.most;
        is_within.then_some(()).ok_or(Refusal::new(ErrorCode::RateLimited, ""))
    }
}

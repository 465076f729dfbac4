//! Values for unit tests.

#![allow(clippy::unwrap_used)]

use std::net::SocketAddr;

use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::mirror::{Change, Observer};
use crate::model::{Details, Endpoint, Listing, Protocol, Registration, ServerId, Timestamp};

pub(crate) fn endpoint(text: &str) -> Endpoint {
    text.parse::<SocketAddr>().unwrap().into()
}

pub(crate) fn server(game: &str, address: &str) -> ServerId {
    ServerId { game: game.parse().unwrap(), endpoint: endpoint(address) }
}

pub(crate) fn listing(game: &str, address: &str) -> Listing {
    Listing {
        id: server(game, address),
        protocol: Protocol::Native,
        registration: Registration(*b"abcdefgh"),
        registered_at: Timestamp(1_000),
        ttl_ms: 60_000,
        details: Details::blank(),
    }
}

/// Runs the same cases every time.
pub(crate) fn seeded_runner(cases: u32) -> TestRunner {
    let config =
        Config { cases, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

pub(crate) struct Unobserved;

impl Observer for Unobserved {
    fn changed(&self, _: &[Change]) {}
}

//! The order of a Quake III list. A budget of bytes may cut the list anywhere, so its order must be
//! fair to every subnet wherever it is cut.

use std::hash::{BuildHasher, RandomState};

use crate::directory::{Encode, Encoder};
use crate::model::Endpoint;

pub(super) static ENCODER: Encoder = Encoder { name: "quake3", encode: Encode::Addresses(spread) };

/// Every subnet's first server, then every subnet's second, and so on. Within a round the order is
/// random, so that no subnet is always last. They must be in address order.
pub(super) fn spread(endpoints: &[Endpoint]) -> Vec<u8> {
    let subnets = endpoints.chunk_by(|a, b| a.ip.subnet() == b.ip.subnet());
    let lots = RandomState::new();
    let rounds = subnets.flat_map(|servers| servers.iter().enumerate());
    let mut turns: Vec<_> =
        rounds.map(|(round, &endpoint)| (round, lots.hash_one(endpoint), endpoint)).collect();
    turns.sort_unstable();
    let mut bytes = Vec::new();
    for (.., endpoint) in turns {
        endpoint.write_prefixed(&mut bytes);
    }
    bytes
}

/// The addresses in what [`ENCODER`] made.
pub(super) fn read(mut bytes: &[u8]) -> impl Iterator<Item = Endpoint> {
    std::iter::from_fn(move || {
        let (endpoint, rest) = Endpoint::read_prefixed(bytes)?;
        bytes = rest;
        Some(endpoint)
    })
}

//! Orders the servers of a Quake III list. A byte rate limit can truncate the list at any point, so the order
//! interleaves subnets, and a subnet with many servers cannot push the others out.

use std::hash::{BuildHasher, RandomState};

use crate::directory::{EncodeFn, ListEncoder};
use crate::model::Endpoint;

pub(super) static ENCODER: ListEncoder =
    ListEncoder { name: "quake3", encode: EncodeFn::Addresses(encode_fairly) };

/// Encodes every subnet's first server, then every subnet's second, and so on. The order within each round is
/// random, so that no subnet is always last. `endpoints` must be sorted by address.
pub(super) fn encode_fairly(endpoints: &[Endpoint]) -> Vec<u8> {
    let subnets = endpoints.chunk_by(|a, b| a.ip.subnet() == b.ip.subnet());
    let random = RandomState::new();
    let rounds = subnets.flat_map(|servers| servers.iter().enumerate());
    let mut keyed: Vec<_> =
        rounds.map(|(round, &endpoint)| (round, random.hash_one(endpoint), endpoint)).collect();
    keyed.sort_unstable();
    let mut bytes = Vec::new();
    for (.., endpoint) in keyed {
        endpoint.write_prefixed(&mut bytes);
    }
    bytes
}

/// Decodes the addresses from a list that [`ENCODER`] produced.
pub(super) fn read(mut bytes: &[u8]) -> impl Iterator<Item = Endpoint> {
    std::iter::from_fn(move || {
        let (endpoint, rest) = Endpoint::read_prefixed(bytes)?;
        bytes = rest;
        Some(endpoint)
    })
}

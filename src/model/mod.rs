//! Addresses, games, listings and keys: plain types that are valid by construction.

mod address;
mod collections;
mod details;
pub(crate) mod duration;
mod extras;
mod fold;
mod game;
mod history;
mod id;
mod identity;
mod joining;
pub(crate) mod json;
mod key;
mod large;
mod listing;
mod place;
mod refusal;
mod schema;
mod shard;
mod signer;
mod text;
mod time;

pub(crate) use address::{Endpoint, Host, Ip, Network, Subnet};
pub(crate) use collections::{least_by, shrink};
pub(crate) use details::{Details, Field, Meta, Patch};
pub(crate) use extras::{Extras, Tags};
pub(crate) use fold::{fold, has_folded, plain, searchable, words};
pub(crate) use game::Game;
pub(crate) use history::{History, Incident, IncidentKind, Outage};
pub(crate) use id::Id;
pub(crate) use identity::{Publisher, StableId};
pub(crate) use joining::{JoinCode, Joining, Lan};
pub(crate) use key::{KeyHash, Keys, Secret};
pub(crate) use large::{Large, LargeField};
pub(crate) use listing::{Listing, Protocol, Quota, Quotas, Registration, ServerId};
pub(crate) use place::{Continent, Country, Place};
pub(crate) use refusal::{Code, Extension, Refusal};
pub(crate) use schema::PRINTABLE;
pub(crate) use shard::{PerShard, Shard};
pub(crate) use signer::Signer;
pub(crate) use text::{Text, quoted};
pub(crate) use time::{Moment, Timestamp};

/// Bytes that nobody can guess.
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

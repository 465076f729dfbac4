//! The plain types that all other folders share. They are validated when they are constructed, and do no I/O.
//!
//! `listing` defines a listed server. Its fields are in `details` (with `large`, `meta`, `tags`, `joining`
//! and `identity`), and `patch` is a change to them. `address`, `game`, `shard`, `asn` and `location` say
//! where a server is. `key` and `signer` handle secrets, and `refusal` and `incidents` describe errors and past
//! incidents. `text` validates users' text, `fold` prepares it for matching, and `markup` and `shown` prepare
//! it for people to read. The remaining files are small helpers.

mod address;
mod asn;
mod collections;
mod details;
pub(crate) mod duration;
mod fair_share;
mod fold;
mod game;
mod guarded;
mod hostname;
mod id;
mod id_or_address;
mod identity;
mod incidents;
mod info_string;
mod joining;
pub(crate) mod json;
mod key;
mod large;
mod listing;
mod location;
mod markup;
mod meta;
mod patch;
mod queried;
mod refusal;
mod schema;
mod seats;
mod shard;
mod shown;
mod signer;
mod tags;
mod text;
mod time;

pub(crate) use address::{Endpoint, Host, Ip, Network, Subnet};
pub(crate) use asn::Asn;
pub(crate) use collections::{shrink, smallest_by};
pub(crate) use details::{FieldName, ServerDetails, UnknownField};
pub(crate) use fair_share::SharedBudget;
#[cfg(test)]
pub(crate) use fold::folds_so_far;
pub(crate) use fold::{fold, fold_keeping_accents, has_folded, plain, searchable};
pub(crate) use game::Game;
pub(crate) use guarded::with_guard;
pub(crate) use hostname::Hostname;
pub(crate) use id::RandomId;
pub(crate) use id_or_address::IdOrAddress;
pub(crate) use identity::{Account, Publisher, StableId};
pub(crate) use incidents::{HostIncidents, Incident, IncidentCause, IncidentKind, Outage};
pub(crate) use info_string::InfoString;
pub(crate) use joining::{JoinCode, LanAddress};
pub(crate) use key::{KeyHash, KeyHashes, Secret};
pub(crate) use large::{LargeField, LargeFieldValue, LargeFieldValues};
pub(crate) use listing::{
    Listing, ListingId, Protocol, ProtocolNumber, Quota, Quotas, RegistrationId,
};
pub(crate) use location::{Continent, Country, GeoLocation};
pub(crate) use markup::Markup;
pub(crate) use meta::MetaPairs;
pub(crate) use patch::Patch;
pub(crate) use queried::{AnsweredFields, Queried};
pub(crate) use refusal::{ErrorCode, ProblemExtension, Refusal};
pub(crate) use schema::PRINTABLE;
pub(crate) use seats::{
    HeldSeats, Reservation, ReservationId, SeatChange, SeatHolder, count_seats, settle_seats,
};
pub(crate) use shard::{PerShard, Shard};
pub(crate) use shown::{or_unnamed, server_name, shown};
pub(crate) use signer::Signer;
pub(crate) use tags::Tags;
pub(crate) use text::{BoundedText, quoted};
pub(crate) use time::{MonotonicTime, Timestamp};

/// Returns `N` cryptographically secure random bytes from the operating system.
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

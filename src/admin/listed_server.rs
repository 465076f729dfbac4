//! Serializes a listing for the admin API. Unlike public lists, the admin API shows each address separately,
//! with the player counts exactly as the server reported them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use crate::directory::PublicListing;
use crate::directory::encode::{LargeFields, ServerJson};
use crate::model::{Account, Asn, Game, GeoLocation, Ip, Listing, Protocol, Timestamp};
use crate::tracker::Tracker;

pub(super) struct ListedServer {
    listing: Listing,
    location: Option<GeoLocation>,
    operator: Option<Operator>,
    has_large_fields: bool,
}

/// The network operator that an address belongs to.
#[derive(Serialize, JsonSchema)]
pub(super) struct Operator {
    pub asn: Asn,
    /// The operator's name, which is empty if the database gives none.
    pub asn_name: String,
}

impl Operator {
    pub(super) fn of(tracker: &Tracker, ip: Ip) -> Option<Self> {
        let policy = tracker.gate().policy();
        let database = policy.asn_database.as_ref()?;
        let asn = database.operator(ip)?;
        Some(Self { asn, asn_name: database.name(asn)?.into() })
    }
}

impl ListedServer {
    pub(super) fn new(tracker: &Tracker, listing: Listing) -> Self {
        let location = tracker.directory().location(listing.id.endpoint.ip);
        let operator = Operator::of(tracker, listing.id.endpoint.ip);
        Self { listing, location, operator, has_large_fields: false }
    }

    pub(super) fn with_large_fields(self, has_large_fields: bool) -> Self {
        Self { has_large_fields, ..self }
    }
}

/// A listed server. Its large fields (`description`, `player_names` and `mods`) are included only if the
/// request named its address and port.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListedServer")]
struct ListedServerJson<'a> {
    game: &'a Game,
    #[serde(flatten)]
    server: ServerJson<'a>,
    /// The protocol that the server registered with. It is omitted if only a newer release knows that
    /// protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<Protocol>,
    registered_at: Timestamp,
    /// When the server was first listed. It keeps this time if it restarts within 24 hours.
    first_seen: Timestamp,
    /// The account that the server registered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a Account>,
    #[serde(flatten)]
    operator: Option<&'a Operator>,
    #[serde(flatten)]
    large: LargeFields<'a>,
}

impl Serialize for ListedServer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Listing { ref id, ref details, protocol, registered_at, .. } = &self.listing;
        let (location, protocol) = (self.location, protocol.known());
        let public = PublicListing {
            endpoint: id.endpoint,
            second: None,
            details: details.clone(),
            location,
        };
        let large =
            if self.has_large_fields { LargeFields::of(details) } else { LargeFields::default() };
        ListedServerJson {
            game: &id.game,
            server: ServerJson::new(&public),
            protocol,
            registered_at,
            first_seen: self.listing.first_seen(),
            account: details.account(),
            operator: self.operator.as_ref(),
            large,
        }
        .serialize(serializer)
    }
}

impl JsonSchema for ListedServer {
    fn schema_name() -> Cow<'static, str> {
        ListedServerJson::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        ListedServerJson::json_schema(generator)
    }
}

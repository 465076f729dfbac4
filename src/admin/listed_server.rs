//! Serializes a listing for the admin API. Unlike public lists, the admin API shows each address separately,
//! with the player counts exactly as the server reported them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use crate::directory::PublicListing;
use crate::directory::encode::{LargeFields, ServerJson};
use crate::model::{Game, GeoLocation, Listing, Protocol, Timestamp};
use crate::tracker::Tracker;

pub(super) struct ListedServer {
    listing: Listing,
    location: Option<GeoLocation>,
    has_large_fields: bool,
}

impl ListedServer {
    pub(super) fn new(tracker: &Tracker, listing: Listing) -> Self {
        let location = tracker.directory().location(listing.id.endpoint.ip);
        Self { listing, location, has_large_fields: false }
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

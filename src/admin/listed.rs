//! A listing as an admin sees it: one address, and the counts that the server claims.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use crate::directory::Shown;
use crate::directory::encode::{LargeFields, Server};
use crate::model::{Game, Listing, Place, Protocol, Timestamp};
use crate::tracker::Tracker;

pub(super) struct ListedServer {
    listing: Listing,
    place: Option<Place>,
    has_large_fields: bool,
}

impl ListedServer {
    pub(super) fn new(tracker: &Tracker, listing: Listing) -> Self {
        let place = tracker.directory().place(listing.id.endpoint.ip);
        Self { listing, place, has_large_fields: false }
    }

    pub(super) fn with_large_fields(self, has_large_fields: bool) -> Self {
        Self { has_large_fields, ..self }
    }
}

/// It has its large fields only where it was asked about by its address and port.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListedServer")]
struct View<'a> {
    game: &'a Game,
    #[serde(flatten)]
    server: Server<'a>,
    protocol: Protocol,
    registered_at: Timestamp,
    #[serde(flatten)]
    large: LargeFields<'a>,
}

impl Serialize for ListedServer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Listing { ref id, ref details, protocol, registered_at, .. } = &self.listing;
        let place = self.place;
        let claim = Shown { endpoint: id.endpoint, second: None, details: details.clone(), place };
        let large =
            if self.has_large_fields { LargeFields::of(details) } else { LargeFields::default() };
        View { game: &id.game, server: Server::new(&claim), protocol, registered_at, large }
            .serialize(serializer)
    }
}

impl JsonSchema for ListedServer {
    fn schema_name() -> Cow<'static, str> {
        View::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        View::json_schema(generator)
    }
}

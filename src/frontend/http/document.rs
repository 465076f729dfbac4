//! The game API's OpenAPI document.

#![allow(dead_code, reason = "these types are read only for their schemas")]

use std::sync::LazyLock;

use bytes::Bytes;
use http::Method;
use schemars::JsonSchema;

use super::openapi::{Document, Operation};
use super::reply::JSON;
use super::servers::Listed;
use crate::directory::Sort;
use crate::directory::encode::{self, GameList, ServerList};
use crate::directory::query::MAX_LIMIT;
use crate::model::Patch;

pub(super) static OPENAPI: LazyLock<Bytes> = LazyLock::new(|| encode::json(&document()).into());

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Heartbeat {
    /// Replaces the key. Repeating a rotation whose reply was lost succeeds.
    #[schemars(length(min = 16, max = 256))]
    new_key: Option<String>,
    #[schemars(flatten)]
    fields: Patch,
}

#[derive(JsonSchema)]
struct Limit {
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: usize,
}

#[derive(JsonSchema)]
struct Filters {
    /// The name contains this, ignoring case, accents and colour codes.
    q: String,
    /// Exactly this map.
    map: String,
    /// Exactly this mode.
    mode: String,
    /// Exactly this version.
    version: String,
    /// `true` leaves out servers with no players.
    not_empty: bool,
    /// `true` leaves out full servers.
    not_full: bool,
    /// Only servers with, or without, a password.
    password: bool,
    sort: Sort,
}

#[derive(JsonSchema)]
struct Paging {
    /// The previous page's `next`.
    cursor: String,
    /// `compact` gives every match as bytes, big-endian: the IPv4 count and the IPv6 count (4 bytes
    /// each), then 6 bytes for each IPv4 server, then 18 for each IPv6 one.
    #[schemars(extend("enum" = ["json", "compact"]))]
    format: String,
}

#[derive(JsonSchema)]
#[schemars(inline, extend("format" = "binary"))]
struct Binary(String);

fn document() -> serde_json::Value {
    const SERVER: &str = "/v1/games/{game}/servers/{port}";
    const META: &str = "A parameter `meta.KEY` asks for exactly that value of the pair `KEY`.";
    fn renews(operation: &mut Operation<'_>) {
        operation.authenticated().gives::<Listed>(200, "Listed, and renewed", JSON);
    }
    fn cached(operation: &mut Operation<'_>) {
        operation.query::<Limit>().gives_nothing(304, "The same as the `ETag` in `If-None-Match`");
    }

    let mut document =
        Document::new("Muster game API", "A key of 16 to 256 characters that the server makes up.");
    document.add(&Method::PUT, SERVER, "Register, or replace the fields", |operation| {
        renews(operation.takes::<Patch>(false).gives::<Listed>(201, "Registered", JSON));
    });
    document.add(&Method::PATCH, SERVER, "Change the fields given", |operation| {
        renews(operation.takes::<Patch>(false))
    });
    document.add(&Method::POST, &format!("{SERVER}/heartbeat"), "Stay listed", |operation| {
        renews(operation.takes::<Heartbeat>(false));
    });
    document.add(&Method::DELETE, SERVER, "Unlist at once", |operation| {
        operation.authenticated().gives_nothing(204, "Unlisted");
    });
    document.add(&Method::GET, "/v1/games/{game}/servers", "List a game's servers", |operation| {
        operation.description(META).query::<Filters>().query::<Paging>();
        cached(
            operation
                .gives::<Binary>(200, "", "application/octet-stream")
                .gives::<ServerList>(200, "A page", JSON),
        );
    });
    document.add(&Method::GET, "/v1/games/{game}/events", "Follow a game's servers", |operation| {
        let events = "`snapshot` (a list's first page), then `upsert` (a server) and `remove` (`ip` and `port`)";
        operation.description(META).query::<Filters>().query::<Limit>().gives::<String>(200, events, "text/event-stream");
    });
    document.add(&Method::GET, "/v1/games", "List the games, the largest first", |operation| {
        cached(operation.gives::<GameList>(200, "The games that have servers", JSON));
    });
    document.add(&Method::GET, "/healthz", "Whether the front end is alive", |operation| {
        operation.gives::<String>(200, "Alive", "text/plain");
    });
    document.add(
        &Method::GET,
        "/readyz",
        "Whether the front end is loaded and not draining",
        |operation| {
            operation.gives::<String>(200, "Ready", "text/plain").gives::<String>(
                503,
                "Not ready",
                "text/plain",
            );
        },
    );
    document.finish()
}

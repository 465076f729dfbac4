//! Describes the parameters, bodies and replies of each public route, for the OpenAPI document.

use schemars::json_schema;
use serde_json::json;
use strum::VariantNames;

use super::fields;
use super::joins::{JoinOffer, JoinRequest};
use super::look_up::{CallerInfo, LookUpReply};
use super::reservations::{ReservationReply, ReservationRequest};
use super::routes::WriteVerb;
use super::servers::WriteReply;
use super::submissions::{SubmissionReply, VerificationReply};
use crate::directory::encode::{Facets, GameList, ServerList};
use crate::directory::parameters::{LIMIT, MOST_VALUES, PAGING, ParameterSpec, SELECTION};
use crate::history::{GameHistory, HistoryRange, ServerHistory};
use crate::net::http::openapi::{OpenApiOperation, request_schema};
use crate::net::http::reply::JSON;
use crate::site::SVG;
use crate::watched::WatchRequest;

const RENEWED: &str = "Listed, and renewed";
const UNCHANGED: &str = "The same as the `ETag` in `If-None-Match`";
const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn register(operation: &mut OpenApiOperation<'_>) {
    let account =
        json!({ "type": "string", "description": "A JWT whose `sub` is the host's account." });
    let replaces = "`false` refuses the request if another running server has the same identity.";
    let replaces = json!({ "type": "string", "enum": ["true", "false"], "description": replaces });
    operation.parameter("header", "Muster-Account", account);
    add_write(operation.parameter("header", "Muster-Replace", replaces), WriteVerb::Register);
    operation.response::<WriteReply<'_>>(201, "Registered", JSON);
}

pub(super) fn update(operation: &mut OpenApiOperation<'_>) {
    add_write(operation, WriteVerb::Update);
}

pub(super) fn heartbeat(operation: &mut OpenApiOperation<'_>) {
    add_write(operation, WriteVerb::Heartbeat);
}

pub(super) fn remove(operation: &mut OpenApiOperation<'_>) {
    add_publisher(operation).empty_response(204, "Unlisted");
}

pub(super) fn await_joins(operation: &mut OpenApiOperation<'_>) {
    let any_server =
        "`true` lets a server that is not joinable open the stream, for its reservations.";
    add_publisher(operation)
        .parameter("query", "reservations", json!({ "type": "boolean", "description": any_server }))
        .response::<String>(
            200,
            "`join`, with a player's `addresses` or `relay`, and `reservation`",
            EVENT_STREAM,
        );
}

pub(super) fn reserve(operation: &mut OpenApiOperation<'_>) {
    add_query(operation, SELECTION)
        .body(JSON, json!({ "schema": request_schema::<ReservationRequest>() }), false)
        .response::<ReservationReply<'_>>(201, "The seats are held", JSON);
}

pub(super) fn submit(operation: &mut OpenApiOperation<'_>) {
    operation
        .body(JSON, json!({ "schema": request_schema::<WatchRequest>() }), true)
        .response::<SubmissionReply>(201, "The code. Nothing has been sent to the server", JSON);
}

pub(super) fn verify(operation: &mut OpenApiOperation<'_>) {
    operation.response::<VerificationReply>(201, "The server is listed and watched", JSON);
}

pub(super) fn release(operation: &mut OpenApiOperation<'_>) {
    operation.empty_response(204, "Released");
}

pub(super) fn join(operation: &mut OpenApiOperation<'_>) {
    operation
        .body(JSON, json!({ "schema": request_schema::<JoinRequest>() }), true)
        .response::<JoinOffer<'_>>(201, "A ticket, and where to try the host", JSON);
}

pub(super) fn list(operation: &mut OpenApiOperation<'_>) {
    let compact = json_schema!({ "type": "string", "format": "binary" });
    add_selection(operation);
    add_query(operation, PAGING)
        .response::<ServerList<'_>>(200, "A page", JSON)
        .response_content(200, "application/octet-stream", compact)
        .empty_response(304, UNCHANGED);
}

pub(super) fn events(operation: &mut OpenApiOperation<'_>) {
    let events =
        "`snapshot` (a list's first page), then `upsert` (a server) and `remove` (`ip` and `port`)";
    add_selection(operation);
    operation.response::<String>(200, events, EVENT_STREAM);
}

pub(super) fn facets(operation: &mut OpenApiOperation<'_>) {
    operation
        .response::<Facets>(200, "The values to offer in filters", JSON)
        .empty_response(304, UNCHANGED);
}

pub(super) fn look_up(operation: &mut OpenApiOperation<'_>) {
    operation.response::<LookUpReply<'_>>(200, "The server, with its large fields", JSON);
}

pub(super) fn game_history(operation: &mut OpenApiOperation<'_>) {
    add_range(operation).response::<GameHistory>(200, "The game's history", JSON);
}

pub(super) fn server_history(operation: &mut OpenApiOperation<'_>) {
    add_range(operation).response::<ServerHistory>(
        200,
        "The history, also while the server is down",
        JSON,
    );
}

pub(super) fn badge(operation: &mut OpenApiOperation<'_>) {
    operation.response::<String>(200, "The badge", SVG).response::<String>(
        404,
        "A badge that says so",
        SVG,
    );
}

pub(super) fn me(operation: &mut OpenApiOperation<'_>) {
    operation.response::<CallerInfo>(200, "As the tracker sees them", JSON);
}

pub(super) fn games(operation: &mut OpenApiOperation<'_>) {
    add_query(operation, &[LIMIT])
        .response::<GameList>(200, "The games that have servers", JSON)
        .empty_response(304, UNCHANGED);
}

pub(super) fn alive(operation: &mut OpenApiOperation<'_>) {
    operation.response::<String>(200, "Alive", "text/plain");
}

pub(super) fn ready(operation: &mut OpenApiOperation<'_>) {
    let needs_store = "`true` also fails while the front end is without its store.";
    operation
        .parameter("query", "store", json!({ "type": "boolean", "description": needs_store }))
        .response::<String>(200, "Ready", "text/plain")
        .response::<String>(503, "Not ready", "text/plain");
}

fn add_range<'a, 'b>(operation: &'a mut OpenApiOperation<'b>) -> &'a mut OpenApiOperation<'b> {
    let description = "How far back to go, `24h` by default.";
    let range =
        json!({ "type": "string", "enum": HistoryRange::VARIANTS, "description": description });
    operation.parameter("query", "range", range)
}

fn add_write(operation: &mut OpenApiOperation<'_>, verb: WriteVerb) {
    // The body is optional, because an empty body is treated as a write that sets no fields.
    add_publisher(operation)
        .body(JSON, json!({ "schema": fields::schema(verb) }), false)
        .response::<WriteReply<'_>>(200, RENEWED, JSON);
}

fn add_publisher<'a, 'b>(operation: &'a mut OpenApiOperation<'b>) -> &'a mut OpenApiOperation<'b> {
    let header = |description| json!({ "type": "string", "description": description });
    operation.parameter("header", "Muster-Publisher", header("A publisher's token.")).parameter(
        "header",
        "Muster-Server-Ip",
        header("With a publisher's token: the IP to list."),
    )
}

fn add_selection(operation: &mut OpenApiOperation<'_>) {
    add_query(add_query(operation, SELECTION), &[LIMIT]).description(
        "A parameter `meta.KEY` asks for exactly that value of the pair `KEY`, or for any of several. \
         `meta_min.KEY` and `meta_max.KEY` ask for a number that is at least, or at most, the one given. \
         Colour codes and stray spaces never decide a match.",
    );
}

fn add_query<'a, 'b>(
    operation: &'a mut OpenApiOperation<'b>,
    parameters: &[ParameterSpec],
) -> &'a mut OpenApiOperation<'b> {
    for &ParameterSpec { name, description, schema, may_repeat, .. } in parameters {
        let mut schema = schema().to_value();
        if may_repeat {
            schema = json!({ "type": "array", "items": schema, "maxItems": MOST_VALUES });
        }
        schema["description"] = description.into();
        operation.parameter("query", name, schema);
    }
    operation
}

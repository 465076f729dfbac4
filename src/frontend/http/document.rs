//! The game API's OpenAPI document, from the types and tables that its routes use.

use std::num::NonZeroU16;
use std::sync::LazyLock;

use aide::axum::ApiRouter;
use aide::axum::routing::ApiMethodDocs;
use aide::generate::in_context;
use aide::openapi::{Operation, ReferenceOr, RequestBody, Response, StatusCode};
use aide::operation::{ParamLocation, parameters_from_schema};
use aide::transform::TransformOperation;
use bytes::Bytes;
use schemars::{JsonSchema, Schema, json_schema};

use super::fields;
use super::joins::{JoinOffer, JoinRequest};
use super::look_up::{Caller, LookUp};
use super::routes::Verb;
use super::servers::Listed;
use crate::directory::encode::{Facets, GameList, ServerList};
use crate::directory::parameters::{LIMIT, MOST_VALUES, PAGING, Parameter, SELECTION};
use crate::model::Game;
use crate::net::http::openapi::{self, BEARER, media, request_generator};
use crate::net::http::reply::JSON;

pub(super) static OPENAPI: LazyLock<Bytes> = LazyLock::new(|| {
    let bearer = "A key of 16 to 256 characters that the server makes up.";
    let add = |router: ApiRouter, Route { method, path, operation }| {
        router.api_route_docs(path, ApiMethodDocs::new(method, operation))
    };
    openapi::describe("Muster game API", bearer, || {
        routes().into_iter().fold(ApiRouter::new(), add)
    })
    .1
});

const NEEDS_STORE: &str = "`true` also fails while the front end is without its store.";

fn routes() -> Vec<Route> {
    const SERVER: &str = "/v1/games/{game}/servers/{port}";
    const HEARTBEAT: &str = "/v1/games/{game}/servers/{port}/heartbeat";
    const EVENTS: &str =
        "`snapshot` (a list's first page), then `upsert` (a server) and `remove` (`ip` and `port`)";
    let renewed = || response::<Listed<'_>>("Listed, and renewed", JSON);
    let unchanged = || empty("The same as the `ETag` in `If-None-Match`");
    let text = |description| response::<String>(description, "text/plain");
    let mut page = response::<ServerList<'_>>("A page", JSON);
    let compact = media(json_schema!({ "type": "string", "format": "binary" }));
    page.content.insert("application/octet-stream".into(), compact);
    let register = |method, summary| {
        let token = json_schema!({ "type": "string", "description": "A publisher's token." });
        Route::write(method, SERVER, summary)
            .add(
                json_schema!({ "properties": { "Muster-Publisher": token } }),
                ParamLocation::Header,
            )
            .takes(Verb::Register)
            .gives(201, response::<Listed<'_>>("Registered", JSON))
            .gives(200, renewed())
    };
    vec![
        register("put", "Register, or replace the fields"),
        register("post", "The same as PUT, for an engine that lacks it"),
        Route::write("patch", SERVER, "Change the fields given")
            .takes(Verb::Update)
            .gives(200, renewed()),
        Route::write("post", HEARTBEAT, "Stay listed").takes(Verb::Heartbeat).gives(200, renewed()),
        Route::write("delete", SERVER, "Unlist at once").gives(204, empty("Unlisted")),
        Route::selection("/v1/games/{game}/servers", "List a game's servers")
            .query(PAGING)
            .gives(200, page)
            .gives(304, unchanged()),
        Route::selection("/v1/games/{game}/events", "Follow a game's servers")
            .gives(200, response::<String>(EVENTS, "text/event-stream")),
        Route::new("get", "/v1/games/{game}/facets", "Count a game's maps, modes, versions, tags and countries")
            .segment::<Game>("game")
            .gives(200, response::<Facets>("The values to offer in filters", JSON))
            .gives(304, unchanged()),
        Route::new("get", "/v1/games/{game}/lookup/{server}", "Find a server by its `id`, join code or `IP:PORT`")
            .segment::<Game>("game")
            .segment::<String>("server")
            .gives(200, response::<LookUp<'_>>("The server, with its large fields", JSON)),
        Route::new("post", "/v1/games/{game}/joins", "Ask to be introduced to a host")
            .segment::<Game>("game")
            .body(request_generator().subschema_for::<JoinRequest>(), true)
            .gives(201, response::<JoinOffer<'_>>("A ticket, and where to try the host", JSON)),
        Route::write("get", "/v1/games/{game}/servers/{port}/joins", "Wait for players")
            .gives(200, response::<String>("`join`, with a player's `addresses`", "text/event-stream")),
        Route::new("get", "/v1/me", "The caller's address and country")
            .gives(200, response::<Caller>("As the tracker sees them", JSON)),
        Route::new("get", "/v1/games", "List the games, the largest first")
            .query(&[LIMIT])
            .gives(200, response::<GameList>("The games that have servers", JSON))
            .gives(304, unchanged()),
        Route::new("get", "/healthz", "Whether the front end is alive").gives(200, text("Alive")),
        Route::new("get", "/readyz", "Whether the front end is loaded and not draining")
            .add(json_schema!({ "properties": { "store": { "type": "boolean", "description": NEEDS_STORE } } }), ParamLocation::Query)
            .gives(200, text("Ready"))
            .gives(503, text("Not ready")),
    ]
}

struct Route {
    method: &'static str,
    path: &'static str,
    operation: Operation,
}

impl Route {
    fn new(method: &'static str, path: &'static str, summary: &str) -> Self {
        Self {
            method,
            path,
            operation: Operation { summary: Some(summary.into()), ..Operation::default() },
        }
    }

    fn write(method: &'static str, path: &'static str, summary: &str) -> Self {
        let mut route =
            Self::new(method, path, summary).segment::<Game>("game").segment::<NonZeroU16>("port");
        let _ = TransformOperation::new(&mut route.operation).security_requirement(BEARER);
        route
    }

    fn selection(path: &'static str, summary: &str) -> Self {
        let mut route = Self::new("get", path, summary).segment::<Game>("game");
        let meta = "A parameter `meta.KEY` asks for exactly that value of the pair `KEY`, or for any of \
            several. Colour codes and stray spaces never decide a match.";
        route.operation.description = Some(meta.into());
        route.query(SELECTION).query(&[LIMIT])
    }

    fn segment<T: JsonSchema>(self, name: &str) -> Self {
        let schema = request_generator().subschema_for::<T>();
        self.add(
            json_schema!({ "properties": { name: schema }, "required": [name] }),
            ParamLocation::Path,
        )
    }

    fn query(self, parameters: &[Parameter]) -> Self {
        parameters.iter().fold(
            self,
            |route, &Parameter { name, description, schema, may_repeat, .. }| {
                let mut schema = schema();
                if may_repeat {
                    schema =
                        json_schema!({ "type": "array", "items": schema, "maxItems": MOST_VALUES });
                }
                schema.insert("description".into(), description.into());
                route.add(json_schema!({ "properties": { name: schema } }), ParamLocation::Query)
            },
        )
    }

    fn add(mut self, object: Schema, location: ParamLocation) -> Self {
        let parameters = in_context(|context| parameters_from_schema(context, object, location));
        self.operation.parameters.extend(parameters.into_iter().map(ReferenceOr::Item));
        self
    }

    /// An empty body names no field, so none is required.
    fn takes(self, verb: Verb) -> Self {
        self.body(fields::schema(verb), false)
    }

    fn body(mut self, schema: Schema, required: bool) -> Self {
        let content = [(JSON.into(), media(schema))].into();
        let body = RequestBody { content, required, ..RequestBody::default() };
        self.operation.request_body = Some(ReferenceOr::Item(body));
        self
    }

    fn gives(mut self, status: u16, response: Response) -> Self {
        let responses = &mut self.operation.responses.get_or_insert_default().responses;
        responses.insert(StatusCode::Code(status), ReferenceOr::Item(response));
        self
    }
}

fn response<T: JsonSchema>(description: &str, content_type: &str) -> Response {
    in_context(|context| openapi::response::<T>(context, description, content_type))
}

fn empty(description: &str) -> Response {
    Response { description: description.into(), ..Response::default() }
}

//! The public HTTP routes, which are the same over HTTP/1.1, HTTP/2 and HTTP/3.
//!
//! `api` is the entry point. It looks up each request in `route_table` to get one of the variants in
//! `routes`, applies the gate's bans and rate limits, and calls a handler:
//!
//! - `servers` handles writes from game servers, and parses their bodies with `fields` and `lenient_json`.
//! - `lists`, `look_up`, `history` and `events` handle reads, and share the helpers in `player`.
//! - `joins` introduces players to hosts behind NAT. It shares the event stream code in `sse` with `events`.
//! - `browser` renders the HTML pages.
//!
//! `document` describes the routes for the OpenAPI document.

mod api;
mod browser;
mod document;
mod events;
pub(crate) mod fields;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod history;
mod joins;
mod lenient_json;
mod lists;
mod look_up;
mod ordered_certificate;
mod player;
mod reservations;
pub(crate) mod route_table;
pub(crate) mod routes;
mod servers;
mod sse;
mod submissions;

pub(crate) use self::api::PublicApi;

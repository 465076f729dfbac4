//! The public routes, which HTTP/1.1, HTTP/2 and HTTP/3 share.

mod api;
mod browser;
mod document;
mod events;
pub(crate) mod fields;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod joins;
mod lists;
mod look_up;
mod loose;
mod player;
pub(crate) mod routes;
mod servers;
mod sse;

pub(crate) use self::api::Api;

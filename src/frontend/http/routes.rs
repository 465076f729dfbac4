//! What a method and a path ask for.

use http::{Method, Uri};

use super::reply::{not_found, wrong_method};
use super::skullrush;
use crate::gate::Allowance;
use crate::metrics::{Operation, Route, Transport};
use crate::model::Refusal;

pub(crate) enum Call<'a> {
    Alive,
    Ready,
    Gated(Gated<'a>),
}

/// Everything but the health routes, which are open to all.
pub(crate) enum Gated<'a> {
    Write {
        verb: Verb,
        game: &'a str,
        port: &'a str,
    },
    Read(Resource<'a>),
    /// A browser asks whether a page of another origin may read.
    Preflight,
    Skullrush(skullrush::Call<'a>),
    Refused(Refusal),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Register,
    Update,
    Heartbeat,
    Remove,
}

pub(crate) enum Resource<'a> {
    Games,
    Servers { game: &'a str },
    Events { game: &'a str },
    OpenApi,
    Asset { name: &'a str },
    HomePage,
    GamePage { game: &'a str },
}

/// A path's segments, without the slashes at its ends.
pub(crate) fn segments(path: &str) -> Vec<&str> {
    // One more than the longest route has, so that a longer path matches none.
    let mut segments = Vec::with_capacity(8);
    segments.extend(path.trim_matches('/').splitn(8, '/'));
    segments
}

impl<'a> Call<'a> {
    pub(crate) fn parse(method: &Method, uri: &'a Uri, speaks_skullrush: bool) -> Self {
        let read = |resource| match *method {
            Method::GET | Method::HEAD => Gated::Read(resource),
            Method::OPTIONS => Gated::Preflight,
            _ => Gated::Refused(wrong_method("GET, HEAD, OPTIONS")),
        };
        Self::Gated(match segments(uri.path())[..] {
            ["v1", "games", game, "servers", port, "heartbeat"] => match *method {
                Method::POST => Gated::Write { verb: Verb::Heartbeat, game, port },
                _ => Gated::Refused(wrong_method("POST")),
            },
            ["v1", "games", game, "servers", port] => match *method {
                Method::PUT => Gated::Write { verb: Verb::Register, game, port },
                Method::PATCH => Gated::Write { verb: Verb::Update, game, port },
                Method::DELETE => Gated::Write { verb: Verb::Remove, game, port },
                _ => Gated::Refused(wrong_method("PUT, PATCH, DELETE")),
            },
            ["v1", "games", game, "servers"] => read(Resource::Servers { game }),
            ["v1", "games", game, "events"] => read(Resource::Events { game }),
            ["openapi.json"] => read(Resource::OpenApi),
            ["assets", name] => read(Resource::Asset { name }),
            ["v1", "games"] => read(Resource::Games),
            [""] => read(Resource::HomePage),
            ["games", game] => read(Resource::GamePage { game }),
            // With any method: HAProxy checks with OPTIONS unless it is told otherwise.
            ["healthz"] => return Self::Alive,
            ["readyz"] => return Self::Ready,
            _ => match skullrush::Call::parse(uri).filter(|_| speaks_skullrush) {
                Some(call) => Gated::Skullrush(call),
                None => Gated::Refused(not_found()),
            },
        })
    }

    pub(crate) fn operation(&self, transport: Transport) -> Operation {
        let Self::Gated(call) = self else { return Operation::Api(transport, Route::Health) };
        let route = match call {
            Gated::Skullrush(call) => return call.message().into(),
            Gated::Write { verb: Verb::Register, .. } => Route::Register,
            Gated::Write { verb: Verb::Update, .. } => Route::Update,
            Gated::Write { verb: Verb::Heartbeat, .. } => Route::Heartbeat,
            Gated::Write { verb: Verb::Remove, .. } => Route::Remove,
            Gated::Read(Resource::Games) => Route::Games,
            Gated::Read(Resource::Servers { .. }) => Route::List,
            Gated::Read(Resource::Events { .. }) => Route::Events,
            Gated::Read(_) => Route::Page,
            Gated::Preflight | Gated::Refused(_) => Route::Other,
        };
        Operation::Api(transport, route)
    }
}

impl Gated<'_> {
    pub(crate) fn allowance(&self) -> Allowance {
        match self {
            Self::Read(_)
            | Self::Preflight
            | Self::Refused(_)
            | Self::Skullrush(skullrush::Call::List) => Allowance::Lists,
            Self::Write { .. } | Self::Skullrush(_) => Allowance::Writes,
        }
    }
}

//! What a method and a path ask for.
//!
//! Heartbeats and lists come this way, so it is a `match` that borrows from the URL, and not the
//! admin API's router, which boxes each request's future and body.

use arrayvec::ArrayVec;
use http::{Method, Uri};

use crate::gate::Allowance;
use crate::metrics::Operation;
use crate::model::Refusal;
use crate::net::http::reply::{not_found, wrong_method};
use crate::protocols::http::{HttpAdapter, HttpRoute};

pub(crate) enum Route<'a> {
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
    /// A player asks for an introduction.
    Join {
        game: &'a str,
    },
    /// A host waits for them.
    AwaitJoins {
        game: &'a str,
        port: &'a str,
    },
    /// A browser asks whether a page of another origin may read.
    Preflight,
    /// A route of one of the games' own protocols.
    Protocol(&'a dyn HttpAdapter, HttpRoute<'a>),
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
    Facets { game: &'a str },
    LookUp { game: &'a str, server: &'a str },
    Me,
    OpenApi,
    Asset { name: &'a str },
    Page(Page<'a>),
}

/// Of the server browser.
pub(crate) enum Page<'a> {
    Home,
    Game { game: &'a str },
    Server { game: &'a str, server: &'a str },
}

/// One more segment than the longest route has, so that a longer path matches none.
const LONGEST: usize = 7;

/// A path's segments, without the slashes at its ends.
fn segments(path: &str) -> ArrayVec<&str, LONGEST> {
    path.trim_matches('/').splitn(LONGEST, '/').collect()
}

impl<'a> Route<'a> {
    /// `other_protocols` is asked about a path that is not one of Muster's own.
    pub(crate) fn parse(
        method: &Method,
        uri: &'a Uri,
        other_protocols: impl FnOnce() -> Option<Gated<'a>>,
    ) -> Self {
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
                // Some engines have only GET and POST.
                Method::PUT | Method::POST => Gated::Write { verb: Verb::Register, game, port },
                Method::PATCH => Gated::Write { verb: Verb::Update, game, port },
                Method::DELETE => Gated::Write { verb: Verb::Remove, game, port },
                _ => Gated::Refused(wrong_method("PUT, POST, PATCH, DELETE")),
            },
            ["v1", "games", game, "servers"] => read(Resource::Servers { game }),
            ["v1", "games", game, "servers", port, "joins"] => match *method {
                Method::GET => Gated::AwaitJoins { game, port },
                _ => Gated::Refused(wrong_method("GET")),
            },
            ["v1", "games", game, "joins"] => match *method {
                Method::POST => Gated::Join { game },
                _ => Gated::Refused(wrong_method("POST")),
            },
            ["v1", "games", game, "events"] => read(Resource::Events { game }),
            ["v1", "games", game, "facets"] => read(Resource::Facets { game }),
            ["v1", "games", game, "lookup", server] => read(Resource::LookUp { game, server }),
            ["v1", "me"] => read(Resource::Me),
            ["openapi.json"] => read(Resource::OpenApi),
            ["assets", name] => read(Resource::Asset { name }),
            ["v1", "games"] => read(Resource::Games),
            [""] | ["games"] => read(Resource::Page(Page::Home)),
            ["games", game] => read(Resource::Page(Page::Game { game })),
            ["games", game, "servers", server] => {
                read(Resource::Page(Page::Server { game, server }))
            }
            // With any method: HAProxy checks with OPTIONS unless it is told otherwise.
            ["healthz"] => return Self::Alive,
            ["readyz"] => return Self::Ready,
            _ => other_protocols().unwrap_or_else(|| Gated::Refused(not_found())),
        })
    }

    pub(crate) fn operation(&self) -> Operation {
        let Self::Gated(route) = self else { return Operation::Health };
        match route {
            Gated::Write { verb: Verb::Register, .. } => Operation::Register,
            Gated::Write { verb: Verb::Update, .. } => Operation::Update,
            Gated::Write { verb: Verb::Heartbeat, .. } => Operation::Heartbeat,
            Gated::Write { verb: Verb::Remove, .. } => Operation::Remove,
            Gated::Read(Resource::Games) => Operation::Games,
            Gated::Read(Resource::Servers { .. }) => Operation::List,
            Gated::Read(Resource::Facets { .. }) => Operation::Facets,
            Gated::Read(Resource::Events { .. }) => Operation::Events,
            Gated::Read(Resource::LookUp { .. }) => Operation::Lookup,
            Gated::Read(Resource::Me) => Operation::Me,
            Gated::Read(_) => Operation::Page,
            Gated::Join { .. } => Operation::Join,
            Gated::AwaitJoins { .. } => Operation::AwaitJoins,
            Gated::Protocol(..) | Gated::Preflight | Gated::Refused(_) => Operation::Other,
        }
    }
}

impl Gated<'_> {
    pub(crate) fn allowance(&self) -> Allowance {
        match self {
            Self::Read(_) | Self::Preflight | Self::Refused(_) => Allowance::Lists,
            Self::Write { .. } | Self::AwaitJoins { .. } => Allowance::Writes,
            Self::Join { .. } => Allowance::Joins,
            Self::Protocol(_, route) => route.allowance,
        }
    }
}

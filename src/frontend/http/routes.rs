//! The kinds of request that the public listeners accept. `route_table` maps a method and a path to one of
//! them.

use crate::gate::RateLimitKind;
use crate::metrics::Operation;
use crate::model::Refusal;

use crate::protocols::http::{HttpAdapter, HttpRoute};

pub(crate) enum Route<'a> {
    Alive,
    Ready,
    /// A certificate authority asks for the answer to its challenge. It comes from addresses that block lists often have.
    Challenge {
        token: &'a str,
    },
    Gated(GatedRoute<'a>),
}

/// A route that is subject to bans and rate limits. That is every route except the health checks and challenges.
pub(crate) enum GatedRoute<'a> {
    Write {
        verb: WriteVerb,
        game: &'a str,
        port: &'a str,
    },
    Read(ReadRoute<'a>),
    /// A player asks to be introduced to a game server that is behind NAT.
    Join {
        game: &'a str,
    },
    /// A game server opens an event stream, on which it is told the addresses of players who ask to join.
    AwaitJoins {
        game: &'a str,
        port: &'a str,
    },
    /// A player asks for seats on a server.
    Reserve {
        game: &'a str,
    },
    Release {
        game: &'a str,
        reservation: &'a str,
    },
    /// An owner submits a server, or has the tracker look for the submission's code.
    Submit {
        game: &'a str,
        code: Option<&'a str>,
    },
    /// An owner opens one of the pages that do the same, or posts its form.
    SubmissionPage {
        game: &'a str,
        code: Option<&'a str>,
    },
    /// A browser's CORS preflight, which asks whether a page from another origin may use a read route.
    Preflight,
    /// A route of a game-specific protocol, such as Luanti's, which that protocol's adapter handles.
    Protocol(&'a dyn HttpAdapter, HttpRoute<'a>),
    /// The path or method matches no route. The request gets this error, and still counts against a rate
    /// limit.
    Refused(Refusal),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteVerb {
    Register,
    Update,
    Heartbeat,
    Remove,
}

pub(crate) enum ReadRoute<'a> {
    Games,
    Servers { game: &'a str },
    Events { game: &'a str },
    Facets { game: &'a str },
    LookUp { game: &'a str, server: &'a str },
    GameHistory { game: &'a str },
    ServerHistory { game: &'a str, server: &'a str },
    Badge { game: &'a str, server: &'a str },
    Me,
    OpenApi,
    Asset { name: &'a str },
    Page(BrowserPage<'a>),
}

/// An HTML page of the server browser.
pub(crate) enum BrowserPage<'a> {
    Home,
    Game { game: &'a str },
    Server { game: &'a str, server: &'a str },
}

impl Route<'_> {
    pub(crate) fn operation(&self) -> Operation {
        let Self::Gated(route) = self else { return Operation::Health };
        match route {
            GatedRoute::Write { verb: WriteVerb::Register, .. } => Operation::Register,
            GatedRoute::Write { verb: WriteVerb::Update, .. } => Operation::Update,
            GatedRoute::Write { verb: WriteVerb::Heartbeat, .. } => Operation::Heartbeat,
            GatedRoute::Write { verb: WriteVerb::Remove, .. } => Operation::Remove,
            GatedRoute::Read(ReadRoute::Games) => Operation::Games,
            GatedRoute::Read(ReadRoute::Servers { .. }) => Operation::List,
            GatedRoute::Read(ReadRoute::Facets { .. }) => Operation::Facets,
            GatedRoute::Read(ReadRoute::Events { .. }) => Operation::Events,
            GatedRoute::Read(ReadRoute::LookUp { .. }) => Operation::Lookup,
            GatedRoute::Read(ReadRoute::GameHistory { .. } | ReadRoute::ServerHistory { .. }) => {
                Operation::History
            }
            GatedRoute::Read(ReadRoute::Me) => Operation::Me,
            GatedRoute::Read(_) | GatedRoute::SubmissionPage { .. } => Operation::Page,
            GatedRoute::Submit { .. } => Operation::Submit,
            GatedRoute::Join { .. } => Operation::Join,
            GatedRoute::Reserve { .. } => Operation::Reserve,
            GatedRoute::Release { .. } => Operation::Release,
            GatedRoute::AwaitJoins { .. } => Operation::AwaitJoins,
            GatedRoute::Protocol(..) | GatedRoute::Preflight | GatedRoute::Refused(_) => {
                Operation::Other
            }
        }
    }
}

impl GatedRoute<'_> {
    pub(crate) fn limit_kind(&self) -> RateLimitKind {
        match self {
            Self::Read(_)
            | Self::Submit { .. }
            | Self::SubmissionPage { .. }
            | Self::Preflight
            | Self::Refused(_) => RateLimitKind::Lists,
            Self::Write { .. } | Self::AwaitJoins { .. } => RateLimitKind::Writes,
            Self::Join { .. } | Self::Reserve { .. } | Self::Release { .. } => RateLimitKind::Joins,
            Self::Protocol(_, route) => route.limit_kind,
        }
    }
}

//! What admins enter: bans, word rules and block lists, and the record of it.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::word::Word;
use crate::model::{Endpoint, Game, Id, Network, Text, Timestamp, quoted};

pub(crate) type Reason = Text<500>;
pub(crate) type Author = Text<64>;

/// An IP, a network, or `IP:PORT` for one server alone. An IPv6 address means its /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, example = &"192.0.2.0/24")]
pub(crate) enum BanTarget {
    /// Never less than a host.
    Network(Network),
    /// One server alone. Its host can still read lists and run others.
    Server(Endpoint),
}

impl BanTarget {
    /// The hosts that it is aimed at, or at one of whose servers.
    pub(crate) fn network(self) -> Network {
        match self {
            Self::Network(network) => network,
            Self::Server(server) => server.ip.host().network(),
        }
    }

    /// Whether it takes in whole hosts.
    pub(crate) fn is_network(self) -> bool {
        match self {
            Self::Network(_) => true,
            Self::Server(_) => false,
        }
    }

    pub(crate) fn covers(self, server: Endpoint) -> bool {
        match self {
            Self::Network(network) => network.contains(server.ip),
            Self::Server(endpoint) => endpoint == server,
        }
    }

    pub(crate) fn is_within(self, other: Self) -> bool {
        match (self, other) {
            (Self::Server(server), _) => other.covers(server),
            (Self::Network(inner), Self::Network(outer)) => outer.get().contains(&inner.get()),
            (Self::Network(_), Self::Server(_)) => false,
        }
    }
}

impl FromStr for BanTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim().parse::<Network>(), text.trim().parse::<SocketAddr>()) {
            (Ok(network), _) => Ok(Self::Network(network.whole_hosts())),
            (_, Ok(server)) if server.port() != 0 => Ok(Self::Server(server.into())),
            _ => Err(format!(
                "{} is not an IP, a network such as 192.0.2.0/24, or IP:PORT",
                quoted(text)
            )),
        }
    }
}

impl TryFrom<String> for BanTarget {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for BanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => network.fmt(f),
            Self::Server(endpoint) => endpoint.fmt(f),
        }
    }
}

impl Serialize for BanTarget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ban {
    pub id: Id,
    pub target: BanTarget,
    /// The banned client is shown it.
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// `null`: never.
    pub expires_at: Option<Timestamp>,
    /// It stops hosting in this game alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
    /// It stops hosting in every game, and lets players read lists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosting_only: bool,
}

impl Ban {
    pub(crate) fn end(&self) -> Timestamp {
        self.expires_at.unwrap_or(Timestamp::NEVER)
    }

    /// Whether it shuts whole hosts out, from reading too.
    pub(crate) fn bars_hosts(&self) -> bool {
        self.target.is_network() && self.game.is_none() && !self.hosting_only
    }

    /// Whether it stops some of the hosting that `other` does, at all of `other`'s target.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.target.is_within(self.target) && share_a_game(&self.game, &other.game)
    }

    /// Completes "is banned".
    pub(super) fn extent(&self) -> String {
        match &self.game {
            Some(game) => format!(" from hosting {game}"),
            None if self.hosting_only => " from hosting".into(),
            None => String::new(),
        }
    }
}

/// Its target, where it holds, and its end.
impl fmt::Display for Ban {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.target, self.extent())?;
        self.expires_at.map_or(Ok(()), |end| write!(f, " until {end}"))
    }
}

/// `None` is every game.
pub(super) fn share_a_game(one: &Option<Game>, other: &Option<Game>) -> bool {
    one.is_none() || other.is_none() || one == other
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rule {
    pub id: Id,
    #[serde(deserialize_with = "Word::read_stored")]
    pub word: Word,
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// It holds in this game alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}

/// A block list, without its networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Blocklist {
    /// Spelt as a game's name is.
    pub name: Game,
    pub networks: usize,
    pub author: Author,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AuditEntry {
    pub id: Id,
    pub at: Timestamp,
    /// The name of the token.
    pub author: Author,
    /// Such as `ban.add` or `blocklist.remove`.
    pub action: Text<64>,
    pub target: Text<200>,
    pub reason: Reason,
    /// If the change was for one game alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}

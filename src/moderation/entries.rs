//! The data that admins enter (bans, word rules and block lists), and the audit entries that record their
//! actions.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::word::RuleWord;
use crate::model::{BoundedText, Endpoint, Game, Network, RandomId, Timestamp, quoted};

pub(crate) type Reason = BoundedText<500>;
pub(crate) type Author = BoundedText<64>;

/// What a ban applies to: an IP, a network, or `IP:PORT` for a single server. An IPv6 address stands for its
/// /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, example = &"192.0.2.0/24")]
pub(crate) enum BanTarget {
    /// A network of one or more complete hosts, so an IPv6 prefix is never longer than /64.
    Network(Network),
    /// A single server. Its host can still read server lists and run servers on other ports.
    Server(Endpoint),
}

impl BanTarget {
    /// Returns the banned network or, if the target is a single server, the network of that server's host.
    pub(crate) fn network(self) -> Network {
        match self {
            Self::Network(network) => network,
            Self::Server(server) => server.ip.host().network(),
        }
    }

    /// Returns whether the target is one or more entire hosts rather than a single server.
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
            (Ok(network), _) => Ok(Self::Network(network.widened_to_host())),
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
    pub id: RandomId,
    pub target: BanTarget,
    /// The reason for the ban, which is shown to the banned client.
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// When the ban ends, or `null` if it is permanent.
    pub expires_at: Option<Timestamp>,
    /// If present, the ban only stops the target from hosting servers of this game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
    /// If `true`, the ban only stops the target from hosting servers. Its players can still read lists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosting_only: bool,
}

impl Ban {
    pub(crate) fn end(&self) -> Timestamp {
        self.expires_at.unwrap_or(Timestamp::NEVER)
    }

    /// Returns whether the ban refuses every request from the target's hosts, including requests for lists.
    pub(crate) fn blocks_hosts(&self) -> bool {
        self.target.is_network() && self.game.is_none() && !self.hosting_only
    }

    /// Returns whether this ban covers all of `other`'s target, in at least one game that `other` applies to.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.target.is_within(self.target) && share_a_game(&self.game, &other.game)
    }

    /// Returns the words that follow "is banned" in a message, such as " from hosting". They are empty unless
    /// the ban has `game` or `hosting_only`.
    pub(super) fn scope_text(&self) -> String {
        match &self.game {
            Some(game) => format!(" from hosting {game}"),
            None if self.hosting_only => " from hosting".into(),
            None => String::new(),
        }
    }
}

/// Formats the ban's target, scope and expiry, as in "192.0.2.0/24 from hosting GAME until DATE".
impl fmt::Display for Ban {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.target, self.scope_text())?;
        self.expires_at.map_or(Ok(()), |end| write!(f, " until {end}"))
    }
}

/// Returns whether two restrictions apply to at least one game in common. `None` means every game.
pub(super) fn share_a_game(one: &Option<Game>, other: &Option<Game>) -> bool {
    one.is_none() || other.is_none() || one == other
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rule")]
pub(crate) struct WordRule {
    pub id: RandomId,
    #[serde(deserialize_with = "RuleWord::read_stored")]
    pub word: RuleWord,
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// If present, the rule applies only to this game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}

/// A summary of a block list, without the networks themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Blocklist {
    /// The list's name, which follows the same rules as a game's name.
    pub name: Game,
    /// The number of networks in the list.
    pub networks: usize,
    pub author: Author,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AuditEntry {
    pub id: RandomId,
    pub at: Timestamp,
    /// The name of the admin token that made the change.
    pub author: Author,
    /// The kind of change, such as `ban.add` or `blocklist.remove`.
    pub action: BoundedText<64>,
    pub target: BoundedText<200>,
    pub reason: Reason,
    /// Present if the change applied to only one game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}

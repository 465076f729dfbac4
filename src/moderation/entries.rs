//! What admins enter: bans, word rules and block lists, and the record of it.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::{
    Endpoint, Game, Id, Ip, Listing, Network, Text, Timestamp, fold, quoted, words,
};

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
    /// Whether it is aimed at this host, or at one of the host's servers.
    pub(crate) fn concerns(self, ip: Ip) -> bool {
        match self {
            Self::Network(network) => network.contains(ip),
            Self::Server(server) => server.ip.host() == ip.host(),
        }
    }

    /// Whether it shuts whole hosts out, from reading too.
    pub(crate) fn bars_hosts(self) -> bool {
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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ban {
    pub id: Id,
    pub target: BanTarget,
    /// The banned client is shown it.
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// `null`: never.
    pub expires_at: Option<Timestamp>,
}

impl Ban {
    pub(crate) fn end(&self) -> Timestamp {
        self.expires_at.unwrap_or(Timestamp::NEVER)
    }
}

/// One run of letters. Case and accents do not matter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, example = &"cheats")]
pub(crate) struct Word(String);

impl Word {
    const MAX_LETTERS: usize = 64;

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_in(&self, listing: &Listing) -> bool {
        listing.texts().any(|(_, text)| words(&fold(text)).any(|word| word == self.0))
    }

    /// Folding a folded word can lengthen it (`ẞ`, `ß`, `ss`), so a stored one may be over the limit
    /// that it once met.
    fn read_stored<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?, 2 * Self::MAX_LETTERS)
            .map_err(de::Error::custom)
    }

    fn new(text: &str, max_letters: usize) -> Result<Self, &'static str> {
        let folded = fold(text.trim());
        let is_word = words(&folded).eq([folded.as_str()]) && folded.chars().count() <= max_letters;
        is_word
            .then(|| Self(folded.into()))
            .ok_or("must be one word of up to 64 letters, with no digits or spaces")
    }
}

impl TryFrom<String> for Word {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text, Self::MAX_LETTERS)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rule {
    pub id: Id,
    #[serde(deserialize_with = "Word::read_stored")]
    pub word: Word,
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
}

/// A block list, without its networks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Blocklist {
    /// Spelt as a game's name is.
    pub name: Game,
    pub networks: usize,
    pub author: Author,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AuditEntry {
    pub id: Id,
    pub at: Timestamp,
    /// The name of the token.
    pub author: Author,
    /// Such as `ban.add` or `blocklist.remove`.
    pub action: Text<64>,
    pub target: Text<200>,
    pub reason: Reason,
}

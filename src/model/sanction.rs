//! What admins enter: bans, word rules and block lists, and the record of it.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Endpoint, Network, Text, Timestamp, fold, quoted, random_bytes, words};

pub(crate) type Reason = Text<500>;
pub(crate) type Author = Text<64>;

/// 16 random hexadecimal digits, so that front ends need not agree on the next one.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub(crate) struct Id(#[schemars(pattern("^[0-9a-f]{16}$"))] String);

impl Id {
    pub(crate) fn generate() -> Self {
        Self(hex::encode(random_bytes::<8>()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_valid =
            id.len() == 16 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_valid.then_some(Self(id)).ok_or("an id is 16 hexadecimal digits")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum BanTarget {
    /// Never less than a host.
    Network(Network),
    /// One server alone. Its host can still read lists and run others.
    Server(Endpoint),
}

impl BanTarget {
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

/// One run of letters, folded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Word(String);

impl Word {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Word {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let folded = fold(text.trim());
        let is_word = words(&folded).eq([folded.as_str()]) && folded.chars().count() <= 64;
        is_word
            .then(|| Self(folded.into()))
            .ok_or("must be one word of up to 64 letters, with no digits or spaces")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rule {
    pub id: Id,
    pub word: Word,
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
}

/// A block list, without its networks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Blocklist {
    /// Spelt as a game's name is.
    pub name: super::Game,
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

//! Defines what a ban can apply to.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::model::{Account, Asn, Endpoint, Network, StableId, quoted};

/// What a ban applies to: an IP, a network, `IP:PORT` for a single server, `id:HEX` for the server with that
/// `id` at any address, `account:NAME` for an account's server, or `AS64500` for every address of a network
/// operator. An IPv6 address stands for its /64.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, example = &"192.0.2.0/24")]
pub(crate) enum BanTarget {
    /// A network of one or more complete hosts, so an IPv6 prefix is never longer than /64.
    Network(Network),
    /// A single server. Its host can still read server lists and run servers on other ports.
    Server(Endpoint),
    Id(StableId),
    Account(Account),
    Operator(Asn),
}

impl BanTarget {
    /// Returns the target that an admin means by the text of a search, if any. A server's id needs no `id:` there.
    pub(crate) fn from_search(text: &str) -> Option<Self> {
        text.parse().ok().or_else(|| text.trim().parse().map(Self::Id).ok())
    }

    /// Returns the banned network or, if the target is `IP:PORT`, the network of that host. Returns `None` for
    /// a target that is not an address.
    pub(crate) fn network(&self) -> Option<Network> {
        match self {
            Self::Network(network) => Some(*network),
            Self::Server(server) => Some(server.ip.host().network()),
            Self::Id(_) | Self::Account(_) | Self::Operator(_) => None,
        }
    }

    /// Whether `other` is the same target, or is an address or a network that contains this one.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Server(server), Self::Network(network)) => network.contains(server.ip),
            (Self::Network(inner), Self::Network(outer)) => outer.get().contains(&inner.get()),
            _ => self == other,
        }
    }
}

impl FromStr for BanTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower_case = text.trim().to_ascii_lowercase();
        if let Some(id) = lower_case.strip_prefix("id:") {
            let invalid =
                |_| format!("{} must have 32 hexadecimal digits after `id:`", quoted(text));
            return id.parse().map(Self::Id).map_err(invalid);
        }
        if lower_case.starts_with("account:") {
            let name = &text.trim()["account:".len()..];
            return name
                .parse()
                .map(Self::Account)
                .map_err(|why| format!("the name after `account:` {why}"));
        }
        if lower_case.starts_with("as") {
            return text.trim().parse().map(Self::Operator);
        }
        match (lower_case.parse::<Network>(), lower_case.parse::<SocketAddr>()) {
            (Ok(network), _) => Ok(Self::Network(network.widened_to_host())),
            (_, Ok(server)) if server.port() != 0 => Ok(Self::Server(server.into())),
            _ => Err(format!(
                "{} is not an IP, a network such as 192.0.2.0/24, IP:PORT, id:HEX, account:NAME or an operator such as AS64500",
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
            Self::Id(id) => write!(f, "id:{id}"),
            Self::Account(account) => write!(f, "account:{}", account.as_str()),
            Self::Operator(asn) => asn.fmt(f),
        }
    }
}

impl Serialize for BanTarget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

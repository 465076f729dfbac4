//! The public name of a server, by which links, favourites and history refer to it.

use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::{Endpoint, Refusal, StableId, quoted};

/// A public identifier of a server: its stable id or its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, strum::Display)]
#[serde(try_from = "String")]
pub(crate) enum IdOrAddress {
    #[strum(to_string = "{0}")]
    Id(StableId),
    #[strum(to_string = "{0}")]
    Address(Endpoint),
}

impl IdOrAddress {
    /// Returns the identifier that lasts longest: the id if the server has one, and otherwise its address.
    pub(crate) fn of(id: Option<StableId>, address: Endpoint) -> Self {
        id.map_or(Self::Address(address), Self::Id)
    }

    pub(crate) fn id(self) -> Option<StableId> {
        if let Self::Id(id) = self { Some(id) } else { None }
    }
}

impl FromStr for IdOrAddress {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let address = || text.parse::<SocketAddr>().map(|address| Self::Address(address.into()));
        text.parse().map(Self::Id).or_else(|_| address()).map_err(|_| {
            Refusal::invalid(format_args!(
                "{} is neither a server's id nor an address such as 192.0.2.7:7777 or \
                 [2001:db8::7]:7777",
                quoted(text)
            ))
        })
    }
}

impl TryFrom<String> for IdOrAddress {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        text.parse()
    }
}

impl Serialize for IdOrAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

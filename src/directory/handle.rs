//! Names for one server.

use std::net::SocketAddr;
use std::str::FromStr;

use crate::model::{Endpoint, JoinCode, Refusal, StableId, quoted};

/// What a player knows a server by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub(crate) enum Handle {
    #[strum(to_string = "with the id {0}")]
    Id(StableId),
    #[strum(to_string = "at {0}")]
    Address(Endpoint),
}

impl FromStr for Handle {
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

/// What a look-up or a join asks for. Only a code finds a private server.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Sought {
    #[strum(to_string = "{0}")]
    Public(Handle),
    #[strum(to_string = "with that join code")]
    Code(JoinCode),
}

impl FromStr for Sought {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let code = text.parse().map(Self::Code);
        code.or_else(|()| text.parse().map(Self::Public)).map_err(|Refusal { detail, .. }| {
            let alphabet = JoinCode::ALPHABET;
            Refusal::invalid(format_args!("{detail}, nor a join code, which is 8 of {alphabet}"))
        })
    }
}

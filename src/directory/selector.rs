//! The ways in which a request can identify one server: by stable id, by address or by join code.

use std::net::SocketAddr;
use std::str::FromStr;

use crate::model::{Endpoint, JoinCode, Refusal, StableId, quoted};

/// A public identifier of a server: its stable id or its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub(crate) enum IdOrAddress {
    #[strum(to_string = "with the id {0}")]
    Id(StableId),
    #[strum(to_string = "at {0}")]
    Address(Endpoint),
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

/// The server that a look-up or a join request asks for. A private server can be found only by its join code.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum ServerSelector {
    #[strum(to_string = "{0}")]
    Public(IdOrAddress),
    #[strum(to_string = "with that join code")]
    Code(JoinCode),
}

impl FromStr for ServerSelector {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let code = text.parse().map(Self::Code);
        code.or_else(|()| text.parse().map(Self::Public)).map_err(|Refusal { detail, .. }| {
            let alphabet = JoinCode::ALPHABET;
            Refusal::invalid(format_args!("{detail}, nor a join code, which is 8 of {alphabet}"))
        })
    }
}

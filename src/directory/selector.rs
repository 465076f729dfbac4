//! The ways in which a request can identify one server: by stable id, by address or by join code.

use std::fmt;
use std::str::FromStr;

use crate::model::{IdOrAddress, JoinCode, Refusal};

/// The server that a look-up or a join request asks for. A private server can be found only by its join code.
#[derive(Clone, Copy)]
pub(crate) enum ServerSelector {
    Public(IdOrAddress),
    Code(JoinCode),
}

/// Formats the words that follow "server" in a message. A join code is left out, because it is a secret.
impl fmt::Display for ServerSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Public(IdOrAddress::Id(id)) => write!(f, "with the id {id}"),
            Self::Public(IdOrAddress::Address(address)) => write!(f, "at {address}"),
            Self::Code(_) => f.write_str("with that join code"),
        }
    }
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

//! A `[games.NAME]` section.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use encoding_rs::Encoding;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::model::{Secret, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GameSettings {
    /// Unset: the protocol's own.
    #[serde(with = "crate::model::duration")]
    pub ttl: Option<Duration>,
    pub servers_per_ip: Option<NonZeroU32>,
    /// A server's `players` and `max_players` are listed as this at most.
    pub max_players: Option<NonZeroU16>,
    #[serde(deserialize_with = "check")]
    pub check: Option<Check>,
    pub publishers_only: bool,
    /// Of text in the Quake III protocol. Unset: UTF-8.
    #[serde(deserialize_with = "encoding")]
    pub encoding: Option<&'static Encoding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publishers: Vec<PublisherToken>,
}

/// How to find out whether players can reach a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Check {
    Tcp,
    Enet,
    Udp(Payload),
}

fn check<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Check>, D::Error> {
    let usage = r#"must be "tcp", "enet" or { udp = "HEX" }, with 1 to 1,200 bytes in hexadecimal"#;
    Check::deserialize(deserializer).map(Some).map_err(|_| de::Error::custom(usage))
}

fn encoding<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'static Encoding>, D::Error> {
    let label = String::deserialize(deserializer)?;
    // The protocol's own keys and separators are ASCII.
    let encoding = Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible());
    let usage = "is not an encoding that extends ASCII, such as \"utf-8\" or \"windows-1251\"";
    encoding.map(Some).ok_or_else(|| de::Error::custom(format_args!("{label:?} {usage}")))
}

/// Bytes that the game answers, written in hexadecimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Payload(pub Vec<u8>);

impl TryFrom<String> for Payload {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Up to what any path carries in one piece.
        let bytes =
            hex::decode(text.replace(' ', "")).ok().filter(|it| (1..=1200).contains(&it.len()));
        bytes.map(Self).ok_or("not a payload")
    }
}

impl From<Payload> for String {
    fn from(payload: Payload) -> Self {
        hex::encode(payload.0)
    }
}

/// Several may have one name, so that a token can be replaced without a gap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublisherToken {
    pub name: Text<64>,
    pub token: Secret,
}

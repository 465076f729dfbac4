//! The settings of one game, from a `[games.NAME]` section.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{AccountSettings, JoinUrl, Settings};
use crate::model::{BoundedText, Game, Markup, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GameSettings {
    /// The name that pages and webhooks show for the game.
    pub title: Option<BoundedText<64>>,
    pub join_url: Option<JoinUrl>,
    /// Whether the game's servers and players are sampled into the database.
    pub history: bool,
    /// How long a listing lasts without being renewed. If unset, the protocol's default TTL applies.
    #[serde(with = "crate::model::duration")]
    pub ttl: Option<Duration>,
    pub servers_per_ip: Option<NonZeroU32>,
    /// A cap on the `players` and `max_players` that lists show for a server. Higher values are shown as
    /// this.
    pub max_players: Option<NonZeroU16>,
    #[serde(deserialize_with = "check")]
    pub check: Option<CheckMethod>,
    /// The time between two queries of one server, if the default does not suit the game.
    #[serde(with = "crate::model::duration")]
    pub check_interval: Option<Duration>,
    /// Whether owners may add their servers to the watched ones.
    pub submissions: bool,
    pub publishers_only: bool,
    /// Whether players who cannot reach a host directly may use a relay.
    pub relay: bool,
    /// The character encoding of this game's text in the Quake III protocol. If unset, it is UTF-8.
    #[serde(deserialize_with = "encoding")]
    pub encoding: Option<&'static Encoding>,
    /// The colour codes in this game's text. If unset, each server's protocol decides.
    pub markup: Option<Markup>,
    /// How long a reservation holds its seats, if the default does not suit the game.
    #[serde(with = "crate::model::duration")]
    pub reservation_ttl: Option<Duration>,
    pub accounts: Option<AccountSettings>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publishers: Vec<PublisherToken>,
}

impl GameSettings {
    /// Returns the name of a setting of this game that works only with a database.
    pub(super) fn needs_database(&self) -> Option<&'static str> {
        self.history.then_some("history").or(self.submissions.then_some("submissions"))
    }

    pub(crate) fn query_protocol(&self) -> Option<QueryProtocol> {
        match self.check {
            Some(CheckMethod::Query(protocol)) => Some(protocol),
            _ => None,
        }
    }

    pub(crate) fn requires_account(&self) -> bool {
        self.accounts.as_ref().is_some_and(|accounts| accounts.required)
    }
}

/// The kind of probe that checks whether players can reach a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CheckMethod {
    Tcp,
    Enet,
    Udp(CheckPayload),
    #[serde(untagged)]
    #[strum(transparent)]
    Query(QueryProtocol),
}

/// A protocol in which a server can be asked for its name and its players.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum QueryProtocol {
    A2s,
    Minecraft,
    Bedrock,
    Quake3,
}

impl QueryProtocol {
    pub(crate) fn default_port(self) -> u16 {
        match self {
            Self::A2s => 27015,
            Self::Minecraft => 25565,
            Self::Bedrock => 19132,
            Self::Quake3 => 27960,
        }
    }
}

pub(crate) const QUERY_CHECKS: &str = r#""a2s", "minecraft", "bedrock" or "quake3""#;

impl Settings {
    pub(crate) fn query_protocol(&self, game: &Game) -> Option<QueryProtocol> {
        self.games.get(game)?.query_protocol()
    }

    pub(crate) fn has_queries(&self) -> bool {
        self.games.values().any(|game| game.query_protocol().is_some())
    }

    pub(crate) fn check_interval(&self, game: &Game) -> Duration {
        self.games.get(game).and_then(|game| game.check_interval).unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn encoding(&self, game: &Game) -> &'static Encoding {
        self.games.get(game).and_then(|game| game.encoding).unwrap_or(encoding_rs::UTF_8)
    }
}

pub(super) fn check_queries(settings: &Settings) -> Result<()> {
    for (name, game) in &settings.games {
        for (setting, is_set) in
            [("check_interval", game.check_interval.is_some()), ("submissions", game.submissions)]
        {
            ensure!(
                !is_set || game.query_protocol().is_some(),
                "games.{name}.{setting} needs games.{name}.check to be {QUERY_CHECKS}"
            );
        }
        ensure!(
            (1..=3600).contains(&settings.check_interval(name).as_secs()),
            "games.{name}.check_interval must be from 1s to 1h"
        );
    }
    Ok(())
}

fn check<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<CheckMethod>, D::Error> {
    let usage = format!(
        r#"must be "tcp", "enet", {QUERY_CHECKS}, or else {{ udp = "HEX" }}, with 1 to 1,200 bytes in hexadecimal"#
    );
    CheckMethod::deserialize(deserializer).map(Some).map_err(|_| de::Error::custom(usage))
}

fn encoding<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'static Encoding>, D::Error> {
    let label = String::deserialize(deserializer)?;
    // The encoding must be ASCII-compatible, because the Quake III protocol's keys and separators are ASCII.
    let encoding = Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible());
    let usage = "is not an encoding that extends ASCII, such as \"utf-8\" or \"windows-1251\"";
    encoding.map(Some).ok_or_else(|| de::Error::custom(format_args!("{label:?} {usage}")))
}

/// The datagram that a UDP check sends, which must be one that the game server answers. The settings file
/// gives it in hexadecimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct CheckPayload(pub Vec<u8>);

impl TryFrom<String> for CheckPayload {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // 1,200 bytes is the most that every network path carries without fragmentation.
        let bytes =
            hex::decode(text.replace(' ', "")).ok().filter(|it| (1..=1200).contains(&it.len()));
        bytes.map(Self).ok_or("not a payload")
    }
}

impl From<CheckPayload> for String {
    fn from(payload: CheckPayload) -> Self {
        hex::encode(payload.0)
    }
}

/// A token with which a server is listed under a publisher's name. Several tokens may share a name, so that a
/// new token can be added before the old one is removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublisherToken {
    pub name: BoundedText<64>,
    pub token: Secret,
}

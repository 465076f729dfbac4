//! The `[quake3]` section of the settings, and the built-in heartbeat tags.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::codec::DARKPLACES;
use super::codec::challenge::SHORTEST_TAG;
use crate::config::{self, ProtocolSection};
use crate::model::{Game, Markup};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Quake3Settings {
    /// The operator's own heartbeat tags, which take precedence over the built-in ones.
    pub tags: Vec<HeartbeatTag>,
}

/// Maps a tag, the word that follows `heartbeat` in a server's datagram, to a game. This identifies the game
/// when its servers and clients do not send the game's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HeartbeatTag {
    #[serde(deserialize_with = "tag")]
    pub tag: String,
    pub game: Game,
    /// The `gamename` that the game's servers send, if it differs from the name that its clients ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gamename: Option<Game>,
    /// The protocol numbers that imply this game, in a list query that gives no game name.
    #[serde(default)]
    pub protocols: Vec<i32>,
    /// Whether lists always include empty servers, for clients that expect them but never ask for them.
    /// `always_full` does the same for full servers.
    #[serde(default)]
    pub always_empty: bool,
    #[serde(default)]
    pub always_full: bool,
    /// Whether the game's servers leave `bots` out of their `clients` count, so that the two must be added.
    #[serde(default)]
    pub bots_apart: bool,
    /// The game's colour codes. Operators change them with `games.NAME.markup`, as for any other game.
    #[serde(skip, default = "usual_markup")]
    pub markup: Markup,
}

fn usual_markup() -> Markup {
    Markup::Quake3
}

impl ProtocolSection for Quake3Settings {
    const NAME: &str = "quake3";
}

fn tag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let tag = String::deserialize(deserializer)?;
    let is_plain = tag.bytes().all(|byte| byte.is_ascii_graphic());
    if is_plain && (SHORTEST_TAG..64).contains(&tag.len()) && tag != DARKPLACES {
        return Ok(tag);
    }
    Err(de::Error::custom(format_args!(
        "{tag:?} must be {SHORTEST_TAG} to 63 ASCII characters, without spaces, and not {DARKPLACES}"
    )))
}

/// Returns the operator's tags, followed by the built-in ones. `DarkPlaces` is not among them, because
/// servers with that tag send their game's name themselves.
pub(super) fn all_tags(settings: &config::Settings) -> impl Iterator<Item = &HeartbeatTag> + Clone {
    static BUILT_IN: LazyLock<[HeartbeatTag; 4]> = LazyLock::new(|| {
        let name = |game: &str| game.parse::<Game>().expect("a built-in name is valid");
        let tag = |tag: &str, game: &str, protocols: &[i32], always| HeartbeatTag {
            tag: tag.into(),
            game: name(game),
            gamename: None,
            protocols: protocols.into(),
            always_empty: always,
            always_full: always,
            bots_apart: false,
            markup: usual_markup(),
        };
        [
            tag("QuakeArena-1", "Quake3Arena", &[66, 67, 68], false),
            tag("Wolfenstein-1", "wolfmp", &[50, 59, 60], false),
            tag("EnemyTerritory-1", "et", &[72, 80, 83, 84], true),
            HeartbeatTag {
                gamename: Some(name("unv")),
                bots_apart: true,
                markup: Markup::Daemon,
                ..tag("Unvanquished", "UNVANQUISHED", &[], false)
            },
        ]
    });
    let configured =
        settings.protocols.get::<Quake3Settings>().into_iter().flat_map(|section| &section.tags);
    configured.chain(BUILT_IN.iter())
}

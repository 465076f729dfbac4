//! The `[quake3]` section.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::codec::DARKPLACES;
use super::codec::challenge::SHORTEST_TAG;
use crate::config::{self, Section};
use crate::model::Game;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// They come before the built-in ones.
    pub tags: Vec<Tag>,
}

/// The word in a heartbeat, for a game whose servers and clients need not say their game's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tag {
    #[serde(deserialize_with = "tag")]
    pub tag: String,
    pub game: Game,
    /// What its servers call the game, if not what its clients do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gamename: Option<Game>,
    /// A query that gives only one of these protocol numbers means this game.
    #[serde(default)]
    pub protocols: Vec<i32>,
    /// For clients that never ask for empty or full servers, but expect them.
    #[serde(default)]
    pub always_empty: bool,
    #[serde(default)]
    pub always_full: bool,
    /// For servers whose `clients` leaves out their `bots`.
    #[serde(default)]
    pub bots_apart: bool,
}

impl Section for Settings {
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

/// The operator's tags and the built-in ones, but not `DarkPlaces`, whose servers name their game.
pub(super) fn all_tags(settings: &config::Settings) -> impl Iterator<Item = &Tag> + Clone {
    static BUILT_IN: LazyLock<[Tag; 4]> = LazyLock::new(|| {
        let name = |game: &str| game.parse::<Game>().expect("a built-in name is valid");
        let tag = |tag: &str, game: &str, protocols: &[i32], always| Tag {
            tag: tag.into(),
            game: name(game),
            gamename: None,
            protocols: protocols.into(),
            always_empty: always,
            always_full: always,
            bots_apart: false,
        };
        [
            tag("QuakeArena-1", "Quake3Arena", &[66, 67, 68], false),
            tag("Wolfenstein-1", "wolfmp", &[50, 59, 60], false),
            tag("EnemyTerritory-1", "et", &[72, 80, 83, 84], true),
            Tag {
                gamename: Some(name("unv")),
                bots_apart: true,
                ..tag("Unvanquished", "UNVANQUISHED", &[], false)
            },
        ]
    });
    let configured =
        settings.protocols.get::<Settings>().into_iter().flat_map(|section| &section.tags);
    configured.chain(BUILT_IN.iter())
}

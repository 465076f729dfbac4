//! The `[quake3]` section.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::model::Game;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quake3 {
    /// They come before the built-in ones.
    pub tags: Vec<Tag>,
}

/// The word in a heartbeat, for a game whose servers and clients need not say their game's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tag {
    pub tag: String,
    pub game: Game,
    /// A query that gives only one of these protocol numbers means this game.
    #[serde(default)]
    pub protocols: Vec<i32>,
    /// For clients that never ask for empty or full servers, but expect them.
    #[serde(default)]
    pub always_empty: bool,
    #[serde(default)]
    pub always_full: bool,
}

impl Quake3 {
    /// Without `DarkPlaces`, whose servers name their game.
    pub(crate) fn all_tags(&self) -> impl Iterator<Item = &Tag> + Clone {
        static BUILT_IN: LazyLock<[Tag; 3]> = LazyLock::new(|| {
            let tag = |tag: &str, game: &str, protocols: &[i32], always| Tag {
                tag: tag.into(),
                game: game.parse().expect("a built-in name is valid"),
                protocols: protocols.into(),
                always_empty: always,
                always_full: always,
            };
            [
                tag("QuakeArena-1", "Quake3Arena", &[66, 67, 68], false),
                tag("Wolfenstein-1", "wolfmp", &[50, 59, 60], false),
                tag("EnemyTerritory-1", "et", &[72, 80, 83, 84], true),
            ]
        });
        self.tags.iter().chain(BUILT_IN.iter())
    }
}

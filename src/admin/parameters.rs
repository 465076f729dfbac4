//! The query and path parameters that several admin routes share.

use std::fmt::Display;
use std::str::FromStr;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::paging::PageRequest;
use crate::directory::query::MAX_LIMIT;
use crate::model::{Game, RandomId, fold, has_folded};
use crate::moderation::{Reason, Restriction};
use crate::tracker::Tracker;

/// An empty query. Any parameter is refused, so that a misspelt one is not silently ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoParameters {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReasonQuery {
    /// The reason to record in the audit log.
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct IdPath {
    #[schemars(with = "RandomId")]
    id: String,
}

impl IdPath {
    /// Returns the id, or `None` if it is malformed.
    pub(super) fn parse(self) -> Option<RandomId> {
        self.id.try_into().ok()
    }

    /// Returns the restriction with this id. A malformed id returns `None`, just as an unknown id does.
    pub(super) fn find(self, tracker: &Tracker) -> Option<Restriction> {
        tracker.moderation().restriction(&self.parse()?)
    }
}

/// Deserializes a value through its `FromStr` implementation, whose error message is more helpful than
/// serde's.
pub(super) fn parsed<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

pub(super) fn parsed_if_given<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    parsed(deserializer).map(Some)
}

pub(super) fn in_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Game, D::Error> {
    Game::from_path_segment(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// The query parameters for a paged text search of the rules, the block lists or the audit log.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TextSearch {
    /// Only entries with this text in their id, action, target, word, name, reason, author or game. Case and
    /// accents are ignored.
    q: Option<String>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The `next` value from the previous page.
    cursor: Option<String>,
}

impl TextSearch {
    pub(super) fn split(self) -> (SearchText, PageRequest) {
        (SearchText::new(self.q.as_deref()), PageRequest { limit: self.limit, cursor: self.cursor })
    }
}

/// The text to search for, normalized for case and accents. `None` matches everything.
pub(super) struct SearchText(Option<CompactString>);

impl SearchText {
    pub(super) fn new(q: Option<&str>) -> Self {
        Self(q.map(|q| fold(q.trim())))
    }

    pub(super) fn is_in(&self, texts: &[&dyn Display], game: Option<&Game>) -> bool {
        let Some(wanted) = &self.0 else { return true };
        let mut texts = texts.iter().copied().chain(game.map(|game| game as &dyn Display));
        texts.any(|text| has_folded(&text.to_string(), wanted))
    }
}

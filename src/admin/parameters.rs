//! The parameters that several routes share.

use std::fmt::Display;
use std::str::FromStr;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::paging::Paging;
use crate::directory::query::MAX_LIMIT;
use crate::model::{Game, Id, fold, has_folded};
use crate::moderation::{Measure, Reason};
use crate::tracker::Tracker;

/// Refuses any parameter, so that a misspelt one is not ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoParameters {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Why {
    /// For the audit log.
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ById {
    #[schemars(with = "Id")]
    id: String,
}

impl ById {
    /// What is not an id names nothing, just as an unknown id does.
    pub(super) fn find(self, tracker: &Tracker) -> Option<Measure> {
        tracker.moderation().measure(&self.id.try_into().ok()?)
    }
}

/// Reads a value as `FromStr` does, whose error says more than serde's.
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

/// A search of a collection.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TextSearch {
    /// Its target, word or name, its reason, its author or its game contains this, ignoring case and accents.
    q: Option<String>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The previous page's `next`.
    cursor: Option<String>,
}

impl TextSearch {
    pub(super) fn split(self) -> (Wanted, Paging) {
        (Wanted::new(self.q.as_deref()), Paging { limit: self.limit, cursor: self.cursor })
    }
}

/// The text that a search is for, if any.
pub(super) struct Wanted(Option<CompactString>);

impl Wanted {
    pub(super) fn new(q: Option<&str>) -> Self {
        Self(q.map(|q| fold(q.trim())))
    }

    pub(super) fn is_in(&self, texts: &[&dyn Display], game: Option<&Game>) -> bool {
        let Some(wanted) = &self.0 else { return true };
        let mut texts = texts.iter().copied().chain(game.map(|game| game as &dyn Display));
        texts.any(|text| has_folded(&text.to_string(), wanted))
    }
}

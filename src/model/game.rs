//! The validated name of a game.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use arcstr::{ArcStr, literal};
use serde::{Deserialize, Serialize, Serializer};

/// A game's name: 1 to 63 of the characters `A-Z a-z 0-9 . _ -`. It needs no escaping in a URL, a Redis key
/// or a metric label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Game(ArcStr);

impl Game {
    /// The name that sorts before every other.
    pub(crate) const FIRST: Self = Self(literal!("-"));
    const MAX_LENGTH: usize = 63;

    /// Wraps a name that is hard-coded in Muster's source, without validating it.
    pub(crate) const fn built_in(name: ArcStr) -> Self {
        Self(name)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the name as a segment of a URL path. Browsers remove `.` and `..` segments even if they are
    /// percent-encoded, so those two names get the prefix `~`, which no valid name contains.
    pub(crate) fn to_path_segment(&self) -> String {
        let guard = if matches!(self.as_str(), "." | "..") { "~" } else { "" };
        format!("{guard}{self}")
    }

    pub(crate) fn from_path_segment(segment: &str) -> Result<Self, InvalidGame> {
        segment.strip_prefix('~').unwrap_or(segment).parse()
    }
}

/// The error for text that is not a valid game name.
#[derive(Debug, thiserror::Error)]
#[error("a game's name is 1 to 63 of the characters A-Z a-z 0-9 . _ -")]
pub(crate) struct InvalidGame;

impl FromStr for Game {
    type Err = InvalidGame;

    fn from_str(name: &str) -> Result<Self, InvalidGame> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let valid = (1..=Self::MAX_LENGTH).contains(&name.len()) && name.bytes().all(allowed);
        valid.then(|| Self(name.into())).ok_or(InvalidGame)
    }
}

impl TryFrom<String> for Game {
    type Error = InvalidGame;

    fn try_from(name: String) -> Result<Self, InvalidGame> {
        name.parse()
    }
}

impl Borrow<str> for Game {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Serialize for Game {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl fmt::Display for Game {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

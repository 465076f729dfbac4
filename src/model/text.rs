//! Text that users send.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// At most `MAX` characters, none of them a control character.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Text<const MAX: usize>(CompactString);

impl<const MAX: usize> Text<MAX> {
    /// Keeps what can be kept, for games that have no way to hear a refusal.
    pub(crate) fn cleaned(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).chars().filter(|c| !c.is_control()).take(MAX).collect())
    }
}

impl<const MAX: usize> FromStr for Text<MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        check_length(text, MAX)?;
        if text.chars().any(char::is_control) {
            return Err("must not contain control characters".into());
        }
        Ok(Self(text.into()))
    }
}

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> fmt::Display for Text<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) fn check_length(text: &str, most: usize) -> Result<(), String> {
    if text.chars().count() > most {
        return Err(format!("must be at most {most} characters long"));
    }
    Ok(())
}

/// At most `most` items, each a [`Text`], with a line break after each.
pub(super) fn lines<const MAX: usize>(
    items: &[impl AsRef<str>],
    most: usize,
) -> Result<String, String> {
    if items.len() > most {
        return Err(format!("must have at most {most} items"));
    }
    let mut lines = String::new();
    for item in items.iter().map(AsRef::as_ref) {
        item.parse::<Text<MAX>>()
            .map_err(|why| format!("has an item, {}, that {why}", quoted(item)))?;
        lines.extend([item, "\n"]);
    }
    Ok(lines)
}

/// The start of a user's text, escaped and in quotes, for an error message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

//! Validation of the text that users send, and quoting of that text in error messages.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// The control characters that people paste into a text by accident. Each is replaced with a space.
const PASTED: [char; 3] = ['\t', '\r', '\n'];

/// A string of at most `MAX` characters that contains no control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BoundedText<const MAX: usize>(CompactString);

impl<const MAX: usize> BoundedText<MAX> {
    /// Builds a valid text from any bytes, by replacing invalid UTF-8, tabs and line breaks, dropping other
    /// control characters, and truncating. Use this where an error cannot be reported, as with games whose
    /// protocol has no error reply.
    pub(crate) fn cleaned(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        // Nearly every text is already valid, and one copy is faster than filtering each character.
        if text.len() <= MAX && !text.contains(char::is_control) {
            return Self(text.as_ref().into());
        }
        Self(text.replace(PASTED, " ").chars().filter(|c| !c.is_control()).take(MAX).collect())
    }
}

impl<const MAX: usize> FromStr for BoundedText<MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        check_length(text, MAX)?;
        if !text.contains(char::is_control) {
            return Ok(Self(text.into()));
        }
        let spaced = text.replace(PASTED, " ");
        if spaced.contains(char::is_control) {
            return Err("must not contain control characters".into());
        }
        Ok(Self(spaced.into()))
    }
}

impl<const MAX: usize> TryFrom<String> for BoundedText<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl<const MAX: usize> Deref for BoundedText<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> fmt::Display for BoundedText<MAX> {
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

/// Joins `items` into one string with a line break after each. Fails if there are more than `most` items, or
/// if an item is not a valid [`BoundedText`].
pub(super) fn lines<const MAX: usize>(
    items: &[impl AsRef<str>],
    most: usize,
) -> Result<String, String> {
    if items.len() > most {
        return Err(format!("must have at most {most} items"));
    }
    let mut lines = String::new();
    for item in items.iter().map(AsRef::as_ref) {
        let item = item
            .parse::<BoundedText<MAX>>()
            .map_err(|why| format!("has an item, {}, that {why}", quoted(item)))?;
        lines.extend([&item, "\n"]);
    }
    Ok(lines)
}

/// Escapes and quotes a user's text for an error message, truncating it to 60 characters.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

//! The large fields (description, player names and mods), which are too big to include in server lists.
//!
//! A record holds only a short digest of each large field, so the changes that front ends exchange stay
//! small. The texts are stored separately, and are transferred only when they change.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use super::text::{check_length, lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum LargeField {
    Description,
    PlayerNames,
    Mods,
}

/// One optional value for each [`LargeField`]. In a listing, `None` means that the field is not set. In a
/// patch, it means that the field is left unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LargeFieldValues(pub [Option<LargeFieldValue>; LargeField::COUNT]);

impl LargeFieldValues {
    pub(super) const NONE: Self = Self([const { None }; LargeField::COUNT]);

    pub(crate) fn iter(&self) -> impl Iterator<Item = (LargeField, &LargeFieldValue)> {
        LargeField::iter().zip(&self.0).filter_map(|(field, value)| Some((field, value.as_ref()?)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(crate) fn texts(&self) -> [&str; LargeField::COUNT] {
        self.0.each_ref().map(|value| value.as_ref().map_or("", LargeFieldValue::text))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.texts().map(str::len).iter().sum()
    }
}

/// A truncated hash of a large field's text. Six bytes are enough, because a digest is only compared with
/// other values of the same field of the same server.
pub(crate) type TextDigest = [u8; 6];

/// The value of a large field. Two values are equal if their digests are. A list, such as the player names,
/// is held as one text with a line break after each item.
#[derive(Clone, Debug)]
pub(crate) struct LargeFieldValue(Arc<LargeText>);

#[derive(Debug, Default)]
struct LargeText {
    digest: TextDigest,
    text: Box<str>,
    /// The last version of the word rules that found no refused word in the text, or 0 if there is none. This
    /// avoids checking the same text again on every write.
    passed_rules: AtomicU64,
}

impl LargeFieldValue {
    pub(crate) const MAX_DESCRIPTION: usize = 2000;
    pub(crate) const MAX_PLAYER_NAMES: usize = 256;
    pub(crate) const MAX_MODS: usize = 1024;
    pub(crate) const MAX_ITEM: usize = 64;
    /// The stored format gives a text's length in two bytes, which limits its size.
    const MAX_BYTES: usize = u16::MAX as usize;

    /// Whether `character` is allowed in a description.
    pub(crate) fn is_allowed_in_description(character: char) -> bool {
        !character.is_control() || matches!(character, '\n' | '\t')
    }

    pub(crate) fn description(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n");
        check_length(&text, Self::MAX_DESCRIPTION)?;
        if !text.chars().all(Self::is_allowed_in_description) {
            return Err(
                "must not contain control characters other than line breaks and tabs".into()
            );
        }
        Ok(Self::stored(text.as_bytes()))
    }

    pub(crate) fn list(items: &[String], most: usize) -> Result<Self, String> {
        let text = lines::<{ Self::MAX_ITEM }>(items, most)?;
        if text.len() > Self::MAX_BYTES {
            return Err(format!("must have at most {} bytes", Self::MAX_BYTES));
        }
        Ok(Self::stored(text.as_bytes()))
    }

    /// Builds a value from text that has already been validated, such as the stored bytes of [`Self::text`].
    pub(crate) fn stored(bytes: &[u8]) -> Self {
        let hash = blake3::hash(bytes);
        let digest = std::array::from_fn(|index| hash.as_bytes()[index]);
        Self(Arc::new(LargeText {
            digest,
            text: String::from_utf8_lossy(bytes).into(),
            ..LargeText::default()
        }))
    }

    /// Builds a placeholder that has a digest but no text, which is all that a record contains. The store
    /// later replaces it with the value that has the text.
    pub(crate) fn without_text(digest: TextDigest) -> Self {
        Self(Arc::new(LargeText { digest, ..LargeText::default() }))
    }

    pub(crate) fn digest(&self) -> &TextDigest {
        &self.0.digest
    }

    pub(crate) fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether the text has already passed version `rules` of the word rules.
    pub(crate) fn has_passed(&self, rules: NonZeroU64) -> bool {
        self.0.passed_rules.load(Relaxed) == rules.get()
    }

    pub(crate) fn note_passed(&self, rules: NonZeroU64) {
        self.0.passed_rules.store(rules.get(), Relaxed);
    }

    /// Whether the value is the empty text. A placeholder from [`Self::without_text`] is not empty: its
    /// digest stands for a text that has not been loaded.
    pub(crate) fn is_empty(&self) -> bool {
        self.text().is_empty() && *self == Self::stored(b"")
    }
}

impl Eq for LargeFieldValue {}

impl PartialEq for LargeFieldValue {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

//! The fields that are too large for lists.
//!
//! A record, and so every change that front ends tell each other of, has only their digests. Their
//! texts are kept apart, and travel only when they change.

use std::sync::Arc;

use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::text::{check_length, lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum LargeField {
    Description,
    PlayerNames,
    Mods,
}

/// It only tells one value of a server's field from the next, so it can be short.
pub(crate) type Digest = [u8; 6];

/// The value of a large field. Each item of a list ends with a line break.
#[derive(Clone, Debug, Eq)]
pub(crate) struct Large(Arc<(Digest, Box<str>)>);

impl Large {
    pub(crate) const MAX_DESCRIPTION: usize = 2000;
    pub(crate) const MAX_PLAYER_NAMES: usize = 256;
    pub(crate) const MAX_MODS: usize = 1024;
    pub(crate) const MAX_ITEM: usize = 64;
    /// A stored text has its length in two bytes.
    const MAX_BYTES: usize = u16::MAX as usize;

    /// Whether a description may hold this character.
    pub(crate) fn may_describe(character: char) -> bool {
        !character.is_control() || matches!(character, '\n' | '\t')
    }

    pub(crate) fn description(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n");
        check_length(&text, Self::MAX_DESCRIPTION)?;
        if !text.chars().all(Self::may_describe) {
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

    /// From the bytes of [`Self::text`].
    pub(crate) fn stored(bytes: &[u8]) -> Self {
        let hash = blake3::hash(bytes);
        let digest = std::array::from_fn(|index| hash.as_bytes()[index]);
        Self(Arc::new((digest, String::from_utf8_lossy(bytes).into())))
    }

    /// As it is read from a record, until the store puts the one with the text in its place.
    pub(crate) fn without_text(digest: Digest) -> Self {
        Self(Arc::new((digest, Box::default())))
    }

    pub(crate) fn digest(&self) -> &Digest {
        &self.0.0
    }

    pub(crate) fn text(&self) -> &str {
        &self.0.1
    }

    /// Whether the field has no value. One [`Self::without_text`] has one.
    pub(crate) fn is_empty(&self) -> bool {
        self.text().is_empty() && *self == Self::stored(b"")
    }
}

impl PartialEq for Large {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

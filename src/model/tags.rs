//! The `tags` field of a listing: short labels that a server gives itself.

use arcstr::ArcStr;

use super::text::lines;

/// A server's tags, held as one string with a line break after each tag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tags(ArcStr);

impl Tags {
    pub(super) const NONE: Self = Self(ArcStr::new());
    pub(crate) const MAX_COUNT: usize = 16;
    pub(crate) const MAX_LENGTH: usize = 32;

    pub(crate) fn new(tags: &[impl AsRef<str>]) -> Result<Self, String> {
        if tags.iter().any(|tag| tag.as_ref().is_empty()) {
            return Err("must not have an empty item".into());
        }
        Ok(Self(lines::<{ Self::MAX_LENGTH }>(tags, Self::MAX_COUNT)?.into()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    pub(crate) fn as_lines(&self) -> &str {
        &self.0
    }
}

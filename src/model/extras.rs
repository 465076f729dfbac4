//! The fields that few servers have, and that stored format 1 has no place for.

use std::sync::Arc;

use arcstr::ArcStr;
use strum::{EnumCount, IntoEnumIterator};

use super::text::lines;
use super::{Joining, Large, LargeField, Publisher, StableId};

/// In a listing, a field is `None` while it is empty. In a patch, `None` leaves a field as it is,
/// and an empty value clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extras {
    pub id: Option<StableId>,
    pub publisher: Option<Arc<Publisher>>,
    /// The result of the last check.
    pub reachable: Option<bool>,
    pub bots: Option<u16>,
    pub tags: Option<Tags>,
    /// By [`LargeField`].
    pub large: [Option<Large>; LargeField::COUNT],
    /// Behind a pointer, so that a server with other extras does not pay for it.
    pub joining: Option<Arc<Joining>>,
}

impl Extras {
    pub(super) const NONE: Self = Self {
        id: None,
        publisher: None,
        reachable: None,
        bots: None,
        tags: None,
        large: [None, None, None],
        joining: None,
    };

    pub(crate) fn patched(&self, mut patch: Self) -> Self {
        let large = |index: usize| {
            let value = patch.large[index].take().or_else(|| self.large[index].clone());
            value.filter(|value| !value.is_empty())
        };
        Self {
            large: std::array::from_fn(large),
            id: patch.id.or(self.id),
            publisher: patch.publisher.or_else(|| self.publisher.clone()),
            reachable: patch.reachable.or(self.reachable),
            bots: patch.bots.or(self.bots).filter(|&bots| bots > 0),
            tags: patch.tags.or_else(|| self.tags.clone()).filter(|tags| !tags.0.is_empty()),
            joining: match patch.joining {
                Some(patch) => Some(self.joining().patched(&patch)).filter(is_filled).map(Arc::new),
                None => self.joining.clone(),
            },
        }
    }

    pub(crate) fn joining(&self) -> &Joining {
        self.joining.as_deref().unwrap_or(&Joining::NONE)
    }

    pub(crate) fn joining_mut(&mut self) -> &mut Joining {
        Arc::make_mut(self.joining.get_or_insert_default())
    }

    /// The patch that puts back what the tracker itself gave a listing, or found out about it.
    pub(crate) fn findings(&self) -> Self {
        let Joining { code, outside_port, .. } = *self.joining();
        let joining = Some(Joining { code, outside_port, ..Joining::NONE }).filter(is_filled);
        Self { reachable: self.reachable, joining: joining.map(Arc::new), ..Self::NONE }
    }

    /// What a server calls the first field that this gives a value.
    pub(crate) fn first_filled(&self) -> Option<&'static str> {
        if *self == Self::NONE {
            return None;
        }
        let filled = Self::NONE.patched(self.clone());
        let small = [
            filled.id.map(|_| "identity"),
            filled.publisher.as_ref().map(|_| "a publisher's token"),
            filled.reachable.map(|_| "reachable"),
            filled.bots.map(|_| "bots"),
            filled.tags.as_ref().map(|_| "tags"),
            filled.joining().private.map(|_| "private"),
            filled.joining().lan.map(|_| "lan"),
            filled.joining.as_ref().map(|_| "joinable"),
        ];
        small.into_iter().flatten().chain(filled.large().map(|(field, _)| field.into())).next()
    }

    pub(crate) fn large(&self) -> impl Iterator<Item = (LargeField, &Large)> {
        LargeField::iter()
            .zip(&self.large)
            .filter_map(|(field, value)| Some((field, value.as_ref()?)))
    }

    pub(crate) fn large_bytes(&self) -> usize {
        self.large().map(|(_, value)| value.text().len()).sum()
    }

    /// Every text, after the name of its field.
    pub(super) fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let tags = self.tags.iter().flat_map(Tags::iter).map(|tag| ("tags", tag));
        let large = self
            .large()
            .flat_map(|(field, value)| value.text().lines().map(move |line| (field.into(), line)));
        tags.chain(large)
    }
}

fn is_filled(joining: &Joining) -> bool {
    *joining != Joining::NONE
}

/// Each ends with a line break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tags(ArcStr);

impl Tags {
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

//! What a server says about itself.

use std::sync::{Arc, LazyLock};

use serde::{Serialize, Serializer};

use super::{Extras, Joining, Text, quoted};

/// The fields of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub name: Text<128>,
    pub map: Text<64>,
    pub mode: Text<64>,
    pub version: Text<64>,
    /// As reported, which may be above `max_players`: see [`Self::players`].
    reported_players: u16,
    pub max_players: u16,
    pub password: bool,
    pub meta: Meta,
    /// Boxed, so that a server without any does not pay for them.
    extras: Option<Box<Extras>>,
}

impl Details {
    /// The details of a server that has given none. All such servers share one allocation.
    pub(crate) fn blank() -> Arc<Self> {
        static BLANK: LazyLock<Arc<Details>> = LazyLock::new(Arc::default);
        BLANK.clone()
    }

    /// These details with the given fields replaced.
    pub(crate) fn patched(self: &Arc<Self>, patch: Patch) -> Arc<Self> {
        let mut details = Self::clone(self);
        details.name = patch.name.unwrap_or(details.name);
        details.map = patch.map.unwrap_or(details.map);
        details.mode = patch.mode.unwrap_or(details.mode);
        details.version = patch.version.unwrap_or(details.version);
        details.reported_players = patch.players.unwrap_or(details.reported_players);
        details.max_players = patch.max_players.unwrap_or(details.max_players);
        details.password = patch.password.unwrap_or(details.password);
        details.meta = patch.meta.unwrap_or(details.meta);
        if patch.extras != Extras::NONE {
            details.set_extras(self.extras().patched(patch.extras));
        }
        if details == **self { self.clone() } else { Arc::new(details) }
    }

    pub(crate) fn extras(&self) -> &Extras {
        static NONE: Extras = Extras::NONE;
        self.extras.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn joining(&self) -> &Joining {
        self.extras().joining()
    }

    /// These details after `edit`, which must leave no field of the extras with an empty value.
    pub(crate) fn with_extras(&self, edit: impl FnOnce(&mut Extras)) -> Arc<Self> {
        let (mut details, mut extras) = (self.clone(), self.extras().clone());
        edit(&mut extras);
        details.set_extras(extras);
        Arc::new(details)
    }

    fn set_extras(&mut self, extras: Extras) {
        self.extras = (extras != Extras::NONE).then(|| extras.into());
    }

    /// The patch that turns blank details into these.
    pub(crate) fn to_patch(&self) -> Patch {
        Patch {
            name: Some(self.name.clone()),
            map: Some(self.map.clone()),
            mode: Some(self.mode.clone()),
            version: Some(self.version.clone()),
            players: Some(self.reported_players),
            max_players: Some(self.max_players),
            password: Some(self.password),
            meta: Some(self.meta.clone()),
            extras: self.extras().clone(),
        }
    }

    /// Every text, after the name of its field.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (Field<'_>, &str)> {
        texts(
            [Some(&self.name), Some(&self.map), Some(&self.mode), Some(&self.version)],
            Some(&self.meta),
            self.extras(),
        )
    }

    /// A server that reports more players than places is listed as full.
    pub(crate) fn players(&self) -> u16 {
        if self.is_full() { self.max_players } else { self.reported_players }
    }

    /// They are among the players, so they are never more.
    pub(crate) fn bots(&self) -> u16 {
        self.extras().bots.unwrap_or(0).min(self.players())
    }

    pub(crate) fn humans(&self) -> u16 {
        self.players() - self.bots()
    }

    /// `None` if the server has set no limit.
    pub(crate) fn free_places(&self) -> Option<u16> {
        (self.max_players > 0).then(|| self.max_players - self.players())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.max_players > 0 && self.reported_players >= self.max_players
    }
}

/// The fields that a write names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Patch {
    pub name: Option<Text<128>>,
    pub map: Option<Text<64>>,
    pub mode: Option<Text<64>>,
    pub version: Option<Text<64>>,
    pub players: Option<u16>,
    pub max_players: Option<u16>,
    pub password: Option<bool>,
    pub meta: Option<Meta>,
    pub extras: Extras,
}

impl Patch {
    /// The details of a server that has given these fields and no others.
    pub(crate) fn into_details(self) -> Arc<Details> {
        Details::blank().patched(self)
    }

    /// Every text that it sets, after the name of its field.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (Field<'_>, &str)> {
        texts(
            [
                self.name.as_deref(),
                self.map.as_deref(),
                self.mode.as_deref(),
                self.version.as_deref(),
            ],
            self.meta.as_ref(),
            &self.extras,
        )
    }
}

/// Where in a listing a text is.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Field<'a> {
    #[strum(to_string = "{0}")]
    Named(&'static str),
    #[strum(to_string = "meta.{0}")]
    Meta(&'a str),
}

/// The keys of `meta` are the game's own, and not what a host has to say, so they are left out.
fn texts<'a>(
    plain: [Option<&'a str>; 4],
    meta: Option<&'a Meta>,
    extras: &'a Extras,
) -> impl Iterator<Item = (Field<'a>, &'a str)> {
    let plain = ["name", "map", "mode", "version"].into_iter().zip(plain);
    let named = plain.filter_map(|(field, text)| Some((field, text?))).chain(extras.texts());
    let meta = meta.into_iter().flat_map(Meta::pairs).map(|(key, value)| (Field::Meta(key), value));
    named.map(|(field, text)| (Field::Named(field), text)).chain(meta)
}

type MetaText = Text<{ Meta::MAX_BYTES }>;

/// A game's own pairs of text, in the order of their keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Meta(Box<[(MetaText, MetaText)]>);

impl Meta {
    pub(crate) const MAX_PAIRS: usize = 16;
    /// Of all keys and values together, in UTF-8.
    pub(crate) const MAX_BYTES: usize = 1024;

    pub(crate) fn new(mut pairs: Vec<(&str, &str)>) -> Result<Self, String> {
        if pairs.len() > Self::MAX_PAIRS {
            return Err(format!("must have at most {} pairs", Self::MAX_PAIRS));
        }
        if pairs.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > Self::MAX_BYTES
        {
            return Err(format!("must have at most {} bytes of keys and values", Self::MAX_BYTES));
        }
        pairs.sort_unstable();
        let pair = |(key, value): (&str, &str)| {
            let parse =
                |text: &str| text.parse().map_err(|why| format!("{why} (see {})", quoted(key)));
            Ok((parse(key)?, parse(value)?))
        };
        pairs.into_iter().map(pair).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.pairs())
    }
}

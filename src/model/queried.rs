//! What a listing holds once the tracker has queried its server, and the name by which players reach a server.

use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use super::{LargeField, LargeFieldValue, Patch, ServerDetails};

/// A DNS name, in lower case and in its ASCII form, with no dot at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hostname(Arc<str>);

impl FromStr for Hostname {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "must be a DNS name such as play.example.org";
        // The ASCII form is never shorter than a quarter of the text, so this spares the conversion of a long text.
        let text = Some(text.strip_suffix('.').unwrap_or(text)).filter(|it| it.len() <= 1024);
        let name = idna::domain_to_ascii(text.ok_or(USAGE)?).map_err(|_| USAGE)?;
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // A name that ends in a number is a mistyped address.
        let is_address =
            name.rsplit('.').next().is_some_and(|last| last.bytes().all(|it| it.is_ascii_digit()))
                || name.parse::<IpAddr>().is_ok();
        (name.len() <= 253 && name.split('.').all(is_label) && !is_address)
            .then(|| Self(name.into()))
            .ok_or(USAGE)
    }
}

impl Deref for Hostname {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Hostname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The mark of a listing whose name and counts are the server's answer to the tracker's last query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Queried {
    /// The other fields that the answer gave.
    pub answered: AnsweredFields,
    /// The server's hostname, if that led to its IP.
    pub hostname: Option<Hostname>,
    /// The port that answered, if it is not the game's.
    pub query_port: Option<u16>,
}

/// A field that only some answers give.
#[derive(Clone, Copy)]
pub(crate) enum OptionalField {
    // Records store these numbers, so they must never change.
    Map = 0,
    Version = 1,
    Bots = 2,
    Password = 3,
    Tags = 4,
    PlayerNames = 5,
}

/// A set of [`OptionalField`]s, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AnsweredFields(pub u8);

impl AnsweredFields {
    pub(crate) fn of(patch: &Patch) -> Self {
        let fields = [
            (OptionalField::Map, patch.map.is_some()),
            (OptionalField::Version, patch.version.is_some()),
            (OptionalField::Bots, patch.bots.is_some()),
            (OptionalField::Password, patch.password.is_some()),
            (OptionalField::Tags, patch.tags.is_some()),
            (OptionalField::PlayerNames, patch.large.0[PLAYER_NAMES].is_some()),
        ];
        Self(fields.into_iter().map(|(field, is_set)| u8::from(is_set) << field as u8).sum())
    }

    fn has(self, field: OptionalField) -> bool {
        self.0 >> field as u8 & 1 == 1
    }

    /// Sets each of these fields in `patch` to its value in `source`.
    pub(crate) fn copy(self, source: &ServerDetails, patch: &mut Patch) {
        fn set<T>(field: &mut Option<T>, is_wanted: bool, value: impl FnOnce() -> T) {
            if is_wanted {
                *field = Some(value());
            }
        }
        set(&mut patch.map, self.has(OptionalField::Map), || source.map.clone());
        set(&mut patch.version, self.has(OptionalField::Version), || source.version.clone());
        set(&mut patch.bots, self.has(OptionalField::Bots), || source.bots());
        set(&mut patch.password, self.has(OptionalField::Password), || source.password);
        set(&mut patch.tags, self.has(OptionalField::Tags), || source.tags().clone());
        set(&mut patch.large.0[PLAYER_NAMES], self.has(OptionalField::PlayerNames), || {
            source.large().0[PLAYER_NAMES].clone().unwrap_or_else(|| LargeFieldValue::stored(b""))
        });
    }

    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }
}

const PLAYER_NAMES: usize = LargeField::PlayerNames as usize;

impl Patch {
    /// Makes a server's own write leave alone the fields of `known` that came from its answer to a query.
    pub(crate) fn keep_answer_of(&mut self, known: &ServerDetails) {
        let Some(queried) = known.queried() else { return };
        self.name = Some(known.name.clone());
        (self.players, self.max_players) = (Some(known.players()), Some(known.max_players));
        queried.answered.copy(known, self);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostname_has_one_form_and_is_never_an_address() {
        let read = |text: &str| text.parse::<Hostname>().ok().map(|name| name.to_string());
        assert_eq!(read("Play.Example.ORG.").unwrap(), "play.example.org");
        assert_eq!(read("bücher.example").unwrap(), "xn--bcher-kva.example");
        let long = format!("{}.org", "a".repeat(64));
        for wrong in
            ["", ".", "a..b", "a b", "a/b", "a:1", "<b>", "192.0.2.1", "192.0.2", "::1", &long]
        {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}

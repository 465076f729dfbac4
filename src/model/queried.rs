//! What a listing holds once the tracker has queried its server.

use super::{Hostname, LargeField, LargeFieldValue, Patch, ServerDetails};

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

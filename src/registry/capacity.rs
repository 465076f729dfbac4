//! Checks whether the tracker has room for a new server, or for a listing's fields to grow.
//!
//! Each front end checks the counts in its own directory, and not in the store. So concurrent writes can
//! exceed a limit slightly.

use strum::IntoEnumIterator;

use super::{RETRY_AFTER_WHEN_FULL, Registry};
use crate::machine::MemoryPressure;
use crate::model::{
    ErrorCode, Game, LargeField, ListingId, Patch, Protocol, Refusal, ServerDetails, SharedBudget,
    Tags,
};

/// A string of up to this many bytes is stored inline, and needs no heap allocation.
const INLINE_BYTES: usize = size_of::<compact_str::CompactString>();

/// The names of the fields that a write did not change because there was no room for their new values.
pub(crate) type LeftOutFields = Vec<&'static str>;

/// A reason why the tracker refuses a new server that does not depend on the server's address.
#[derive(Clone, Copy, strum::EnumIter)]
pub(crate) enum RegistrationObstacle {
    Paused,
    MaxServers,
    MaxUnverifiedServers,
    ShortOfMemory,
}

impl Registry {
    /// Returns every obstacle that currently prevents a new server with this protocol and these details from
    /// registering.
    pub(crate) fn obstacles(
        &self,
        details: &ServerDetails,
        protocol: Protocol,
    ) -> impl Iterator<Item = RegistrationObstacle> {
        let policy = self.gate.policy();
        RegistrationObstacle::iter().filter(move |obstacle| {
            let limits = &policy.settings.limits;
            match obstacle {
                RegistrationObstacle::Paused => self.gate.is_paused_for(details),
                RegistrationObstacle::MaxServers => {
                    self.directory.count_all() >= limits.max_servers.into()
                }
                RegistrationObstacle::MaxUnverifiedServers => {
                    !self.proves_address(protocol.into())
                        && self.directory.totals().servers_of(protocol)
                            >= limits.max_unverified_servers.into()
                }
                RegistrationObstacle::ShortOfMemory => self.is_short_of_memory(),
            }
        })
    }

    /// Returns the refusal for the first of [`Self::obstacles`], if there is one.
    pub(super) fn check_room(
        &self,
        details: &ServerDetails,
        protocol: Protocol,
    ) -> Result<(), Refusal> {
        let Some(obstacle) = self.obstacles(details, protocol).next() else { return Ok(()) };
        let limits = &self.gate.policy().settings.limits;
        let reached = |name, limit| format!("the tracker has reached limits.{name}, {limit}");
        let (code, cause) = match obstacle {
            RegistrationObstacle::Paused => (
                ErrorCode::RegistrationPaused,
                "the tracker's admins have paused new registrations".into(),
            ),
            RegistrationObstacle::MaxServers => {
                (ErrorCode::Full, reached("max_servers", limits.max_servers))
            }
            RegistrationObstacle::MaxUnverifiedServers => {
                (ErrorCode::Full, reached("max_unverified_servers", limits.max_unverified_servers))
            }
            RegistrationObstacle::ShortOfMemory => {
                (ErrorCode::Full, "the tracker has nearly reached the limit on its memory".into())
            }
        };
        Err(Refusal::new(code, format!("{cause}; try again later"))
            .retry_after(RETRY_AFTER_WHEN_FULL))
    }

    fn is_short_of_memory(&self) -> bool {
        self.memory.pressure() >= MemoryPressure::High
    }

    /// A quick test of whether a write needs [`Self::drop_fields_without_room`]. If this returns false, that function
    /// would change nothing.
    pub(super) fn may_lack_room(&self, has_large_fields: bool) -> bool {
        has_large_fields || self.memory.pressure() == MemoryPressure::Critical
    }

    /// Edits `patch` so that a field keeps its current value, from `known`, if the new value is larger and
    /// there is no room for it. Returns the names of those fields.
    ///
    /// A large field that is sent unchanged is also replaced by the value in `known`. That value has cached
    /// that it passed the word rules, so the text is not checked again.
    pub(super) fn drop_fields_without_room(
        &self,
        game: &Game,
        known: &ServerDetails,
        patch: &mut Patch,
        is_store_full: bool,
    ) -> LeftOutFields {
        let limit = self.gate.policy().settings.limits.large_field_bytes;
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let mut budget = SharedBudget { limit, used: self.directory.totals().large_bytes };
        let held = self.directory.counts(game).large_bytes;
        let may_grow = !is_store_full && !self.is_short_of_memory();
        let mut left_out = LeftOutFields::new();
        for ((field, new), old) in LargeField::iter().zip(&mut patch.large.0).zip(&known.large().0)
        {
            let Some(text) = new.as_ref().map(|new| new.text()) else { continue };
            let old_text = old.as_ref().map_or("", |old| old.text());
            let growth = text.len().saturating_sub(old_text.len());
            // When Redis is out of memory it refuses to store any new text, even one shorter than the old.
            let needs_room = growth > 0 || (is_store_full && !text.is_empty());
            if old.is_some() && text == old_text {
                new.clone_from(old);
            } else if needs_room && !(may_grow && budget.has_room(held, growth)) {
                new.clone_from(old);
                left_out.push(field.into());
            } else {
                budget.used += growth;
            }
        }
        if self.memory.pressure() == MemoryPressure::Critical {
            left_out.extend(leave_out_short_texts(known, patch));
        }
        left_out
    }

    pub(super) fn note_left_out(
        &self,
        ListingId { endpoint, game }: &ListingId,
        left_out: &LeftOutFields,
    ) {
        if !left_out.is_empty() {
            self.metrics.fields_left_out.inc_by(left_out.len() as u64);
            let detail = format!(
                "the server is listed, but there was no room for its {}: its game has its share of \
                 limits.large_field_bytes, or memory is nearly used up",
                left_out.join(", ")
            );
            let refusal = Refusal::new(ErrorCode::Full, detail);
            self.note_refusal(endpoint.ip, Some(endpoint.port), Some(game.clone()), &refusal);
        }
    }
}

fn leave_out_short_texts(
    known: &ServerDetails,
    patch: &mut Patch,
) -> impl Iterator<Item = &'static str> {
    fn keep_old<T: Clone>(new: &mut Option<T>, old: &T, size: fn(&T) -> usize) -> bool {
        let grows = new.as_ref().is_some_and(|new| size(new) > size(old).max(INLINE_BYTES));
        if grows {
            *new = Some(old.clone());
        }
        grows
    }
    let tag_bytes = |tags: &Tags| tags.as_lines().len();
    let kept_old = [
        ("name", keep_old(&mut patch.name, &known.name, |it| it.len())),
        ("map", keep_old(&mut patch.map, &known.map, |it| it.len())),
        ("mode", keep_old(&mut patch.mode, &known.mode, |it| it.len())),
        ("version", keep_old(&mut patch.version, &known.version, |it| it.len())),
        ("meta", keep_old(&mut patch.meta, &known.meta, |it| it.bytes())),
        ("tags", keep_old(&mut patch.tags, known.tags(), tag_bytes)),
    ];
    kept_old.into_iter().filter_map(|(field, is_kept)| is_kept.then_some(field))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_text_is_left_out_only_if_it_would_take_more_memory() {
        let of_length = |length: usize| "a".repeat(length);
        let known = Patch {
            name: of_length(40).parse().ok(),
            map: of_length(40).parse().ok(),
            ..Patch::default()
        };
        let known = known.into_details();
        let mut patch = Patch {
            name: of_length(41).parse().ok(),
            map: of_length(39).parse().ok(),
            mode: of_length(INLINE_BYTES).parse().ok(),
            version: of_length(INLINE_BYTES + 1).parse().ok(),
            ..Patch::default()
        };
        assert_eq!(Vec::from_iter(leave_out_short_texts(&known, &mut patch)), ["name", "version"]);
        let ServerDetails { name, map, mode, version, .. } = &*known.patched(patch);
        let lengths = [name.len(), map.len(), mode.len(), version.len()];
        assert_eq!(lengths, [40, 39, INLINE_BYTES, 0]);
    }
}

//! Large fields, for a protocol whose list has them. Rows do not, so they come from the mirror.

use super::Shown;
use crate::mirror::Mirror;
use crate::model::{Game, ServerId};

/// Of large fields in one list, so that a few hosts cannot make it too long for players to fetch.
const MOST_BYTES: usize = 8 << 20;

/// Gives each server in turn its large fields, if they still fit.
pub(super) fn fill(mirror: &Mirror, game: &Game, servers: &mut [Shown]) {
    let mut room = MOST_BYTES;
    for Shown { endpoint, details, .. } in servers {
        let id = ServerId { endpoint: *endpoint, game: game.clone() };
        let Some(entry) = mirror.records.get(&id) else { continue };
        let whole = entry.listing.details.extras();
        if let Some(left) = room.checked_sub(whole.large_bytes()) {
            room = left;
            *details = details.with_extras(|extras| extras.large.clone_from(&whole.large));
        }
    }
}

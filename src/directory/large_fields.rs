//! Adds the large fields to a list, for protocols whose lists include them. Rows do not store large fields,
//! so they are read from the mirror.

use super::PublicListing;
use crate::mirror::Mirror;
use crate::model::{Game, ListingId};

/// The maximum total size of the large fields in one list. Without it, a few hosts could make the list too
/// long for players to download.
const MOST_BYTES: usize = 8 << 20;

/// Adds each server's large fields, in list order. A server whose large fields do not fit in what is left of
/// [`MOST_BYTES`] stays in the list without them.
pub(super) fn fill(mirror: &Mirror, game: &Game, servers: &mut [PublicListing]) {
    let mut room = MOST_BYTES;
    for PublicListing { endpoint, details, .. } in servers {
        let id = ListingId { endpoint: *endpoint, game: game.clone() };
        let Some(entry) = mirror.records.get(&id) else { continue };
        let large = entry.listing.details.large();
        if let Some(left) = room.checked_sub(large.bytes()) {
            room = left;
            *details = details.with_large_fields(large.clone());
        }
    }
}

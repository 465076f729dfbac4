//! The servers that a change unlists.

use schemars::JsonSchema;
use serde::Serialize;

use super::servers::ListedServer;
use crate::model::{Listing, Refusal};
use crate::moderation::Listings;
use crate::tracker::Tracker;

const SHOWN: usize = 100;

/// The servers that a change unlists.
#[derive(Serialize, JsonSchema)]
pub(super) struct Hits {
    total: usize,
    /// The first 100.
    servers: Vec<ListedServer>,
}

/// Finds the servers that are hit. Unless it is a dry run, makes the `change` and unlists them.
pub(super) async fn sanction(
    tracker: &Tracker,
    is_dry_run: bool,
    is_hit: impl Fn(&Listing) -> bool,
    change: impl Future<Output = Result<(), Refusal>>,
) -> Result<Hits, Refusal> {
    let mut listings: Vec<_> = tracker.registry().all_listings().filter(is_hit).collect();
    let total = listings.len();
    if total > SHOWN {
        listings.select_nth_unstable_by(SHOWN, |a, b| a.id.cmp(&b.id));
    }
    let shown = &mut listings[..total.min(SHOWN)];
    shown.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    let hits = Hits { total, servers: shown.iter().cloned().map(ListedServer).collect() };
    if !is_dry_run {
        change.await?;
        // The change is stored. If the store fails now, enforcement finishes this later.
        let _ = tracker.registry().unlist(listings).await;
    }
    Ok(hits)
}

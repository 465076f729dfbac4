//! Unlists the servers that were let in before the ban or rule that refuses them.
//!
//! A server can slip in through a front end that has not yet seen a change. So after each change,
//! every listing is looked over at once, and then each second until a look finds none to unlist.

use std::time::Duration;

use tokio::time::sleep;

use super::Moderation;
use crate::model::{Listing, Refusal};

/// Long enough for every front end to have a change, and for what they let in before to arrive.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// What enforcement needs of the registry, which cannot be named here: it depends on this module.
pub(crate) trait Listings {
    /// The listed servers that would be refused if they registered now.
    async fn refused(&self) -> Result<Vec<Listing>, Refusal>;

    async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal>;
}

impl Moderation {
    /// Has every listing looked over again, as after a change to `allowed_games`.
    pub(crate) fn review(&self) {
        self.in_doubt.notify_one();
    }

    /// Runs for ever.
    pub(crate) async fn enforce(&self, listings: &impl Listings) -> anyhow::Result<()> {
        self.mirror.until_loaded().await;
        let mut is_second_look = false;
        loop {
            let refused = listings.refused().await?;
            let is_settled = is_second_look && refused.is_empty();
            // Any that the store fails to remove are found again by the next look.
            let _ = listings.unlist(refused).await;
            is_second_look = tokio::select! {
                () = sleep(SECOND_LOOK), if !is_settled => true,
                () = self.in_doubt.notified() => false,
                () = self.mirror.until_reloaded() => false,
            };
        }
    }
}

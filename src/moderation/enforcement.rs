//! Unlists the servers that were let in before the ban or rule that refuses them.
//!
//! A server can slip in through a front end that has not yet seen a change. So the listings within
//! a change's reach are looked over at once, and then each second until a look finds none to unlist.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::change::Measure;
use crate::mirror::Mirror;
use crate::model::{Listing, Network, Refusal, Shard};

/// Long enough for every front end to have a change, and for what they let in before to arrive.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// What enforcement needs of the registry, which cannot be named here: it depends on this module.
pub(crate) trait Listings {
    /// The servers within `reach` that would be refused if they registered now.
    async fn refused(&self, reach: Reach) -> Result<Vec<Listing>, Refusal>;

    async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal>;
}

/// Where the servers that a change hits can be.
#[derive(Clone)]
pub(crate) enum Reach {
    Networks(Vec<Network>),
    Everywhere,
}

impl Reach {
    pub(crate) fn of(measure: &Measure) -> Self {
        match measure {
            Measure::Ban(ban) => Self::Networks(vec![ban.target.network()]),
            Measure::Rule(_) | Measure::Blocklist(_) => Self::Everywhere,
            Measure::Pause(_) => Self::Networks(Vec::new()),
        }
    }

    /// Each network costs a pass over one shard at least, so many cost more than one over all.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Networks(a), Self::Networks(b)) if a.len() + b.len() <= Shard::COUNT => {
                Self::Networks([a, b].concat())
            }
            _ => Self::Everywhere,
        }
    }
}

/// Where servers that were let in may no longer be welcome.
#[derive(Default)]
pub(super) struct Doubts {
    reach: Mutex<Option<Reach>>,
    raised: Notify,
}

impl Doubts {
    pub(super) fn raise(&self, more: Reach) {
        let mut reach = self.reach.lock();
        *reach = Some(reach.take().into_iter().fold(more, Reach::and));
        self.raised.notify_one();
    }

    /// Runs for ever.
    pub(super) async fn settle(
        &self,
        mirror: &Mirror,
        listings: &impl Listings,
    ) -> anyhow::Result<()> {
        mirror.until_loaded().await;
        self.raise(Reach::Everywhere);
        let mut later = VecDeque::<(Instant, Reach)>::new();
        loop {
            let due = later.front().map(|&(due, _)| due);
            let (reach, is_first_look) = tokio::select! {
                () = self.raised.notified() => (self.reach.lock().take(), true),
                () = mirror.until_reloaded() => (Some(Reach::Everywhere), true),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    (later.pop_front().map(|(_, reach)| reach), false)
                }
            };
            let Some(reach) = reach else { continue };
            let refused = listings.refused(reach.clone()).await?;
            if is_first_look || !refused.is_empty() {
                // This second look everywhere will do for any that was to come before it.
                if matches!(reach, Reach::Everywhere) {
                    later.retain(|(_, other)| !matches!(other, Reach::Everywhere));
                }
                later.push_back((Instant::now() + SECOND_LOOK, reach));
            }
            // Any that the store fails to remove are found again by the next look.
            let _ = listings.unlist(refused).await;
        }
    }
}

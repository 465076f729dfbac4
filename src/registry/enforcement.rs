//! Brings each change of the bans and rules to the gate, and unlists whom they now refuse.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::{Proof, Registry, Target};
use crate::metrics::Departure;
use crate::model::{Code, Listing, Refusal};
use crate::store::Shard;

const REMOVALS_AT_ONCE: usize = 256;
/// Long enough for every front end to have a change, and for what they let in before to arrive.
const SECOND_LOOK: Duration = Duration::from_secs(1);

impl Registry {
    /// Makes the gate enforce the mirror's ledger.
    pub(crate) async fn adopt_ledger(&self) {
        // One at a time, or a slow rebuild could overwrite a later one.
        let _turn = self.adopting.lock().await;
        let held = self.gate.sanctions().clone();
        let ledger = self.mirror.ledger();
        let now = self.mirror.clock.now();
        if (!Arc::ptr_eq(&held.ledger, &ledger) || held.next_change() <= now)
            && let Ok(sanctions) = spawn_blocking(move || held.updated(ledger, now)).await
        {
            self.gate.set_sanctions(sanctions);
        }
    }

    /// Follows the ledger, and the ends of bans, for ever.
    pub(crate) async fn follow_ledger(&self) -> anyhow::Result<()> {
        let mut ledger = self.mirror.watch_ledger();
        loop {
            self.adopt_ledger().await;
            // No longer, because the store's clock can jump.
            let wait = (self.gate.sanctions().next_change() - self.mirror.clock.now())
                .min(Duration::from_secs(1));
            timeout(wait, ledger.changed()).await.unwrap_or(Ok(()))?;
        }
    }

    /// Unlists the servers that the gate would refuse, whenever there may be some, for ever.
    pub(crate) async fn enforce(&self) -> anyhow::Result<()> {
        self.mirror.until_loaded().await;
        let mut is_settled = false;
        loop {
            let gate = self.gate.clone();
            let refused = match gate.refuses_nothing() {
                true => Vec::new(),
                false => self.find(move |listing| gate.check_listing(listing).is_err()).await,
            };
            let was_clean = refused.is_empty();
            let _ = self.unlist(refused).await;
            if was_clean && is_settled {
                self.until_in_doubt().await;
                is_settled = false;
            } else {
                is_settled = tokio::select! {
                () = sleep(SECOND_LOOK) => true,
                () = self.until_in_doubt() => false, };
            }
        }
    }

    async fn until_in_doubt(&self) {
        tokio::select! {
            () = self.gate.changed.notified() => {}
            () = self.mirror.reloaded.notified() => {}
        }
    }

    /// Every listing, of every game, that `is_wanted`.
    pub(crate) async fn find(
        &self,
        is_wanted: impl Fn(&Listing) -> bool + Send + 'static,
    ) -> Vec<Listing> {
        let mirror = self.mirror.clone();
        let find = move || {
            Shard::all().flat_map(|shard| mirror.roster.listings(shard)).filter(is_wanted).collect()
        };
        spawn_blocking(find).await.unwrap_or_default()
    }

    /// Unlists these very registrations, on an admin's authority.
    pub(crate) async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal> {
        let remove = async |listing: Listing| {
            let proof = Proof::Registration(listing.registration);
            self.remove(
                &Target { id: listing.id, protocol: listing.protocol, proof },
                Departure::Moderated,
            )
            .await
        };
        let results = stream::iter(listings).map(remove).buffer_unordered(REMOVALS_AT_ONCE);
        // Any other refusal means that the listing has gone already.
        let failure = |result: Result<(), Refusal>| {
            result.err().filter(|refusal| refusal.code == Code::StoreUnavailable)
        };
        results
            .fold(None, |first, result| future::ready(first.or(failure(result))))
            .await
            .map_or(Ok(()), Err)
    }
}

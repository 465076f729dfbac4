//! Bans, block lists, word rules, the pause and the audit log.
//!
//! What admins enter is kept in the store's ledger (`format1`), and altered by the methods in
//! `changes`. Each new ledger is compiled into [`Sanctions`], which the gate consults for every
//! request. `enforcement` then unlists the servers that were let in before.

mod backup;
pub(crate) mod blocklist_file;
mod changes;
mod enforcement;
mod entries;
mod format1;
mod networks;
mod ranges;
mod sanctions;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) use self::backup::{Backup, Imported};
pub(crate) use self::enforcement::Listings;
pub(crate) use self::entries::{AuditEntry, Author, Ban, BanTarget, Blocklist, Reason, Rule, Word};
pub(crate) use self::format1::join;
pub(crate) use self::networks::Networks;
pub(crate) use self::ranges::Ranges;
pub(crate) use self::sanctions::Sanctions;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::Refusal;
use crate::store::{Ledger, Store};

pub(crate) struct Moderation {
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    sanctions: ArcSwap<Sanctions>,
    /// The latest ledger, if it cannot be read. Locked while sanctions are compiled, or a slow
    /// compilation could overwrite a later one.
    unreadable: Mutex<Option<(Arc<Ledger>, Refusal)>>,
    /// Held for a change, so that those made through one front end do not conflict in the store.
    editing: Mutex<()>,
    /// Servers that were let in may no longer be welcome.
    in_doubt: Notify,
}

impl Moderation {
    /// Fails if the store's ledger cannot be read, rather than start without its bans.
    pub(crate) async fn open(
        store: Arc<dyn Store>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Refusal> {
        let moderation = Self {
            store,
            mirror,
            metrics,
            sanctions: ArcSwap::default(),
            unreadable: Mutex::default(),
            editing: Mutex::default(),
            in_doubt: Notify::new(),
        };
        moderation.adopt_ledger().await.map(|()| moderation)
    }

    /// What is in force. Not to be held across an `await`: clone the `Arc` for that.
    pub(crate) fn sanctions(&self) -> Guard<Arc<Sanctions>> {
        self.sanctions.load()
    }

    /// Brings into force what admins have just done through other front ends.
    pub(crate) async fn catch_up(&self) -> Result<(), Refusal> {
        self.store.refresh_ledger().await;
        self.adopt_ledger().await
    }

    /// In the order in which the entries were added.
    pub(crate) fn audit(&self) -> Result<Vec<AuditEntry>, Refusal> {
        self.sanctions().ledger.audit().inspect_err(|damage| self.metrics.report_damage(damage))
    }

    /// Follows the ledger, and the ends of bans, for ever.
    pub(crate) async fn follow_ledger(&self) -> anyhow::Result<()> {
        let mut ledger = self.store.ledger();
        loop {
            // Damage has been reported, and the last sanctions that could be read stay in force.
            let _ = self.adopt_ledger().await;
            // At most a second, because the store's clock can jump past the end of a ban.
            let wait = self.sanctions().next_change() - self.mirror.clock.now();
            timeout(wait.min(Duration::from_secs(1)), ledger.changed()).await.unwrap_or(Ok(()))?;
        }
    }

    /// Brings the store's latest ledger into force, and lets go of the bans that have ended.
    async fn adopt_ledger(&self) -> Result<(), Refusal> {
        let mut unreadable = self.unreadable.lock().await;
        let latest = self.store.ledger().borrow().clone();
        if unreadable.as_ref().is_none_or(|(ledger, _)| !Arc::ptr_eq(ledger, &latest)) {
            *unreadable = self.compile(latest.clone()).await.err().map(|damage| (latest, damage));
            unreadable.iter().for_each(|(_, damage)| self.metrics.report_damage(damage));
        }
        let Some((_, damage)) = &*unreadable else { return Ok(()) };
        let last_good = self.sanctions().ledger.clone();
        self.compile(last_good).await?;
        Err(damage.clone())
    }

    async fn compile(&self, ledger: Arc<Ledger>) -> Result<(), Refusal> {
        let held = self.sanctions.load_full();
        let now = self.mirror.clock.now();
        if !Arc::ptr_eq(&held.ledger, &ledger) || held.next_change() <= now {
            self.sanctions.store(spawn_blocking(move || held.updated(ledger, now)).await??.into());
            self.review();
        }
        Ok(())
    }
}

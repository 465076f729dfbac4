//! Bans, block lists, word rules, the registration pause and the audit log. A ban, a rule, a version of a
//! block list and the pause are all called restrictions.
//!
//! `actions` turns an [`AdminAction`] into a [`ModerationChange`]. `sync` writes the change to the store, in
//! the format that `items` defines, and reads back the changes of every front end. `state` accumulates those
//! changes, and `active` keeps a [`RestrictionIndex`] of the restrictions in force, which the gate (the
//! access check) consults on every request. `enforcement` then unlists the servers that registered before a
//! restriction was added.
//!
//! `entries` and `ban_target` define what admins enter, and `violation` describes the one that refuses a server.
//! `blocklist_file` parses uploaded block lists, `backup` does export and import, `undo` reverses an action with
//! help from `retired_lists`, and `background` has the periodic tasks. The index consists of `ban_index`, `words`
//! and `blocklist_index`, which uses `networks` and `ranges`.

mod actions;
mod active;
mod background;
mod backup;
mod ban_index;
mod ban_target;
pub(crate) mod blocklist_file;
mod blocklist_index;
mod change;
mod enforcement;
mod entries;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod items;
#[cfg(test)]
mod limit_tests;
mod networks;
mod ranges;
mod restriction_index;
mod retired_lists;
mod state;
mod sync;
#[cfg(test)]
mod tests;
mod undo;
mod violation;
mod words;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use tokio::sync::{Mutex, Notify};

use self::actions::check_limits;
pub(crate) use self::actions::{AdminAction, Attribution};
use self::active::ActiveModeration;
pub(crate) use self::backup::{Backup, ImportCounts, ValidatedBackup};
pub(crate) use self::ban_target::BanTarget;
use self::change::ModerationChange;
pub(crate) use self::change::{BlocklistVersion, NumberedAuditEntry, Restriction};
pub(crate) use self::enforcement::{Hit, ListingEnforcer, ScanScope};
pub(crate) use self::entries::{AuditEntry, Ban, Blocklist, LinkedServer, Reason, WordRule};
pub(crate) use self::restriction_index::{AddressPolicy, RestrictionIndex};
use self::sync::ModerationSync;
pub(crate) use self::undo::Undo;
pub(crate) use self::violation::Violation;
pub(crate) use self::words::RuleWord;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{ErrorCode, Game, MonotonicTime, RandomId, Refusal};
use crate::store::{ModerationError, ModerationStore};

/// The store is pruned once it holds this many more items than the moderation state does. The extra items are
/// expired bans, and old removals and audit entries that the state has dropped.
const MAX_OBSOLETE_ITEMS: usize = 5000;
/// After reading a damaged item, [`Moderation::catch_up`] waits this long before it reads the store again.
const DAMAGE_RETRY: Duration = Duration::from_secs(5);

/// The result of an admin's action.
pub(crate) struct ActionReceipt {
    /// The id of the action's audit entry, with which it can be undone.
    pub change: RandomId,
    /// What the action added, not counting its own audit entry.
    pub added: ImportCounts,
}

/// The entry point to moderation. It carries out admin actions and provides the restrictions in force.
pub(crate) struct Moderation {
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    active: Arc<ActiveModeration>,
    store_sync: ModerationSync,
    /// The error from the last time that the stored items were found damaged, and when that was.
    damage: parking_lot::Mutex<Option<(Refusal, MonotonicTime)>>,
    /// Held during a block list upload or an import, so that this front end runs only one at a time.
    changing_blocklists: Mutex<()>,
    pruning_due: Notify,
}

impl Moderation {
    /// Loads the moderation state from the store. Fails if the stored items cannot be read, because a front
    /// end must not start without its bans.
    pub(crate) async fn open(
        store: Arc<dyn ModerationStore>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Refusal> {
        let active = Arc::<ActiveModeration>::default();
        let moderation = Self {
            store_sync: ModerationSync::new(store, mirror.clone(), active.clone()),
            mirror,
            metrics,
            active,
            damage: Default::default(),
            changing_blocklists: Mutex::default(),
            pruning_due: Notify::new(),
        };
        moderation.store_sync.sync().await.map_err(|error| moderation.to_refusal(error))?;
        Ok(moderation)
    }

    /// Returns the restrictions in force. Do not hold the guard across an `await`; clone the `Arc` instead.
    pub(crate) fn restrictions(&self) -> Guard<Arc<RestrictionIndex>> {
        self.active.restrictions()
    }

    /// Reads and applies the latest changes from the store, including those made through other front ends.
    /// Fails only if the stored data is damaged. If the store is unreachable, this returns `Ok` and the
    /// restrictions that are already loaded stay in force.
    pub(crate) async fn catch_up(&self) -> Result<(), Refusal> {
        let now = self.mirror.clock.monotonic_now();
        if let Some((damage, _)) = self.damage.lock().clone().filter(|it| now < it.1 + DAMAGE_RETRY)
        {
            return Err(damage);
        }
        let Err(error @ ModerationError::Damaged(_)) = self.store_sync.sync().await else {
            return Ok(());
        };
        let damage = self.to_refusal(error);
        *self.damage.lock() = Some((damage.clone(), now));
        Err(damage)
    }

    /// Queues a rescan that checks whether each listing is still allowed. This is needed when settings such
    /// as `allowed_games` change.
    pub(crate) fn rescan_all(&self) {
        self.active.rescans.push(ScanScope::Everywhere);
    }

    /// Runs the queued rescans, which unlist servers that are no longer allowed. Returns only on an error.
    pub(crate) async fn enforce(&self, listings: &impl ListingEnforcer) -> anyhow::Result<()> {
        self.active.rescans.run(&self.mirror, listings).await
    }

    /// Converts a store error to the error that the caller receives, and reports it if it is damaged data.
    fn to_refusal(&self, error: ModerationError) -> Refusal {
        match error {
            ModerationError::Unavailable => Refusal::store_unavailable(),
            ModerationError::Damaged(what) => {
                self.metrics.report_damage(&what);
                Refusal::new(ErrorCode::Internal, what)
            }
        }
    }
}

/// These methods may block on the moderation state's lock, so do not call them on a thread that serves
/// connections.
impl Moderation {
    pub(crate) fn restriction(&self, id: &RandomId) -> Option<Restriction> {
        self.active.state().get(id).cloned()
    }

    pub(crate) fn bans(&self) -> Vec<Arc<Ban>> {
        self.active.state().all_restrictions().filter_map(Restriction::ban).cloned().collect()
    }

    pub(crate) fn audit(&self) -> Vec<NumberedAuditEntry> {
        self.active.state().audit().cloned().collect()
    }

    pub(crate) fn audit_entry(&self, id: &RandomId) -> Option<NumberedAuditEntry> {
        self.active.state().audit().rfind(|numbered| numbered.entry.id == *id).cloned()
    }

    /// Works out how to undo the action `original`, for [`AdminAction::Undo`]. Fails if it cannot be undone.
    pub(crate) fn prepare_undo(&self, original: NumberedAuditEntry) -> Result<Undo, Refusal> {
        Undo::prepare(
            original,
            &self.active.state(),
            &self.active.retired_lists,
            self.mirror.clock.now(),
        )
    }

    pub(crate) fn export(&self) -> Backup {
        let state = self.active.state();
        let (to_change, restrictions) = (state.to_change(), self.restrictions().clone());
        drop(state);
        Backup::of(to_change, &restrictions)
    }

    /// Carries out an admin's action. Returns once the action is stored, is in the audit log and is in force
    /// on this front end.
    pub(crate) async fn act(
        &self,
        action: AdminAction,
        by: Attribution,
    ) -> Result<ActionReceipt, Refusal> {
        let _blocklists_lock = match action.changes_blocklists() {
            true => Some(self.changing_blocklists.lock().await),
            false => None,
        };
        let mut change = {
            let state = self.active.state();
            let change = action.plan(&state, &by, self.mirror.clock.now())?;
            check_limits(&change, &state, &self.restrictions())?;
            change
        };
        let own = change.audit.pop();
        let added = ImportCounts::of(&change);
        change.audit.extend(own.clone());
        self.store(change).await?;
        // If the state lacks this action's audit entry, the change was not read back: the store lost it or
        // became unreachable. The action is then reported as failed.
        let own = own.filter(|own| self.active.state().has_audit_entry(own));
        let AuditEntry { id, author, action: action_name, target, .. } =
            &*own.ok_or_else(Refusal::store_unavailable)?.entry;
        tracing::info!(author = &**author, action = &**action_name, subject = &**target, "admin");
        if let AdminAction::Add(restrictions) = &action
            && let [Restriction::Blocklist(version)] = &restrictions[..]
        {
            self.keep_newest_version(&version.list.name).await?;
        }
        Ok(ActionReceipt { change: id.clone(), added })
    }

    /// Removes every version of the block list `name` except the newest.
    ///
    /// Two front ends may replace a list at the same time, each unaware of the other. At least one of them
    /// then reads back both versions, and removes the older one here.
    async fn keep_newest_version(&self, name: &Game) -> Result<(), Refusal> {
        let (restrictions, now) = (Arc::clone(&self.restrictions()), self.mirror.clock.now());
        let newest_first =
            restrictions.blocklist_versions().iter().rev().filter(|it| it.list.name == *name);
        let removes: Vec<_> = newest_first.skip(1).map(|older| (older.id.clone(), now)).collect();
        if removes.is_empty() {
            return Ok(());
        }
        self.store(ModerationChange { removes, ..ModerationChange::default() }).await
    }

    /// Writes the change to the store and reads it back, which puts it in force. Wakes the pruning task if
    /// the store has too many obsolete items.
    async fn store(&self, change: ModerationChange) -> Result<(), Refusal> {
        let stored_items =
            self.store_sync.write(change).await.map_err(|error| self.to_refusal(error))?;
        self.catch_up().await?;
        if stored_items >= self.active.state().len() + MAX_OBSOLETE_ITEMS {
            self.pruning_due.notify_one();
        }
        Ok(())
    }
}

//! Bans, block lists, word rules, the pause and the audit log.
//!
//! An admin's [`Action`] becomes a `Change`, which `replica` stores and reads back. The changes add
//! up to the `Book`, and what is in force there is indexed in [`Sanctions`], which the gate consults
//! for every request. `enforcement` then unlists the servers that were let in before.

mod actions;
mod backup;
mod ban_index;
pub(crate) mod blocklist_file;
mod book;
mod change;
mod enforcement;
mod entries;
mod format1;
mod format2;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod in_force;
mod networks;
mod ranges;
mod replica;
mod sanctions;
#[cfg(test)]
mod tests;
mod upkeep;
mod word;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use tokio::sync::{Mutex, Notify};

use self::actions::check_limits;
pub(crate) use self::actions::{Action, Signature};
pub(crate) use self::backup::{Backup, Import, Imported};
use self::change::Change;
pub(crate) use self::change::{Audited, Edition, Measure};
pub(crate) use self::enforcement::{Listings, Reach};
pub(crate) use self::entries::{AuditEntry, Ban, BanTarget, Blocklist, Reason, Rule};
use self::in_force::InForce;
use self::replica::Replica;
pub(crate) use self::sanctions::Sanctions;
pub(crate) use self::word::Word;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Code, Id, Moment, Refusal};
use crate::store::{Archive, ArchiveError};

/// An attempt fails only because another front end's commit went through, so the fleet as a whole
/// makes progress however many there are.
const ATTEMPTS: usize = 50;
/// Whoever brings the log to a multiple of this makes a snapshot.
const SNAPSHOT_EVERY: usize = 5000;
/// A damaged archive is not fetched again before this.
const AFTER_DAMAGE: Duration = Duration::from_secs(5);

pub(crate) struct Moderation {
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    in_force: Arc<InForce>,
    replica: Replica,
    /// Why the archive could not be read, and when.
    damage: parking_lot::Mutex<Option<(Refusal, Moment)>>,
    /// Held for a commit, so that those made through one front end do not conflict in the store.
    committing: Mutex<()>,
    snapshot_due: Notify,
}

impl Moderation {
    /// Fails if the archive cannot be read, rather than start without its bans.
    pub(crate) async fn open(
        archive: Arc<dyn Archive>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Refusal> {
        let in_force = Arc::<InForce>::default();
        let moderation = Self {
            replica: Replica::new(archive, mirror.clone(), in_force.clone()),
            mirror,
            metrics,
            in_force,
            damage: Default::default(),
            committing: Mutex::default(),
            snapshot_due: Notify::new(),
        };
        moderation.replica.sync().await.map_err(|error| moderation.explain(error))?;
        Ok(moderation)
    }

    /// What is in force. Not to be held across an `await`: clone the `Arc` for that.
    pub(crate) fn sanctions(&self) -> Guard<Arc<Sanctions>> {
        self.in_force.sanctions()
    }

    /// Brings into force what admins have just done through other front ends. While the store is
    /// away, what is held will do.
    pub(crate) async fn catch_up(&self) -> Result<(), Refusal> {
        let now = self.mirror.clock.moment();
        if let Some((damage, _)) = self.damage.lock().clone().filter(|it| now < it.1 + AFTER_DAMAGE)
        {
            return Err(damage);
        }
        let Err(error @ ArchiveError::Damaged(_)) = self.replica.sync().await else {
            return Ok(());
        };
        let damage = self.explain(error);
        *self.damage.lock() = Some((damage.clone(), now));
        Err(damage)
    }

    /// Returns once the store is in format 2, as `what` needs. The format is kept with the ledger,
    /// so raising it is a commit of no change.
    pub(crate) async fn raise_format(&self, what: &str) -> Result<(), Refusal> {
        if self.replica.has_log() {
            return Ok(());
        }
        let _turn = self.committing.lock().await;
        for _ in 0..ATTEMPTS {
            let base = self.replica.base().await;
            if base.has_log() {
                return Ok(());
            } else if self.replica.is_held_back(&base) {
                return Err(needs_upgrade(what));
            } else if !self.mirror.is_store_up() {
                break;
            }
            match self.replica.commit(base, Arc::default()).await {
                Ok(_) | Err(ArchiveError::Conflict) => self.catch_up().await?,
                Err(error) => return Err(self.explain(error)),
            }
        }
        Err(Refusal::store_unavailable())
    }

    /// Has every listing looked over again, as after a change to `allowed_games`.
    pub(crate) fn review(&self) {
        self.in_force.doubts.raise(Reach::Everywhere);
    }

    /// Runs for ever.
    pub(crate) async fn enforce(&self, listings: &impl Listings) -> anyhow::Result<()> {
        self.in_force.doubts.settle(&self.mirror, listings).await
    }

    fn explain(&self, error: ArchiveError) -> Refusal {
        match error {
            ArchiveError::Conflict | ArchiveError::Unavailable => Refusal::store_unavailable(),
            ArchiveError::Damaged(what) => {
                self.metrics.report_damage(&what);
                Refusal::new(Code::Internal, what)
            }
        }
    }
}

/// These may wait for the book, so they are not for a thread that serves connections.
impl Moderation {
    pub(crate) fn measure(&self, id: &Id) -> Option<Measure> {
        self.in_force.book().get(id).cloned()
    }

    pub(crate) fn bans(&self) -> Vec<Arc<Ban>> {
        self.in_force.book().measures().filter_map(Measure::ban).cloned().collect()
    }

    pub(crate) fn audit(&self) -> Vec<Audited> {
        self.in_force.book().audit().cloned().collect()
    }

    pub(crate) fn export(&self) -> Backup {
        let book = self.in_force.book();
        let (sum, sanctions) = (book.sum(), self.sanctions().clone());
        drop(book);
        Backup::of(sum, &sanctions)
    }

    /// Returns once the action is stored, audited and in force.
    pub(crate) async fn act(&self, action: Action, by: Signature) -> Result<(), Refusal> {
        let plan = || {
            let book = self.in_force.book();
            let change = action.plan(&book, &by, self.mirror.clock.now())?;
            check_limits(&change, &book, &self.sanctions()).map(|()| change)
        };
        let change = self.store(plan).await?;
        self.catch_up().await?;
        let own = change.audit.last().filter(|own| self.in_force.book().knows(own));
        // The store has failed, or has lost the change before it could be read back.
        let AuditEntry { author, action, target, .. } =
            &*own.ok_or_else(Refusal::store_unavailable)?.entry;
        tracing::info!(author = &**author, action = &**action, subject = &**target, "admin");
        Ok(())
    }

    /// Stores what `plan` gives, and plans again if another front end's commit comes first.
    async fn store(
        &self,
        plan: impl Fn() -> Result<Change, Refusal>,
    ) -> Result<Arc<Change>, Refusal> {
        for _ in 0..ATTEMPTS {
            let turn = self.committing.lock().await;
            let base = self.replica.base().await;
            let change = Arc::new(plan()?);
            if self.replica.is_held_back(&base) && !change.adds.iter().all(format1::can_hold) {
                return Err(needs_upgrade("a ban or rule for one game, or for hosting alone,"));
            }
            let stored = if let Some(entry) = format2::entry(&change).filter(|_| base.has_log()) {
                drop(turn);
                self.replica.append(entry).await.map(|length| self.note_log_length(length))
            } else {
                let stored = self.replica.commit(base, change.clone()).await;
                // Before the next in turn builds on it.
                self.catch_up().await?;
                stored.map(drop)
            };
            match stored {
                Ok(()) => return Ok(change),
                Err(ArchiveError::Conflict) => self.catch_up().await?,
                Err(error) => return Err(self.explain(error)),
            }
        }
        Err(Refusal::store_unavailable())
    }

    fn note_log_length(&self, length: usize) {
        if length.is_multiple_of(SNAPSHOT_EVERY) {
            self.snapshot_due.notify_one();
        }
    }
}

fn needs_upgrade(what: &str) -> Refusal {
    let detail = format!(
        "{what} needs stored format 2, and a front end of an older release is running; finish the \
         upgrade, and try again"
    );
    Refusal::new(Code::StoreUnavailable, detail).retry_after(Duration::from_secs(10))
}

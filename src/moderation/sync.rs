//! Keeps this front end's moderation state in sync with the items in the store.
//!
//! A change comes into force only when it is read back from the store, so the state never holds anything that
//! was not stored. A sync normally reads only the items that have changed. It reads all items at startup, and
//! when the store can no longer tell what has changed. In that case the store may have lost data, so anything
//! that the state has and the store lacks is written back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::active::ActiveModeration;
use super::change::{ModerationChange, Restriction};
use super::items;
use super::networks::PackedNetworks;
use super::state::ModerationState;
use crate::mirror::Mirror;
use crate::model::{RandomId, Timestamp};
use crate::store::{ItemBatch, ItemEdit, ModerationError, ModerationStore};

type Result<T> = std::result::Result<T, ModerationError>;

/// Writes moderation changes to the store, and applies the stored changes to this front end's state.
pub(super) struct ModerationSync {
    store: Arc<dyn ModerationStore>,
    mirror: Arc<Mirror>,
    active: Arc<ActiveModeration>,
    progress: Mutex<SyncProgress>,
    syncs_begun: AtomicU64,
}

#[derive(Default)]
struct SyncProgress {
    /// The position in the store's change log up to which all items have been applied to the state.
    position: Option<String>,
    /// The data that the state has and the store has lost, which is waiting to be written back.
    lost: ModerationChange,
    /// The sequence number, taken from `syncs_begun`, of the last sync that succeeded.
    synced: u64,
}

impl ModerationSync {
    pub(super) fn new(
        store: Arc<dyn ModerationStore>,
        mirror: Arc<Mirror>,
        active: Arc<ActiveModeration>,
    ) -> Self {
        Self { store, mirror, active, progress: Mutex::default(), syncs_begun: 0.into() }
    }

    /// Reads and applies every change that was in the store when this method was called.
    pub(super) async fn sync(&self) -> Result<()> {
        let called_after = self.syncs_begun.load(SeqCst);
        let mut progress = self.progress.lock().await;
        // If a sync that started after this call has already succeeded, there is nothing left to do. Callers
        // that wait for the lock together therefore share one round trip to the store.
        if progress.synced > called_after {
            return Ok(());
        }
        let number = self.syncs_begun.fetch_add(1, SeqCst) + 1;
        match self.read(&mut progress).await {
            // Retry once. If a block list was replaced between the reads of its item and of its networks, the
            // networks are missing, which looks like damage.
            Err(ModerationError::Damaged(_)) => self.read(&mut progress).await?,
            result => result?,
        }
        progress.synced = number;
        Ok(())
    }

    async fn read(&self, progress: &mut SyncProgress) -> Result<()> {
        let ItemBatch { items, is_complete, position } =
            self.store.read_items(progress.position.as_deref()).await?;
        if is_complete || !items.is_empty() {
            let (mut change, new_versions) = self
                .off_thread(|active, _| {
                    let change = items::read(items)?;
                    let new_versions = new_versions(&change, &active.state());
                    Ok((change, new_versions))
                })
                .await?;
            self.read_networks(&mut change, &new_versions).await?;
            let apply = move |active: &ActiveModeration, now| {
                let stored = (is_complete && active.state().len() > 0)
                    .then(|| ModerationState::of(change.clone(), now));
                active.apply(change, now);
                Ok(stored.map(|stored| active.state().changes_missing_from(&stored)))
            };
            if let Some(lost) = self.off_thread(apply).await? {
                progress.lost = lost;
            }
        }
        progress.position = Some(position);
        Ok(())
    }

    /// Fetches the networks of each block list version in `change` whose id is in `wanted`.
    async fn read_networks(
        &self,
        change: &mut ModerationChange,
        wanted: &HashSet<RandomId>,
    ) -> Result<()> {
        for restriction in &mut change.adds {
            if let Restriction::Blocklist(blocklist_version) = restriction
                && wanted.contains(&blocklist_version.id)
            {
                let bytes = self.store.read_attachment(blocklist_version.id.as_str()).await?;
                let networks = PackedNetworks::from_bytes(bytes.unwrap_or_default());
                if networks.len() != blocklist_version.list.networks {
                    let name = &blocklist_version.list.name;
                    return Err(ModerationError::Damaged(format!(
                        "the stored block list {name} is damaged, or Redis has evicted it"
                    )));
                }
                Arc::make_mut(blocklist_version).networks = networks;
            }
        }
        Ok(())
    }

    /// Writes `change` to the store, and returns the number of items that the store then has. The change
    /// comes into force at the next sync.
    pub(super) async fn write(&self, change: ModerationChange) -> Result<usize> {
        let edits = self.off_thread(move |_, _| Ok(items::edits(&change))).await?;
        self.store.edit_items(edits).await
    }

    /// Writes back the data that an earlier sync found missing from the store.
    pub(super) async fn restore_items(&self) -> Result<()> {
        let lost = self.progress.lock().await.lost.clone();
        if !lost.is_empty() {
            self.write(lost.clone()).await?;
            report_restored();
            // Another sync may have found more missing data during the write. In that case `progress.lost` is
            // kept for the next call.
            let mut progress = self.progress.lock().await;
            if progress.lost == lost {
                progress.lost = ModerationChange::default();
            }
        }
        Ok(())
    }

    /// Writes back the networks of any block list that Redis has evicted. No front end can start while they
    /// are missing.
    pub(super) async fn restore_networks(&self) -> Result<()> {
        let blocklist_versions = self.active.restrictions().blocklist_versions().to_vec();
        for blocklist_version in blocklist_versions {
            if !self.store.has_attachment(blocklist_version.id.as_str()).await? {
                // The networks are also missing if another front end has just replaced the list. Sync first,
                // and restore them only if this version is still in force.
                self.sync().await?;
                if self
                    .active
                    .restrictions()
                    .blocklist_versions()
                    .iter()
                    .any(|it| it.id == blocklist_version.id)
                {
                    let adds = vec![Restriction::Blocklist(blocklist_version)];
                    self.write(ModerationChange { adds, ..ModerationChange::default() }).await?;
                    report_restored();
                }
            }
        }
        Ok(())
    }

    /// Deletes the stored items that the state has dropped: expired bans, and the oldest removals and audit
    /// entries.
    pub(super) async fn prune(&self) -> Result<()> {
        let stored = self.store.read_items(None).await?.items;
        // After this sync, every item in `stored` has been applied to the state. An item that the state lacks
        // must then have been dropped as obsolete.
        self.sync().await?;
        let find_obsolete = |active: &ActiveModeration, _| {
            let mut deletions = Vec::new();
            for item in stored {
                let (key, change) = (item.key.clone(), items::read(vec![item])?);
                if !active.state().has_part_of(&change) {
                    deletions.push(ItemEdit::Delete(key));
                }
            }
            Ok(deletions)
        };
        self.store.edit_items(self.off_thread(find_obsolete).await?).await.map(drop)
    }

    /// Runs `work` on a blocking thread. Use this for work that takes longer as the moderation state grows.
    pub(super) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ActiveModeration, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (active, now) = (self.active.clone(), self.mirror.clock.now());
        let panicked = |_| ModerationError::Damaged("the tracker failed to read its bans".into());
        spawn_blocking(move || work(&active, now)).await.map_err(panicked)?
    }
}

/// Returns the ids of the block list versions that `change` would newly bring into force.
fn new_versions(change: &ModerationChange, state: &ModerationState) -> HashSet<RandomId> {
    let blocklist_versions = change
        .adds
        .iter()
        .filter_map(Restriction::blocklist_version)
        .map(|blocklist_version| blocklist_version.id.clone());
    let mut new: HashSet<_> = blocklist_versions.filter(|id| !state.knows_id(id)).collect();
    for (id, _) in &change.removes {
        new.remove(id);
    }
    new
}

fn report_restored() {
    warn!("Redis had lost bans, block lists or rules, so this front end has put them back");
}

//! Keeps the networks of recently removed or replaced block lists in this front end's memory, so that an admin
//! can undo that. The store deletes them at once, because they may take many megabytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::change::BlocklistVersion;
use crate::model::{RandomId, Timestamp};

const KEPT_FOR: Duration = Duration::from_secs(3600);
const MOST_VERSIONS: usize = 32;
const MOST_NETWORKS: usize = 4_000_000;

/// Each retired version with the time at which it was retired, oldest first.
#[derive(Default)]
pub(super) struct RetiredLists(Mutex<VecDeque<(Timestamp, Arc<BlocklistVersion>)>>);

impl RetiredLists {
    /// Keeps `version`. Versions of the same list that were retired before now are dropped, because only a
    /// list's latest change can be undone.
    pub(super) fn keep(&self, version: &Arc<BlocklistVersion>, now: Timestamp) {
        let mut retired = self.0.lock();
        retired.retain(|(at, other)| *at == now || other.list.name != version.list.name);
        retired.push_back((now, version.clone()));
        while retired.len() > MOST_VERSIONS
            || retired.iter().map(|(_, it)| it.list.networks).sum::<usize>() > MOST_NETWORKS
        {
            retired.pop_front();
        }
    }

    pub(super) fn get(&self, id: &RandomId) -> Option<Arc<BlocklistVersion>> {
        self.0.lock().iter().map(|(_, version)| version).find(|version| version.id == *id).cloned()
    }

    pub(super) fn drop_old(&self, now: Timestamp) {
        self.0.lock().retain(|&(at, _)| now - at <= KEPT_FOR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::moderation::Blocklist;

    #[test]
    fn the_latest_versions_are_kept_for_an_hour_within_the_limits() {
        let retired = RetiredLists::default();
        let retire = |name: &str, networks, at| {
            let (name, author) = (name.parse().unwrap(), Default::default());
            let list =
                Blocklist { name, networks, author, updated_at: Timestamp(0), hosting_only: false };
            let version = BlocklistVersion::new(list, Default::default());
            retired.keep(&version.clone().into(), Timestamp(at));
            version.id
        };
        let are_kept =
            |ids: &[RandomId]| Vec::from_iter(ids.iter().map(|id| retired.get(id).is_some()));
        assert_eq!(are_kept(&[retire("a", 1, 1), retire("a", 1, 2)]), [false, true]);
        let many: Vec<_> = (0..33).map(|number| retire(&format!("list{number}"), 1, 3)).collect();
        assert_eq!(are_kept(&many[..2]), [false, true]);
        let large = ["a", "b", "c"].map(|name| retire(name, 2_000_000, 4));
        retired.drop_old(Timestamp(4 + 3_600_000));
        assert_eq!(are_kept(&large), [false, true, true]);
        retired.drop_old(Timestamp(5 + 3_600_000));
        assert_eq!(are_kept(&large), [false; 3]);
    }
}

//! Indexes the bans in force by their target network, in prefix tries.

use std::sync::Arc;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;

use super::entries::Ban;
use crate::model::{Network, PerShard, Shard};

type BanTrie = JointPrefixMap<IpNet, Arc<[Arc<Ban>]>>;

/// The bans in force, in one trie for each shard and one more for networks wider than a subnet.
///
/// The index is copy-on-write: readers keep the copy that they have, and a change is made in a clone. The
/// clone shares every trie with the original except the one that changes.
#[derive(Clone, Default)]
pub(super) struct BanIndex {
    within_subnets: PerShard<Arc<BanTrie>>,
    wider: Arc<BanTrie>,
    len: usize,
}

impl BanIndex {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn insert(&mut self, ban: &Arc<Ban>) {
        self.edit(ban.target.network(), |bans| bans.push(ban.clone()));
        self.len += 1;
    }

    /// Removes `ban`, which must be in the index.
    pub(super) fn remove(&mut self, ban: &Ban) {
        self.edit(ban.target.network(), |bans| bans.retain(|other| other.id != ban.id));
        self.len -= 1;
    }

    /// Returns the bans whose target contains all of `network`. If `network` is one host, the bans on that
    /// host's individual servers are included.
    pub(super) fn covering(&self, network: Network) -> impl Iterator<Item = &Arc<Ban>> {
        let own = &self.within_subnets[Shard::of(network.first())];
        let tries = [&self.wider, own].into_iter().filter(|trie| !trie.is_empty());
        tries.flat_map(move |trie| trie.cover_values(&network.get())).flat_map(|bans| bans.iter())
    }

    fn edit(&mut self, network: Network, edit: impl FnOnce(&mut Vec<Arc<Ban>>)) {
        let trie = Arc::make_mut(match Shard::containing(network) {
            Some(shard) => &mut self.within_subnets[shard],
            None => &mut self.wider,
        });
        let mut bans = trie.remove(&network.get()).unwrap_or_default().to_vec();
        edit(&mut bans);
        if !bans.is_empty() {
            trie.insert(network.get(), bans.into());
        }
    }
}

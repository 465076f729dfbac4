//! The bans in force, by the networks that they are aimed at.

use std::sync::Arc;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;

use super::entries::Ban;
use crate::model::{Network, PerShard, Shard};

type Trie = JointPrefixMap<IpNet, Arc<[Arc<Ban>]>>;

/// Readers keep the copy that they have, so a change is made in a new one. The copies share every
/// trie but the one that changes.
#[derive(Clone, Default)]
pub(super) struct BanIndex {
    within_subnets: PerShard<Arc<Trie>>,
    wider: Arc<Trie>,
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

    /// It must be here.
    pub(super) fn remove(&mut self, ban: &Ban) {
        self.edit(ban.target.network(), |bans| bans.retain(|other| other.id != ban.id));
        self.len -= 1;
    }

    /// Those aimed at all of `network`, or at a server of the host that it is.
    pub(super) fn covering(&self, network: Network) -> impl Iterator<Item = &Arc<Ban>> {
        let own = &self.within_subnets[Shard::of(network.first())];
        let tries = [&self.wider, own].into_iter().filter(|trie| !trie.is_empty());
        tries.flat_map(move |trie| trie.cover_values(&network.get())).flat_map(|bans| bans.iter())
    }

    fn edit(&mut self, network: Network, edit: impl FnOnce(&mut Vec<Arc<Ban>>)) {
        let trie = Arc::make_mut(match Shard::holding(network) {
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

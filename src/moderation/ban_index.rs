//! Indexes the bans in force by their targets: addresses in prefix tries, and the other kinds in hash tables.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;

use super::ban_target::BanTarget;
use super::entries::Ban;
use crate::model::{Account, Asn, Network, PerShard, Shard, StableId};

type Bans = Arc<[Arc<Ban>]>;
type BanTrie = JointPrefixMap<IpNet, Bans>;

/// The bans in force. Those of addresses are in one trie for each shard, and one more for networks wider than a
/// subnet.
///
/// The index is copy-on-write: readers keep the copy that they have, and a change is made in a clone. The
/// clone shares every trie and table with the original except those that change.
#[derive(Clone, Default)]
pub(super) struct BanIndex {
    within_subnets: PerShard<Arc<BanTrie>>,
    wider: Arc<BanTrie>,
    /// The bans of ids, and the bans that have linked servers, under the id of each such server.
    by_id: PerShard<Arc<HashMap<StableId, Bans>>>,
    by_account: Arc<HashMap<Account, Bans>>,
    by_operator: Arc<HashMap<Asn, Bans>>,
    len: usize,
    /// The number of bans that [block hosts](Ban::blocks_hosts). While there are none, a ping needs no look-up.
    blocking_hosts: usize,
}

impl BanIndex {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn blocks_any_host(&self) -> bool {
        self.blocking_hosts > 0
    }

    pub(super) fn insert(&mut self, ban: &Arc<Ban>) {
        self.edit(ban, |bans| bans.push(ban.clone()));
        self.len += 1;
        self.blocking_hosts += usize::from(ban.blocks_hosts());
    }

    /// Removes `ban`, which must be in the index.
    pub(super) fn remove(&mut self, ban: &Ban) {
        self.edit(ban, |bans| bans.retain(|other| other.id != ban.id));
        self.len -= 1;
        self.blocking_hosts -= usize::from(ban.blocks_hosts());
    }

    /// Returns the bans whose target contains all of `network`. If `network` is one host, the bans on that
    /// host's individual servers are included.
    pub(super) fn covering(&self, network: Network) -> impl Iterator<Item = &Arc<Ban>> {
        let own = &self.within_subnets[Shard::of(network.first())];
        let tries = [&self.wider, own].into_iter().filter(|trie| !trie.is_empty());
        tries.flat_map(move |trie| trie.cover_values(&network.get())).flat_map(|bans| bans.iter())
    }

    pub(super) fn of_id(&self, id: StableId) -> &[Arc<Ban>] {
        self.by_id[Shard::of_hash(id.0[0])].get(&id).map_or(&[], |bans| bans)
    }

    pub(super) fn of_account(&self, account: &Account) -> &[Arc<Ban>] {
        self.by_account.get(account).map_or(&[], |bans| bans)
    }

    /// Returns the bans of an address's operator. `operator` looks that up, and is called only if some operator
    /// is banned.
    pub(super) fn of_operator(&self, operator: impl FnOnce() -> Option<Asn>) -> &[Arc<Ban>] {
        let asn = if self.by_operator.is_empty() { None } else { operator() };
        asn.and_then(|asn| self.by_operator.get(&asn)).map_or(&[], |bans| bans)
    }

    /// Returns each banned operator, with its number of bans.
    pub(super) fn operators(&self) -> impl Iterator<Item = (Asn, usize)> {
        self.by_operator.iter().map(|(&asn, bans)| (asn, bans.len()))
    }

    /// Applies `edit` to each list of bans that `ban` belongs in.
    fn edit(&mut self, ban: &Ban, edit: impl Fn(&mut Vec<Arc<Ban>>)) {
        let edited = |bans: Option<Bans>| -> Option<Bans> {
            let mut bans = bans.unwrap_or_default().to_vec();
            edit(&mut bans);
            (!bans.is_empty()).then(|| bans.into())
        };
        let mut ids: Vec<_> = ban.linked_servers.iter().map(|linked| linked.id).collect();
        match ban.target {
            BanTarget::Id(id) => ids.push(id),
            BanTarget::Account(ref account) => {
                edit_entry(&mut self.by_account, account.clone(), edited)
            }
            BanTarget::Operator(asn) => edit_entry(&mut self.by_operator, asn, edited),
            BanTarget::Network(_) | BanTarget::Server(_) => {}
        }
        for id in ids {
            edit_entry(&mut self.by_id[Shard::of_hash(id.0[0])], id, edited);
        }
        if let Some(network) = ban.target.network() {
            let trie = Arc::make_mut(match Shard::containing(network) {
                Some(shard) => &mut self.within_subnets[shard],
                None => &mut self.wider,
            });
            if let Some(bans) = edited(trie.remove(&network.get())) {
                trie.insert(network.get(), bans);
            }
        }
    }
}

/// Replaces the bans under `key` with what `edited` returns, in this index's own copy of the table.
fn edit_entry<Key: Clone + Eq + Hash>(
    table: &mut Arc<HashMap<Key, Bans>>,
    key: Key,
    edited: impl Fn(Option<Bans>) -> Option<Bans>,
) {
    let table = Arc::make_mut(table);
    let bans = edited(table.remove(&key));
    table.extend(bans.map(|bans| (key, bans)));
}

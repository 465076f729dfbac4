//! Indexes the block lists in force, so that an address is tested against all of them at once.

use std::collections::HashMap;
use std::sync::Arc;

use super::change::BlocklistVersion;
use super::entries::Blocklist;
use super::networks::PackedNetworks;
use super::ranges::AddressRanges;
use crate::model::{Ip, StableId};

#[derive(Default)]
pub(super) struct BlocklistIndex {
    /// The block list versions in force, oldest first.
    pub versions: Vec<Arc<BlocklistVersion>>,
    /// The merged networks of the lists that refuse every request.
    blocked: AddressRanges,
    /// The merged networks of the lists that have `hosting_only`.
    blocked_from_hosting: AddressRanges,
    by_linked_server: HashMap<StableId, Arc<BlocklistVersion>>,
}

impl BlocklistIndex {
    /// Merges the networks of all the versions, which is slow if they are large.
    pub(super) fn new(mut versions: Vec<Arc<BlocklistVersion>>) -> Self {
        versions.sort_by_key(|version| (version.list.updated_at, version.id.clone()));
        let [blocked, blocked_from_hosting] = [false, true].map(|hosting_only| {
            let of_kind =
                versions.iter().filter(|version| version.list.hosting_only == hosting_only);
            of_kind.flat_map(|version| version.networks.iter()).collect()
        });
        let by_linked_server = (versions.iter())
            .flat_map(|version| {
                version.linked_servers.iter().map(|linked| (linked.id, version.clone()))
            })
            .collect();
        Self { versions, blocked, blocked_from_hosting, by_linked_server }
    }

    pub(super) fn blocks_host(&self, ip: Ip) -> bool {
        self.blocked.contains(ip)
    }

    /// Returns a list that refuses every request from `ip`.
    pub(super) fn blocking_host(&self, ip: Ip) -> Option<&Arc<BlocklistVersion>> {
        self.blocks_host(ip).then(|| self.holding(ip).find(|it| !it.list.hosting_only))?
    }

    /// Returns a list that refuses the servers at `ip`, or the server that has the stable id `id`.
    pub(super) fn blocking_server(
        &self,
        ip: Ip,
        id: Option<StableId>,
    ) -> Option<&Arc<BlocklistVersion>> {
        if self.blocks_host(ip) || self.blocked_from_hosting.contains(ip) {
            return self.holding(ip).next();
        }
        self.by_linked_server.get(&id?)
    }

    fn holding(&self, ip: Ip) -> impl Iterator<Item = &Arc<BlocklistVersion>> {
        self.versions.iter().filter(move |version| version.networks.find(ip).is_some())
    }

    /// Returns each block list with its networks, least recently updated first. If several versions of a list
    /// are in force, their networks are merged.
    pub(super) fn merged(&self) -> Vec<(Blocklist, PackedNetworks)> {
        let mut lists: Vec<(Blocklist, PackedNetworks)> = Vec::new();
        for version in &self.versions {
            let earlier = lists.extract_if(.., |(list, _)| list.name == version.list.name).next();
            let networks = match earlier {
                Some((_, earlier)) => earlier.iter().chain(version.networks.iter()).collect(),
                None => version.networks.clone(),
            };
            lists.push((Blocklist { networks: networks.len(), ..version.list.clone() }, networks));
        }
        lists
    }
}

//! Counts one shard's servers by host, game and subnet, so that the embedded store can enforce the quotas.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Game, ListingId, Quota, Quotas, Subnet, shrink};

#[derive(Default)]
pub(super) struct QuotaCounts {
    /// The number of servers for each (host, game), in one map for IPv6 and one for IPv4. A host is
    /// identified by the first 64 bits of its address.
    hosts: [BTreeMap<(u64, Game), u32>; 2],
    subnets: HashMap<Subnet, u32>,
}

impl QuotaCounts {
    /// Checks whether the server `id` can be added. The error names the quota that it would exceed.
    pub(super) fn check(&self, id: &ListingId, quotas: Quotas) -> Result<(), Quota> {
        let hosts = &self.hosts[family(id)];
        let host = id.endpoint.ip.leading_bits();
        let games = || {
            hosts.range((host, Game::FIRST)..).take_while(|((other, _), _)| *other == host).count()
        };
        let in_game = hosts.get(&(host, id.game.clone())).copied().unwrap_or(0);
        let in_subnet = self.subnets.get(&id.endpoint.ip.subnet()).copied().unwrap_or(0);
        let check = |quota, used| if quotas.is_reached(quota, used) { Err(quota) } else { Ok(()) };
        check(Quota::ServersPerIp, in_game)?;
        if in_game == 0 {
            check(Quota::GamesPerIp, games() as u32)?;
        }
        check(Quota::ServersPerSubnet, in_subnet)
    }

    pub(super) fn add(&mut self, id: &ListingId) {
        *self.hosts[family(id)]
            .entry((id.endpoint.ip.leading_bits(), id.game.clone()))
            .or_default() += 1;
        *self.subnets.entry(id.endpoint.ip.subnet()).or_default() += 1;
    }

    /// Subtracts the server `id` from the counts. It must have been added before.
    pub(super) fn remove(&mut self, id: &ListingId) {
        let hosts = &mut self.hosts[family(id)];
        let in_game = (id.endpoint.ip.leading_bits(), id.game.clone());
        let subnet = id.endpoint.ip.subnet();
        let one_fewer = |servers: Option<u32>| {
            servers.filter(|&servers| servers > 1).map(|servers| servers - 1)
        };
        if let Some(servers) = one_fewer(hosts.remove(&in_game)) {
            hosts.insert(in_game, servers);
        }
        if let Some(servers) = one_fewer(self.subnets.remove(&subnet)) {
            self.subnets.insert(subnet, servers);
        }
        shrink(&mut self.subnets);
    }
}

fn family(id: &ListingId) -> usize {
    id.endpoint.is_ipv4().into()
}

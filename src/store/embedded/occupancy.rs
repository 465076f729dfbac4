//! What the quotas count, in one shard.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Game, Quota, Quotas, ServerId, Subnet, shrink};

#[derive(Default)]
pub(super) struct Occupancy {
    /// For each family, the servers of each host in each game. A host is its first 64 bits.
    hosts: [BTreeMap<(u64, Game), u32>; 2],
    subnets: HashMap<Subnet, u32>,
}

impl Occupancy {
    /// Whether the quotas have room for one more server, `id`.
    pub(super) fn check(&self, id: &ServerId, quotas: Quotas) -> Result<(), Quota> {
        let hosts = &self.hosts[family(id)];
        let host = id.endpoint.ip.leading_bits();
        let games = || {
            hosts.range((host, Game::FIRST)..).take_while(|((other, _), _)| *other == host).count()
        };
        let in_game = hosts.get(&(host, id.game.clone())).copied().unwrap_or(0);
        if in_game >= quotas.servers_per_ip {
            Err(Quota::ServersPerIp)
        } else if in_game == 0 && games() >= quotas.games_per_ip as usize {
            Err(Quota::GamesPerIp)
        } else if self
            .subnets
            .get(&id.endpoint.ip.subnet())
            .is_some_and(|&servers| servers >= quotas.servers_per_subnet)
        {
            Err(Quota::ServersPerSubnet)
        } else {
            Ok(())
        }
    }

    pub(super) fn add(&mut self, id: &ServerId) {
        *self.hosts[family(id)]
            .entry((id.endpoint.ip.leading_bits(), id.game.clone()))
            .or_default() += 1;
        *self.subnets.entry(id.endpoint.ip.subnet()).or_default() += 1;
    }

    /// `id` must have been added.
    pub(super) fn remove(&mut self, id: &ServerId) {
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

fn family(id: &ServerId) -> usize {
    id.endpoint.is_ipv4().into()
}

//! Who holds which address in one shard: the keys, and what the quotas count.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Endpoint, Game, Quota, Quotas, ServerId, Subnet};
use crate::store::codec::Keys;

#[derive(Default)]
pub(super) struct Holdings {
    /// Boxed, so that a server without a key pays for one pointer.
    keys: BTreeMap<ServerId, Option<Box<Keys>>>,
    subnets: HashMap<Subnet, u32>,
}

impl Holdings {
    pub(super) fn keys(&self, id: &ServerId) -> Option<Keys> {
        self.keys.get(id)?.as_deref().copied()
    }

    /// Whether the quotas have room for one more server, `id`.
    pub(super) fn check(&self, id: &ServerId, quotas: Quotas) -> Result<(), Quota> {
        let host = id.endpoint.ip.host();
        let first =
            ServerId { endpoint: Endpoint { ip: host.first(), port: 0 }, game: Game::FIRST };
        let games = || {
            let neighbours = self.keys.range(&first..).map(|(other, _)| other);
            neighbours.take_while(|other| other.endpoint.ip.host() == host).map(|other| &other.game)
        };
        let in_game = games().filter(|&game| *game == id.game).count();
        let in_subnet = self.subnets.get(&id.endpoint.ip.subnet()).copied().unwrap_or(0);
        if in_game >= quotas.servers_per_ip as usize {
            Err(Quota::ServersPerIp)
        } else if in_game == 0
            && games().collect::<BTreeSet<_>>().len() >= quotas.games_per_ip as usize
        {
            Err(Quota::GamesPerIp)
        } else if in_subnet >= quotas.servers_per_subnet {
            Err(Quota::ServersPerSubnet)
        } else {
            Ok(())
        }
    }

    pub(super) fn set(&mut self, id: &ServerId, keys: Option<Keys>) {
        if self.keys.insert(id.clone(), keys.map(Box::new)).is_none() {
            *self.subnets.entry(id.endpoint.ip.subnet()).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, id: &ServerId) {
        let subnet = id.endpoint.ip.subnet();
        if self.keys.remove(id).is_some()
            && let Some(servers) = self.subnets.remove(&subnet).filter(|&servers| servers > 1)
        {
            self.subnets.insert(subnet, servers - 1);
        }
    }
}

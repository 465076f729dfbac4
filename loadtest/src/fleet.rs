//! The addresses and fields of simulated game servers.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;

pub(crate) const KEY: &str = "the-key-of-every-simulated-server";
/// A network of 8,388,608 loopback addresses, which does not include 127.0.0.1.
pub(crate) const LOOPBACK: &str = "127.128.0.0/9";

/// A set of simulated game servers, numbered from 0, that each have their own IP in one network.
#[derive(Clone, Copy)]
pub(crate) struct Fleet {
    network: Ipv4Net,
    pub size: u32,
}

impl Fleet {
    pub(crate) fn new(network: Ipv4Net, size: u32) -> Result<Self> {
        let room = u64::from(network.hostmask().to_bits()) + 1;
        ensure!(
            (1..=room).contains(&size.into()),
            "{network} has room for 1 to {room} servers, not {size}"
        );
        Ok(Self { network, size })
    }

    pub(crate) fn on_loopback(size: u32) -> Result<Self> {
        Self::new(LOOPBACK.parse()?, size)
    }

    /// Returns a server's IP. The IPs are scattered over the network, because consecutive ones would make a
    /// tree look-up in the tracker unrealistically fast. The multiplier is odd, so no two servers get the
    /// same IP. The broadcast address cannot send, so the formula gives it to the last possible server.
    pub(crate) fn address(self, server: u32) -> IpAddr {
        let offset = (server + 1).wrapping_mul(0x2545_f491).wrapping_sub(1)
            & self.network.hostmask().to_bits();
        Ipv4Addr::from_bits(self.network.network().to_bits() | offset).into()
    }
}

/// Returns the JSON fields of a typical server. The same `server` always gets the same fields.
pub(crate) fn fields(server: u32) -> String {
    let pick =
        |salt: u32, choices: u32| (server ^ salt).wrapping_mul(0x9e37_79b1).swap_bytes() % choices;
    let name = format!(
        "^{}{} Arena {server} | no cheats",
        pick(1, 8),
        ["Café", "Rocket", "Night", "Zero"][pick(2, 4) as usize]
    );
    serde_json::json!({
        "name": name, "map": format!("map_{}", pick(3, 12)), "mode": "deathmatch", "version": "1.4.2",
        "players": pick(4, 17), "max_players": 16, "password": pick(5, 10) == 0,
        "meta": { "region": (["eu", "na", "asia"][pick(6, 3) as usize]) },
    })
    .to_string()
}

/// Returns JSON fields in which the map, the 16 tags and the meta value are unique to this server, and are
/// not ASCII.
pub(crate) fn distinct_fields(server: u32) -> String {
    let tags: Vec<_> = (0..16).map(|tag| format!("É{tag:x}-{server}")).collect();
    serde_json::json!({
        "name": format!("Café {server}"), "map": format!("Forêt {server}"), "mode": "deathmatch",
        "players": server % 17, "max_players": 16, "tags": tags, "meta": { "motd": format!("Привет {server}") },
    })
    .to_string()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_server_has_an_address_of_its_own() {
        let network: Ipv4Net = "127.5.0.0/20".parse().unwrap();
        let fleet = Fleet::new(network, 4096).unwrap();
        let addresses: HashSet<_> = (0..fleet.size).map(|server| fleet.address(server)).collect();
        assert_eq!(addresses.len(), 4096);
        assert!(addresses.iter().all(|ip| ipnet::IpNet::from(network).contains(ip)));
        assert_eq!(fleet.address(4095), network.broadcast());
        assert!(Fleet::new(network, 4097).is_err());
    }
}

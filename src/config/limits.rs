//! The `[limits]` section.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::model::Network;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// In one game.
    pub servers_per_ip: NonZeroU32,
    pub games_per_ip: NonZeroU32,
    /// In all games together.
    pub servers_per_subnet: NonZeroU32,
    pub max_servers: u32,
    /// Of `max_servers`, those whose address can be forged.
    pub max_unverified_servers: u32,
    /// The large fields of all servers together.
    pub large_field_bytes: u64,
    /// TCP and QUIC together, on this front end.
    pub max_connections: NonZeroU32,
    pub connections_per_ip: NonZeroU32,
    pub pings: Rate,
    pub writes: Rate,
    pub lists: Rate,
    pub udp_lists: Rate,
    /// Of one host's servers.
    pub checks: Rate,
    /// A player's requests to join, and as many tickets.
    pub joins: Rate,
    /// The same, to one server from all players.
    pub joins_per_server: Rate,
    /// One host's tries of a code, right or wrong.
    pub join_codes: Rate,
    pub join_codes_per_subnet: Rate,
    pub all_join_codes: Rate,
    pub quake3_bytes_per_subnet: Rate,
    pub quake3_bytes: Rate,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            servers_per_ip: positive(1),
            games_per_ip: positive(8),
            servers_per_subnet: positive(1024),
            max_servers: 2_000_000,
            max_unverified_servers: 1_000_000,
            large_field_bytes: 256 << 20,
            max_connections: positive(50_000),
            connections_per_ip: positive(64),
            pings: Rate::new(10, 40),
            writes: Rate::new(10, 40),
            lists: Rate::new(10, 40),
            udp_lists: Rate::new(1, 5),
            checks: Rate::new(2, 100),
            joins: Rate::new(5, 40),
            joins_per_server: Rate::new(50, 200),
            join_codes: Rate::new(1, 20),
            join_codes_per_subnet: Rate::new(10, 200),
            all_join_codes: Rate::new(1000, 2000),
            quake3_bytes_per_subnet: Rate::new(16_000, 128_000),
            quake3_bytes: Rate::new(4_000_000, 16_000_000),
            overrides: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rate such as { per_second = 10, burst = 40 }")]
pub(crate) struct Rate {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

impl Rate {
    pub(crate) const fn new(per_second: u32, burst: u32) -> Self {
        Self { per_second: positive(per_second), burst: positive(burst) }
    }
}

/// Other limits for one network. For each limit, the longest prefix that sets it wins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Override {
    pub network: Network,
    pub servers_per_ip: Option<NonZeroU32>,
    pub games_per_ip: Option<NonZeroU32>,
    pub servers_per_subnet: Option<NonZeroU32>,
    /// `false` lifts the rates and `connections_per_ip`.
    pub rate_limited: Option<bool>,
}

const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("a built-in limit is above zero")
}

//! The `[limits]` section of the settings: quotas and rate limits.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Network;

/// The quotas and rate limits. Unless its field says otherwise, a rate applies to one host (an IPv4 address
/// or an IPv6 /64) on one front end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitSettings {
    /// The maximum number of servers that one host may list in one game.
    pub servers_per_ip: NonZeroU32,
    pub games_per_ip: NonZeroU32,
    /// The maximum number of servers that one subnet may list, across all games.
    pub servers_per_subnet: NonZeroU32,
    pub max_servers: u32,
    /// How many of `max_servers` may be listed through a protocol in which the sender's address can be
    /// forged.
    pub max_unverified_servers: u32,
    /// The maximum total size of all servers' large fields (descriptions, player names and mods).
    pub large_field_bytes: u64,
    /// The maximum number of TCP and QUIC connections, counted together, on one front end.
    pub max_connections: NonZeroU32,
    pub connections_per_ip: NonZeroU32,
    pub pings: Rate,
    pub writes: Rate,
    pub lists: Rate,
    pub udp_lists: Rate,
    /// The rate at which Muster runs reachability checks on one host's servers.
    pub checks: Rate,
    /// The rate at which one host may submit servers and have them queried. The queries that submissions cause to one
    /// host have a separate limit at this rate.
    pub submissions: Rate,
    /// The rate at which one player may ask to join servers. Its join tickets have a separate limit at this
    /// rate.
    pub joins: Rate,
    /// The rate of join requests to one server from all players together. Join tickets for that server have a
    /// separate limit at this rate.
    pub joins_per_server: Rate,
    /// The rate at which one host may try wrong join codes.
    pub join_codes: Rate,
    pub join_codes_per_subnet: Rate,
    pub all_join_codes: Rate,
    pub quake3_bytes_per_subnet: Rate,
    pub quake3_bytes: Rate,
    /// The most seats that one host's reservations may hold in one game.
    pub held_seats_per_ip: NonZeroU32,
    pub held_seats_per_subnet: NonZeroU32,
    /// The most sessions that one host's players may have on one relay.
    pub relay_sessions_per_ip: NonZeroU32,
    pub relay_sessions_per_subnet: NonZeroU32,
    pub relay_sessions_per_server: NonZeroU32,
    /// The most sessions that one subnet's players may have with one server, so that they cannot take all of its.
    pub relay_sessions_per_server_and_subnet: NonZeroU32,
    /// The bytes that each side of a relayed session may send.
    pub relay_bytes: Rate,
    /// How long one side of a relayed session may be silent before the session ends.
    #[serde(with = "crate::model::duration")]
    pub relay_idle: Duration,
    #[serde(with = "crate::model::duration")]
    pub relay_life: Duration,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<LimitOverride>,
}

impl Default for LimitSettings {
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
            lists: Rate::new(10, 120),
            udp_lists: Rate::new(5, 120),
            checks: Rate::new(2, 100),
            submissions: Rate::new(1, 10),
            joins: Rate::new(10, 150),
            joins_per_server: Rate::new(50, 200),
            join_codes: Rate::new(1, 20),
            join_codes_per_subnet: Rate::new(10, 200),
            all_join_codes: Rate::new(1000, 2000),
            quake3_bytes_per_subnet: Rate::new(16_000, 128_000),
            quake3_bytes: Rate::new(4_000_000, 16_000_000),
            held_seats_per_ip: positive(64),
            held_seats_per_subnet: positive(1024),
            relay_sessions_per_ip: positive(64),
            relay_sessions_per_subnet: positive(512),
            relay_sessions_per_server: positive(256),
            relay_sessions_per_server_and_subnet: positive(64),
            relay_bytes: Rate::new(250_000, 1_000_000),
            relay_idle: Duration::from_secs(60),
            relay_life: Duration::from_secs(24 * 3600),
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

/// Limits that replace the general ones for one network. If several overrides match an address, each limit
/// comes from the one with the longest prefix that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitOverride {
    pub network: Network,
    pub servers_per_ip: Option<NonZeroU32>,
    pub games_per_ip: Option<NonZeroU32>,
    pub servers_per_subnet: Option<NonZeroU32>,
    /// If `false`, the network is exempt from the per-host rate limits and from `connections_per_ip`.
    pub rate_limited: Option<bool>,
    /// If `false`, block lists do not apply to the network. Bans still do.
    pub blocklists: Option<bool>,
}

const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("a built-in limit is above zero")
}

//! Test helpers that start real Muster and Redis processes on loopback, and talk to them. This crate shares
//! no code with the tracker. Every failure is a panic, and a process is killed when its value is dropped.
//!
//! [`Launch`] starts a [`Muster`], and [`Redis`] or [`RedisGroup`] starts its store, and `Postgres` its database. [`Caller`], [`Udp`] and
//! [`Servers`] act as players and game servers. [`Link`] delays or cuts the connections between them, and
//! [`CannedServer`] stands in for a broken proxy. [`Inbox`] receives webhooks. [`GameServer`] answers queries, and
//! [`Dns`] gives it a name. [`Pebble`] issues certificates.

#![allow(clippy::unwrap_used, missing_docs)]

mod caller;
mod canned;
mod dns;
mod events;
mod far_way;
mod game_servers;
mod inbox;
mod link;
mod mmdb;
mod muster;
mod pebble;
#[cfg(unix)]
mod postgres;
mod process;
mod redis;
mod redis_group;
mod relay;
pub mod release;
mod servers;
mod udp;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

pub use self::caller::{Caller, Reply, Site, Via};
pub use self::canned::CannedServer;
pub use self::dns::Dns;
pub use self::events::Events;
pub use self::far_way::{FAR_DELAY, FarWay};
pub use self::game_servers::{A2sEngine, A2sState, GameServer};
pub use self::inbox::{Inbox, Received};
pub use self::link::Link;
pub use self::mmdb::{AsnLayout, asn_database};
pub use self::muster::{ADMIN_TOKEN, Launch, Muster};
pub use self::pebble::Pebble;
#[cfg(unix)]
pub use self::postgres::{POSTGRES_PASSWORD, Postgres, psql};
pub use self::process::Process;
pub use self::redis::Redis;
pub use self::redis_group::RedisGroup;
pub use self::relay::{RELAY_SECRET, Relay};
pub use self::servers::Servers;
pub use self::udp::{Quake3, RedFaction, Udp};

pub const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// The default timeout. It is far longer than any expected wait, so that a busy machine does not fail a test.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the `n`th of 4,000,000 loopback addresses. Consecutive numbers are in different subnets.
pub fn host(n: u32) -> IpAddr {
    let subnet = n % 16_384;
    Ipv4Addr::new(127, 1 + (subnet / 256) as u8, subnet as u8, 1 + (n / 16_384) as u8).into()
}

/// Returns a random loopback address, which no other process is likely to use. It is for a program that
/// cannot listen on port 0, or that must restart on the same port.
pub fn random_loopback_ip() -> IpAddr {
    Ipv4Addr::new(127, fastrand::u8(200..250), fastrand::u8(..), fastrand::u8(1..255)).into()
}

/// Returns `N` addresses on `ip` whose ports were free a moment ago. The ports are not reserved.
pub fn free_ports<const N: usize>(ip: IpAddr) -> [SocketAddr; N] {
    [(); N]
        .map(|()| TcpListener::bind((ip, 0)).unwrap())
        .map(|listener| listener.local_addr().unwrap())
}

/// Waits until `condition` is true, and panics if that takes longer than [`WAIT_TIMEOUT`].
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    within(WAIT_TIMEOUT, what, condition).await;
}

/// Waits until `condition` is true, and panics if that takes longer than `limit`. Use it where Muster
/// promises a time limit. `condition` is never called after the limit, because a late success would prove
/// nothing.
pub async fn within(limit: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while Instant::now() <= deadline {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("waited {limit:?} in vain until {what}");
}

/// Runs `check` repeatedly for `period`, to show that something does not happen.
pub async fn throughout(period: Duration, mut check: impl AsyncFnMut()) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        check().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = "in vain")]
    async fn a_success_that_comes_late_is_a_failure() {
        let (started, limit) = (Instant::now(), Duration::from_millis(30));
        within(limit, "it is too late", async || started.elapsed() > limit * 4 / 3).await;
    }
}

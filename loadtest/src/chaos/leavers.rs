//! Simulated servers that register and soon unlist themselves. They test that a recovery never restores a
//! listing that was removed on purpose.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::balancer::{Balancer, request};
use crate::fleet::KEY;

pub(super) const GAME: &str = "leavers";
const INTERVAL: Duration = Duration::from_millis(100);
/// The number of these servers that are listed at any one time.
const LISTED: u32 = 20;
/// The time within which a removal must reach every list, and the embedded store's disk.
const PROPAGATION_TIME: Duration = Duration::from_secs(1);

/// The IPs of the servers whose removal the tracker has acknowledged, each with the time of that reply.
#[derive(Default)]
pub(super) struct Leavers(RefCell<Vec<(IpAddr, Instant)>>);

impl Leavers {
    /// Every [`INTERVAL`], registers a new server and unlists the oldest one. Returns only on an error.
    pub(super) async fn keep_leaving(&self, balancer: &Balancer) -> Result<Infallible> {
        let address = |number: u32| IpAddr::from(Ipv4Addr::from_bits(0xc613_0000 + number));
        let (path, key) =
            (format!("/v1/games/{GAME}/servers/1"), format!("Authorization: Bearer {KEY}\r\n"));
        let mut number = LISTED;
        loop {
            sleep(INTERVAL).await;
            balancer.ask_with_retries(&request(address(number), "PUT", &path, &key, "")).await?;
            let leaver = address(number - LISTED);
            if let (204, _) =
                balancer.ask_with_retries(&request(leaver, "DELETE", &path, &key, "")).await?
            {
                self.0.borrow_mut().push((leaver, Instant::now()));
            }
            number += 1;
        }
    }

    /// Stops checking the removals that were acknowledged within a second of `crash`. The embedded store may
    /// lose its last second of changes in a crash, so those servers are allowed to reappear.
    pub(super) fn forget_around(&self, crash: Instant) {
        self.0
            .borrow_mut()
            .retain(|&(_, at)| at + PROPAGATION_TIME < crash || at > crash + PROPAGATION_TIME);
    }

    /// Fails if `listed` includes a server that was removed more than [`PROPAGATION_TIME`] before `asked`,
    /// which is the time when the list was requested.
    pub(super) fn check(&self, listed: impl Iterator<Item = IpAddr>, asked: Instant) -> Result<()> {
        for ip in listed {
            let has_left =
                self.0.borrow().iter().any(|&(it, at)| it == ip && at + PROPAGATION_TIME < asked);
            ensure!(!has_left, "{ip} had unlisted itself, and has been put back");
        }
        Ok(())
    }
}

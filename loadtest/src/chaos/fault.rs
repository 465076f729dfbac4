//! The faults, and the order that a seed gives them.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use muster_rigs::Redis;
use serde::Serialize;
use tokio::time::sleep;

use super::site::{self, Site, Topology};
use super::watch::Watch;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    /// SIGSTOP to a primary
    Freeze,
    /// SIGKILL to a primary, which comes back empty
    Kill,
    /// A replica is told to take over
    Failover,
    /// Four shards move to another primary
    Reshard,
    /// FLUSHALL on a primary
    Flush,
    /// A primary works for a quarter of the time
    Slow,
    /// Redis refuses one front end, which still gets pings
    CutOff,
    /// SIGKILL to a front end, which is then started again
    KillFrontEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Fault {
    kind: Kind,
    pub seconds: u64,
    /// Chooses the primary or the front end.
    victim: usize,
}

/// No kind comes twice before every other has come once.
pub(super) fn schedule(
    seed: u64,
    topology: Topology,
    only: Option<Kind>,
    count: u8,
) -> Result<Vec<Fault>> {
    let mut kinds = Kind::value_variants().to_vec();
    kinds.retain(|&kind| match kind {
        _ if only.is_some_and(|only| only != kind) => false,
        Kind::Failover => topology != Topology::Single,
        Kind::Reshard => topology == Topology::Cluster,
        _ => true,
    });
    ensure!(
        !kinds.is_empty(),
        "seed {seed} has a Redis ({topology:?}) that cannot have that fault"
    );
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut kinds);
    let fault = |kind| Fault { kind, seconds: random.u64(2..=8), victim: random.u8(..).into() };
    Ok(kinds.into_iter().cycle().take(count.into()).map(fault).collect())
}

impl Fault {
    /// Returns once the fault is over.
    pub(super) async fn inflict(&self, site: &mut Site, watch: &Watch) {
        let length = Duration::from_secs(self.seconds);
        site.redis.until_settled().await;
        let primaries: Vec<_> = site.redis.primaries().map(|primary| primary.address).collect();
        let place = |address| site.redis.nodes.iter().position(|node| node.address == address);
        let [node, other] = [0, 1].map(|next| {
            place(primaries[(self.victim + next) % primaries.len()]).unwrap_or_default()
        });
        let (nodes, front_end) = (&mut site.redis.nodes, self.victim % site.front_ends.len());
        match self.kind {
            Kind::Freeze => {
                nodes[node].process.signal("STOP");
                sleep(length).await;
                nodes[node].process.signal("CONT");
            }
            Kind::Kill => {
                nodes[node].process.kill();
                sleep(length).await;
                nodes[node].restart().await;
                (0..site.front_ends.len())
                    .for_each(|front_end| site::allow(&nodes[node], front_end));
            }
            Kind::Failover => site.redis.fail_over(node).await,
            Kind::Reshard => site.redis.reshard(node, other, 1024).await,
            Kind::Flush => nodes[node].run(&["FLUSHALL"]),
            Kind::Slow => slow(&nodes[node], length).await,
            Kind::CutOff => {
                for node in nodes.iter() {
                    node.run(&["ACL", "SETUSER", &site::user(front_end), "off"]);
                    node.run(&["CLIENT", "KILL", "USER", &site::user(front_end)]);
                }
                sleep(length).await;
                nodes.iter().for_each(|node| site::allow(node, front_end));
            }
            Kind::KillFrontEnd => {
                watch.replace(front_end, None);
                site.front_ends[front_end].process.kill();
                site.balance_without(Some(front_end));
                sleep(length).await;
                site.front_ends[front_end] = site.front_ends[front_end].launch.start().await;
                watch.replace(front_end, Some(&site.front_ends[front_end]));
                site.balance_without(None);
            }
        }
    }
}

async fn slow(redis: &Redis, length: Duration) {
    let end = Instant::now() + length;
    while Instant::now() < end {
        redis.process.signal("STOP");
        sleep(Duration::from_millis(150)).await;
        redis.process.signal("CONT");
        sleep(Duration::from_millis(50)).await;
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Failover | Kind::Reshard | Kind::Flush => write!(f, "{:?}", self.kind),
            kind => write!(f, "{kind:?} {} s", self.seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_always_gives_the_same_faults_and_eight_are_one_of_each() {
        let faults = |seed| schedule(seed, Topology::Cluster, None, 8).unwrap();
        assert!(faults(2) == faults(2) && faults(2) != faults(5));
        let has = |kind: &Kind| faults(2).iter().any(|fault| fault.kind == *kind);
        assert!(Kind::value_variants().iter().all(has));
    }
}

//! The kinds of fault, how each is injected, and how a seed chooses their order.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use muster_rigs::Redis;
use serde::Serialize;
use tokio::time::sleep;

use super::deployment::{self, Deployment, Topology};
use super::monitor::Monitor;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FaultKind {
    /// Pause a Redis primary with SIGSTOP
    Freeze,
    /// Kill a Redis primary with SIGKILL, and restart it with no data
    Kill,
    /// Promote a Redis replica to primary
    Failover,
    /// Move four shards to another Redis primary
    Reshard,
    /// Run FLUSHALL on a Redis primary
    Flush,
    /// Pause a Redis primary repeatedly, so that it runs for a quarter of the time
    Slow,
    /// Make Redis refuse one front end, which still receives pings
    CutOff,
    /// Kill a front end with SIGKILL, and restart it
    KillFrontEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Fault {
    kind: FaultKind,
    pub seconds: u64,
    /// A random number that selects the Redis primary or front end to affect, modulo their count.
    victim: usize,
    /// How long to wait before injecting the fault.
    pub delay_ms: u64,
}

/// Returns `count` faults that are possible in `topology`, in an order that depends on `seed`. No kind is
/// repeated until every other kind has been used.
pub(super) fn schedule(
    seed: u64,
    topology: Topology,
    only: Option<FaultKind>,
    count: u8,
) -> Result<Vec<Fault>> {
    let mut kinds = FaultKind::value_variants().to_vec();
    kinds.retain(|&kind| match kind {
        _ if only.is_some_and(|only| only != kind) => false,
        FaultKind::KillFrontEnd => true,
        _ if topology == Topology::Embedded => false,
        FaultKind::Failover => topology != Topology::Single,
        FaultKind::Reshard => topology == Topology::Cluster,
        _ => true,
    });
    ensure!(
        !kinds.is_empty(),
        "seed {seed} has a store ({topology:?}) that cannot have that fault"
    );
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut kinds);
    let fault = |kind| Fault {
        kind,
        seconds: random.u64(2..=8),
        victim: random.u8(..).into(),
        delay_ms: random.u64(1000..2000),
    };
    Ok(kinds.into_iter().cycle().take(count.into()).map(fault).collect())
}

impl Fault {
    /// Injects the fault, and returns when it has ended. The front ends may still be recovering.
    pub(super) async fn inject(&self, deployment: &mut Deployment<'_>, monitor: &Monitor) {
        let length = Duration::from_secs(self.seconds);
        deployment.redis.until_settled().await;
        let primaries: Vec<_> =
            deployment.redis.primaries().map(|primary| primary.address).collect();
        let index_of =
            |address| deployment.redis.nodes.iter().position(|node| node.address == address);
        let [node, other] = [0, 1].map(|next| {
            let number = (self.victim + next).checked_rem(primaries.len());
            number.and_then(|number| index_of(primaries[number])).unwrap_or_default()
        });
        let (nodes, front_end) =
            (&mut deployment.redis.nodes, self.victim % deployment.front_ends.len());
        match self.kind {
            FaultKind::Freeze => {
                nodes[node].process.signal("STOP");
                sleep(length).await;
                nodes[node].process.signal("CONT");
            }
            FaultKind::Kill => {
                nodes[node].process.kill();
                sleep(length).await;
                nodes[node].restart().await;
                (0..deployment.front_ends.len())
                    .for_each(|front_end| deployment::enable_redis_user(&nodes[node], front_end));
            }
            FaultKind::Failover => deployment.redis.fail_over(node).await,
            FaultKind::Reshard => deployment.redis.reshard(node, other, 1024).await,
            FaultKind::Flush => nodes[node].run(&["FLUSHALL"]),
            FaultKind::Slow => slow(&nodes[node], length).await,
            FaultKind::CutOff => {
                for node in nodes.iter() {
                    node.run(&["ACL", "SETUSER", &deployment::redis_user(front_end), "off"]);
                    node.run(&["CLIENT", "KILL", "USER", &deployment::redis_user(front_end)]);
                }
                sleep(length).await;
                nodes.iter().for_each(|node| deployment::enable_redis_user(node, front_end));
            }
            FaultKind::KillFrontEnd => {
                monitor.replace(front_end, None);
                deployment.front_ends[front_end].process.kill();
                deployment.route_to_all_except(Some(front_end));
                sleep(length).await;
                deployment.front_ends[front_end] =
                    deployment.front_ends[front_end].launch.start().await;
                monitor.replace(front_end, Some(&deployment.front_ends[front_end]));
                deployment.route_to_all_except(None);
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
            FaultKind::Failover | FaultKind::Reshard | FaultKind::Flush => {
                write!(f, "{:?}", self.kind)
            }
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
        let has = |kind: &FaultKind| faults(2).iter().any(|fault| fault.kind == *kind);
        assert!(FaultKind::value_variants().iter().all(has));
    }
}

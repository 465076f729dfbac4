//! Starts a Redis cluster, or a primary and a replica that sentinels monitor.

use std::net::IpAddr;
use std::process::Command;
use std::time::Duration;

use crate::{Process, Redis, eventually, random_loopback_ip};

/// One or more Redis processes that act as one store.
#[derive(Default)]
pub struct RedisGroup {
    /// The nodes that started as primaries, followed by their replicas in the same order.
    pub nodes: Vec<Redis>,
    pub sentinels: Vec<Redis>,
    pub url: String,
}

impl RedisGroup {
    pub async fn single() -> Self {
        let redis = Redis::start("").await;
        Self { url: redis.url(), nodes: vec![redis], sentinels: Vec::new() }
    }

    /// Starts a cluster of three primaries, each with a third of the slots and optionally a replica.
    pub async fn cluster(with_replicas: bool, settings: &str) -> Self {
        Self::cluster_on(random_loopback_ip(), with_replicas, settings).await
    }

    pub async fn cluster_on(ip: IpAddr, with_replicas: bool, settings: &str) -> Self {
        Self::cluster_of("redis-server", ip, with_replicas, settings).await
    }

    pub async fn cluster_of(
        program: &'static str,
        ip: IpAddr,
        with_replicas: bool,
        settings: &str,
    ) -> Self {
        let settings = format!(
            "cluster-enabled yes\ncluster-port {{bus}}\ncluster-node-timeout 2000\n{settings}"
        );
        let mut nodes = Vec::new();
        for _ in 0..if with_replicas { 6 } else { 3 } {
            nodes.push(Redis::start_as(program, ip, &settings).await);
        }
        for (number, slots) in
            [["0", "5460"], ["5461", "10922"], ["10923", "16383"]].iter().enumerate()
        {
            nodes[number].run(&["CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1]]);
            nodes[number].run(&["CLUSTER", "SET-CONFIG-EPOCH", &(number + 1).to_string()]);
        }
        for (number, node) in nodes.iter().enumerate() {
            let (_, bus): (String, String) = node.query(&["CONFIG", "GET", "cluster-port"]);
            for other in &nodes[..number] {
                other.run(&[
                    "CLUSTER",
                    "MEET",
                    &node.address.ip().to_string(),
                    &node.address.port().to_string(),
                    &bus,
                ]);
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[3..]) {
            let id: String = primary.query(&["CLUSTER", "MYID"]);
            eventually("the replica knows its primary", async || {
                replica.try_query::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok()
            })
            .await;
            until_in_sync(replica).await;
        }
        let is_formed = |node: &Redis| {
            node.query::<String>(&["CLUSTER", "INFO"])
                .contains("cluster_state:ok\r\ncluster_slots_assigned:16384")
                && node.query::<String>(&["CLUSTER", "NODES"]).matches("slave").count()
                    == nodes.len() - 3
        };
        eventually("the cluster has formed", async || nodes.iter().all(is_formed)).await;
        Self {
            url: format!("redis+cluster://{}", addresses(&nodes[..3])),
            nodes,
            sentinels: Vec::new(),
        }
    }

    /// Starts a primary, a replica and three sentinels.
    pub async fn sentinel() -> Self {
        let primary = Redis::start("").await;
        let place = format!("{} {}", primary.address.ip(), primary.address.port());
        let replica = Redis::start(&format!("replicaof {place}")).await;
        until_in_sync(&replica).await;
        let mut sentinels = Vec::new();
        for _ in 0..3 {
            let timing =
                "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 4000";
            sentinels
                .push(Redis::start(&format!("sentinel monitor main {place} 2\n{timing}\n")).await);
        }
        let knows_all =
            |sentinel: &Redis| sentinel.info("master0").ends_with("slaves=1,sentinels=3");
        eventually("the sentinels have met", async || sentinels.iter().all(knows_all)).await;
        Self {
            url: format!("redis+sentinel://{}/main", addresses(&sentinels)),
            nodes: vec![primary, replica],
            sentinels,
        }
    }

    /// Waits until every primary has a replica that is in sync. The group must have replicas.
    pub async fn until_settled(&self) {
        let is_replica = |node: &&Redis| node.info("master_link_status") == "up";
        eventually("half the nodes are replicas", async || {
            self.nodes.iter().filter(is_replica).count() == self.nodes.len() / 2
        })
        .await;
    }

    /// Promotes the replica of `nodes[primary]`, and waits until it has become a primary.
    pub async fn fail_over(&self, primary: usize) {
        let follows = |node: &&Redis| {
            node.info("master_port") == self.nodes[primary].address.port().to_string()
        };
        let replica = self.nodes.iter().find(follows).unwrap();
        // Retry, because a sentinel or a replica may refuse while it considers a restarted node to be down.
        eventually("the replica takes over", async || {
            let _ = match self.sentinels.first() {
                Some(sentinel) => sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", "main"]),
                None => replica.try_query(&["CLUSTER", "FAILOVER"]),
            };
            tokio::time::sleep(Duration::from_millis(500)).await;
            replica.info("role") == "master"
        })
        .await;
    }

    /// Moves slots between two primaries of a cluster.
    pub async fn reshard(&self, from: usize, to: usize, slots: u16) {
        let entrance = self.nodes[from].address.to_string();
        let succeeds = async |arguments: &[&str]| {
            let mut command = Command::new("redis-cli");
            Process::spawn(command.arg("--cluster").args(arguments)).wait().await.success()
        };
        eventually("the nodes agree", async || succeeds(&["check", &entrance]).await).await;
        let [from, to] = [from, to].map(|n| self.nodes[n].query::<String>(&["CLUSTER", "MYID"]));
        let options = format!(
            "--cluster-yes --cluster-from {from} --cluster-to {to} --cluster-slots {slots}"
        );
        assert!(
            succeeds(
                &["reshard", &entrance].into_iter().chain(options.split(' ')).collect::<Vec<_>>()
            )
            .await
        );
    }

    /// Measures for five seconds, and returns the bytes per second that clients send to and get from the
    /// nodes.
    pub async fn idle_traffic(&self) -> f64 {
        let bytes = |node: &Redis| {
            let stats: redis::InfoDict = node.query(&["INFO", "stats"]);
            ["input", "output"]
                .map(|way| stats.get::<f64>(&format!("total_net_{way}_bytes")).unwrap())
        };
        let total = || self.nodes.iter().flat_map(bytes).sum::<f64>();
        // Reading the counters causes traffic too. Two readings in a row measure it, so it can be subtracted.
        let (first, before, started) = (total(), total(), std::time::Instant::now());
        tokio::time::sleep(Duration::from_secs(5)).await;
        (total() - before - (before - first)) / started.elapsed().as_secs_f64()
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.info("role") == "master")
    }
}

async fn until_in_sync(replica: &Redis) {
    eventually("the replica is in sync", async || replica.info("master_link_status") == "up").await;
}

fn addresses(nodes: &[Redis]) -> String {
    nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(",")
}

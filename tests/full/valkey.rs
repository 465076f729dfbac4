//! Tests Muster with Valkey instead of Redis.

use muster_rigs::{
    LOCALHOST, Launch, RedFaction, RedisGroup, eventually, host, random_loopback_ip,
};

#[tokio::test]
async fn a_valkey_cluster_works_and_is_told_from_a_single_node() {
    let cluster = RedisGroup::cluster_of("valkey-server", random_loopback_ip(), false, "").await;
    let launch =
        Launch::new(env!("CARGO_BIN_EXE_muster")).settings("games.redfaction.ttl = \"3s\"");
    let mut mistaken = launch.clone().redis(&cluster.nodes[0].url()).command();
    muster_rigs::Process::spawn(&mut mistaken).until_logged("use redis+cluster://").await;

    let launch = launch.redis(&cluster.url);
    let [a, b] = [launch.start().await, launch.start().await];
    for n in 0..20 {
        RedFaction::server(host(n), a.udp).await;
    }
    eventually("the other lists them", async || b.list("redfaction").await["total"] == 20).await;
    eventually("they expire", async || b.list("redfaction").await["total"] == 0).await;
    b.from(LOCALHOST).get("/readyz?store=true").await.expect(200);
    let traffic = cluster.idle_traffic().await / 2.0;
    assert!(traffic <= 10_000.0, "{traffic} bytes a second");
}

//! Tests that Muster reports the real cause when Redis is reachable but returns errors.

use muster_rigs::{Redis, eventually, free_ports, host, random_loopback_ip};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

#[tokio::test]
async fn an_error_in_a_script_is_internal() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    // Add an entry with the highest possible id to each feed. Redis can add no entry after it, so the script
    // that publishes a change fails.
    for feed in redis.keys("*:feed") {
        redis.run(&["XADD", &feed, &format!("{0}-{0}", u64::MAX), "c", ""]);
    }
    muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.refused(500, "internal");
    assert_eq!(muster.metric("muster_faults_total{kind=\"script\"}").await, 1.0);
    assert!(muster.process.log().contains("user_script"));
}

#[tokio::test]
async fn a_url_that_names_a_replica_says_so() {
    let [nobody] = free_ports(random_loopback_ip());
    let replica = Redis::start(&format!("replicaof {} {}", nobody.ip(), nobody.port())).await;
    let error = run(&launch().redis(&replica.url()), &[]).unwrap_err();
    assert!(error.contains("it is a read-only replica"), "{error}");
}

/// Forwards a connection to Redis, but rewrites each `EVALSHA` that has no keys into an unknown command.
async fn refuse_scripts_without_keys(client: TcpStream, redis: TcpStream) -> std::io::Result<()> {
    const COMMAND: &[u8] = b"EVALSHA\r\n$40\r\n";
    const NO_KEYS: &[u8] = b"\r\n$1\r\n0\r\n";
    let ((mut requests, mut to_client), (mut replies, mut to_redis)) =
        (client.into_split(), redis.into_split());
    tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = requests.read(&mut buffer).await? {
        let bytes = &mut buffer[..length];
        for at in 0..length {
            let after_hash = bytes[at..].strip_prefix(COMMAND).and_then(|rest| rest.get(40..));
            if after_hash.is_some_and(|rest| rest.starts_with(NO_KEYS)) {
                bytes[at] = b'X';
            }
        }
        to_redis.write_all(bytes).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_redis_that_refuses_scripts_without_keys_works_with_one_warning() {
    let redis = Redis::start("").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(refuse_scripts_without_keys(
                client,
                TcpStream::connect(redis.address).await.unwrap(),
            ));
        }
    });
    let muster = launch().redis(&url).start().await;
    register(&muster, host(1), json!({})).await;
    let refusals = || redis.info("errorstat_ERR").trim_start_matches("count=").parse().unwrap_or(0);
    eventually("it has been refused again", async || refusals() > 2).await;
    assert_eq!(muster.stop().await.matches("refuses a script that has no keys").count(), 1);
}

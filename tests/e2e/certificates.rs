//! Tests the certificates that Muster orders by itself, against Pebble.

use std::time::Duration;

use muster_rigs::{
    Caller, LOCALHOST, Launch, Link, Muster, Pebble, Redis, Via, eventually, host, throughout,
    within,
};

use crate::support::*;

const EXPIRY: &str = "muster_tls_certificate_expiry_timestamp_seconds";

fn ordering(pebble: &Pebble) -> Launch {
    launch().settings(&pebble.settings()).env("MUSTER_DOMAIN", Pebble::DOMAIN)
}

/// Makes a request on a new connection, and returns whether the authority's certificate was served.
async fn is_trusted(pebble: &Pebble, muster: &Muster, via: Via) -> bool {
    pebble
        .caller(LOCALHOST, muster.https, via)
        .try_send("GET", LIST, "")
        .await
        .is_ok_and(|reply| reply.status == 200)
}

/// The first front end orders, and the authority reaches only the last, and only at the port of this challenge. The
/// first is killed in the middle of the renewal.
async fn a_fleet_gets_one_certificate_and_renews_it(challenge: usize) {
    let (pebble, redis) = (Pebble::start(45).await, Redis::start("").await);
    let start = async || ordering(&pebble).redis(&redis.url()).start().await;
    let (mut first, second, third) = (start().await, start().await, start().await);
    let _balancer =
        Link::at(pebble.validates_at[challenge], [third.http, third.https][challenge]).await;
    for muster in [&first, &second, &third] {
        within(Duration::from_secs(60), "it has the certificate", async || {
            is_trusted(&pebble, muster, Via::Http3).await
        })
        .await;
    }
    assert_eq!(
        (pebble.issued(), second.metric("muster_tls_certificate_order_failures").await),
        (1, 0.0)
    );

    let (expiry, orders) =
        (second.metric(EXPIRY).await, || pebble.process.log().matches("Added order").count());
    let (ordered, mut requests) = (orders(), 0);
    let has_stored_order = || {
        redis
            .keys("*:acme:*")
            .iter()
            .any(|key| redis.query::<String>(&["HGET", key, "value"]).contains("\"token\""))
    };
    within(Duration::from_secs(60), "both have the new certificate", async || {
        for (muster, via) in [&second, &third]
            .into_iter()
            .flat_map(|it| [Via::Https, Via::Http2, Via::Http3].map(|via| (it, via)))
        {
            assert!(is_trusted(&pebble, muster, via).await, "after {requests} requests");
            requests += 1;
        }
        if !first.process.has_ended() && has_stored_order() {
            first.process.kill();
        }
        second.metric(EXPIRY).await > expiry && third.metric(EXPIRY).await > expiry
    })
    .await;
    assert!(first.process.has_ended());
    assert_eq!((pebble.issued(), orders()), (2, ordered + 1));
}

#[tokio::test]
async fn a_fleet_gets_and_renews_one_certificate_by_http() {
    a_fleet_gets_one_certificate_and_renews_it(0).await;
}

#[tokio::test]
async fn a_fleet_gets_and_renews_one_certificate_by_tls() {
    a_fleet_gets_one_certificate_and_renews_it(1).await;
}

#[tokio::test]
async fn a_restart_a_reload_a_new_front_end_and_an_emptied_redis_order_nothing() {
    let (pebble, redis) = (Pebble::start(3600).await, Redis::start("").await);
    let launch = ordering(&pebble).redis(&redis.url()).env("MUSTER_HTTP", pebble.validates_at[0]);
    let muster = launch.start().await;
    eventually("it has the certificate", async || is_trusted(&pebble, &muster, Via::Https).await)
        .await;
    assert!(reload_by_sighup(&muster).await && is_trusted(&pebble, &muster, Via::Https).await);
    let log = muster.stop().await;
    assert!(!log.contains("PRIVATE KEY"));

    redis.run(&["FLUSHALL"]);
    let (restarted, new) =
        (launch.start().await, ordering(&pebble).redis(&redis.url()).start().await);
    redis.run(&["FLUSHALL"]);
    throughout(Duration::from_secs(4), async || {
        assert!(
            is_trusted(&pebble, &restarted, Via::Https).await
                && is_trusted(&pebble, &new, Via::Https).await
        );
    })
    .await;
    assert_eq!((pebble.issued(), redis.keys("*:acme:*").len()), (1, 1));
    let file = std::fs::metadata(launch.data_dir().join("acme.json")).unwrap();
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o77, 0);
}

#[tokio::test]
async fn browsers_are_sent_to_https_and_games_are_not() {
    let pebble = Pebble::start(3600).await;
    let muster = ordering(&pebble).start().await;
    let on_port_80 = Caller::plain(host(1), muster.http).header("host", Pebble::DOMAIN);
    assert_eq!(on_port_80.get("/games/game").await.status, 200);
    // The authority is let in, although its address is banned.
    ban(&muster, LOCALHOST).await;
    let _forward = Link::at(pebble.validates_at[0], muster.http).await;
    eventually("pages are redirected", async || on_port_80.get("/").await.status == 307).await;
    assert_eq!(
        on_port_80.get("/games/game?q=a%20b").await.header("location"),
        "https://tracker.example/games/game?q=a%20b"
    );
    on_port_80.key(KEY).send("PUT", SERVER, "").await.expect(201);
    assert_eq!(on_port_80.get(LIST).await.expect(200)["total"], 1);
    assert_eq!(muster.from(host(1)).get("/").await.status, 200);
    assert_eq!(pebble.caller(host(1), muster.https, Via::Https).get("/").await.status, 200);
}

#[tokio::test]
async fn a_failure_names_its_cause_and_keeps_the_old_certificate() {
    let mut pebble = Pebble::start(3600).await;
    let launch = ordering(&pebble).env("MUSTER_HTTP", pebble.validates_at[0]);
    let muster = launch.start().await;
    eventually("it has the certificate", async || is_trusted(&pebble, &muster, Via::Https).await)
        .await;
    muster.stop().await;

    let with_more = launch.env("MUSTER_DOMAIN", format!("{},unknown.example", Pebble::DOMAIN));
    let mut muster = with_more.start().await;
    muster.process.until_logged("cannot get a certificate: ").await;
    assert!(
        is_trusted(&pebble, &muster, Via::Https).await
            && muster.metric("muster_tls_certificate_order_failures").await >= 1.0
    );
    let new_name = Caller::plain(host(1), muster.http).header("host", "unknown.example");
    assert_eq!(new_name.get("/").await.status, 200);
    let said = command(&muster, &["doctor", "--url", &muster.url()]);
    assert!(
        said.contains("FAIL  Ordering")
            && said.contains("A and AAAA records")
            && said.contains("unknown.example"),
        "{said}"
    );
    drop(muster);

    let elsewhere = muster_rigs::CannedServer::start("404 Not Found", "").await;
    let forward = Link::at(pebble.validates_at[0], elsewhere.address).await;
    ordering(&pebble)
        .start()
        .await
        .process
        .until_logged("another server has answered for the name")
        .await;
    drop(forward);
    pebble.process.kill();
    ordering(&pebble).start().await.process.until_logged("the authority cannot be reached").await;
}

#[test]
fn a_domain_makes_the_web_ports_the_defaults_and_excludes_a_certificate_file() {
    let check = |settings: &str| {
        let launch =
            launch().without_env("MUSTER_HTTP").without_env("MUSTER_HTTPS").settings(settings);
        run(&launch, &["check-config", "--domain", "Tracker.Example"])
    };
    let printed = check("").unwrap();
    assert!(
        ["\"0.0.0.0:80\"", "\"0.0.0.0:443\"", "\"tracker.example\""]
            .iter()
            .all(|it| printed.contains(it)),
        "{printed}"
    );
    assert!(check("listen.http = '0.0.0.0:8080'").unwrap().contains("\"0.0.0.0:8080\""));
    assert!(
        check("tls = { cert = 'a', key = 'b' }").unwrap_err().contains("tls.cert must not be set")
    );
    assert!(check("tls.acme.ca = 'missing.pem'").unwrap_err().contains("tls.acme.ca"));
}

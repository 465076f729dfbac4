//! Tests each failure that `muster doctor` names. `certificates.rs` has the failure of an order.

use std::time::{Duration, SystemTime};

use muster_rigs::{
    CannedServer, LOCALHOST, Launch, Link, Muster, Postgres, RELAY_SECRET, Redis, Relay,
    eventually, free_ports, host,
};

use crate::support::*;

/// Runs the doctor off the test's own thread, on which links and canned servers run. Returns what it has printed.
async fn doctor(muster: &Muster, url: &str, more: &[&str]) -> String {
    let mut command = muster.launch.clone().env("MUSTER_ADMIN", muster.admin).command();
    command.args(["doctor", "--url", url]).args(more);
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), !printed.contains("FAIL"), "{printed}");
    printed
}

#[track_caller]
fn assert_says(printed: &str, mark: &str, check: &str, advice: &str) {
    let start = format!("{mark:<5} {check:<12}");
    assert!(
        printed.lines().any(|line| line.starts_with(&start) && line.contains(advice)),
        "{start} {advice} in\n{printed}"
    );
}

/// Starts a front end whose certificate is for `name`, and is valid from 80 days ago until `hours` from now.
async fn with_certificate(launch: Launch, name: &str, hours: i64, more: &str) -> (Muster, String) {
    let (mut params, key) = (
        rcgen::CertificateParams::new([name.into()]).unwrap(),
        rcgen::KeyPair::generate().unwrap(),
    );
    let start = SystemTime::now() - Duration::from_secs(80 * 86_400);
    (params.not_before, params.not_after) =
        (start.into(), (start + Duration::from_secs((80 * 24 + hours) as u64 * 3600)).into());
    std::fs::write(launch.directory().join("cert.pem"), params.self_signed(&key).unwrap().pem())
        .unwrap();
    std::fs::write(launch.directory().join("key.pem"), key.serialize_pem()).unwrap();
    let muster = launch
        .settings(&format!("tls = {{ cert = 'cert.pem', key = 'key.pem' }}\n{more}"))
        .start()
        .await;
    let url = format!("https://localhost:{}", muster.https.port());
    (muster, url)
}

const TRUST: [&str; 2] = ["--ca", "cert.pem"];

#[tokio::test]
async fn a_healthy_tracker_passes_and_is_left_as_it_was() {
    let (redis, relay) =
        (Redis::start("appendonly yes").await, Relay::start(&launch(), LOCALHOST, &[]).await);
    let more = format!(
        "{HISTORY}database.url = 'sqlite:a.sqlite'\nrelays = [{{ address = '{}', public_ip = '198.51.100.5' }}]",
        relay.address
    );
    let launch = launch().redis(&redis.url()).env("MUSTER_RELAY_SECRET", RELAY_SECRET);
    let (muster, url) = with_certificate(launch, "localhost", 1000, &more).await;
    eventually("the relay is up", async || muster.metric("muster_relay_up{").await == 1.0).await;
    let printed = doctor(&muster, &url, &TRUST).await;
    for check in
        ["Certificate", "HTTP", "HTTP/3", "Addresses", "UDP ping", "Redis", "Database", "Relay"]
    {
        assert_says(&printed, "ok", check, "");
    }
    assert_says(&printed, "warn", "DNS", "cannot reach; check its A record");
    assert_eq!(
        [
            muster.metric("muster_private_servers").await,
            muster.metric("muster_requests_total{op=\"ping\",outcome=\"ok\"").await
        ],
        [0.0, 1.0]
    );
    assert_eq!(command(&muster, &["health"]), "");
    assert!(run(&launch_at_closed_admin(), &["health"]).unwrap_err().contains("is not ready"));
}

fn launch_at_closed_admin() -> Launch {
    launch().env("MUSTER_ADMIN", free_ports::<1>(LOCALHOST)[0])
}

#[tokio::test]
async fn each_fault_of_a_certificate_is_named() {
    for (name, hours, trust, advice) in [
        ("localhost", -1, &TRUST[..], "it has expired; renew it"),
        ("localhost", 24, &TRUST, "it expires at"),
        ("other.example", 1000, &TRUST, "it is not for localhost"),
        ("localhost", 1000, &[], "games will not trust it"),
    ] {
        let (muster, url) = with_certificate(launch(), name, hours, "").await;
        assert_says(&doctor(&muster, &url, trust).await, "FAIL", "Certificate", advice);
    }
}

#[tokio::test]
async fn each_fault_on_the_way_to_the_tracker_is_named() {
    let (muster, _) = with_certificate(launch(), "localhost", 1000, "").await;
    let ([closed], other_site) =
        (free_ports(LOCALHOST), CannedServer::start("200 OK", "<p>Another site").await);
    let only_tcp = Link::at((LOCALHOST, 0).into(), muster.https).await;
    for (url, check, advice) in [
        // A label of this length cannot be put into a DNS query, so nothing is sent.
        (format!("https://{}.invalid", "a".repeat(64)), "DNS", "give it an A record"),
        (format!("https://{closed}"), "Certificate", "open that port"),
        (format!("https://{}", muster.http), "Certificate", "use the port of listen.https"),
        (format!("http://{closed}"), "HTTP", "open that port"),
        (format!("http://{}", other_site.address), "HTTP", "check the URL"),
        (
            format!("https://localhost:{}", only_tcp.entrance.port()),
            "HTTP/3",
            "forward it as you do the TCP port",
        ),
    ] {
        assert_says(&doctor(&muster, &url, &TRUST).await, "FAIL", check, advice);
    }
    let (proxy, source) = (Link::at((LOCALHOST, 0).into(), muster.http).await, host(1).to_string());
    let printed =
        doctor(&muster, &format!("http://{}", proxy.entrance), &["--source", &source]).await;
    assert_says(&printed, "FAIL", "Addresses", "proxy.trusted");
    assert_says(&printed, "FAIL", "UDP ping", "a balancer hides one of them");
    assert_says(&printed, "warn", "Certificate", "start Muster with --domain");
    ban(&muster, &source).await;
    assert_says(
        &doctor(&muster, &muster.url(), &["--source", &source]).await,
        "FAIL",
        "HTTP",
        "refuses this machine",
    );
    assert_says(
        &doctor(&muster, &muster.url(), &["--admin-url", &format!("http://{closed}")]).await,
        "skip",
        "Admin API",
        "--admin-url",
    );
}

#[tokio::test]
async fn a_ping_needs_its_port_and_no_listing() {
    for (launch, mark, advice) in [
        (launch().settings("tls.required = true"), "ok", "answers"),
        (launch().settings("listen.public_ping_port = 1"), "FAIL", "open that UDP port"),
    ] {
        let muster = launch.start().await;
        assert_says(&doctor(&muster, &muster.url(), &[]).await, mark, "UDP ping", advice);
    }
    let without_headers = CannedServer::start("200 OK", r#"{"ip": "127.0.0.1"}"#).await;
    assert_says(
        &doctor(&launch().start().await, &without_headers.url(), &[]).await,
        "FAIL",
        "UDP ping",
        "set listen.udp",
    );
}

#[tokio::test]
async fn each_fault_of_redis_the_database_and_a_relay_is_named() {
    let (mut redis, mut postgres) =
        (Redis::start("maxmemory-policy allkeys-lru").await, Postgres::start().await);
    let (private, full) = (
        Relay::start(&launch(), LOCALHOST, &[]).await,
        Relay::start(&launch().under(&["prlimit", "--nofile=256"]), LOCALHOST, &[]).await,
    );
    let entry = |address| format!("[[relays]]\naddress = '{address}'\nsecret = '{RELAY_SECRET}'\n");
    let relays = String::from_iter(
        [private.address, full.address, free_ports::<1>(LOCALHOST)[0]].map(entry),
    );
    let muster = launch()
        .settings(&format!("{HISTORY}{relays}"))
        .redis(&redis.url())
        .env("MUSTER_DATABASE", postgres.url())
        .start()
        .await;
    postgres.stop().await;
    eventually("two relays are up", async || muster.metric("muster_relay_up{").await == 2.0).await;
    let printed = doctor(&muster, &muster.url(), &[]).await;
    assert_says(&printed, "FAIL", "Redis", "set maxmemory-policy noeviction");
    assert_says(&printed, "FAIL", "Redis", "set appendonly yes");
    assert_says(&printed, "FAIL", "Database", "check database.url");
    assert_says(&printed, "FAIL", "Relay", "its TCP port is open");
    assert_says(&printed, "FAIL", "Relay", "is full; give it more ports");
    assert_says(&printed, "warn", "Relay", "set its public_ip");
    assert!(!printed.contains(muster_rigs::POSTGRES_PASSWORD));

    redis.run(&["ACL", "SETUSER", "default", "-info"]);
    assert_says(&doctor(&muster, &muster.url(), &[]).await, "warn", "Redis", "does not allow INFO");
    redis.process.kill();
    eventually("Redis is missed", async || muster.metric("muster_store_up").await == 0.0).await;
    assert_says(&doctor(&muster, &muster.url(), &[]).await, "FAIL", "Redis", "check store.redis");
}

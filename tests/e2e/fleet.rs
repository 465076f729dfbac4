//! Tests that several front ends act as one tracker, on every kind of Redis deployment.

use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use muster_rigs::{
    LOCALHOST, Launch, RedFaction, Redis, RedisGroup, Udp, eventually, host, random_loopback_ip,
    within,
};
use serde_json::json;

use crate::support::*;

/// The Redis ACL user that `docs/scaling.md` recommends.
const ACL: &str = "user muster on >secret ~muster:* +@read +@write +@scripting +@connection -@dangerous +time +info +cluster|slots";

#[tokio::test]
async fn any_front_end_serves_any_request() {
    let redis = Redis::start("").await;
    let a = launch().redis(&redis.url()).start().await;
    let b = launch().redis(&redis.url()).start().await;
    for n in 0..3 {
        let ticket = register(&a, host(n), json!({})).await.bytes_of("ping");
        assert_eq!(Udp::new(host(n), b.udp).await.ask(&ticket).await, LISTED);
    }
    let server = RedFaction::server(host(9), a.udp).await;
    within(Duration::from_secs(1), "the other lists it", async || {
        b.list("redfaction").await["total"] == 1
    })
    .await;

    let first_page = format!("{LIST}?limit=2");
    within(Duration::from_secs(1), "the other lists them", async || {
        b.list("game").await["total"] == 3
    })
    .await;
    let page = a.from(LOCALHOST).get(&first_page).await;
    b.from(LOCALHOST)
        .header("if-none-match", page.header("etag"))
        .get(&first_page)
        .await
        .expect(304);
    let second_page = format!("{first_page}&cursor={}", page.json()["next"].as_str().unwrap());
    assert_eq!(
        b.from(LOCALHOST).get(&second_page).await.expect(200)["servers"][0]["ip"],
        json!(host(2))
    );

    let player = RedFaction(Udp::new(host(10), a.udp).await);
    let cookie = RedFaction::acknowledgement(&player.0.ask(&RedFaction::LIST).await);
    player.0.turn_to(b.udp).await;
    player.0.send(&cookie).await;
    assert_eq!(player.read_list(|_| false).await, [server.0.address().to_string()]);
}

#[tokio::test]
async fn rotating_the_secret_unlists_nobody() {
    let redis = Redis::start("").await;
    let with =
        async |secrets| launch().redis(&redis.url()).env("MUSTER_SECRETS", secrets).start().await;
    let ticket =
        register(&with("the-old-signing-secret").await, host(1), json!({})).await.bytes_of("ping");
    let both = with("the-new-signing-secret,the-old-signing-secret").await;
    assert_eq!(Udp::new(host(1), both.udp).await.ask(&ticket).await, LISTED);

    let new = with("the-new-signing-secret").await;
    let game = Udp::new(host(1), new.udp).await;
    assert_eq!(game.ask(&ticket).await, REGISTER_AGAIN);
    let again = new.from(host(1)).key(KEY).send("PUT", SERVER, "").await;
    assert_eq!((again.status, &*game.ask(&again.bytes_of("ping")).await), (200, LISTED));
}

#[tokio::test]
async fn servers_spread_evenly_over_a_cluster() {
    let cluster = RedisGroup::cluster(false, "").await;
    let muster = launch().redis(&cluster.url).start().await;
    stream::iter(0..10_000)
        .for_each_concurrent(32, async |n| drop(RedFaction::server(host(n), muster.udp).await))
        .await;
    let counts: Vec<_> = cluster.primaries().map(|primary| primary.keys("*:s:*").len()).collect();
    assert_eq!((counts.len(), counts.iter().sum()), (3, 10_000));
    assert!(counts.iter().all(|count| (2_667..=4_000).contains(count)), "{counts:?}");
    assert_eq!(
        launch().redis(&cluster.url).start().await.list("redfaction").await["total"],
        10_000
    );
    let mistaken = run(&launch().redis(&cluster.nodes[0].url()), &[]).unwrap_err();
    assert!(mistaken.contains("use redis+cluster://"), "{mistaken}");
}

#[tokio::test]
async fn a_subnet_with_more_servers_than_a_page_loads_completely() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings("limits.servers_per_ip = 1000");
    let caller = launch.start().await;
    let put = async |port| {
        drop(
            caller
                .from(LOCALHOST)
                .key(KEY)
                .send("PUT", &format!("{LIST}/{port}"), "")
                .await
                .expect(201),
        )
    };
    stream::iter(1..=600).for_each_concurrent(8, put).await;
    assert_eq!(launch.start().await.list("game").await["total"], 600);
}

/// Writes a self-signed certificate for `name`, and returns the `redis.conf` lines that serve TLS with it.
fn tls_settings(name: &str, directory: &Path) -> String {
    let identity = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    let cert = directory.join("redis.pem");
    let key = directory.join("redis.key");
    std::fs::write(&cert, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let (cert, key) = (cert.display(), key.display());
    format!(
        "tls-port {{tls}}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}\ntls-replication yes\n"
    )
}

async fn works_at(launch: &Launch, url: &str) {
    let files =
        "store = { ca = \"redis.pem\", client_cert = \"redis.pem\", client_key = \"redis.key\" }";
    let launch = launch.clone().redis(url);
    assert!(run(&launch, &[]).unwrap_err().contains("certificate"));
    let muster = launch.settings(&format!("{files}\ngames.game.ttl = \"2s\"\n")).start().await;
    for n in 0..10 {
        let ticket = register(&muster, host(n), json!({})).await.bytes_of("ping");
        assert_eq!(Udp::new(host(n), muster.udp).await.ask(&ticket).await, LISTED);
        muster
            .from(host(n))
            .key(KEY)
            .send("PATCH", SERVER, json!({"players": 1}))
            .await
            .expect(200);
    }
    eventually("they expire", async || muster.list("game").await["total"] == 0).await;
    assert!(muster.metric("muster_renewals_total").await >= 10.0);
    assert!(!muster.stop().await.contains("NOPERM"));
}

#[tokio::test]
async fn works_with_tls_a_restricted_user_and_a_database_number() {
    assert!(include_str!("../../docs/scaling.md").contains(ACL));
    let (launch, ip) = (launch(), random_loopback_ip());
    let tls = tls_settings(&ip.to_string(), launch.directory());

    let redis = Redis::start_on(ip, &format!("{tls}{ACL}")).await;
    works_at(&launch, &format!("rediss://muster:secret@{}/3", redis.tls)).await;
    assert!(!redis.info("db3").is_empty() && redis.info("db0").is_empty());

    let watch =
        format!("{tls}requirepass guard\nsentinel monitor main {ip} {} 1", redis.tls.port());
    let sentinel = Redis::start_on(ip, &watch).await;
    works_at(
        &launch,
        &format!("rediss+sentinel://muster:secret@{}/main/4?sentinel_password=guard", sentinel.tls),
    )
    .await;
    assert!(!redis.info("db4").is_empty());

    let cluster = RedisGroup::cluster_on(ip, false, &format!("{tls}tls-cluster yes\n{ACL}")).await;
    works_at(&launch, &format!("rediss+cluster://muster:secret@{}", cluster.nodes[0].tls)).await;
}

#[tokio::test]
async fn nodes_that_are_announced_by_ip_can_have_a_certificate_for_a_name() {
    let launch = launch();
    let tls = tls_settings("redis.example", launch.directory());
    let cluster =
        RedisGroup::cluster(false, &format!("{tls}tls-cluster yes\ntls-auth-clients no")).await;
    let launch = launch.redis(&format!("rediss+cluster://{}", cluster.nodes[0].tls));
    let expecting =
        |name: &str| launch.clone().settings(&format!("store.ca = \"redis.pem\"\n{name}"));
    for wrong in ["", "store.tls_name = \"other.example\""] {
        let error = run(&expecting(wrong), &[]).unwrap_err();
        assert!(error.contains("set store.tls_name"), "{error}");
    }
    let muster = expecting("store.tls_name = \"redis.example\"").start().await;
    register(&muster, host(1), json!({})).await;
}

#[tokio::test]
async fn warns_of_an_eviction_policy_and_runs_without_config_keys_or_info() {
    let forbidden = "rename-command CONFIG \"\"\nrename-command KEYS \"\"\n";
    let evicting = Redis::start(&format!("{forbidden}maxmemory-policy volatile-lru")).await;
    assert!(launch().redis(&evicting.url()).start().await.stop().await.contains("noeviction"));

    let silent = Redis::start(&format!("{forbidden}rename-command INFO \"\"")).await;
    let muster = launch().redis(&silent.url()).start().await;
    register(&muster, host(1), json!({})).await;
    assert!(!muster.stop().await.contains("noeviction"));
}

#[tokio::test]
async fn a_draining_front_end_is_unready_serves_and_flushes_its_renewals() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).settings("listen.drain = \"1h\"").start().await;
    muster.process.signal("TERM");
    eventually("it is unready", async || muster.from(host(1)).get("/readyz").await.status == 503)
        .await;
    muster.admin().get("/healthz").await.expect(200);
    let ticket = register(&muster, host(2), json!({})).await.bytes_of("ping");

    redis.age("*:s:*", Duration::from_secs(40));
    assert_eq!(Udp::new(host(2), muster.udp).await.ask(&ticket).await, LISTED);
    muster.stop().await;
    assert!(redis.query::<u32>(&["TTL", &redis.keys("*:s:*")[0]]) > 20);

    let mut brief = launch().settings("listen.drain = \"100ms\"").start().await;
    brief.process.signal("TERM");
    assert!(brief.process.wait().await.success());
}

//! Tests how a moderator finds a flood of fake servers, removes it and keeps it out, and that bans of network
//! operators never stop holding unnoticed.

use futures_util::{StreamExt, stream};
use muster_rigs::{Caller, Muster, Redis, eventually};
use serde_json::{Value, json};

use crate::support::*;

const PROVIDER: (&str, u32) = ("100.64.0.0/12", 64500);
const HOMES: (&str, u32) = ("100.96.0.0/12", 64501);
const TOKENS: &str = r#"admin.tokens = [{ name = "Morgan", token = "the-token-of-a-moderator", role = "moderator" }]"#;

/// A game server's IP and fields.
type GameServer = (String, Value);

/// The first 60 are at the provider, ten to a subnet. Half of them have an identity.
fn honest(n: u32) -> GameServer {
    let ip = if n < 60 {
        format!("100.64.{}.{}", n / 10, 1 + n % 10)
    } else {
        format!("100.96.{}.1", n - 60)
    };
    let mut fields = json!({"name": format!("Arena {n}"), "players": n % 17, "max_players": 16});
    if n.is_multiple_of(2) {
        fields["identity"] = format!("the-identity-of-honest-{n}").into();
    }
    (ip, fields)
}

/// The fakes are five to a subnet, in the honest servers' subnets too. They copy honest names and claim to be
/// full. Each `wave` has other IPs and other identities.
fn fake(wave: u32, n: u32) -> GameServer {
    let subnet = n % 400;
    let ip = format!("100.{}.{}.{}", 64 + subnet / 256, subnet % 256, 100 + 10 * wave + n / 400);
    let mut fields =
        json!({"name": format!("ARENA  {}", n % 100), "players": 16, "max_players": 16});
    if n.is_multiple_of(2) {
        fields["identity"] = format!("the-identity-of-fake-{wave}-{n}").into();
    }
    (ip, fields)
}

/// Sends one write for each server, and asserts the status of each reply.
async fn write_all(
    muster: &Muster,
    method: &str,
    servers: impl Iterator<Item = GameServer>,
    status: u16,
) {
    let proxy = proxied(muster, "192.0.2.1").key(KEY);
    let write = async |(ip, fields): GameServer| {
        proxy.header("x-forwarded-for", &ip).send(method, SERVER, fields).await.expect(status);
    };
    stream::iter(servers).for_each_concurrent(16, write).await;
}

/// Makes every stored server look as if it had registered two days earlier.
fn age_by_two_days(redis: &Redis) {
    const DATE: std::ops::Range<usize> = 42..50;
    let script = format!(
        "for _, key in ipairs(redis.call('KEYS', '*:s:*')) do
           local at = struct.unpack('>I8', redis.call('GETRANGE', key, {0}, {1}))
           redis.call('SETRANGE', key, {0}, struct.pack('>I8', at - 2 * 86400 * 1000))
         end",
        DATE.start,
        DATE.end - 1
    );
    redis.run(&["EVAL", &script, "0"]);
}

async fn get(caller: &Caller, path: &str) -> Value {
    caller.get(&format!("/admin/v1/{path}")).await.expect(200)
}

#[tokio::test]
async fn a_flood_at_a_provider_is_removed_and_kept_out_and_its_honest_servers_stay() {
    let redis = Redis::start("").await;
    let launch = launch()
        .redis(&redis.url())
        .settings(&format!("{PROXY}{ASN_DATABASE}games.game.ttl = '1h'\n{TOKENS}"));
    write_asn_database(&launch, &[PROVIDER, HOMES]);
    let first = launch.start().await;
    write_all(&first, "PUT", (0..300).map(honest), 201).await;
    let honest_servers = first.listed("game").await;
    first.stop().await;
    age_by_two_days(&redis);
    let (muster, other) = tokio::join!(launch.start(), launch.start());
    write_all(&muster, "PUT", (0..2000).map(|n| fake(0, n)), 201).await;
    assert_eq!(muster.metric("muster_servers_first_seen_total").await, 2000.0);
    let moderator = muster.admin().key("the-token-of-a-moderator");

    // The first action shows the flood.
    let group = &get(&moderator, "groups?by=asn&max_age=1h").await["groups"];
    let expected = json!({"key": "AS64500", "label": "Operator 64500", "servers": 2000, "players": 32_000, "filter": {"asn": "AS64500"}});
    assert_eq!(group, &json!([expected]));
    // The second and the third preview and ban what that group's search finds.
    let as_moderator = |arguments: &str| {
        let launch = launch
            .clone()
            .env("MUSTER_ADMIN", muster.admin)
            .env("MUSTER_ADMIN_TOKEN", "the-token-of-a-moderator");
        run(&launch, &arguments.split(' ').collect::<Vec<_>>()).unwrap()
    };
    let preview = as_moderator("ban matching --asn AS64500 --max-age 1h --dry-run");
    assert!(preview.contains("It would unlist 2000 servers."), "{preview}");
    let done =
        as_moderator("ban matching --asn AS64500 --max-age 1h --reason fakes --expected-hits 2000");
    assert!(done.starts_with("Banned 2000 targets with no end. Unlisted 2000 servers."), "{done}");
    // The fourth keeps new servers of that provider out.
    as_moderator("ban add AS64500 --new-servers-only --reason fakes");
    assert_eq!(get(&moderator, "audit").await["total"], 2);
    for muster in [&muster, &other] {
        eventually("only honest servers are left", async || {
            muster.listed("game").await == honest_servers
        })
        .await;
        eventually("every ban holds", async || muster.metric("muster_bans").await == 2001.0).await;
    }

    write_all(&other, "PUT", (0..200).map(|n| fake(0, n)), 403).await;
    write_all(&other, "PUT", (0..2000).map(|n| fake(1, n)), 403).await;
    // A fake that keeps its identity is refused at any provider, and one that only drops it is new.
    register_proxied(&muster, "100.99.0.1", &fake(0, 0).1).await.refused(403, "banned");
    register_proxied(&muster, &fake(0, 0).0, &json!({})).await.refused(403, "banned");

    write_all(&muster, "DELETE", (0..60).map(honest), 204).await;
    eventually("they have left", async || other.list("game").await["total"] == 240).await;
    write_all(&other, "PUT", (0..60).map(honest), 201).await;
    for ip in ["100.64.0.1", "100.64.0.100", "100.70.0.1"] {
        proxied(&other, ip).get(LIST).await.expect(200);
    }
    assert_eq!(other.listed("game").await, honest_servers);
    let ages = get(&other.admin(), "groups?by=age").await["groups"].take();
    assert_eq!(
        (&ages[0]["label"], &ages[0]["servers"], &ages[1]),
        (&json!("1d to 7d"), &json!(300), &Value::Null)
    );
}

#[tokio::test]
async fn each_group_leads_to_its_servers() {
    let publisher =
        "games.game.publishers = [{ name = 'Studio', token = 'the-token-of-the-studio' }]";
    let launch = launch().settings(&format!("{PROXY}{ASN_DATABASE}{publisher}"));
    write_asn_database(&launch, &[PROVIDER, HOMES, ("2001:db8::/32", 64501)]);
    let muster = launch.start().await;
    for (ip, name) in [
        ("100.64.0.1", "Café ^1One"),
        ("100.96.0.1", " CAFE  one"),
        ("2001:db8::1", "^^11Two"),
        ("192.0.2.1", ""),
    ] {
        register_proxied(&muster, ip, &json!({"name": name, "players": 3})).await.expect(201);
    }
    let official = proxied(&muster, "100.96.0.2")
        .key(KEY)
        .header("muster-publisher", "the-token-of-the-studio");
    let id = official.send("PUT", SERVER, json!({"identity": IDENTITY})).await.expect(201)["server"]["id"].take();

    let caller = muster.admin();
    for (by, expected) in [
        ("asn", json!([["AS64501", 3, 6], ["AS64500", 1, 3]])),
        ("name", json!([["cafe one", 2, 6], ["two", 1, 3]])),
        ("publisher", json!([["Studio", 1, 0]])),
        ("age", json!([["0s", 5, 12]])),
    ] {
        let groups = get(&caller, &format!("groups?by={by}")).await["groups"].take();
        let groups = groups.as_array().unwrap();
        assert_eq!(
            Value::from_iter(groups.iter().map(|it| json!([
                it["key"],
                it["servers"],
                it["players"]
            ]))),
            expected
        );
        for group in groups {
            let filter = group["filter"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, it)| (name, it.as_str().unwrap()));
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(filter).finish();
            assert_eq!(
                get(&caller, &format!("servers?{query}")).await["total"],
                group["servers"],
                "{query}"
            );
        }
    }
    let id = id.as_str().unwrap();
    for (query, total) in [
        (format!("id={id}"), 1),
        (format!("q={id}"), 1),
        (format!("q=id:{id}"), 1),
        ("q=%20100.96.0.0/24%20".into(), 2),
        ("q=100.96.0.1:7777".into(), 1),
        ("q=100.96.0.1:1".into(), 0),
        ("q=%20caf%20".into(), 2),
    ] {
        assert_eq!(get(&caller, &format!("servers?{query}")).await["total"], total, "{query}");
    }
    let error = admin(&muster, "GET", "servers?min_players=many", "").await.refused(400, "invalid");
    assert_eq!(error, "min_players: must be a whole number, 0 or more");
    admin(&muster, "GET", "servers?by=name", "").await.refused(400, "invalid");
    assert!(command(&muster, &["groups", "--by", "asn"]).contains("AS64501  Operator 64501"));

    // A ban for new servers spares a publisher's, and an ordinary ban of an operator does not.
    let for_new = json!({"target": "as64501", "reason": "", "new_servers_only": true});
    assert_eq!(
        admin(&muster, "POST", "bans", for_new).await.expect(201)["asn_name"],
        "Operator 64501"
    );
    official.header("x-forwarded-for", "100.96.0.3").send("PUT", SERVER, "").await.expect(201);
    register_proxied(&muster, "2001:db8:1::1", &json!({})).await.refused(403, "banned");
    ban(&muster, "AS64501").await;
    assert_eq!(muster.listed("game").await, ["100.64.0.1:7777", "192.0.2.1:7777"]);
    proxied(&muster, "100.96.0.1").get(LIST).await.expect(200);
    assert!(
        command(&muster, &["why", "100.96.9.9"])
            .contains("admin banned AS64501 from hosting (ban ")
    );
}

#[tokio::test]
async fn a_missing_or_wrong_database_is_a_clear_error() {
    let launch = launch().settings(ASN_DATABASE);
    let error = |launch: &muster_rigs::Launch| run(launch, &["check-config"]).unwrap_err();
    assert!(error(&launch).contains("geoip.asn_database: cannot use asn.mmdb"));
    let file = launch.directory().join("asn.mmdb");
    std::fs::write(&file, "1.0.0.0,1.0.0.255,13335,Cloudflare").unwrap();
    assert!(error(&launch).contains("it is not an .mmdb file"));
    std::fs::copy(root().join("fuzz/seeds/stored/countries"), &file).unwrap();
    assert!(error(&launch).contains("use an ASN database, and not a country"));
    assert!(run(&launch, &[]).unwrap_err().contains("use an ASN database"));
    write_asn_database(&launch, &[PROVIDER]);
    assert!(
        error(&launch.clone().settings("geoip.database = 'asn.mmdb'"))
            .contains("it has no countries")
    );

    let muster = launch.settings("").start().await;
    let mut backup = export(&muster).await;
    backup["bans"] = json!([{"id": "0".repeat(16), "target": "AS1", "reason": "", "author": "a", "created_at": "2020-01-01T00:00:00Z"}]);
    for (method, path, body) in [
        ("POST", "bans", json!({"target": "AS64500", "reason": "", "force": true})),
        ("POST", "import", backup),
        ("GET", "groups?by=asn", Value::Null),
        ("GET", "servers?asn=64500", Value::Null),
    ] {
        assert!(
            admin(&muster, method, path, body)
                .await
                .refused(400, "invalid")
                .contains("set geoip.asn_database")
        );
    }
}

#[tokio::test]
async fn a_ban_of_an_operator_never_stops_holding_unnoticed() {
    let redis = Redis::start("").await;
    let with_database = launch().redis(&redis.url()).settings(&format!("{PROXY}{ASN_DATABASE}"));
    write_asn_database(&with_database, &[PROVIDER]);
    let without = launch().redis(&redis.url());
    let (muster, mut blind) = tokio::join!(with_database.start(), without.start());
    let unknown = admin(&muster, "POST", "bans", json!({"target": "AS1", "reason": ""})).await;
    assert!(unknown.refused(400, "invalid").contains("AS1 has no address in geoip.asn_database"));
    ban(&muster, "AS64500").await;

    blind.process.until_logged("bans of network operators do not hold on this front end").await;
    assert_eq!(
        [
            muster.metric("muster_bans_unenforced").await,
            blind.metric("muster_bans_unenforced").await
        ],
        [0.0, 1.0]
    );
    assert!(command(&blind, &["status"]).contains("DO NOT HOLD on this front end: 1."));
    assert!(
        run(&without, &[])
            .unwrap_err()
            .contains("geoip.asn_database: must be set while a network operator is banned")
    );

    assert!(!reload(&muster, PROXY).await);
    register_proxied(&muster, "100.64.0.1", &json!({})).await.refused(403, "banned");
    // A newer database gives the operator other addresses, and the servers there are unlisted.
    register_proxied(&muster, "100.96.0.1", &json!({})).await.expect(201);
    write_asn_database(&with_database, &[(HOMES.0, 64500)]);
    assert!(reload(&muster, &format!("{PROXY}{ASN_DATABASE}")).await);
    eventually("it is unlisted", async || muster.list("game").await["total"] == 0).await;
    write_asn_database(&with_database, &[HOMES]);
    assert!(reload(&muster, &format!("{PROXY}{ASN_DATABASE}")).await);
    assert_eq!(muster.metric("muster_bans_unenforced").await, 1.0);
}

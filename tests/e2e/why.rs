//! Tests `muster why`, with which any front end can report what all the front ends did with a host.

use std::time::Duration;

use muster_rigs::{Launch, Muster, Redis, eventually, host};
use serde_json::json;

use crate::support::*;

on_both_stores!(it_tells_of_removals, it_names_the_real_cause);

fn why(muster: &Muster, address: &str) -> String {
    run(&muster.launch.clone().env("MUSTER_ADMIN", muster.admin), &["why", address]).unwrap()
}

async fn until_told(muster: &Muster, address: &str, sentence: &str) {
    eventually(sentence, async || why(muster, address).contains(sentence)).await;
}

#[tokio::test]
async fn it_tells_of_another_front_ends_refusals_by_port_and_of_outages() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (refuser, other) = (launch.start().await, launch.start().await);
    register(&refuser, host(1), json!({})).await;
    let caller = refuser.from(host(1)).key(KEY);
    caller.send("PUT", &format!("{LIST}/7778"), "").await.refused(409, "quota_exceeded");
    caller.send("PUT", &format!("{LIST}/7779"), "[1]").await.refused(400, "invalid");

    until_told(&other, "127.1.1.1", "for port 7779 in game was refused").await;
    until_told(&other, "127.1.1.1", "It has 1 server listed").await;
    refuser.stop().await;
    let [listed, refused] = ["127.1.1.1:7777", "127.1.1.1:7778"].map(|it| why(&other, it));
    assert!(
        listed.starts_with("127.1.1.1:7777 is listed.") && !listed.contains("refused"),
        "{listed}"
    );
    assert!(refused.starts_with("127.1.1.1:7778 is not listed."), "{refused}");
    assert!(refused.contains("(quota_exceeded)") && !refused.contains("7779"), "{refused}");

    redis.simulate_outage(Duration::from_secs(90));
    until_told(&other, "127.1.1.1", "No front end could reach the store for 9").await;
    redis.process.signal("STOP");
    until_told(&other, "127.1.1.1", "cannot reach its store").await;
}

async fn it_tells_of_removals(launch: Launch) {
    let muster = launch.settings("games.brief.ttl = \"1s\"").start().await;
    let caller = muster.from(host(1)).key(KEY);
    caller.send("PUT", "/v1/games/brief/servers/1", "").await.expect(201);
    until_told(&muster, "127.1.1.1:1", "for port 1 in brief expired").await;

    register(&muster, host(1), json!({})).await;
    caller.send("DELETE", SERVER, "").await.expect(204);
    until_told(&muster, "127.1.1.1", "was removed by its own server").await;
    register(&muster, host(2), json!({})).await;
    muster
        .admin()
        .send("DELETE", "/admin/v1/games/game/servers/127.1.2.1/7777", "")
        .await
        .expect(204);
    until_told(&muster, "127.1.2.1", "was removed: admin unlisted it").await;
}

#[tokio::test]
async fn redis_keeps_only_a_shards_latest_refusals_and_not_for_ever() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    // All these hosts are in one subnet, so their refusals are stored in one shard.
    for last in 1..=150 {
        let ip = format!("127.9.9.{last}").parse().unwrap();
        muster.from(ip).send("PUT", SERVER, "[]").await.refused(401, "missing_key");
        if last % 50 == 0 {
            eventually("Redis has it", async || {
                let has = |key: &String| redis.query::<Vec<String>>(&["HKEYS", key]);
                redis
                    .keys("*:refusal")
                    .iter()
                    .flat_map(has)
                    .any(|it| it.starts_with(&format!("{ip} ")))
            })
            .await;
        }
    }
    let key = &redis.keys("*:refusal")[0];
    assert_eq!(redis.query::<u32>(&["HLEN", key]), 128);
    assert!(redis.query::<i64>(&["TTL", key]) > 0);
}

async fn it_names_the_real_cause(launch: Launch) {
    let team = "admin.tokens = [{ name = 'Sam', token = 'the-token-of-a-team', role = 'viewer', games = ['game'] }]";
    let muster = launch.settings(&format!("{PROXY}{team}")).start().await;
    register_proxied(&muster, "192.0.2.1", &json!({"map": "rude"})).await.expect(201);
    admin(&muster, "POST", "rules", json!({"word": "rude", "reason": "secret manners"}))
        .await
        .expect(201);
    let told = why(&muster, "192.0.2.1:7777");
    assert!(
        told.contains("was removed: admin refused the word \"rude\", which is in map (rule "),
        "{told}"
    );
    assert!(told.contains("secret manners") && !told.contains("nothing keeps it out"), "{told}");

    // The heartbeat that follows a refused registration does not hide the refusal.
    register_proxied(&muster, "192.0.2.2", &json!({"name": "rude"}))
        .await
        .refused(403, "text_refused");
    proxied(&muster, "192.0.2.2")
        .key(KEY)
        .send("POST", HEARTBEAT, "")
        .await
        .refused(404, "not_registered");
    let report = admin(&muster, "GET", "addresses/192.0.2.2?port=7777", "").await.expect(200);
    assert_eq!(report["last_refusal"]["code"], "text_refused");
    assert!(why(&muster, "192.0.2.2").contains("(text_refused): admin refused the word"));

    for ip in ["192.0.2.3", "192.0.2.4"] {
        register_proxied(&muster, ip, &json!({"identity": IDENTITY})).await.expect(201);
    }
    until_told(&muster, "192.0.2.3", "moved to another address: it is now at 192.0.2.4:7777").await;

    // A token for one game learns nothing of a restriction for every game, not even through the history.
    admin(&muster, "POST", "bans", json!({"target": "192.0.2.4", "reason": "secret reason"}))
        .await
        .expect(201);
    register_proxied(&muster, "192.0.2.4", &json!({})).await.refused(403, "banned");
    assert_eq!(why(&muster, "192.0.2.4").matches("admin banned 192.0.2.4/32 (ban ").count(), 3);
    for ip in ["192.0.2.1", "192.0.2.2", "192.0.2.4"] {
        let told = muster
            .admin()
            .key("the-token-of-a-team")
            .get(&format!("/admin/v1/addresses/{ip}"))
            .await
            .text();
        assert!(
            told.contains("for every game refused it")
                && !told.contains("secret")
                && !told.contains("admin"),
            "{told}"
        );
    }
}

#[tokio::test]
async fn it_uses_the_settings_of_the_game() {
    let settings = "allowed_games = ['game', 'closed']\ngames.game.servers_per_ip = 4\n\
        games.closed = { publishers_only = true, publishers = [{ name = 'a', token = 'the-token-of-the-studio' }] }";
    let muster = launch().settings(settings).start().await;
    for port in 1..=3 {
        muster.from(host(1)).key(KEY).send("PUT", &format!("{LIST}/{port}"), "").await.expect(201);
    }
    let report = admin(&muster, "GET", "addresses/127.1.1.1", "").await.expect(200);
    assert_eq!([&report["used"]["servers_per_ip"], &report["quotas"]["servers_per_ip"]], [3, 4]);
    assert!(!report["summary"].to_string().contains("The setting"));

    for (arguments, settings) in [
        (&[][..], [true, true]),
        (&["--game", "other"], [true, false]),
        (&["--game", "closed"], [false, true]),
        (&["--game", "game"], [false, false]),
    ] {
        let told = command(&muster, &[&["why", "127.1.2.1"], arguments].concat());
        assert_eq!(
            ["allowed_games", "publishers_only"]
                .map(|it| told.contains(&format!("The setting {it}"))),
            settings,
            "{told}"
        );
        assert_eq!(told.contains("nothing keeps it out"), settings == [false; 2], "{told}");
    }
}

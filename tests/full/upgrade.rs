//! The last release, built from its commit, before and beside this one.

use std::time::Duration;

use muster_rigs::release::{self, Sample};
use muster_rigs::{
    Launch, Muster, Process, RedFaction, Redis, Reply, Udp, eventually, host, within,
};
use serde_json::{Value, json};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn as_released(launch: &Launch) -> Launch {
    let binary =
        std::env::var("RELEASED_MUSTER").expect("the binary that `tests/run --full` builds");
    launch.clone().binary(binary)
}

#[tokio::test]
async fn a_data_directory_is_taken_over_whole() {
    let launch = launch().settings(&release::settings(1));
    let old = as_released(&launch).start().await;
    let sample = Sample::make(&old, 1).await;
    old.stop().await;
    sample.assert_kept(&launch.start().await).await;
}

#[tokio::test]
async fn each_release_serves_what_the_other_has_stored_in_redis() {
    for new_one_writes in [false, true] {
        let redis = Redis::start("").await;
        let launch = launch().settings(&release::settings(1)).redis(&redis.url());
        let mut pair = [as_released(&launch).start().await, launch.start().await];
        pair.rotate_left(new_one_writes.into());
        let [writer, reader] = pair;
        let sample = Sample::make(&writer, 1).await;
        eventually("the other has it all", async || {
            reader.metric("muster_servers{").await == writer.metric("muster_servers{").await
        })
        .await;
        sample.assert_kept(&reader).await;
        writer.stop().await;
        sample.assert_kept(&reader).await;
    }
}

#[tokio::test]
async fn servers_and_bans_cross_a_mixed_fleet_both_ways() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings("games.redfaction.ttl = \"1s\"");
    let (old, new) = (as_released(&launch).start().await, launch.start().await);
    cross(&old, &new, 1).await;
    cross(&new, &old, 2).await;
    eventually("they agree", async || export(&old).await == export(&new).await).await;
    assert_eq!(export(&new).await["audit"].as_array().unwrap().len(), 4);
}

async fn change(muster: &Muster, method: &str, path: &str, body: impl ToString) -> Reply {
    muster.admin().send(method, &format!("/admin/v1/{path}"), body).await
}

async fn export(muster: &Muster) -> Value {
    change(muster, "GET", "export", "").await.expect(200)
}

#[tokio::test]
async fn every_kind_of_removal_and_an_import_cross_a_mixed_fleet_both_ways() {
    for new_one_adds in [false, true] {
        let redis = Redis::start("").await;
        let launch = launch().redis(&redis.url());
        let mut pair = [as_released(&launch).start().await, launch.start().await];
        pair.rotate_left(new_one_adds.into());
        let [adder, remover] = &pair;
        let both_have = async |count: usize| {
            for muster in &pair {
                let export = export(muster).await;
                let lengths =
                    ["bans", "rules", "blocklists"].map(|it| export[it].as_array().unwrap().len());
                assert_eq!((lengths, &export["paused"]), ([count; 3], &json!(count > 0)));
            }
        };
        change(adder, "POST", "bans", json!({"target": host(1), "reason": ""})).await.expect(201);
        change(adder, "POST", "rules", json!({"word": "tart", "reason": ""})).await.expect(201);
        change(remover, "PUT", "blocklists/drop", host(2)).await.expect(200);
        change(adder, "PUT", "blocklists/drop", host(3)).await.expect(200);
        change(adder, "PUT", "pause", json!({"paused": true})).await.expect(200);
        assert_eq!(change(remover, "GET", "blocklists/drop", "").await.text(), "127.1.3.1/32\n");
        let backup = export(adder).await;
        for _ in 0..2 {
            both_have(1).await;
            let now = export(remover).await;
            for kind in ["bans", "rules"] {
                let path = format!("{kind}/{}", now[kind][0]["id"].as_str().unwrap());
                change(remover, "DELETE", &path, "").await.expect(204);
            }
            change(remover, "DELETE", "blocklists/drop", "").await.expect(204);
            change(remover, "PUT", "pause", json!({"paused": false})).await.expect(200);
            both_have(0).await;
            change(adder, "POST", "import", &backup).await.expect(200);
        }
    }
}

#[tokio::test]
async fn the_format_rises_only_when_the_last_old_front_end_has_gone() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let format = || redis.query::<u32>(&["HGET", &redis.keys("*:control")[0], "format"]);
    let (new, away) = (launch.start().await, launch.start().await);
    let old = as_released(&launch).start().await;
    eventually("all are known", async || {
        change(&new, "GET", "stats", "").await.json()["frontends"][2].is_object()
    })
    .await;
    let narrow = json!({"target": host(9), "reason": "", "game": "frost"});
    let refusal = change(&new, "POST", "bans", &narrow).await.refused(503, "store_unavailable");
    assert!(refusal.contains("older release"), "{refusal}");
    let ban =
        async |n| change(&new, "POST", "bans", json!({"target": host(n), "reason": ""})).await;
    let lifted = format!("bans/{}", ban(1).await.expect(201)["id"].as_str().unwrap());

    // An empty Redis has forgotten who is running.
    redis.run(&["FLUSHALL"]);
    eventually("a change goes through", async || ban(2).await.status == 201).await;
    eventually("both are in force", async || export(&old).await["bans"][1].is_object()).await;
    assert_eq!(format(), 1);

    // One front end sleeps through a lift in format 1, and the rise.
    export(&away).await;
    away.process.signal("STOP");
    change(&old, "DELETE", &lifted, "").await.expect(204);
    old.stop().await;
    new.stop().await;
    let new = launch.start().await;
    eventually("it is taken", async || change(&new, "POST", "bans", &narrow).await.status == 201)
        .await;
    assert_eq!(format(), 2);
    let expected = export(&new).await;
    away.process.signal("CONT");
    eventually("it has caught up", async || export(&away).await == expected).await;
    assert_eq!(export(&new).await, expected);

    let mut late = Process::spawn(&mut as_released(&launch).command());
    assert!(!late.wait().await.success() && late.log().contains("format 2, from a newer release"));
}

#[tokio::test]
async fn no_old_front_end_ever_meets_a_record_that_it_would_damage() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let old = as_released(&launch).start().await;
    let publisher = format!("games.game.publishers = [{{ name = 'official', token = '{KEY}' }}]");
    let new = launch.clone().settings(&publisher).start().await;
    let server = new.from(host(1)).key(KEY);
    server.send("PUT", SERVER, json!({"bots": 0, "tags": [], "description": ""})).await.expect(201);
    for (method, field, value) in [
        ("PUT", "identity", json!(IDENTITY)),
        ("PUT", "mods", json!(["base"])),
        ("PATCH", "tags", json!(["pvp"])),
        ("PATCH", "bots", json!(1)),
    ] {
        let refusal = server
            .send(method, SERVER, json!({field: value}))
            .await
            .refused(503, "store_unavailable");
        assert!(refusal.starts_with(field) && refusal.contains("older release"), "{refusal}");
    }
    server
        .header("muster-publisher", KEY)
        .send("PUT", SERVER, "")
        .await
        .refused(503, "store_unavailable");

    // The new `muster announce` does without its identity.
    for (n, muster) in [(2, &old), (3, &new)] {
        let arguments =
            format!("announce game --port 1 --source {} --url {}", host(n), muster.url());
        Process::spawn(launch.command().args(arguments.split(' '))).until_logged("listed as").await;
    }
    eventually("they agree", async || old.list("game").await == new.list("game").await).await;

    old.stop().await;
    let fields = json!({"identity": IDENTITY, "mods": ["base"]});
    eventually("it is taken", async || {
        new.from(muster_rigs::LOCALHOST).key(KEY).send("PUT", SERVER, &fields).await.status == 201
    })
    .await;
    let mut late = Process::spawn(&mut as_released(&launch.settings("")).command());
    assert!(!late.wait().await.success() && late.log().contains("format 2, from a newer release"));
    assert_eq!(
        look_up(&new, "127.0.0.1:7777").await.expect(200)["server"]["mods"],
        json!(["base"])
    );
}

/// A server's whole life, with each step made through `near` and seen through `far`.
async fn cross(near: &Muster, far: &Muster, n: u32) {
    let ticket = register(near, host(n), json!({"map": "first"})).await.bytes_of("ping");
    assert_eq!(Udp::new(host(n), far.udp).await.ask(&ticket).await, LISTED);
    near.from(host(n)).key(KEY).send("PATCH", SERVER, json!({"map": "next"})).await.expect(200);
    within(SECOND, "the change is listed", async || {
        far.list("game").await["servers"][0]["map"] == "next"
    })
    .await;

    RedFaction::server(host(n), near.udp).await;
    for total in [1, 0] {
        eventually("it comes and expires", async || far.list("redfaction").await["total"] == total)
            .await;
    }

    let status = async || far.from(host(n)).get(LIST).await.status;
    let ban = json!({"target": host(n), "reason": "fakes"});
    let ban = near.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    within(SECOND, "the ban holds", async || {
        far.list("game").await["total"] == 0 && status().await == 403
    })
    .await;
    let path = format!("/admin/v1/bans/{}", ban["id"].as_str().unwrap());
    near.admin().send("DELETE", &path, "").await.expect(204);
    within(SECOND, "the ban is lifted", async || status().await == 200).await;
}

#[tokio::test]
async fn a_quake_server_with_bots_stays_listed_in_a_mixed_fleet() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (old, new) = (as_released(&launch).start().await, launch.start().await);
    muster_rigs::Quake3::server(host(1), new.udp, "QuakeArena-1", r"\clients\4\bots\3").await;
    eventually("it is listed", async || {
        old.list("Quake3Arena").await["servers"][0]["players"] == 4
    })
    .await;
}

#[tokio::test]
async fn luanti_waits_for_the_end_of_an_upgrade() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let _old = as_released(&launch).start().await;
    let new = launch.clone().settings(LUANTI).start().await;
    let refusal = announce_luanti(&new.from(host(1)), json!({"action": "start", "port": 1})).await;
    assert!(refusal.status == 503 && refusal.text().contains("finish the upgrade"), "{refusal:?}");
}

//! Tests what the embedded store saves while it runs, and what is lost in a crash.

use std::fs::File;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use muster_rigs::{LOCALHOST, Launch, Muster, Udp, eventually, host, throughout, within};
use serde_json::json;

use crate::every_protocol::EveryProtocol;
use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn has_saved(launch: &Launch, text: &str) -> bool {
    // In an unoptimized build, `contains` takes so long over megabytes that it would use up the time limit of
    // `until_saved`. The search for one character is compiled into the standard library, and is fast.
    let (saved, first) = (saved_bytes(launch), text.chars().next().unwrap());
    let saved = String::from_utf8_lossy(&saved);
    saved.match_indices(first).any(|(at, _)| saved[at..].starts_with(text))
}

/// Waits until every change made before this call is on disk. It makes two changes in a row and waits for
/// each to be saved, because only the second is sure to be in a batch that began after the call.
async fn until_saved(muster: &Muster) {
    until_saved_within(SECOND, muster).await;
}

async fn until_saved_within(limit: Duration, muster: &Muster) {
    for _ in 0..2 {
        let name = format!("mark {}", fastrand::u64(..));
        let writer = muster.from(LOCALHOST).key(KEY);
        assert!(
            writer.send("PUT", "/v1/games/marks/servers/1", json!({"name": name})).await.status
                < 300
        );
        within(limit, "it is saved", async || has_saved(&muster.launch, &name)).await;
    }
}

async fn crash(mut muster: Muster) -> Muster {
    muster.process.kill();
    muster.launch.start().await
}

#[tokio::test]
async fn servers_of_every_protocol_outlast_crashes_with_their_keys_codes_and_large_fields() {
    let mut muster = launch().settings(LUANTI).start().await;
    let servers = EveryProtocol::register(&muster).await;
    until_saved(&muster).await;
    for _ in 0..3 {
        muster = crash(muster).await;
        servers.assert_kept(&muster).await;
    }
}

#[tokio::test]
async fn a_change_keeps_the_large_fields_that_it_does_not_name_and_does_not_save_them_again() {
    let muster = launch().start().await;
    let description = "d".repeat(2000);
    register(&muster, host(1), json!({"description": description, "mods": ["old"]})).await;
    until_saved(&muster).await;
    let change = json!({"players": 3, "mods": ["new"]});
    muster.from(host(1)).key(KEY).send("PATCH", SERVER, change).await.expect(200);
    until_saved(&muster).await;
    assert!(saved_bytes(&muster.launch).len() < 2 * description.len());

    let muster = crash(muster).await;
    let server = look_up(&muster, &format!("{}:7777", host(1))).await.expect(200)["server"].take();
    let kept = ["description", "players", "mods"].map(|field| &server[field]);
    assert_eq!(kept, [&json!(description), &json!(3), &json!(["new"])]);
}

#[tokio::test]
async fn what_was_unlisted_expired_or_banned_stays_so() {
    let muster = launch().settings("games.brief.ttl = '1s'").start().await;
    muster.from(host(1)).key(KEY).send("PUT", "/v1/games/brief/servers/1", "").await.expect(201);
    for n in 1..=3 {
        register(&muster, host(n), json!({})).await;
    }
    until_saved(&muster).await;
    muster.from(host(1)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
    eventually("it expires", async || muster.list("brief").await["total"] == 0).await;
    until_saved(&muster).await;
    // The crash comes before the banned server's removal is saved, so the restart must apply the ban to it.
    ban(&muster, host(2)).await;

    let muster = crash(muster).await;
    assert_eq!(muster.listed("game").await, [format!("{}:7777", host(3))]);
    assert_eq!(muster.list("brief").await["total"], 0);
}

#[tokio::test]
async fn after_a_restart_a_server_has_one_ttl_in_which_to_be_heard() {
    let muster = launch().settings("games.game.ttl = '1h'").start().await;
    register(&muster, host(1), json!({})).await;
    until_saved(&muster).await;
    let muster = crash(muster).await;
    let rival = muster.from(host(1)).key(OTHER_KEY).send("PUT", SERVER, "").await;
    assert!((3570..=3600).contains(&rival.header("retry-after").parse::<u32>().unwrap()));
}

#[tokio::test]
async fn pings_and_writes_that_change_nothing_save_nothing() {
    let muster = launch().start().await;
    let ticket = register(&muster, LOCALHOST, json!({"name": "Same"})).await.bytes_of("ping");
    eventually("it is saved", async || has_saved(&muster.launch, "Same")).await;
    let (before, udp) = (saved_bytes(&muster.launch), Udp::new(LOCALHOST, muster.udp).await);
    let server = muster.from(LOCALHOST).key(KEY);
    throughout(SECOND, async || {
        assert_eq!(udp.ask(&ticket).await, LISTED);
        server.send("POST", HEARTBEAT, "").await.expect(200);
        server.send("PUT", SERVER, json!({"name": "Same"})).await.expect(200);
    })
    .await;
    assert!(saved_bytes(&muster.launch) == before);
}

#[tokio::test]
async fn the_files_do_not_grow_with_churn_and_shrink_when_servers_leave() {
    const SERVERS: u16 = 20;
    const MODS_BYTES: usize = 50_000;
    let muster = launch().settings("limits.servers_per_ip = 20").start().await;
    let server = muster.from(LOCALHOST).key(KEY);
    let is_below = async |most: usize| saved_bytes(&muster.launch).len() < most;
    for round in 0..6 {
        let mods: Vec<_> = (0..1000).map(|n| format!("{round}{n:048}")).collect();
        let put = async |port| {
            assert!(
                server.send("PUT", &format!("{LIST}/{port}"), json!({"mods": mods})).await.status
                    < 300
            );
        };
        stream::iter(1..=SERVERS).for_each(put).await;
        // An unoptimized build on a busy machine may need over a second to write and search a megabyte.
        until_saved_within(30 * SECOND, &muster).await;
    }
    eventually("half is live", async || {
        is_below(usize::from(SERVERS) * MODS_BYTES * 21 / 10).await
    })
    .await;
    for port in 2..=SERVERS {
        server.send("DELETE", &format!("{LIST}/{port}"), "").await.expect(204);
    }
    eventually("one server is left", async || is_below(MODS_BYTES + (300 << 10)).await).await;
    until_saved(&muster).await;

    let muster = crash(muster).await;
    assert_eq!(muster.list("game").await["total"], 1);
    assert_eq!(
        look_up(&muster, "127.0.0.1:1").await.json()["server"]["mods"][0],
        format!("5{:048}", 0)
    );
}

#[tokio::test]
async fn a_torn_last_write_costs_only_itself() {
    let mut muster = launch().start().await;
    for (n, name) in [(1, "Whole"), (2, "Torn")] {
        register(&muster, host(n), json!({"name": name})).await;
        eventually("it is saved", async || has_saved(&muster.launch, name)).await;
    }
    muster.process.kill();
    let file = File::options().write(true).open(&log_files(&muster.launch)[0]).unwrap();
    file.set_len(file.metadata().unwrap().len() - 1).unwrap();

    let muster = muster.launch.start().await;
    register(&muster, host(3), json!({})).await;
    until_saved(&muster).await;
    let muster = crash(muster).await;
    assert_eq!(muster.listed("game").await, [1, 3].map(|n| format!("{}:7777", host(n))));
    assert_eq!(muster.metric("muster_faults_total{").await, 0.0);
}

#[tokio::test]
async fn on_a_full_disk_servers_are_listed_and_once_it_has_room_they_are_saved() {
    let muster = with_a_disk_that_can_fill().start().await;
    register(&muster, host(1), json!({"name": "Leaver"})).await;
    until_saved(&muster).await;
    limit_files_to(&muster, "4096");
    muster.from(host(1)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
    for n in 2..10 {
        register(&muster, host(n), distinct_fields(n)).await;
    }
    eventually("it has failed", async || {
        muster.metric("muster_faults_total{kind=\"disk\"}").await > 0.0
    })
    .await;
    assert!(!has_saved(&muster.launch, "Leaver"), "a crash would bring it back");
    register(&muster, host(10), json!({"name": "Last"})).await;
    let before = muster.list("game").await;
    assert_eq!(before["total"], 9);

    limit_files_to(&muster, "unlimited");
    eventually("it saves again", async || has_saved(&muster.launch, "Last")).await;
    until_saved(&muster).await;
    assert_eq!(crash(muster).await.list("game").await, before);
}

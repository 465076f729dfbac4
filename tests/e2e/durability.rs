//! Tests that bans, block lists and word rules survive crashes, restarts and data loss in Redis.

use std::time::Duration;

use futures_util::future::join_all;
use muster_rigs::{LOCALHOST, Muster, Redis, eventually, host, throughout};
use serde_json::{Value, json};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// Bans host 1, bans host 2 and lifts that ban, blocks host 3 in a block list that is large enough to be
/// stored in several chunks, and adds a word rule.
async fn moderate(muster: &Muster) -> Value {
    ban(muster, host(1)).await;
    muster.admin().send("DELETE", &ban(muster, host(2)).await, "").await.expect(204);
    let file: String =
        (0..120_000).map(|n| format!("2001:db8:{:x}:{:x}::/64\n", n >> 8, n & 255)).collect();
    muster
        .admin()
        .send("PUT", "/admin/v1/blocklists/big", format!("{file}{}", host(3)))
        .await
        .expect(200);
    muster
        .admin()
        .send("POST", "/admin/v1/rules", json!({"word": "tart", "reason": ""}))
        .await
        .expect(201);
    export(muster).await
}

async fn assert_enforced(muster: &Muster) {
    assert_eq!(
        [is_banned(muster, 1).await, is_banned(muster, 2).await, is_banned(muster, 3).await],
        [true, false, true]
    );
    muster
        .from(LOCALHOST)
        .key(KEY)
        .send("PUT", SERVER, json!({"name": "tart"}))
        .await
        .refused(403, "text_refused");
}

#[tokio::test]
async fn everything_survives_a_kill_and_moves_from_the_embedded_store_to_redis() {
    let mut muster = launch().start().await;
    let before = moderate(&muster).await;
    assert_eq!(before["audit"].as_array().unwrap().len(), 5);
    muster.process.kill();
    let muster = muster.launch.start().await;
    assert_enforced(&muster).await;
    assert!(export(&muster).await == before);

    let redis = Redis::start("").await;
    let moved = launch().redis(&redis.url()).start().await;
    for _ in 0..2 {
        moved.admin().send("POST", "/admin/v1/import", &before).await.expect(200);
    }
    assert_enforced(&moved).await;
    let mut after = export(&moved).await;
    assert!(
        after["audit"]
            .as_array_mut()
            .unwrap()
            .drain(5..)
            .map(|entry| entry["action"].clone())
            .eq(["import"; 2])
    );
    assert!(after == before);
}

#[tokio::test]
async fn an_import_keeps_the_pause_and_a_newer_block_list() {
    let muster = launch().start().await;
    let admin = muster.admin();
    admin.send("PUT", "/admin/v1/blocklists/drop", host(1)).await.expect(200);
    let old = export(&muster).await;
    admin.send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    eventually("the list is newer", async || {
        let list = admin.send("PUT", "/admin/v1/blocklists/drop", host(2)).await.expect(200);
        list["updated_at"] != old["blocklists"][0]["updated_at"]
    })
    .await;

    admin.send("POST", "/admin/v1/import", &old).await.expect(200);
    assert_eq!((is_banned(&muster, 1).await, is_banned(&muster, 2).await), (false, true));
    assert_eq!(export(&muster).await["paused"], true);
}

#[tokio::test]
async fn everything_survives_a_restart_of_redis_with_its_append_only_file() {
    let mut redis = Redis::start("appendonly yes").await;
    let launch = launch().redis(&redis.url());
    let before = moderate(&launch.start().await).await;
    redis.restart().await;
    let muster = launch.start().await;
    assert_enforced(&muster).await;
    assert!(export(&muster).await == before);
}

#[tokio::test]
async fn front_ends_restore_an_empty_redis_and_a_lifted_ban_stays_lifted() {
    let mut redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let behind = launch.start().await;
    let current = launch.start().await;
    let lifted_later = ban(&current, host(2)).await;
    eventually("both know of it", async || is_banned(&behind, 2).await).await;
    behind.process.signal("STOP");
    current.admin().send("DELETE", &lifted_later, "").await.expect(204);
    let before = moderate(&current).await;

    redis.process.kill();
    throughout(SECOND / 2, async || assert_enforced(&current).await).await;
    // `behind` missed the lifting of the ban. Pause `current`, so that `behind` refills the empty Redis
    // first.
    current.process.signal("STOP");
    redis.restart().await;
    behind.process.signal("CONT");
    eventually("it has restored what it knows", async || {
        behind.process.log().contains("put them back")
    })
    .await;
    current.process.signal("CONT");

    eventually("the later state wins", async || !is_banned(&behind, 2).await).await;
    for muster in [&behind, &current, &launch.start().await] {
        assert_enforced(muster).await;
        assert!(export(muster).await == before);
    }
}

#[tokio::test]
async fn bans_made_on_both_sides_of_a_loss_are_joined() {
    // `away` has more changes than `newcomer` in the first round, and fewer in the second.
    for later_bans in [1, 8] {
        let redis = Redis::start("").await;
        let launch = launch().redis(&redis.url());
        let away = launch.start().await;
        moderate(&away).await;
        away.process.signal("STOP");
        redis.run(&["FLUSHALL"]);
        let newcomer = launch.start().await;
        for n in 0..later_bans {
            ban(&newcomer, host(10 + n)).await;
        }
        away.process.signal("CONT");

        eventually("each has the other's", async || {
            is_banned(&away, 10).await && is_banned(&newcomer, 1).await
        })
        .await;
        assert_enforced(&newcomer).await;
        assert_eq!(export(&away).await["audit"].as_array().unwrap().len() as u32, 5 + later_bans);
    }
}

#[tokio::test]
async fn an_evicted_part_of_the_bans_is_put_back_for_good() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let running = launch.start().await;
    let before = moderate(&running).await;
    let evicted = &redis.keys("*:attachment:*")[0];
    redis.run(&["DEL", evicted]);
    eventually("it is back with no expiry", async || redis.query::<i64>(&["TTL", evicted]) == -1)
        .await;
    assert!(export(&launch.start().await).await == before);
}

#[tokio::test]
async fn a_banned_server_that_an_old_snapshot_brings_back_is_never_listed() {
    let mut redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    register(&muster, host(1), json!({})).await;
    redis.run(&["SAVE"]);
    ban(&muster, format!("{}:7777", host(1))).await;
    // Wait until the rescans that follow every ban are over, so that they cannot be what removes the server.
    throughout(2 * SECOND, async || assert_eq!(muster.list("game").await["total"], 0)).await;

    redis.process.kill();
    redis.restart().await;
    eventually("Redis has lost it again", async || {
        assert_eq!(muster.list("game").await["total"], 0);
        redis.keys("*:s:*").is_empty()
    })
    .await;
}

#[tokio::test]
async fn merging_diverged_copies_keeps_an_import_of_old_bans_and_the_lifts_of_both_sides() {
    let elsewhere = launch().date_off_by("-30d").start().await;
    ban(&elsewhere, host(5)).await;
    let mut redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let away = launch.start().await;
    let lifts = [ban(&away, host(1)).await, ban(&away, host(2)).await];
    ban(&away, host(3)).await;
    redis.run(&["SAVE"]);
    away.admin().send("DELETE", &lifts[0], "").await.expect(204);
    away.admin().send("POST", "/admin/v1/import", export(&elsewhere).await).await.expect(200);
    away.process.signal("STOP");

    redis.process.kill();
    redis.restart().await;
    let newcomer = launch.start().await;
    assert!(is_banned(&newcomer, 1).await);
    newcomer.admin().send("DELETE", &lifts[1], "").await.expect(204);
    for n in 10..15 {
        ban(&newcomer, host(n)).await;
    }
    away.process.signal("CONT");

    eventually("they agree", async || export(&away).await == export(&newcomer).await).await;
    for muster in [&away, &newcomer, &launch.start().await] {
        let banned = join_all([1, 2, 3, 5, 10].map(|n| is_banned(muster, n))).await;
        assert_eq!(banned, [false, false, true, true, true]);
    }
}

#[tokio::test]
async fn a_front_end_that_has_fallen_behind_the_log_catches_up_and_evicted_items_are_put_back() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (running, asleep) = (launch.start().await, launch.start().await);
    let lifted = ban(&running, host(1)).await;
    export(&asleep).await;
    asleep.process.signal("STOP");
    running.admin().send("DELETE", &lifted, "").await.expect(204);
    ban(&running, host(2)).await;
    redis.run(&["XTRIM", &redis.keys("*:log")[0], "MAXLEN", "1"]);
    asleep.process.signal("CONT");
    let before = export(&running).await;
    eventually("it catches up", async || export(&asleep).await == before).await;

    redis.run(&["DEL", &redis.keys("*:moderation")[0]]);
    eventually("a new front end has it all", async || {
        export(&launch.start().await).await == before
    })
    .await;
}

#[tokio::test]
async fn ended_bans_are_deleted_from_the_store() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let muster = launch.start().await;
    let lifted = ban(&muster, host(1)).await;
    muster.admin().send("DELETE", &lifted, "").await.expect(204);
    let items = &redis.keys("*:moderation")[0];
    let past = "2020-01-01T00:00:00Z";
    let ended = json!({"ban": {
        "id": "ID", "target": host(3), "reason": "", "author": "", "created_at": past, "expires_at": past,
    }});
    let add = "for n = 1, 5000 do
        local id = string.format('%016x', n)
        redis.call('HSET', KEYS[1], id, (string.gsub(ARGV[1], 'ID', id)))
    end";
    redis.run(&["EVAL", add, "1", items, &ended.to_string()]);
    ban(&muster, host(2)).await;

    // Six fields remain: the lifted ban's removal, the new ban, three audit entries, and the hash's marker.
    eventually("they have gone", async || redis.query::<u32>(&["HLEN", items]) == 6).await;
    assert_eq!(export(&launch.start().await).await, export(&muster).await);
}

#[tokio::test]
async fn of_block_lists_that_are_uploaded_at_once_through_several_front_ends_one_holds() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let fleet = [launch.start().await, launch.start().await];
    for _ in 0..10 {
        let upload = async |n: u32| {
            let admin = fleet[n as usize % 2].admin();
            admin.send("PUT", "/admin/v1/blocklists/drop", host(n)).await.expect(200);
        };
        join_all((0..4).map(upload)).await;
        assert_eq!(
            export(&fleet[0]).await["blocklists"][0]["networks"].as_array().unwrap().len(),
            1
        );
    }
}

#[tokio::test]
async fn a_change_that_cannot_be_read_stops_changes_and_starts_but_not_bans_or_exports() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let muster = launch.start().await;
    let before = moderate(&muster).await;
    redis.run(&["XADD", &redis.keys("*:log")[0], "*", "0123456789abcdef", "{"]);
    redis.run(&["HSET", &redis.keys("*:moderation")[0], "0123456789abcdef", "{"]);

    let ban = json!({"target": host(9), "reason": ""});
    muster.admin().send("POST", "/admin/v1/bans", ban).await.refused(500, "internal");
    assert_enforced(&muster).await;
    assert!(export(&muster).await == before);
    assert!(run(&launch, &[]).unwrap_err().contains("cannot start without the bans"));
}

//! Tests undoing an admin's change, and the other guards against changing more than was meant.

use std::time::Duration;

use muster_rigs::{Launch, Muster, Redis, Reply, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

const TOKENS: &str = r#"admin.tokens = [
    { name = "Morgan", token = "the-token-of-a-moderator", role = "moderator" },
    { name = "Sam", token = "the-token-of-a-team", role = "moderator", games = ["game"], max_hits = 1 },
]"#;

on_both_stores!(an_undo_never_overwrites_a_later_change_to_a_block_list_or_the_pause);

/// Makes a change, and returns its id.
async fn change(muster: &Muster, method: &str, path: &str, body: impl ToString) -> String {
    admin(muster, method, path, body).await.header("muster-change").into()
}

async fn undo(muster: &Muster, change: &str) -> Reply {
    admin(muster, "POST", &format!("audit/{change}/undo"), "").await
}

async fn total(muster: &Muster, collection: &str) -> Value {
    admin(muster, "GET", collection, "").await.expect(200)["total"].take()
}

#[tokio::test]
async fn many_targets_are_one_change_which_any_front_end_undoes_once() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings(TOKENS);
    let muster = launch.start().await;
    for n in 1..=3 {
        register(&muster, host(n), json!({})).await;
    }
    let targets = [1, 2, 2, 7].map(|n| format!("{}:7777", host(n)));
    let made = admin(&muster, "POST", "bans", json!({"targets": targets, "reason": "fakes"}))
        .await
        .expect(201);
    assert_eq!((made["bans"].as_array().unwrap().len(), &made["hits"]["total"]), (3, &json!(2)));
    let audit = admin(&muster, "GET", "audit", "").await.expect(200);
    assert_eq!(
        (&audit["total"], &audit["audit"][0]["id"], &audit["audit"][0]["undoable"]),
        (&json!(1), &made["change"], &json!(true))
    );

    let (later, id) = (launch.start().await, made["change"].as_str().unwrap());
    let undo_as = async |token| {
        later.admin().key(token).send("POST", &format!("/admin/v1/audit/{id}/undo"), "").await
    };
    undo_as("the-token-of-a-team").await.refused(403, "forbidden");
    assert_eq!(undo_as("the-token-of-a-moderator").await.expect(200)["was_already_undone"], false);
    assert!(
        command(&muster, &["undo", id])
            .starts_with("This had already been undone: ban.add 3 targets")
    );
    assert_eq!((total(&muster, "bans").await, total(&muster, "audit").await), (json!(0), json!(2)));
    register(&muster, host(1), json!({})).await;

    let audit = admin(&muster, "GET", "audit", "").await.expect(200)["audit"].take();
    assert_eq!((&audit[0]["author"], &audit[1]["undoable"]), (&json!("Morgan"), &Value::Null));
    undo(&muster, audit[0]["id"].as_str().unwrap()).await.refused(409, "cannot_undo");
    undo(&muster, "0000000000000000").await.refused(404, "not_found");
}

async fn an_undo_never_overwrites_a_later_change_to_a_block_list_or_the_pause(launch: Launch) {
    let muster = launch.settings(TOKENS).start().await;
    let networks = async || admin(&muster, "GET", "blocklists/spam", "").await.text();
    let put = async |file| change(&muster, "PUT", "blocklists/spam", file).await;
    let first = put("192.0.2.0/24").await;
    let replaced = put("198.51.100.0/24").await;
    undo(&muster, &first).await.refused(409, "cannot_undo");
    let by_moderator = muster.admin().key("the-token-of-a-moderator");
    by_moderator
        .send("POST", &format!("/admin/v1/audit/{replaced}/undo"), "")
        .await
        .refused(403, "forbidden");
    undo(&muster, &replaced).await.expect(200);
    assert_eq!(networks().await, "192.0.2.0/24\n");

    undo(&muster, &change(&muster, "DELETE", "blocklists/spam", "").await).await.expect(200);
    assert_eq!(networks().await, "192.0.2.0/24\n");
    let removed = change(&muster, "DELETE", "blocklists/spam", "").await;
    let newer = put("203.0.113.0/24").await;
    assert!(
        undo(&muster, &removed).await.refused(409, "cannot_undo").contains("has taken its place")
    );
    assert_eq!(networks().await, "203.0.113.0/24\n");
    undo(&muster, &newer).await.expect(200);
    assert_eq!(total(&muster, "blocklists").await, 0);

    let set_paused =
        async |paused| change(&muster, "PUT", "pause", json!({"paused": paused})).await;
    let is_paused = async || admin(&muster, "GET", "stats", "").await.expect(200)["paused"] == true;
    let old = [set_paused(true).await, set_paused(false).await];
    let latest = set_paused(true).await;
    for change in old {
        assert!(
            undo(&muster, &change)
                .await
                .refused(409, "cannot_undo")
                .contains("admin has changed it since")
        );
    }
    assert!(is_paused().await);
    undo(&muster, &latest).await.expect(200);
    assert!(!is_paused().await);
    set_paused(true).await;
    undo(&muster, &set_paused(false).await).await.expect(200);
    assert!(is_paused().await);
}

#[tokio::test]
async fn a_lifted_ban_comes_back_as_it_was_unless_it_has_ended_or_would_hit_too_many() {
    let launch = launch().settings(TOKENS).date_off_by("+0");
    let muster = launch.start().await;
    let add_and_lift = async |ban: Value| {
        let ban = admin(&muster, "POST", "bans", ban).await.expect(201);
        (change(&muster, "DELETE", &format!("bans/{}", ban["id"].as_str().unwrap()), "").await, ban)
    };
    let (lift, ban) = add_and_lift(
        json!({"target": "127.1.0.0/22", "reason": "spam", "game": "game", "duration": "7d"}),
    )
    .await;
    let (brief, _) = add_and_lift(json!({"target": host(9), "reason": "", "duration": "1h"})).await;
    for n in [1, 2, 9] {
        register(&muster, host(n), json!({})).await;
    }
    let by_team = muster
        .admin()
        .key("the-token-of-a-team")
        .send("POST", &format!("/admin/v1/audit/{lift}/undo"), "")
        .await;
    assert!(by_team.refused(403, "forbidden").contains("max_hits"));
    assert_eq!(undo(&muster, &lift).await.expect(200)["hits"]["total"], 2);
    let restored = admin(&muster, "GET", "bans", "").await.expect(200)["bans"][0].take();
    assert!(
        ["target", "reason", "author", "game", "created_at", "expires_at"]
            .iter()
            .all(|it| restored[it] == ban[it])
    );

    launch.date_off_by("+2h");
    eventually("the date has moved", async || total(&muster, "servers?min_age=1h").await == 1)
        .await;
    assert!(undo(&muster, &brief).await.refused(409, "cannot_undo").contains("would have ended"));
    assert_eq!(muster.list("game").await["total"], 1);
}

#[tokio::test]
async fn a_removed_block_list_leaves_redis_and_only_a_front_end_that_had_it_can_restore_it() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let muster = launch.start().await;
    change(&muster, "PUT", "blocklists/spam", "192.0.2.0/24").await;
    let removed = change(&muster, "DELETE", "blocklists/spam", "").await;
    for key in redis.keys("*:attachment:*") {
        let left = Duration::from_secs(redis.query::<i64>(&["TTL", &key]).try_into().unwrap());
        assert!(left <= Duration::from_secs(10));
        redis.run(&["DEL", &key]);
    }
    let later = launch.start().await;
    assert!(
        undo(&later, &removed)
            .await
            .refused(409, "cannot_undo")
            .contains("no longer has the old networks")
    );
    undo(&muster, &removed).await.expect(200);
    assert_eq!(admin(&later, "GET", "blocklists/spam", "").await.text(), "192.0.2.0/24\n");
}

#[tokio::test]
async fn a_change_that_would_now_hit_more_than_its_preview_is_refused() {
    let muster = launch().start().await;
    for n in [1, 2] {
        register(&muster, host(n), json!({"name": "rude"})).await;
    }
    for (method, path, body) in [
        ("POST", "bans", json!({"target": "127.1.0.0/16", "reason": ""}).to_string()),
        ("POST", "rules", json!({"word": "rude", "reason": ""}).to_string()),
        ("PUT", "blocklists/spam", "127.1.0.0/16".into()),
    ] {
        let reply = admin(&muster, method, &format!("{path}?expected_hits=1"), body).await;
        assert!(reply.refused(409, "hits_changed").contains("2 servers, and not 1"));
    }
    assert_eq!(
        (total(&muster, "audit").await, total(&muster, "servers").await),
        (json!(0), json!(2))
    );
    admin(&muster, "POST", "rules?expected_hits=2", json!({"word": "rude", "reason": ""}))
        .await
        .expect(201);
    let mistyped = command(&muster, &["ban", "add", "192.0.2.1", "--game", "gmae", "--dry-run"]);
    assert!(mistyped.contains("warning: no server is listed in the game gmae"), "{mistyped}");
    assert!(
        command(&muster, &["ban", "matching", "--reason", "all"])
            .contains("every server would be banned")
    );
}

#[tokio::test]
async fn a_removal_warns_of_whatever_still_refuses_the_servers() {
    let muster = launch().start().await;
    admin(&muster, "PUT", "blocklists/spam", "192.0.2.0/24").await.expect(200);
    let lifted = muster.admin().send("DELETE", &ban(&muster, "192.0.2.1").await, "").await;
    assert_eq!(lifted.header("muster-remaining-blocklists"), "spam");
    ban(&muster, "192.0.2.1").await;
    assert!(
        command(&muster, &["ban", "lift", "192.0.2.1"])
            .contains("warning: the block list spam still covers it")
    );

    let add_rule = async |word| {
        admin(&muster, "POST", "rules", json!({"word": word, "reason": ""})).await.expect(201)["id"]
            .take()
    };
    let (kept, phrase) = (add_rule("skins").await, add_rule("free skins").await);
    let removed =
        admin(&muster, "DELETE", &format!("rules/{}", phrase.as_str().unwrap()), "").await;
    assert_eq!(removed.header("muster-remaining-rules"), kept);
    undo(&muster, removed.header("muster-change")).await.expect(200);
    assert!(
        command(&muster, &["rule", "remove", "free skins"])
            .contains("warning: there is still a rule for \"skins\"")
    );
}

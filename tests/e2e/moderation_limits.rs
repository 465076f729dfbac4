//! Tests the limits on an admin's requests, what an import refuses, and the options of block lists and of the
//! search for bans. The limits on what is stored have unit tests in `moderation`.

use muster_rigs::{ADMIN_TOKEN, Muster, eventually, host};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// Announces a body of `bytes` without sending it, and returns the start of the reply. `Expect` makes the
/// tracker say whether it would read the body.
async fn offer_body(muster: &Muster, request: &str, bytes: usize) -> String {
    let mut stream = TcpStream::connect(muster.admin).await.unwrap();
    let head = format!(
        "{request} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nExpect: 100-continue\r\n\
         Content-Length: {bytes}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.unwrap();
    String::from_utf8(start.into()).unwrap()
}

#[tokio::test]
async fn a_request_has_limits_on_its_size_its_targets_its_reason_and_its_duration() {
    let muster = launch().start().await;
    for (request, mebibytes) in [
        ("PUT /admin/v1/blocklists/a", 128),
        ("POST /admin/v1/import", 512),
        ("POST /admin/v1/bans", 1),
    ] {
        assert_eq!(offer_body(&muster, request, mebibytes << 20).await, "HTTP/1.1 100");
        assert_eq!(offer_body(&muster, request, (mebibytes << 20) + 1).await, "HTTP/1.1 413");
    }
    let preview = async |ban: Value| admin(&muster, "POST", "bans?dry_run=true", ban).await;
    let targets = |count: u32| json!({"targets": Vec::from_iter((0..count).map(|n| format!("id:{n:032x}"))), "reason": ""});
    assert_eq!(
        preview(targets(10_000)).await.expect(200)["bans"].as_array().unwrap().len(),
        10_000
    );
    for count in [0, 10_001] {
        assert_eq!(
            preview(targets(count)).await.refused(400, "invalid"),
            "targets: must have 1 to 10000 targets"
        );
    }
    preview(json!({"target": "192.0.2.1", "targets": ["192.0.2.2"], "reason": ""}))
        .await
        .refused(400, "invalid");
    preview(json!({"target": "id:123", "reason": ""})).await.refused(400, "invalid");
    for (length, duration, status) in [(500, "36500d", 200), (501, "1d", 400), (1, "36501d", 400)] {
        preview(json!({"target": "192.0.2.1", "reason": "é".repeat(length), "duration": duration}))
            .await
            .expect(status);
    }

    for _ in 0..21 {
        ban(&muster, "192.0.2.0/24").await;
    }
    let repeats = preview(json!({"targets": ["192.0.2.1", "192.0.2.2"], "reason": ""}))
        .await
        .expect(200)["warnings"]
        .take();
    assert_eq!(repeats.as_array().unwrap().len(), 20);
    let lifted = muster.admin().send("DELETE", &ban(&muster, "192.0.2.1").await, "").await;
    assert_eq!(lifted.header("muster-remaining-bans").split(',').count(), 20);
}

#[tokio::test]
async fn an_import_refuses_misspelt_members_and_future_dates_and_counts_what_it_adds() {
    let muster = launch().start().await;
    ban(&muster, "192.0.2.1").await;
    admin(&muster, "POST", "rules", json!({"word": "rude", "reason": ""})).await.expect(201);
    admin(&muster, "PUT", "blocklists/spam?hosting_only=true", "198.51.100.0/24").await.expect(200);
    let backup = export(&muster).await;
    for (list, date) in [
        ("bans", "created_at"),
        ("rules", "created_at"),
        ("blocklists", "updated_at"),
        ("audit", "at"),
    ] {
        for (member, value, error) in [
            ("hosting_onyl", json!(true), "hosting_onyl"),
            (date, json!("2100-01-01T00:00:00Z"), "in the future"),
        ] {
            let mut wrong = backup.clone();
            wrong[list][0][member] = value;
            let detail = admin(&muster, "POST", "import", wrong).await.refused(400, "invalid");
            assert!(detail.starts_with(list) && detail.contains(error), "{detail}");
        }
    }

    let reply = admin(&muster, "POST", "import", &backup).await.expect(200);
    assert_eq!(
        (&reply["bans"], &reply["added"]),
        (&json!(1), &json!({"bans": 0, "rules": 0, "blocklists": 0, "audit": 0}))
    );
    let other = launch().start().await;
    std::fs::write(other.launch.directory().join("backup.json"), backup.to_string()).unwrap();
    assert_eq!(
        command(&other, &["import", "backup.json"]),
        "Added 1 ban, 1 rule, 1 block list and 3 audit entries.\n"
    );
    assert!(
        command(&other, &["import", "backup.json"])
            .starts_with("Added 0 bans, 0 rules, 0 block lists")
    );
    assert_eq!(export(&other).await["blocklists"], backup["blocklists"]);
}

#[tokio::test]
async fn a_block_list_can_stop_only_hosting_and_an_override_exempts_a_network_from_block_lists() {
    let muster = launch()
        .settings("[[limits.overrides]]\nnetwork = '127.1.2.0/24'\nblocklists = false")
        .start()
        .await;
    for n in [1, 2] {
        register(&muster, host(n), json!({})).await;
    }
    for (query, is_hosting_only) in [("?hosting_only=true", true), ("", false)] {
        admin(&muster, "PUT", &format!("blocklists/clouds{query}"), "127.1.0.0/16")
            .await
            .expect(200);
        assert_eq!(muster.listed("game").await, [format!("{}:7777", host(2))]);
        muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.refused(403, "banned");
        muster.from(host(2)).key(KEY).send("PUT", SERVER, "").await.expect(200);
        assert_eq!(
            (is_banned(&muster, 1).await, is_banned(&muster, 2).await),
            (!is_hosting_only, false)
        );
    }
    assert!(command(&muster, &["why", "127.1.2.1"]).contains("exempts it from block lists"));
    ban(&muster, host(2)).await;
    assert!(is_banned(&muster, 2).await);
}

#[tokio::test]
async fn a_search_for_a_target_finds_the_bans_inside_it_and_those_that_cover_it() {
    let muster = launch().start().await;
    let id = "ab".repeat(16);
    let targets = [
        "10.0.0.0/8",
        "10.1.2.3/32",
        "10.1.2.3:1",
        "10.1.2.3:2",
        "10.1.2.30/32",
        "10.2.0.0/16",
        &format!("id:{id}"),
    ];
    for target in targets {
        ban(&muster, target).await;
    }
    for (text, expected) in [
        ("10.1.0.0/16", &[0, 1, 2, 3, 4][..]),
        ("10.1.2.3", &[0, 1, 2, 3]),
        ("10.1.2.3:2", &[0, 1, 3]),
        (&id, &[6]),
        ("10.2", &[5]),
    ] {
        let bans =
            admin(&muster, "GET", &format!("bans?q={text}"), "").await.expect(200)["bans"].take();
        let mut found = Vec::from_iter(
            bans.as_array().unwrap().iter().map(|ban| ban["target"].as_str().unwrap()),
        );
        found.sort_by_key(|found| targets.iter().position(|target| target == found));
        assert_eq!(found, Vec::from_iter(expected.iter().map(|&n| targets[n])), "{text}");
    }
}

#[tokio::test]
async fn an_ip_may_send_20_wrong_tokens_before_it_is_limited() {
    let muster = launch().start().await;
    let guesser = muster.admin().key("not-the-token-of-any-admin");
    for _ in 0..20 {
        guesser.get("/admin/v1/stats").await.refused(403, "wrong_key");
    }
    eventually("it is limited", async || guesser.get("/admin/v1/stats").await.status == 429).await;
}

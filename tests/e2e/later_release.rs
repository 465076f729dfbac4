//! Tests that this release keeps, but ignores, stored data that only a later release understands.

use muster_rigs::{Launch, Redis, Udp, eventually, host};
use serde_json::json;

use crate::support::*;

/// An encoded record field whose tag this release does not know: the tag, a two-byte length, and the value.
const UNKNOWN_FIELD: &[u8] = b"\x3f\0\x05later";
/// The offset of the protocol byte in a record that has key hashes.
const PROTOCOL_AT: usize = 33;

/// Lets `edit` change the only record of a stopped tracker, in either store, and writes the result back.
fn edit_record(launch: &Launch, edit: impl FnOnce(&mut Vec<u8>)) {
    if let Some(url) = launch.variable("MUSTER_REDIS") {
        let redis = &mut redis::Client::open(url).unwrap().get_connection().unwrap();
        let [key]: [String; 1] = redis::cmd("KEYS").arg("*:s:*").query(redis).unwrap();
        let mut record = redis::cmd("GET").arg(&key).query(redis).unwrap();
        edit(&mut record);
        return redis::cmd("SET").arg(key).arg(record).arg("KEEPTTL").exec(redis).unwrap();
    }
    edit_saved_entries(launch, |entries| {
        let (mut rest, mut last) = (&entries[..], None);
        while !rest.is_empty() {
            let mut sized = || {
                let length = u16::from_be_bytes(*rest.first_chunk().unwrap());
                rest.split_off(..2 + usize::from(length)).unwrap().to_vec()
            };
            last = Some((sized(), sized()[2..].to_vec()));
        }
        let (name, mut record) = last.unwrap();
        edit(&mut record);
        *entries = [name, (record.len() as u16).to_be_bytes().into(), record].concat();
    });
}

on_both_stores!(
    an_unknown_field_survives_a_patch_a_renewal_and_a_reload,
    an_unknown_protocol_is_kept_but_not_listed
);

async fn an_unknown_field_survives_a_patch_a_renewal_and_a_reload(launch: Launch) {
    let muster = launch.start().await;
    let ticket = register(&muster, host(1), json!({"name": "kept"})).await.bytes_of("ping");
    muster.stop().await;
    edit_record(&launch, |record| record.extend(UNKNOWN_FIELD));

    for players in [3, 0] {
        let muster = launch.start().await;
        let server = muster.from(host(1)).key(KEY);
        server.send("PATCH", SERVER, json!({"players": players})).await.expect(200);
        server.send("POST", HEARTBEAT, "").await.expect(200);
        assert_eq!(Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
        let listed = &muster.list("game").await["servers"][0];
        assert_eq!((&listed["name"], &listed["players"]), (&json!("kept"), &json!(players)));
        assert!(!muster.stop().await.contains("damaged"));
    }
    edit_record(&launch, |record| assert!(record.ends_with(UNKNOWN_FIELD)));
}

async fn an_unknown_protocol_is_kept_but_not_listed(launch: Launch) {
    let muster = launch.start().await;
    register(&muster, host(1), json!({})).await;
    muster.stop().await;
    edit_record(&launch, |record| record[PROTOCOL_AT] = 200);

    let muster = launch.start().await;
    assert_eq!(muster.list("game").await["total"], 0);
    muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.refused(409, "address_taken");
    muster.admin().get("/admin/v1/servers").await.expect(200);
    let log = muster.stop().await;
    assert!(
        log.matches("a later release's protocol").count() == 1 && !log.contains("damaged"),
        "{log}"
    );
    edit_record(&launch, |record| assert_eq!(record[PROTOCOL_AT], 200));
}

#[tokio::test]
async fn unknown_bans_are_not_enforced_and_are_put_back_after_a_loss() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    ban(&launch.start().await, host(1)).await;
    let ban = |id, target: String| json!({"id": id, "target": target, "reason": "", "author": "", "created_at": "2026-01-01T00:00:00Z"});
    let mut narrowed = ban("000000000000000b", host(2).to_string());
    narrowed["only_on_sundays"] = true.into();
    let unknown = [
        (
            "000000000000000a",
            json!({"ban": ban("000000000000000a", "a-new-kind:1".into())}).to_string(),
        ),
        ("000000000000000b", json!({"ban": narrowed}).to_string()),
        ("000000000000000c", json!({"curfew": 1}).to_string()),
    ];
    let items = &redis.keys("*:moderation")[0];
    unknown.iter().for_each(|(id, value)| redis.run(&["HSET", items, id, value]));

    let muster = launch.start().await;
    assert!(is_banned(&muster, 1).await && !is_banned(&muster, 2).await);
    redis.run(&["FLUSHALL"]);
    for (id, value) in &unknown {
        let stored = || redis.query::<Option<String>>(&["HGET", items, id]);
        eventually("it is put back", async || stored().as_ref() == Some(value)).await;
    }
    assert_eq!(muster.stop().await.matches("a later release's kind").count(), 1);
}

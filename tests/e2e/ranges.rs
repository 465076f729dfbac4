//! Tests `meta_min` and `meta_max`, and the filters `joinable` and `has_publisher`. The directory's own tests compare
//! ranges with a reference in games that are large enough to have an index.

use muster_rigs::{Muster, host};
use serde_json::json;

use crate::support::*;

async fn names(muster: &Muster, filters: &str) -> String {
    let list = muster.from(host(99)).get(&format!("{LIST}?{filters}")).await.expect(200);
    list["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|server| server["name"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn ranges_compare_numbers_in_lists_and_events() {
    let muster = launch().settings(PUBLISHER).start().await;
    for (n, (name, skill)) in (1..).zip([
        ("a", json!("-5.5")),
        ("b", json!(900)),
        ("c", json!("1000")),
        ("d", json!("high")),
        ("e", json!("NaN")),
    ]) {
        register(
            &muster,
            host(n),
            json!({"name": name, "meta": {"skill": skill}, "joinable": name == "b"}),
        )
        .await;
    }
    let official = muster.from(host(6)).key(KEY).header("muster-publisher", PUBLISHER_TOKEN);
    official.send("PUT", SERVER, json!({"name": "f"})).await.expect(201);
    for (filters, expected) in [
        ("meta_min.skill=900", "bc"),
        ("meta_max.skill=999.9", "ab"),
        ("meta_min.skill=-5.5&meta_max.skill=-5.5", "a"),
        ("meta_min.skill=2&meta_max.skill=1", ""),
        ("meta_min.other=0", ""),
        ("joinable=true", "b"),
        ("has_publisher=true", "f"),
        ("has_publisher=false&joinable=false", "acde"),
    ] {
        assert_eq!(names(&muster, filters).await, expected, "{filters}");
    }
    let mut events =
        muster.from(host(99)).events("/v1/games/game/events?meta_min.skill=1000").await;
    assert_eq!(events.next().await.unwrap().1["total"], 1);
    for (server, skill, event) in [(2, 1001, "upsert"), (3, 999, "remove")] {
        muster
            .from(host(server))
            .key(KEY)
            .send("PATCH", SERVER, json!({"meta": {"skill": skill}}))
            .await
            .expect(200);
        assert_eq!(events.next().await.unwrap().0, event);
    }
}

#[tokio::test]
async fn an_attempt_at_a_range_is_told_the_right_parameter() {
    let muster = launch().start().await;
    for (filter, advice) in [
        ("meta.skill%3E=1000", "use meta_min.skill="),
        ("meta.skill%3E1000", "use meta_min.skill="),
        ("meta.skill+%3C%3D+1000", "use meta_max.skill="),
        ("meta.skill%5Blte%5D=1000", "use meta_max.skill="),
        ("min_meta.skill=1000", "meta_min.KEY"),
        ("meta_min.skill=lots", "must be a decimal number"),
    ] {
        let detail =
            muster.from(host(1)).get(&format!("{LIST}?{filter}")).await.refused(400, "invalid");
        assert!(detail.contains(advice), "{detail}");
    }
}

//! Tests that unreadable stored data is reported as an error, and is never overwritten or treated as empty.

use muster_rigs::{Redis, host};
use serde_json::json;

use crate::support::*;

const DAMAGED: &str = "muster_faults_total{kind=\"damaged_record\"}";

#[tokio::test]
async fn a_damaged_record_is_an_internal_error_and_is_left_as_it_is() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    register(&muster, host(1), json!({})).await;
    let record = &redis.keys("*:s:*")[0];
    redis.run(&["SET", record, " not a record", "KEEPTTL"]);

    let server = muster.from(host(1)).key(KEY);
    for (method, path) in [("POST", HEARTBEAT), ("PUT", SERVER), ("DELETE", SERVER)] {
        server.send(method, path, "").await.refused(500, "internal");
    }
    assert_eq!(redis.query::<String>(&["GET", record]), " not a record");
    assert_eq!(muster.metric(DAMAGED).await, 3.0);
    assert!(muster.process.log().contains("found damaged data"));

    let newcomer = launch().redis(&redis.url()).start().await;
    assert_eq!(newcomer.metric(DAMAGED).await, 1.0);
}

//! Tests that moderation treats a server which is listed over both IPv4 and IPv6 as one server.

use muster_rigs::{Launch, Muster};
use serde_json::json;

use crate::support::*;

const ADDRESSES: [&str; 2] = ["192.0.2.1", "2001:db8::1"];

on_both_stores!(a_server_goes_at_both_addresses_and_returns_when_the_restriction_does);

async fn register_at_both(muster: &Muster, status: u16) {
    for ip in ADDRESSES {
        register_proxied(muster, ip, &json!({"identity": IDENTITY})).await.expect(status);
    }
}

async fn assert_kept_out(muster: &Muster) {
    assert_eq!(admin(muster, "GET", "servers", "").await.expect(200)["total"], 0);
    register_at_both(muster, 403).await;
}

async fn a_server_goes_at_both_addresses_and_returns_when_the_restriction_does(launch: Launch) {
    let launch = launch.settings(PROXY);
    let mut muster = launch.start().await;
    register_at_both(&muster, 201).await;
    let id = muster.list("game").await["servers"][0]["id"].take();
    for target in ["192.0.2.1", "[2001:db8::1]:7777", &format!("id:{}", id.as_str().unwrap())] {
        let ban = admin(&muster, "POST", "bans", json!({"target": target, "reason": ""}))
            .await
            .expect(201);
        assert_eq!(ban["hits"]["total"], 1);
        assert_kept_out(&muster).await;
        proxied(&muster, ADDRESSES[1]).get(LIST).await.expect(200);
        admin(&muster, "DELETE", &format!("bans/{}", ban["id"].as_str().unwrap()), "")
            .await
            .expect(204);
        register_at_both(&muster, 201).await;
    }

    admin(&muster, "PUT", "blocklists/spam", "192.0.2.0/24").await.expect(200);
    admin(&muster, "PUT", "blocklists/spam", "192.0.2.0/25").await.expect(200);
    muster.stop().await;
    muster = launch.start().await;
    assert_kept_out(&muster).await;
    assert_eq!(
        export(&muster).await["blocklists"][0]["linked_servers"],
        json!([{"id": id, "ip": ADDRESSES[0]}])
    );
    admin(&muster, "PUT", "blocklists/spam", "192.0.2.128/25").await.expect(200);
    register_at_both(&muster, 201).await;

    admin(&muster, "DELETE", "games/game/servers/192.0.2.1/7777", "").await.expect(204);
    assert_eq!(admin(&muster, "GET", "servers", "").await.expect(200)["total"], 0);
    register_at_both(&muster, 201).await;
}

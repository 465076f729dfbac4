//! Tests a front end that is 150 ms away from Redis. `loadtest compare regions` times it.

use std::time::Duration;

use muster_rigs::{
    A2sState, FAR_DELAY, GameServer, LOCALHOST, Link, Muster, Redis, Udp, eventually, host,
    random_loopback_ip, throughout,
};
use serde_json::json;

use crate::support::*;

/// Returns the id of this front end, which is the one that the fleet knows by its address.
async fn id_of(muster: &Muster, is_far: bool) -> String {
    let stats = admin(muster, "GET", "stats", "").await.expect(200);
    let is_this =
        |it: &&serde_json::Value| it["addresses"].to_string().contains(&muster.http.to_string());
    let own = stats["frontends"].as_array().unwrap().iter().find(is_this).unwrap();
    assert_eq!(own["far"], is_far);
    own["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_far_front_end_does_the_background_work_only_while_there_is_no_near_one() {
    let redis = Redis::start("").await;
    let link = Link::slow(redis.address, FAR_DELAY).await;
    let queried =
        "checks.allow_private = true\ngames.game = { check = 'a2s', check_interval = '1s' }";
    let far = launch().settings(queried).redis(&format!("redis://{}", link.entrance));
    let database = format!("sqlite:{}", far.directory().join("shared.sqlite").display());
    let far = far.env("MUSTER_DATABASE", &database).start().await;
    let holds_all = |id: &str| {
        let leases = redis.keys("*:lease");
        leases.len() == 64
            && leases.iter().all(|key| redis.query::<String>(&["HGET", key, "holder"]) == id)
    };
    let far_id = id_of(&far, true).await;
    let mut games = Vec::new();
    for _ in 0..10 {
        games.push(GameServer::a2s((random_loopback_ip(), 0), A2sState::named("Watched", 0)).await);
    }
    admin(
        &far,
        "POST",
        "games/game/watched/import",
        String::from_iter(games.iter().map(|it| format!("{}\n", it.address))),
    )
    .await
    .expect(200);
    eventually("it does the work", async || {
        holds_all(&far_id) && far.listed("game").await.len() == 10
    })
    .await;

    let near = launch()
        .settings(queried)
        .redis(&redis.url())
        .env("MUSTER_DATABASE", &database)
        .start()
        .await;
    let (near_id, queries) = (id_of(&near, false).await, async |muster: &Muster| {
        muster.metric("muster_watched_queries_total{").await
    });
    eventually("the near one has taken it over", async || {
        holds_all(&near_id) && queries(&near).await >= 30.0
    })
    .await;
    let (by_far, by_near) = (queries(&far).await, queries(&near).await);
    eventually("two more rounds have passed", async || queries(&near).await >= by_near + 20.0)
        .await;
    assert_eq!(queries(&far).await, by_far);
    drop(near);
    eventually("the far one is back at work", async || {
        holds_all(&far_id) && queries(&far).await > by_far
    })
    .await;
}

#[tokio::test]
async fn a_far_front_end_lists_its_own_writes_and_serves_lists_while_its_link_is_cut() {
    let redis = Redis::start("").await;
    let mut link = Link::slow(redis.address, FAR_DELAY).await;
    let (near, far) = (
        launch().redis(&redis.url()).start().await,
        launch().redis(&format!("redis://{}", link.entrance)).start().await,
    );
    let mut ticket = Vec::new();
    for n in 1..=5 {
        ticket = register(&far, host(n), json!({})).await.bytes_of("ping");
        look_up(&far, &format!("{}:7777", host(n))).await.expect(200);
    }
    link.cut().await;
    // Neither answer can have come from Redis.
    assert_eq!(Udp::new(host(5), far.udp).await.ask(&ticket).await, LISTED);
    register(&near, host(6), json!({})).await;
    eventually("its lists are stale", async || far.list("game").await["stale"] == true).await;
    throughout(Duration::from_secs(1), async || {
        assert_eq!(
            (far.listed("game").await.len(), far.from(LOCALHOST).get("/readyz").await.status),
            (5, 200)
        );
    })
    .await;
    far.from(host(7)).key(KEY).send("PUT", SERVER, "").await.refused(503, "store_unavailable");
    link.restore().await;
    eventually("it has caught up", async || far.listed("game").await.len() == 6).await;
}

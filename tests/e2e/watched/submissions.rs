//! Tests the routes with which an owner adds a server. `tests/web/test_watched.py` tests the pages.

use muster_rigs::{A2sState, GameServer, Muster, Reply, host};
use serde_json::json;

use super::{A2S, a2s};
use crate::support::*;

const SUBMISSIONS: &str = "/v1/games/game/submissions";

async fn start(more: &str) -> Muster {
    launch().settings(&format!("{A2S}games.game.submissions = true\n{more}")).start().await
}

pub(super) async fn submit(muster: &Muster, caller: u32, address: impl ToString) -> String {
    let reply = muster
        .from(host(caller))
        .send("POST", SUBMISSIONS, json!({"address": address.to_string()}))
        .await;
    reply.expect(201)["code"].as_str().unwrap().into()
}

pub(super) async fn verify(muster: &Muster, caller: u32, code: &str) -> Reply {
    muster.from(host(caller)).send("POST", &format!("{SUBMISSIONS}/{code}"), "").await
}

#[tokio::test]
async fn a_server_is_watched_once_its_name_shows_the_code_and_within_the_quotas() {
    let (muster, game) = (start("").await, a2s("A secret name", 2).await);
    let code = submit(&muster, 1, game.address).await;
    let detail = verify(&muster, 1, &code).await.refused(409, "code_not_shown");
    assert!(detail.contains(&code) && !detail.contains("secret"), "{detail}");
    assert_eq!((game.queries().len(), muster.listed("game").await.len()), (1, 0));

    // The code counts in any letter case, and beyond the part of a name that is listed.
    game.change(|it| it.name = format!("{} [{}]", "Long ".repeat(40), code.to_lowercase()).into());
    let id = verify(&muster, 1, &code).await.expect(201)["id"].as_str().unwrap().to_owned();
    assert_eq!(look_up(&muster, &id).await.expect(200)["server"]["players"], 2);
    assert_eq!(verify(&muster, 1, &code).await.expect(201)["id"], id);
    game.change(|it| it.name = "Mine".into());
    until_field(&muster, &id, "name", "Mine").await;

    let second = GameServer::a2s((game.address.ip(), 0), A2sState::default()).await;
    let code = submit(&muster, 1, second.address).await;
    second.change(|it| it.name = code.clone().into());
    assert!(
        verify(&muster, 1, &code).await.refused(409, "quota_exceeded").contains("servers_per_ip")
    );
    let watched = admin(&muster, "GET", "watched", "").await.expect(200);
    assert_eq!((&watched["total"], &watched["watched"][0]["submitted"]), (&json!(1), &json!(true)));
}

#[tokio::test]
async fn a_stranger_cannot_take_over_a_server_by_its_query_port_or_keep_it_by_a_name() {
    let (own, victim) = (a2s("", 0).await, muster_rigs::random_loopback_ip());
    let victim = GameServer::a2s((victim, own.address.port()), A2sState::named("Victim", 0)).await;
    let record =
        |game: &GameServer<_>| [format!("host-record=stranger.example,{}", game.address.ip())];
    let mut dns = muster_rigs::Dns::start(&record(&own)).await;
    let muster = start(&dns.setting()).await;
    let code = submit(&muster, 1, format!("stranger.example:{}", own.address.port())).await;
    own.change(|it| it.name = code.clone().into());
    let strangers = verify(&muster, 1, &code).await.expect(201)["id"].as_str().unwrap().to_owned();
    dns.replace(&record(&victim)).await;
    until_field(&muster, &strangers, "name", "Victim").await;
    let id = watch(&muster, victim.address).await;
    until_field(&muster, &id, "name", "Victim").await;
    super::until_down(&muster, &strangers, "another server is listed").await;

    let neighbour = GameServer::a2s((victim.address.ip(), 0), A2sState::default()).await;
    let body = json!({"address": victim.address, "query_port": neighbour.address.port()});
    let code = muster.from(host(2)).send("POST", SUBMISSIONS, body).await.expect(201)["code"]
        .as_str()
        .unwrap()
        .to_owned();
    neighbour.change(|it| it.name = code.clone().into());
    assert!(verify(&muster, 2, &code).await.refused(400, "invalid").contains("another query port"));
}

#[tokio::test]
async fn a_closed_port_and_a_silent_one_look_the_same_and_a_banned_server_is_not_asked() {
    let (muster, game) = (start("").await, a2s("", 0).await);
    game.change(|it| it.is_silent = true);
    let code = submit(&muster, 1, game.address).await;
    let silent = verify(&muster, 1, &code).await.refused(409, "code_not_shown");
    let lift = ban(&muster, game.address.ip()).await;
    let asked = game.queries().len();
    verify(&muster, 1, &code).await.refused(403, "banned");
    assert_eq!(game.queries().len(), asked);
    muster.admin().send("DELETE", &lift, "").await.expect(204);
    drop(game);
    assert_eq!(verify(&muster, 1, &code).await.refused(409, "code_not_shown"), silent);
    verify(&muster, 1, "22222222").await.refused(404, "not_found");
    let closed = muster
        .from(host(1))
        .send("POST", "/v1/games/other/submissions", json!({"address": "a.example"}))
        .await;
    assert!(closed.refused(404, "not_found").contains("takes no submissions"));
}

#[tokio::test]
async fn queries_are_limited_for_the_caller_and_for_the_target() {
    let (muster, target) =
        (start("limits.submissions = { per_second = 1, burst = 3 }").await, a2s("", 0).await);
    let (code, started) = (submit(&muster, 1, target.address).await, std::time::Instant::now());
    let mut refusals = Vec::new();
    for caller in (2..40).chain([50; 20]) {
        let reply = verify(&muster, caller, &code).await;
        refusals.extend((reply.status == 429).then(|| reply.refused(429, "rate_limited")));
    }
    assert!(target.queries().len() as u64 <= 4 + started.elapsed().as_secs());
    for whom in ["allows the submissions of one host's servers 1", "allows one host 1"] {
        assert!(refusals.iter().any(|detail| detail.contains(whom)), "{whom}");
    }
}

#[tokio::test]
async fn a_private_address_is_refused_at_once() {
    let muster =
        launch().settings("games.game = { check = 'a2s', submissions = true }").start().await;
    for address in ["127.0.0.1", "10.0.0.1:80", "[::1]:80", "[::ffff:192.168.0.1]:80"] {
        let reply =
            muster.from(host(1)).send("POST", SUBMISSIONS, json!({"address": address})).await;
        assert!(reply.refused(400, "invalid").contains("not a public address"));
    }
}

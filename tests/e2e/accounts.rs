//! Tests the rules for servers that have accounts. `tests/web/test_accounts.py` tests tokens and keys, with an
//! independent library.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use muster::client::{Client, Error, Event, Fields};
use muster_rigs::{Caller, Launch, Muster, Redis, eventually, host};
use serde_json::json;

use crate::support::*;

const REQUIRED: &str = "games.game.accounts.required = true\n";

on_both_stores!(
    an_account_has_one_server_which_does_not_count_against_its_ip,
    accounts_are_searched_grouped_and_banned
);

fn with_account(muster: &Muster, ip: u32, account: &str) -> Caller {
    muster.from(host(ip)).key(KEY).header("muster-account", &account_token(account, 600))
}

async fn put(caller: Caller, port: u16) -> u16 {
    caller.send("PUT", &format!("{LIST}/{port}"), "").await.status
}

async fn an_account_has_one_server_which_does_not_count_against_its_ip(launch: Launch) {
    let muster = launch.settings(&format!("{ACCOUNTS}limits.servers_per_subnet = 4")).start().await;
    assert_eq!(
        [
            put(with_account(&muster, 1, "ada"), 1).await,
            put(with_account(&muster, 1, "bo"), 2).await
        ],
        [201; 2]
    );
    let anonymous = || muster.from(host(1)).key(KEY);
    assert_eq!([put(anonymous(), 3).await, put(anonymous(), 4).await], [201, 409]);
    assert_eq!(
        [
            put(with_account(&muster, 1, "cy"), 5).await,
            put(with_account(&muster, 1, "di"), 6).await
        ],
        [201, 409]
    );

    // A server cannot give up its account to get round the quota.
    assert_eq!(put(anonymous(), 5).await, 409);

    // The newest wins, at another address or with another key, unless it is told not to replace.
    let elsewhere = || with_account(&muster, 5000, "ada").key(OTHER_KEY);
    let refusal = elsewhere().header("muster-replace", "false").send("PUT", SERVER, "").await;
    assert!(refusal.refused(409, "identity_in_use").contains("same account"));
    assert_eq!(
        [put(elsewhere(), 1).await, put(with_account(&muster, 1, "bo").key(OTHER_KEY), 2).await],
        [201; 2]
    );
    let at = |ip, port| format!("{}:{port}", host(ip));
    assert_eq!(muster.listed("game").await, [at(1, 2), at(1, 3), at(1, 5), at(5000, 1)]);
}

async fn accounts_are_searched_grouped_and_banned(launch: Launch) {
    let muster = launch.settings(ACCOUNTS).start().await;
    let (name, token) = ("Ada|<é>", account_token("Ada|<é>", 600));
    let mut public = muster
        .from(host(1))
        .key(KEY)
        .header("muster-account", &token)
        .send("PUT", SERVER, "")
        .await
        .text();
    put(with_account(&muster, 2, "ada|<é>"), 1).await;
    public += &(muster.list("game").await.to_string()
        + &look_up(&muster, &format!("{}:7777", host(1))).await.text());
    assert!(public.contains("7777") && !public.contains("Ada"));

    let groups = muster.admin().get("/admin/v1/groups?by=account").await.expect(200);
    assert!(
        groups["total"] == 2
            && groups["groups"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["filter"]["account"] == name)
    );
    let found =
        muster.admin().get("/admin/v1/servers?account=Ada%7C%3C%C3%A9%3E").await.expect(200);
    assert_eq!((&found["total"], &found["servers"][0]["account"]), (&json!(1), &json!(name)));

    let mut ban = json!({"target": format!("account:{name}"), "reason": "cheats"});
    assert!(
        muster
            .admin()
            .send("POST", "/admin/v1/bans", &ban)
            .await
            .refused(400, "invalid")
            .contains("game")
    );
    ban["game"] = "game".into();
    muster.admin().send("POST", "/admin/v1/bans", &ban).await.expect(201);
    assert_eq!(muster.listed("game").await, [format!("{}:1", host(2))]);
    with_account(&muster, 3, name).send("PUT", SERVER, "").await.refused(403, "banned");
    muster.from(host(1)).get(LIST).await.expect(200);

    let (launch, stored) = (muster.launch.clone(), export(&muster).await.to_string());
    let signature = token.rsplit('.').next().unwrap();
    let log = muster.stop().await;
    let saved =
        if launch.variable("MUSTER_REDIS").is_none() { saved_bytes(&launch) } else { Vec::new() };
    assert!(!format!("{stored}{log}{}", String::from_utf8_lossy(&saved)).contains(signature));
}

#[tokio::test]
async fn of_two_servers_that_register_at_once_one_stays() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings(ACCOUNTS);
    let (one, two) = (launch.start().await, launch.start().await);
    assert_eq!(
        tokio::join!(put(with_account(&one, 1, "ada"), 1), put(with_account(&two, 5000, "ada"), 1)),
        (201, 201)
    );
    eventually("one is left", async || redis.keys("*:s:*").len() == 1).await;
}

#[tokio::test]
async fn one_server_may_have_both_ip_versions() {
    let muster = launch().settings(&format!("{ACCOUNTS}{PROXY}")).start().await;
    for ip in ["192.0.2.1", "2001:db8::1"] {
        let server =
            proxied(&muster, ip).key(KEY).header("muster-account", &account_token("ada", 600));
        server.send("PUT", SERVER, json!({"identity": IDENTITY})).await.expect(201);
    }
    assert_eq!(muster.list("game").await["servers"][0]["addresses"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_required_account_is_asked_of_all_but_publishers() {
    let muster = launch().settings(&format!("{ACCOUNTS}{PUBLISHER}")).start().await;
    register(&muster, host(1), json!({})).await;
    assert!(reload(&muster, &format!("{ACCOUNTS}{PUBLISHER}{REQUIRED}")).await);
    eventually("it is unlisted", async || muster.listed("game").await.is_empty()).await;
    muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.refused(403, "account_required");
    assert_eq!(
        put(muster.from(host(2)).key(KEY).header("muster-publisher", PUBLISHER_TOKEN), 1).await,
        201
    );

    // A token is checked at each PUT, even one that was remembered, and at no other write.
    let server = muster.from(host(3)).key(KEY).header("muster-account", &account_token("ada", 3));
    server.send("PUT", SERVER, "").await.expect(201);
    eventually("the token expires", async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        server.send("PUT", SERVER, "").await.json()["code"] == "wrong_account"
    })
    .await;
    server.send("PATCH", SERVER, "").await.expect(200);
}

#[tokio::test]
async fn the_client_asks_for_a_fresh_token_until_one_works() {
    let muster = launch().settings(&format!("{ACCOUNTS}{REQUIRED}")).start().await;
    let (client, calls) = (Client::new(&muster.url()).unwrap(), AtomicU32::new(0));
    let tokens = move || {
        std::future::ready(match calls.fetch_add(1, SeqCst) {
            0 => Err("the login is down"),
            call => Ok(account_token("ada", if call == 1 { 0 } else { 600 })),
        })
    };
    let mut server =
        client.announce("game", 7777, Fields::new()).account_token(tokens).start().unwrap();
    assert!(matches!(
        server.next_event().await,
        Some(Event::Retrying { error: Error::Account(_), .. })
    ));
    assert!(
        matches!(server.next_event().await, Some(Event::Retrying { error, .. }) if error.to_string().contains("expired"))
    );
    assert!(matches!(server.next_event().await, Some(Event::Listed(_))));

    let mut without = client.announce("game", 7778, Fields::new()).start().unwrap();
    assert!(without.next_event().await.is_none());
    assert_eq!(without.stop().await.unwrap_err().code(), Some("account_required"));
}

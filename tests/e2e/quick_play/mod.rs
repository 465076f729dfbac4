//! Tests quick play, which picks a server for a party and holds its seats. `model` checks that no server is ever
//! overbooked, whatever happens at once.

mod model;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use muster::client::{Client, Event, Fields, Party, QuickPlay};
use muster_rigs::{Launch, Muster, Redis, Reply, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    the_fullest_server_with_room_is_picked,
    seats_are_released_by_arrivals_requests_and_time,
    a_named_server_may_be_private_or_locked,
    one_caller_holds_only_so_many_seats,
);

async fn reserve(muster: &Muster, player: u32, filters: &str, body: Value) -> Reply {
    muster.from(host(1000 + player)).send("POST", &format!("{RESERVATIONS}?{filters}"), body).await
}

/// Reserves seats for a new player, and returns the name of the server, or the code of the refusal.
async fn picked(muster: &Muster, filters: &str, seats: u16) -> String {
    let reply =
        reserve(muster, fastrand::u32(..10_000), filters, json!({"seats": seats})).await.json();
    reply["server"]["name"].as_str().or(reply["code"].as_str()).unwrap().into()
}

async fn patch(muster: &Muster, server: u32, fields: Value) {
    muster.from(host(server)).key(KEY).send("PATCH", SERVER, fields).await.expect(200);
}

async fn three_front_ends(redis: &Redis) -> Vec<Muster> {
    let launch = launch().redis(&redis.url());
    vec![launch.start().await, launch.start().await, launch.start().await]
}

async fn until_all_list(front_ends: &[Muster], servers: usize) {
    for muster in front_ends {
        eventually("it has them all", async || muster.list("game").await["total"] == servers).await;
    }
}

async fn the_fullest_server_with_room_is_picked(launch: Launch) {
    let muster = launch.start().await;
    let servers = [
        json!({"name": "empty", "max_players": 8, "meta": {"skill": "1200"}}),
        json!({"name": "bots", "max_players": 16, "players": 9, "bots": 8}),
        json!({"name": "busy", "max_players": 8, "players": 3}),
        json!({"name": "locked", "max_players": 64, "players": 9, "password": true}),
        json!({"name": "draining", "max_players": 64, "players": 9, "draining": true}),
        json!({"name": "hidden", "max_players": 64, "players": 9, "private": true}),
    ];
    for (n, fields) in (1..).zip(servers) {
        register(&muster, host(n), fields).await;
    }
    let etag = muster.from(host(9)).get(LIST).await.header("etag").to_owned();
    assert_eq!(picked(&muster, "", 3).await, "busy");
    assert_eq!(picked(&muster, "meta_min.skill=1000", 2).await, "empty");
    // Its two held seats now put "empty" ahead of the one human on "bots".
    for (seats, server) in [(3, "empty"), (2, "busy"), (4, "bots"), (4, "no_server"), (3, "empty")]
    {
        assert_eq!(picked(&muster, "", seats).await, server);
    }
    assert_eq!(muster.from(host(9)).get(LIST).await.header("etag"), etag);
}

async fn seats_are_released_by_arrivals_requests_and_time(launch: Launch) {
    let muster = launch.start().await;
    register(&muster, host(1), json!({"name": "only", "max_players": 6, "joinable": true})).await;
    let mut events = muster.from(host(1)).key(KEY).events(AWAIT_JOINS).await;
    let release = async |held: &Value| {
        muster
            .from(host(2))
            .send("DELETE", &format!("{RESERVATIONS}/{}", held["id"].as_str().unwrap()), "")
            .await
    };
    let oldest =
        reserve(&muster, 1, "", json!({"seats": 2, "note": "équipe\n\"1\""})).await.expect(201);
    assert_eq!([&oldest["seats"], &oldest["expires_in"]], [2, 20]);
    let event = json!({"id": oldest["id"], "seats": 2, "note": "équipe \"1\""});
    assert_eq!(events.next().await, Some(("reservation".into(), event)));
    let newest = reserve(&muster, 2, "", json!({"seats": 4})).await.expect(201);

    // Three arrive, by both kinds of write, and then leave. That releases the oldest three seats, and no more.
    patch(&muster, 1, json!({"players": 1})).await;
    muster
        .from(host(1))
        .key(KEY)
        .send("PUT", SERVER, json!({"name": "only", "max_players": 6, "players": 3}))
        .await
        .expect(200);
    assert_eq!(picked(&muster, "", 1).await, "no_server");
    patch(&muster, 1, json!({"players": 0})).await;
    release(&oldest).await.refused(404, "not_found");
    assert_eq!([picked(&muster, "", 4).await, picked(&muster, "", 3).await], ["no_server", "only"]);
    release(&newest).await.expect(204);

    assert!(reload(&muster, "games.game.reservation_ttl = '2s'").await);
    assert_eq!([picked(&muster, "", 3).await, picked(&muster, "", 1).await], ["only", "no_server"]);
    eventually("they have expired", async || picked(&muster, "", 3).await == "only").await;
}

async fn a_named_server_may_be_private_or_locked(launch: Launch) {
    let muster = launch.start().await;
    let fields = json!({"max_players": 4, "players": 1, "password": true, "draining": true, "relay_only": true});
    let code = register(&muster, host(1), fields).await.json()["join_code"].take();
    let held = reserve(&muster, 1, "map=other", json!({"seats": 3, "server": code})).await;
    assert_eq!(held.expect(201)["server"]["ip"], "0.0.0.0");
    let full = reserve(&muster, 2, "", json!({"server": code})).await.refused(409, "server_full");
    assert!(!full.contains(&host(1).to_string()));
    reserve(&muster, 2, "", json!({"server": format!("{}:7777", host(1))}))
        .await
        .refused(404, "not_registered");
}

async fn one_caller_holds_only_so_many_seats(launch: Launch) {
    let muster = launch.start().await;
    register(&muster, host(1), json!({"name": "endless"})).await;
    let replies = join_all((0..10).map(|_| reserve(&muster, 1, "", json!({"seats": 16})))).await;
    let (held, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(held.len(), 4);
    assert!(refused[0].refused(429, "rate_limited").contains("held_seats_per_ip"));
    reserve(&muster, 2, "", json!({"seats": 64})).await.expect(201);
    patch(&muster, 1, json!({"players": 1})).await;
    reserve(&muster, 1, "", json!({})).await.expect(201);
}

#[tokio::test]
async fn a_wrong_request_is_told_why() {
    let muster = launch().start().await;
    for (filters, body, advice) in [
        ("", json!({"seats": 0}), "from 1 to 64"),
        ("", json!({"seats": 65}), "from 1 to 64"),
        ("", json!({"players": 3}), "players"),
        ("", json!({"note": "é".repeat(257)}), "\"note\""),
        ("sort=random", json!({}), "no other order"),
        ("limit=1", json!({}), "no paging"),
    ] {
        assert!(
            reserve(&muster, 1, filters, body).await.refused(400, "invalid").contains(advice),
            "{advice}"
        );
    }
}

#[tokio::test]
async fn thirteen_parties_at_once_fill_three_servers() {
    let redis = Redis::start("").await;
    let front_ends = three_front_ends(&redis).await;
    for n in 1..=67 {
        register(&front_ends[0], host(n), json!({"name": n.to_string(), "max_players": 16})).await;
    }
    until_all_list(&front_ends, 67).await;
    let mut parties = BTreeMap::<_, u32>::new();
    for server in
        join_all(front_ends.iter().cycle().take(13).map(|muster| picked(muster, "", 3))).await
    {
        *parties.entry(server).or_default() += 1;
    }
    assert_eq!(Vec::from_iter(parties), [("1".into(), 5), ("2".into(), 5), ("3".into(), 3)]);
}

#[tokio::test]
async fn with_no_server_one_party_hosts_and_the_next_four_join_it() {
    let redis = Redis::start("").await;
    let front_ends = three_front_ends(&redis).await;
    let play = async |n: usize| {
        let client = Client::builder(&front_ends[n % 3].url())
            .local_address(host(n as u32))
            .build()
            .unwrap();
        let (party, socket) = (
            Party::of(3).filter("mode", "duel"),
            tokio::net::UdpSocket::bind("0.0.0.0:0").await.unwrap(),
        );
        match client.quick_play("game", &party, &socket).await.unwrap() {
            QuickPlay::Play { address, .. } => (address.ip(), None),
            QuickPlay::Host => {
                let fields = Fields::new().mode("duel").players(3).max_players(16);
                (host(n as u32), Some(client.announce("game", 7777, fields).start().unwrap()))
            }
        }
    };
    let parties = join_all((1..=5).map(play)).await;
    assert_eq!(parties.iter().filter(|(_, announcer)| announcer.is_some()).count(), 1);
    assert!(parties.iter().all(|(server, _)| *server == parties[0].0));

    let [first, second] = [0, 1].map(|n| reserve(&front_ends[n], 1, "map=a&map=b", json!({})));
    let (first, second) = (first.await, second.await);
    assert_eq!(
        (first.expect(404)["host"].take(), first.headers.get("retry-after")),
        (json!(true), None)
    );
    assert_eq!(
        (second.expect(404)["host"].take(), second.header("retry-after")),
        (json!(false), "1")
    );
    eventually("another is told", async || {
        reserve(&front_ends[2], fastrand::u32(..999), "map=b&map=a", json!({})).await.json()["host"]
            == true
    })
    .await;
}

#[tokio::test]
async fn a_server_that_is_not_joinable_can_hear_of_reservations_made_elsewhere() {
    let redis = Redis::start("").await;
    let front_ends = three_front_ends(&redis).await;
    let [hosts, players, other] = [0, 1, 2].map(|n| Client::new(&front_ends[n].url()).unwrap());
    let mut server = hosts
        .announce("game", 7777, Fields::new().max_players(2))
        .report_reservations()
        .start()
        .unwrap();
    until_all_list(&front_ends, 1).await;
    eventually("it waits", async || front_ends[0].metric("muster_waiting_hosts").await == 1.0)
        .await;
    let party = Party::of(2).note("ticket 7");
    let held = players.reserve("game", &party).await.unwrap().unwrap();
    other.release("game", &held.id).await.unwrap();
    assert!(other.reserve("game", &party).await.unwrap().is_some());
    loop {
        if let Event::Reserved { id, seats, note, .. } = server.next_event().await.unwrap() {
            return assert_eq!((id, seats, &*note), (held.id, 2, "ticket 7"));
        }
    }
}

//! A seeded check that players and held seats never pass `max_players`, while callers race, players come and go,
//! seats expire and a front end is killed.
//!
//! The check keeps, for each server, a lower bound on the seats that the tracker must still hold. In each round,
//! callers race with a change of every server's `players`. The bound allows for any order in which the tracker may
//! have applied them, so a sum above `max_players` is a fault whatever the order was.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::{join, join_all};
use muster_rigs::{LOCALHOST, Launch, Muster, Redis, host};
use serde_json::json;

use super::until_all_list;
use crate::support::*;

const SERVERS: usize = 4;
const MAX_PLAYERS: u32 = 10;
const TTL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct ModelServer {
    players: u32,
    /// Each reservation's id and seats, and the earliest time at which it can expire, oldest first.
    held: Vec<(String, u32, Instant)>,
    /// How many of the seats in `held` may have been released because players arrived.
    used: u32,
}

impl ModelServer {
    fn certainly_held(&mut self) -> u32 {
        self.held.retain(|&(.., expires_at)| expires_at > Instant::now());
        self.used = self.used.min(self.held.iter().map(|it| it.1).sum());
        self.held.iter().map(|it| it.1).sum::<u32>() - self.used
    }
}

/// Runs one round, and returns the number of reservations that were refused.
async fn race(front_ends: &[Muster], servers: &mut [ModelServer], random: &mut Rng) -> usize {
    let mut requests = Vec::new();
    for _ in 0..12 {
        let named = random.bool().then(|| format!("{}:7777", host(random.u32(..SERVERS as u32))));
        let caller = random.choice(front_ends).unwrap().from(host(random.u32(100..60_000)));
        let body = json!({"seats": random.u32(1..=3), "server": named});
        requests.push(async move { caller.try_send("POST", RESERVATIONS, body.to_string()).await });
    }
    let mut writes = Vec::new();
    for (n, server) in (0..).zip(servers.iter_mut()) {
        let players = server.players.saturating_add_signed(random.i32(-2..=1)).min(MAX_PLAYERS);
        server.used += players.saturating_sub(std::mem::replace(&mut server.players, players));
        let (caller, method) =
            (front_ends[0].from(host(n)).key(KEY), random.choice(["PUT", "PATCH"]).unwrap());
        let fields = json!({"name": n.to_string(), "players": players, "max_players": MAX_PLAYERS});
        writes.push(async move { drop(caller.send(method, SERVER, fields).await.expect(200)) });
    }
    let expires_at = Instant::now() + TTL - Duration::from_millis(100);
    let (replies, _) = join(join_all(requests), join_all(writes)).await;

    let (held, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().flatten().partition(|reply| reply.status == 201);
    for reply in held.iter().map(|reply| reply.json()) {
        let server =
            &mut servers[reply["server"]["name"].as_str().unwrap().parse::<usize>().unwrap()];
        server.held.push((
            reply["id"].as_str().unwrap().into(),
            reply["seats"].as_u64().unwrap() as u32,
            expires_at,
        ));
    }
    for server in servers {
        let held = server.certainly_held();
        assert!(
            server.players + held <= MAX_PLAYERS,
            "{} players and {held} held seats",
            server.players
        );
        if let Some((id, ..)) = server.held.pop_if(|_| random.u8(..4) == 0) {
            front_ends[0].from(LOCALHOST).send("DELETE", &format!("{RESERVATIONS}/{id}"), "").await;
        }
    }
    refused
        .iter()
        .inspect(|reply| assert!([404, 409].contains(&reply.status), "{}", reply.text()))
        .count()
}

async fn check(launch: Launch, count: usize) {
    let launch = launch.settings(
        "games.game.reservation_ttl = '2s'\nlimits.writes = { per_second = 1000, burst = 1000 }\n\
         limits.joins_per_server = { per_second = 10000, burst = 10000 }",
    );
    let mut front_ends = join_all((0..count).map(|_| launch.start())).await;
    for n in 0..SERVERS as u32 {
        register(
            &front_ends[0],
            host(n),
            json!({"name": n.to_string(), "max_players": MAX_PLAYERS}),
        )
        .await;
    }
    until_all_list(&front_ends, SERVERS).await;
    let (mut servers, mut random) = (<[ModelServer; SERVERS]>::default(), Rng::with_seed(1));
    let (started, mut rounds, mut refused) = (Instant::now(), 0, 0);
    while rounds < 30 || started.elapsed() < 2 * TTL {
        let victim = front_ends.get(2).filter(|_| rounds == 10);
        let kill = async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            victim.inspect(|victim| victim.process.signal("KILL"));
        };
        refused += join(race(&front_ends, &mut servers, &mut random), kill).await.0;
        rounds += 1;
        front_ends.truncate(if rounds > 10 { 2 } else { 3 });
    }
    assert!(refused > 0 && 12 * rounds - refused > 30, "{refused} were refused in {rounds} rounds");

    // Nothing stays held, not even what the killed front end had asked for.
    front_ends[0]
        .from(host(0))
        .key(KEY)
        .send("PATCH", SERVER, json!({"players": 0}))
        .await
        .expect(200);
    let whole = json!({"seats": MAX_PLAYERS, "server": format!("{}:7777", host(0))});
    muster_rigs::eventually("all seats are free", async || {
        front_ends[0].from(LOCALHOST).send("POST", RESERVATIONS, &whole).await.status == 201
    })
    .await;
}

#[tokio::test]
async fn embedded() {
    check(launch(), 1).await;
}

#[tokio::test]
async fn redis() {
    let redis = Redis::start("").await;
    check(launch().redis(&redis.url()), 3).await;
}

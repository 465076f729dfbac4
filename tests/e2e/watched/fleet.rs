//! Tests watched servers in a fleet, and while something is away.

use std::time::Duration;

use muster_rigs::{A2sState, GameServer, Muster, Postgres, Redis, eventually, throughout};

use super::{A2S, WATCHED, a2s};
use crate::support::*;

const SERVERS: usize = 60;

/// Waits until each server has been queried this many more times.
async fn rounds(games: &[GameServer<A2sState>], count: usize) {
    let counts = || games.iter().map(|game| game.queries().len());
    let before = Vec::from_iter(counts());
    let more = || counts().zip(&before).map(|(now, before)| now - before);
    eventually("each is queried", async || more().min() >= Some(count)).await;
}

async fn answered(muster: &Muster) -> f64 {
    muster.metric("muster_watched_queries_total{result=\"reachable\"}").await
}

#[tokio::test]
async fn a_fleet_shares_the_queries_and_nobody_is_unlisted_by_a_fault() {
    let (mut redis, mut postgres) = (Redis::start("").await, Postgres::start().await);
    let launch =
        || launch().settings(A2S).redis(&redis.url()).env("MUSTER_DATABASE", postgres.url());
    let mut fleet = [launch().start().await, launch().start().await, launch().start().await];
    let mut games = Vec::new();
    for number in 0..SERVERS {
        games.push(a2s(&format!("Server {number}"), 0).await);
    }
    let list = String::from_iter(games.iter().map(|game| format!("{}\n", game.address)));
    admin(&fleet[0], "POST", &format!("{WATCHED}/import"), list).await.expect(200);
    eventually("all are listed", async || fleet[2].listed("game").await.len() == SERVERS).await;

    // The interval is a second. If two front ends queried the same servers, there would be more queries than this.
    rounds(&games, 2).await;
    let (before, started) =
        (games.iter().map(|it| it.queries().len()).sum::<usize>(), std::time::Instant::now());
    rounds(&games, 4).await;
    let queries = games.iter().map(|it| it.queries().len()).sum::<usize>() - before;
    assert!(
        queries <= SERVERS * (started.elapsed().as_secs() as usize + 2),
        "{queries} in {:?}",
        started.elapsed()
    );
    for muster in &fleet {
        assert!(answered(muster).await >= 10.0);
    }

    postgres.stop().await;
    fleet[0].process.kill();
    games.iter().for_each(|game| game.change(|it| it.max_players = 7));
    let count = async |filter: &str| {
        fleet[2].from(muster_rigs::LOCALHOST).get(&format!("{LIST}?{filter}")).await.json()["total"]
            .take()
    };
    eventually("the others have taken over", async || {
        let list = fleet[2].list("game").await;
        assert_eq!(list["total"], SERVERS);
        list["servers"].as_array().unwrap().iter().all(|server| server["max_players"] == 7)
    })
    .await;

    redis.process.kill();
    throughout(Duration::from_secs(4), async || assert_eq!(count("limit=1").await, SERVERS)).await;
    redis.restart().await;
    games.iter().for_each(|game| game.change(|it| it.players = vec!["al".into()]));
    eventually("their answers are listed again", async || {
        assert_eq!(count("limit=1").await, SERVERS);
        count("min_humans=1").await == SERVERS
    })
    .await;
    postgres.start_again().await;
    eventually("the states are stored", async || {
        admin(&fleet[1], "GET", "watched?state=up", "").await.json()["total"] == SERVERS
    })
    .await;
}

#[tokio::test]
async fn a_long_stop_unlists_no_watched_server() {
    let (launch, game) = (launch().settings(&A2S.replace("'1s'", "'1h'")), a2s("Steady", 1).await);
    let mut muster = launch.start().await;
    let id = watch(&muster, game.address).await;
    until_field(&muster, &id, "name", "Steady").await;
    muster.stop().await;
    game.change(|it| it.is_silent = true);
    muster = launch.date_off_by("+3d").start().await;
    assert_eq!(look_up(&muster, &id).await.expect(200)["server"]["queried"], true);
}

#[tokio::test]
async fn silence_from_every_network_unlists_nobody_until_one_server_answers() {
    let (muster, mut games) = (launch().settings(A2S).start().await, Vec::new());
    for number in 0..9 {
        let game = GameServer::a2s((muster_rigs::host(number), 0), A2sState::default()).await;
        watch(&muster, game.address).await;
        games.push(game);
    }
    eventually("all are listed", async || muster.listed("game").await.len() == 9).await;
    games.iter().for_each(|game| game.change(|it| it.is_silent = true));
    // A query asks a silent server three times, so the thirteenth request begins the fifth query.
    rounds(&games, 13).await;
    assert_eq!(muster.listed("game").await.len(), 9);
    games[0].change(|it| it.is_silent = false);
    eventually("the others are unlisted", async || muster.listed("game").await.len() == 1).await;
}

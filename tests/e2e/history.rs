//! Tests history as a running tracker keeps it. `src/history/tests.rs` tests the figures over a whole year.

use std::time::{Duration, SystemTime};

use muster::client::Client;
use muster_rigs::{
    LOCALHOST, Launch, Link, Muster, POSTGRES_PASSWORD, Postgres, Redis, eventually, host,
};
use serde_json::{Value, json};

use crate::support::*;

const GAME: &str = "/v1/games/game/history";

async fn get(muster: &Muster, path: &str) -> Value {
    muster.from(LOCALHOST).get(path).await.expect(200)
}

fn of(server: impl std::fmt::Display) -> String {
    format!("/v1/games/game/lookup/{server}/history?range=1h")
}

fn at(n: u32) -> String {
    format!("{}:7777", host(n))
}

/// Returns the time of each point of the last hour, in seconds.
async fn times(muster: &Muster, path: &str) -> Vec<u64> {
    let seconds = |point: &Value| {
        let at = humantime::parse_rfc3339(point["at"].as_str().unwrap()).unwrap();
        at.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
    };
    let history = muster.from(LOCALHOST).get(path).await.json();
    history["points"].as_array().into_iter().flatten().map(seconds).collect()
}

/// Waits until a sample has been stored that was taken after this call.
async fn until_sampled(muster: &Muster) {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    let path = format!("{GAME}?range=1h");
    eventually("a sample is stored", async || times(muster, &path).await.last() > Some(&now)).await;
}

async fn ranked(muster: &Muster) -> Vec<String> {
    let (mut names, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = get(muster, &format!("{LIST}?sort=rank&limit=1&cursor={cursor}")).await;
        names.push(page["servers"][0]["name"].as_str().unwrap().to_owned());
        let Some(next) = page["next"].as_str() else { return names };
        cursor = next.into();
    }
}

#[tokio::test]
async fn a_server_has_a_history_and_a_rank_that_outlast_its_listing_and_a_restart() {
    let launch = launch().settings(HISTORY);
    let muster = launch.start().await;
    register(&muster, host(1), json!({"name": "Bots", "players": 30, "bots": 29})).await;
    register(&muster, host(2), json!({"name": "Empty"})).await;
    let fields = json!({"name": "Busy", "players": 9, "identity": IDENTITY});
    let id = register(&muster, host(3), fields.clone()).await.json()["server"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    until_sampled(&muster).await;
    eventually("they are ranked", async || ranked(&muster).await == ["Busy", "Bots", "Empty"])
        .await;
    let last = get(&muster, &format!("{GAME}?range=1h")).await["points"]
        .as_array()
        .unwrap()
        .last()
        .cloned()
        .unwrap();
    assert_eq!((&last["servers"], &last["players"]), (&json!(3.0), &json!(39.0)));

    muster.from(host(3)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
    until_sampled(&muster).await;
    muster.stop().await;
    let muster = launch.start().await;
    let down = get(&muster, &of(at(3))).await;
    let points = down["points"].as_array().unwrap();
    assert_eq!(
        (&points[0]["uptime"], &points[points.len() - 1]["uptime"]),
        (&json!(1.0), &json!(0.0))
    );
    assert!(
        (0.01..0.99).contains(&down["uptime"].as_f64().unwrap()) && down["peak"] == 9,
        "{down}"
    );

    // The history follows the id to a new address.
    register(&muster, host(4), fields).await;
    until_sampled(&muster).await;
    let client = Client::new(&muster.url()).unwrap();
    let moved = client.server_history("game", &at(4), "1h").await.unwrap().unwrap();
    assert_eq!(
        (moved.first_seen.as_str(), moved.points[0].at.as_str()),
        (down["first_seen"].as_str().unwrap(), points[0]["at"].as_str().unwrap())
    );
    assert!(client.server_history("game", &at(9), "1h").await.unwrap().is_none());
    assert_eq!(client.game_history("game", "1y").await.unwrap().interval, 86_400);
    let printed = run(&launch, &["history", "game", &id, "--url", &muster.url()]).unwrap();
    assert!(printed.contains("UPTIME") && printed.contains(&moved.first_seen), "{printed}");
}

#[tokio::test]
async fn a_banned_private_or_erased_server_shows_no_history() {
    let muster = launch().settings(HISTORY).start().await;
    for n in 1..=4 {
        register(&muster, host(n), json!({"name": format!("Server number{n}"), "players": n}))
            .await;
    }
    register(&muster, host(5), json!({"private": true, "players": 100})).await;
    until_sampled(&muster).await;
    let statuses = async |n| {
        let page = format!("/games/game/servers/{}", at(n));
        let mut statuses = Vec::new();
        for path in [of(at(n)), format!("{page}/badge.svg"), page] {
            statuses.push(muster.from(LOCALHOST).get(&path).await.status);
        }
        statuses
    };
    assert_eq!((statuses(1).await, statuses(5).await), (vec![200; 3], vec![404; 3]));
    assert_eq!(get(&muster, GAME).await["points"].as_array().unwrap().last().unwrap()["peak"], 10);

    let ban = ban(&muster, host(1)).await;
    admin(&muster, "POST", "rules", json!({"word": "number2", "reason": "rude"})).await.expect(201);
    muster.from(host(3)).key(KEY).send("PATCH", SERVER, json!({"private": true})).await.expect(200);
    assert_eq!(statuses(3).await, [404; 3]);
    until_sampled(&muster).await;
    for n in [3, 4] {
        muster.from(host(n)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
    }
    assert!(
        command(&muster, &["erase-history", "game", &at(4), "--reason", "asked to"])
            .starts_with("Erased")
    );
    for n in 1..=4 {
        assert_eq!(statuses(n).await, [404; 3], "server {n}");
    }
    assert_eq!(
        admin(&muster, "GET", "audit", "").await.json()["audit"][0]["action"],
        "history.erase"
    );
    admin(&muster, "DELETE", &format!("games/game/history/{}", at(4)), "")
        .await
        .refused(404, "not_registered");
    muster.admin().send("DELETE", &ban, "").await;
    assert_eq!(statuses(1).await, [200; 3]);
}

#[tokio::test]
async fn mistakes_are_named_and_history_that_is_off_makes_no_file() {
    let muster = launch().start().await;
    let player = muster.from(LOCALHOST);
    assert!(player.get(GAME).await.refused(404, "not_found").contains("games.game.history"));
    assert!(
        player
            .get(&format!("{LIST}?sort=rank"))
            .await
            .refused(400, "invalid")
            .contains("needs history")
    );
    assert!(!muster.launch.data_dir().join("database.sqlite").exists());
    assert!(reload(&muster, HISTORY).await);
    until_sampled(&muster).await;
    assert!(
        player
            .get(&format!("{GAME}?range=2h"))
            .await
            .refused(400, "invalid")
            .contains("1h, 24h, 7d, 30d or 1y")
    );

    let error = |launch: Launch| run(&launch, &["check-config"]).unwrap_err();
    assert!(
        error(launch().settings(HISTORY).redis("redis://127.0.0.1:1"))
            .contains("games.game.history needs a database")
    );
    assert!(
        error(launch().settings("history.interval = '1500ms'")).contains("whole number of seconds")
    );
    assert!(
        !error(launch().env("MUSTER_DATABASE", "postgres://u:secret@h:port/d")).contains("secret")
    );
    let printed =
        run(&launch().env("MUSTER_DATABASE", "postgres://u:secret@h/d"), &["check-config"])
            .unwrap();
    assert!(printed.contains("postgres://h:5432/d") && !printed.contains("u:secret"), "{printed}");
}

/// Starts three front ends that share Redis and PostgreSQL, and registers one server.
async fn fleet(redis: &Redis, database: &str) -> Vec<Muster> {
    let launch = launch().settings(HISTORY).redis(&redis.url()).env("MUSTER_DATABASE", database);
    let fleet = vec![launch.start().await, launch.start().await, launch.start().await];
    register(&fleet[0], host(1), json!({"players": 5})).await;
    until_sampled(&fleet[0]).await;
    fleet
}

/// Asserts that the server has exactly one sample for each second, in which it was up.
async fn assert_whole(muster: &Muster, postgres: &Postgres) {
    until_sampled(muster).await;
    let times = times(muster, &of(at(1))).await;
    assert_eq!(times, Vec::from_iter(times[0]..times[0] + times.len() as u64));
    assert_eq!(get(muster, &of(at(1))).await["uptime"], 1.0);
    let sql = "SELECT COUNT(*) - COUNT(DISTINCT at), SUM(seconds) - (SELECT total_seconds FROM \
               history_games) FROM history_samples";
    assert_eq!(postgres.query(sql), "0|0");
}

#[tokio::test]
async fn killing_the_front_end_that_stores_the_samples_loses_and_doubles_none() {
    let (redis, postgres) = (Redis::start("").await, Postgres::start().await);
    let mut fleet = fleet(&redis, &postgres.url()).await;
    while fleet.len() > 1 {
        until_sampled(&fleet[0]).await;
        let mut stored = Vec::new();
        for muster in &fleet {
            stored.push(
                muster.metric("muster_history_samples_total{result=\"stored\"}").await as u64,
            );
        }
        let busiest = (0..fleet.len()).max_by_key(|&index| stored[index]).unwrap();
        fleet.remove(busiest).process.kill();
        assert_whole(&fleet[0], &postgres).await;
    }
}

#[tokio::test]
async fn a_stopped_or_silent_database_delays_nothing_and_loses_no_sample() {
    let (redis, mut postgres) = (Redis::start("").await, Postgres::start().await);
    let mut link = Link::to(postgres.address).await;
    let mut fleet = fleet(&redis, &postgres.url_at(link.entrance)).await;
    let until_waiting = async |muster: &Muster| {
        eventually("samples wait", async || {
            muster.metric("muster_history_samples_pending").await > 2.0
        })
        .await;
    };
    postgres.stop().await;
    until_waiting(&fleet[0]).await;
    assert_eq!(fleet[0].metric("muster_database_failing").await, 1.0);
    fleet[0].from(LOCALHOST).get(GAME).await.refused(503, "database_unavailable");
    // A front end starts without the database, and one that dies takes no sample with it.
    let late = fleet[0].launch.start().await;
    let log = fleet.remove(0).process.log();
    assert!(log.contains("cannot use the database") && !log.contains(POSTGRES_PASSWORD), "{log}");
    postgres.start_again().await;
    assert_whole(&late, &postgres).await;

    // This listener accepts connections, and never answers.
    let silent = tokio::net::TcpListener::bind((LOCALHOST, 0)).await.unwrap();
    link.turn_to(silent.local_addr().unwrap()).await;
    until_waiting(&late).await;
    register(&late, host(2), json!({"name": "Meanwhile"})).await;
    for path in [LIST.into(), "/games/game".into(), format!("/games/game/servers/{}", at(2))] {
        assert!(late.from(LOCALHOST).get(&path).await.text().contains("Meanwhile"));
    }
    link.turn_to(postgres.address).await;
    assert_whole(&late, &postgres).await;
}

#[tokio::test]
async fn a_time_without_muster_counts_against_no_server() {
    let (redis, directory) = (Redis::start("").await, tempfile::tempdir().unwrap());
    let database = format!("sqlite:{}", directory.path().join("shared.sqlite").display());
    let launch = launch().settings(HISTORY).redis(&redis.url()).env("MUSTER_DATABASE", database);
    let muster = launch.start().await;
    register(&muster, host(1), json!({})).await;
    until_sampled(&muster).await;
    muster.stop().await;
    // Muster is away for two intervals, and the listing expires meanwhile.
    tokio::time::sleep(Duration::from_secs(2)).await;
    redis.age("*:s:*", Duration::from_secs(3600));

    let muster = launch.start().await;
    let skipped = async || muster.metric("muster_history_samples_total{result=\"skipped\"}").await;
    eventually("samples are left out", async || skipped().await >= 3.0).await;
    register(&muster, host(1), json!({})).await;
    until_sampled(&muster).await;
    assert!(times(&muster, &of(at(1))).await.windows(2).any(|pair| pair[1] > pair[0] + 2));
    assert_eq!(get(&muster, &of(at(1))).await["uptime"], 1.0);
}

#[tokio::test]
async fn days_are_in_utc_whatever_the_zone_and_sql_reads_them_after_a_move() {
    let launch = launch().settings(HISTORY).env("TZ", "America/St_Johns").date_off_by("-1d");
    let muster = launch.start().await;
    register(&muster, host(1), json!({"name": "Café", "players": 7})).await;
    eventually("it is sampled", async || !times(&muster, &of(at(1))).await.is_empty()).await;
    let launch = launch.date_off_by("+0");
    until_sampled(&muster).await;
    let days = times(&muster, &format!("/v1/games/game/lookup/{}/history?range=1y", at(1))).await;
    assert!(days.len() >= 2 && days.iter().all(|at| at % 86_400 == 0), "{days:?}");

    // A backup is taken while the tracker runs, and is then moved to PostgreSQL.
    let postgres = Postgres::start().await;
    run(&launch, &["database", "copy", "sqlite:backup.sqlite"]).unwrap();
    let printed =
        run(&launch, &["database", "copy", &postgres.url(), "--database", "sqlite:backup.sqlite"])
            .unwrap();
    assert!(printed.starts_with("Copied") && !printed.contains(POSTGRES_PASSWORD), "{printed}");
    let sql = "SELECT name, time, uptime = 1, ROUND(mean_players) = 7, peak_players FROM \
               server_daily ORDER BY time LIMIT 1";
    assert_eq!(postgres.query(sql), format!("Café|{}|t|t|7", days[0]));
    let file = std::process::Command::new("sqlite3")
        .args(["backup.sqlite", sql])
        .current_dir(launch.directory())
        .output();
    assert_eq!(
        String::from_utf8(file.unwrap().stdout).unwrap(),
        format!("Café|{}|1|1|7\n", days[0])
    );
    muster.stop().await;
    let moved = launch.env("MUSTER_DATABASE", postgres.url()).start().await;
    assert_eq!(
        times(&moved, &format!("/v1/games/game/lookup/{}/history?range=1y", at(1))).await[0],
        days[0]
    );
}

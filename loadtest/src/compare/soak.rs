//! A soak test on Redis and PostgreSQL, with every feature in use. Every server of the fleet pings every 20 s, and 5,000
//! others are watched. Each second also has:
//!
//! - 500 changes among 10,000 more servers, which have history and 20 event readers;
//! - 500 visitors, which register, get a reachability check and expire;
//! - 50 reservations, 5 relayed sessions, five queries, and one ban that lasts 10 s.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use muster_rigs::{Muster, Postgres, Redis, host};
use serde_json::json;
use tokio::time::{interval, timeout};

use super::bench::{Bench, GAME, list_red_faction, read, read_from, register, write, write_in};
use super::readers::read_events;
use super::relay::{SessionOpener, socket};
use super::result::{Measurement, Target};
use super::watched::A2sServers;
use crate::fleet::{Fleet, fields};
use crate::http1::{self, Connection};
use crate::table::bar;

const RESIDENTS: u32 = 10_000;
const WATCHED: u32 = 5000;
const READERS: u32 = 20;
/// The number of changes in each second, and also that of visitors.
const WRITES: u32 = 500;
const RESERVATIONS: u32 = 50;
const SESSIONS: u32 = 5;

pub(crate) async fn run(bench: &Bench, minutes: u32) -> Result<Vec<Measurement>> {
    let (redis, postgres, seconds) =
        (Redis::start("").await, Postgres::start().await, 60 * minutes);
    let settings = format!(
        "checks.allow_private = true\nhistory.interval = '1m'\ngames.{GAME}.history = true\n\
         games.visitors = {{ ttl = '10s', check = 'tcp' }}\ngames.watched = {{ check = 'a2s', history = true }}\n"
    );
    let launch = |relay: &str| {
        bench.launch(&(settings + relay)).redis(&redis.url()).env("MUSTER_DATABASE", postgres.url())
    };
    let mut opener = SessionOpener::start_with(bench, "20s", launch).await?;
    let (residents, visitors) =
        (Fleet::on_loopback(RESIDENTS)?, Fleet::on_loopback(seconds * WRITES)?);
    A2sServers::start(Fleet::on_loopback(WATCHED)?)?.watch(&opener.front_end, "watched").await?;
    let http = opener.front_end.http;
    register(http, residents, fields).await?;
    let mut pinger = list_red_faction(&opener.front_end, bench.fleet).await?;
    let mut readers = Vec::new();
    for number in 0..READERS {
        let mut connection = Connection::open(http).await?;
        let request =
            read_from(host(1000 + number), &format!("/v1/games/{GAME}/events?limit=1"), "");
        connection.exchange(&request, 200).await?;
        readers.push(tokio::spawn(read_events(connection, seconds * WRITES)));
    }

    let before = Counts::of(&opener.front_end).await;
    let (mut ticks, progress) = (interval(Duration::from_secs(1)), bar("soaking", seconds.into()));
    let (mut fewest, mut memory) = (before.lasting, Vec::new());
    for second in 0..seconds {
        ticks.tick().await;
        pinger.ping(bench.fleet.size.div_ceil(20).into())?;
        let turns = second * WRITES..(second + 1) * WRITES;
        let change = |n| {
            write(
                residents,
                n % RESIDENTS,
                "PATCH",
                "",
                &json!({"map": format!("Forêt {n}")}).to_string(),
            )
        };
        send_all(http, turns.clone(), change, 200).await?;
        send_all(http, turns, |n| write_in("visitors", visitors, n, "PUT", "", &fields(n)), 201)
            .await?;
        let path = format!("/v1/games/{GAME}/reservations?mode=deathmatch");
        let reserve =
            |_| http1::request("POST", &path, "X-Forwarded-For: 127.0.0.1\r\n", r#"{"seats":2}"#);
        send_all(http, 0..RESERVATIONS, reserve, 201).await?;
        relay_some(&mut opener).await?;
        let muster = &opener.front_end;
        search_and_ban(muster, second).await?;
        fewest = fewest.min(Counts::of(muster).await.lasting);
        memory.push([muster.process.resident_bytes() as f64, redis.info("used_memory").parse()?]);
        progress.inc(1);
    }
    let readers = timeout(Duration::from_secs(10), try_join_all(readers));
    readers
        .await
        .context("a reader missed some changes")??
        .into_iter()
        .try_for_each(|it| it.map(drop))?;
    ensure!(opener.front_end.metric("muster_checks_total{").await > 0.0, "nothing was checked");

    // The servers are counted only once a second. One that was unlisted and came back in between shows up as an extra
    // registration.
    let after = Counts::of(&opener.front_end).await;
    let again = after.registered - before.registered - f64::from(visitors.size);
    let growth = |what, n: usize| {
        let [middle, end] =
            [memory.len() / 2, memory.len() - 1].map(|second| [memory[second][n] / 1e6]);
        Measurement::ratio(what, "MB", &end, &middle, Target::AtMost(1.05))
    };
    let samples = Target::AtLeast(f64::from(2 * (minutes - 1)));
    Ok(vec![
        Measurement::figure(
            "Live servers unlisted",
            "servers",
            again.max(before.lasting - fewest),
            Target::AtMost(0.0),
        ),
        Measurement::figure(
            "Samples of the two games' history",
            "",
            after.samples - before.samples,
            samples,
        ),
        growth("Front-end memory, end / middle", 0),
        growth("Redis memory, end / middle", 1),
    ])
}

struct Counts {
    /// The listed servers that are not visitors.
    lasting: f64,
    registered: f64,
    samples: f64,
}

impl Counts {
    async fn of(muster: &Muster) -> Self {
        let mut lasting = 0.0;
        for game in ["redfaction", GAME, "watched"] {
            lasting += muster.metric(&format!("muster_servers{{game=\"{game}\"}}")).await;
        }
        Self {
            lasting,
            registered: muster.metric("muster_servers_registered_total").await,
            samples: muster.metric("muster_history_samples_total{result=\"stored\"}").await,
        }
    }
}

/// Sends a request for each of `turns`, and fails unless every reply has this status.
async fn send_all(
    http: SocketAddr,
    turns: Range<u32>,
    request: impl Fn(u32) -> Vec<u8>,
    status: u16,
) -> Result<()> {
    const CONNECTIONS: usize = 20;
    let share = async |first| {
        let mut connection = Connection::open(http).await?;
        for turn in turns.clone().skip(first).step_by(CONNECTIONS) {
            connection.exchange(&request(turn), status).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..CONNECTIONS).map(share)).await.map(drop)
}

/// Opens some sessions, and sends a datagram each way through each.
async fn relay_some(opener: &mut SessionOpener) -> Result<()> {
    const DATAGRAM: &[u8] = b"a datagram of the game";
    for _ in 0..SESSIONS {
        let (player, host) = (socket()?, socket()?);
        let port = opener.open(&player, &host).await?;
        for (sender, receiver) in [(&player, &host), (&host, &player)] {
            sender.send_to(DATAGRAM, port)?;
            ensure!(
                receiver.recv(&mut [0; 100])? == DATAGRAM.len(),
                "the relay changed a datagram"
            );
        }
    }
    Ok(())
}

async fn search_and_ban(muster: &Muster, second: u32) -> Result<()> {
    let mut player = Connection::open(muster.http).await?;
    for query in [
        format!("{GAME}/servers?q={second}"),
        format!("{GAME}/servers?sort=players&min_free={}", 1 + second % 12),
        format!("{GAME}/servers?sort=random&limit=1"),
        format!("{GAME}/facets"),
        format!("redfaction/servers?limit={}", 1 + second % 1000),
    ] {
        player.exchange(&read(&format!("/v1/games/{query}"), ""), 200).await?;
    }
    let target = Ipv4Addr::from_bits(0x0b00_0001 + second);
    let ban = json!({"target": target, "reason": "soak", "duration": "10s"});
    muster.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    Ok(())
}

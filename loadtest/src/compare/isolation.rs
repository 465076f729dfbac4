//! Measures how much one host's costly requests delay the players of another game, and how long facets take
//! when every server has different values.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use muster_rigs::{Muster, host};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::bench::{Bench, GAME, read, read_from, register, write};
use super::probe::{self, milliseconds};
use super::readers;
use super::result::{Measurement, Target, median};
use crate::fleet::{Fleet, KEY, distinct_fields};
use crate::http1::{self, Connection};

const GZIP: &str = "Accept-Encoding: gzip\r\n";
/// The default of `limits.connections_per_ip`.
const CONNECTIONS: u32 = 64;
const LOAD_TIME: Duration = Duration::from_secs(8);
const BYSTANDER_PAUSE: Duration = Duration::from_millis(2);

/// A function that encodes a request, given the player's IP and the request's sequence number.
type MakeRequest<'a> = &'a dyn Fn(IpAddr, u32) -> Vec<u8>;

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).start().await;
    register(muster.http, fleet, distinct_fields).await?;
    let mut measurements = Vec::new();
    for (what, path) in
        [("Uncached facets", "/v1/games/{}/facets"), ("An uncached game's page", "/games/{}")]
    {
        measurements.push(uncached(&muster, fleet, what, &path.replace("{}", GAME)).await?);
    }
    measurements.extend(readers::run(&muster, fleet).await?);
    measurements.extend(bystanders(&muster, fleet).await?);
    Ok(measurements)
}

/// Measures the median time of a request for `path` that misses the cache.
async fn uncached(muster: &Muster, fleet: Fleet, what: &str, path: &str) -> Result<Measurement> {
    const REQUESTS: u32 = 15;
    /// After a large game changes, the tracker may still serve its cached facets for this long.
    const REUSE: Duration = Duration::from_millis(400);
    let (mut connection, mut times) = (Connection::open(muster.http).await?, Vec::new());
    let built = muster.metric("muster_lists_built_total").await;
    // A process's CPU time has a resolution of only 10 ms. Measure the elapsed time instead, which is never
    // less than the CPU time.
    for change in 0..REQUESTS {
        let body = json!({ "map": format!("Désert {change}") }).to_string();
        connection.exchange(&write(fleet, 0, "PATCH", "", &body), 200).await?;
        sleep(REUSE).await;
        let asked = Instant::now();
        connection.exchange(&read(path, GZIP), 200).await?;
        times.push(milliseconds(asked.elapsed()));
    }
    ensure!(
        muster.metric("muster_lists_built_total").await - built == times.len() as f64,
        "it came from the cache"
    );
    Ok(Measurement::figure(what, "ms", median(&times), Target::AtMost(20.0)))
}

/// Measures the latency of another game's requests under each of several loads. Each load comes from one host
/// that has the default limits, and that sends its next request as soon as it gets a reply.
async fn bystanders(muster: &Muster, fleet: Fleet) -> Result<Vec<Measurement>> {
    let http = muster.http;
    let rule = json!({ "word": "cheats", "reason": "" });
    muster.admin().send("POST", "/admin/v1/rules", rule).await.expect(201);
    // Every server matches all of these words, so the search must scan the whole game for each word.
    let words = Vec::from_iter((0..16).map(|tag| format!("e{tag:x}-"))).join("+");
    let values = Vec::from_iter((0..100).map(|n| format!("meta.motd=%D0%9F{n}"))).join("&");
    let list = |parameters: &str, player, turn: u32| {
        read_from(player, &format!("/v1/games/{GAME}/servers?{parameters}&not_tag={turn}"), GZIP)
    };
    let page = |player, turn| {
        read_from(
            player,
            &format!("/games/{GAME}?sort=players&limit=200&page=500&not_tag={turn}"),
            GZIP,
        )
    };
    let mods = |player, turn: u32| {
        let body = json!({ "mods": vec![format!("{turn}{}", "ﷺ각".repeat(28)); 350] }).to_string();
        let headers = format!("Authorization: Bearer {KEY}\r\nX-Forwarded-For: {player}\r\n");
        http1::request("PUT", &format!("/v1/games/{GAME}/servers/1"), &headers, &body)
    };
    let floods: [(&str, MakeRequest<'_>); 6] = [
        ("searches of 16 words", &|player, turn| list(&format!("search={words}"), player, turn)),
        ("100 meta values", &|player, turn| list(&values, player, turn)),
        ("lists of 10,000", &|player, turn| list("sort=name&limit=10000", player, turn)),
        ("compact lists by name", &|player, turn| list("sort=name&format=compact", player, turn)),
        ("the deepest pages", &page),
        ("60 KB of mods under a word rule", &mods),
    ];
    let mut measurements = Vec::new();
    let mut note = |what: &str, times: Vec<Duration>| {
        let what = format!("99% of another game's writes and lists, beside {what}");
        let time = milliseconds(times[times.len() * 99 / 100]);
        measurements.push(Measurement::figure(&what, "ms", time, Target::AtMost(25.0)));
    };
    for (number, (what, request)) in (0..).zip(floods) {
        let load = flood(http, |turn| request(host(number), turn));
        note(
            what,
            probe::with_bystander(http, "other", BYSTANDER_PAUSE, load).await.context(what)?.1,
        );
    }
    let search = format!("search={words}");
    let load = streams(http, fleet, host(100), &search);
    note(
        "64 streams with such a search",
        probe::with_bystander(http, "other", BYSTANDER_PAUSE, load).await?.1,
    );
    Ok(measurements)
}

async fn flood(http: SocketAddr, request: impl Fn(u32) -> Vec<u8>) -> Result<()> {
    /// The delay after a refused request. Without it, the test would measure the cost of refusals instead of
    /// the cost of the permitted requests.
    const PAUSE: Duration = Duration::from_millis(100);
    let end = Instant::now() + LOAD_TIME;
    let keep_asking = async |first: u32| {
        let (mut connection, mut served) = (Connection::open(http).await?, 0);
        for turn in (first..).step_by(CONNECTIONS as usize).take_while(|_| Instant::now() < end) {
            match connection.ask(&request(turn)).await?.0 {
                200 | 201 => served += 1,
                429 | 503 => sleep(PAUSE).await,
                status => anyhow::bail!("the load got status {status}"),
            }
        }
        Ok(served)
    };
    let served = try_join_all((0..CONNECTIONS).map(keep_asking)).await?;
    ensure!(served.iter().sum::<u32>() > 0, "none of the load was served");
    Ok(())
}

/// Reads event streams from one host while the game's servers change. The tracker may close a stream if the
/// host exceeds its rate limit, which is not an error.
async fn streams(http: SocketAddr, fleet: Fleet, player: IpAddr, filter: &str) -> Result<()> {
    let request = read_from(player, &format!("/v1/games/{GAME}/events?limit=1&{filter}"), "");
    let read = async |_| {
        let mut connection = Connection::open(http).await?;
        connection.exchange(&request, 200).await?;
        let _ = timeout(LOAD_TIME, async { while connection.read_more().await.is_ok() {} }).await;
        anyhow::Ok(())
    };
    let (opened, changed) =
        tokio::join!(join_all((0..CONNECTIONS).map(read)), readers::change(http, fleet, LOAD_TIME));
    ensure!(opened.iter().any(Result::is_ok), "no stream was opened");
    changed.map(drop)
}

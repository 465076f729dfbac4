//! Measures uncached pages of 50 servers in a large game. The baselines are a small game, SQLite and an
//! earlier build.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_rigs::Muster;
use serde_json::Value;

use super::bench::{Bench, GAME, per_cpu_second, read, register};
use super::http::load;
use super::result::{Measurement, Target};
use super::sqlite::Database;
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;

/// A query that matches one server in 1,000. It has no target against SQLite, because five times SQLite's
/// rate would be faster than an empty HTTP reply.
const RAREST_QUERY: &str = "map=map_7&password=true&min_free=15&sort=name";
/// The queries to measure, each as URL parameters and as the equivalent SQL `WHERE` and `ORDER BY` clauses.
const QUERIES: [(&str, &str, &str); 6] = [
    ("not_full=true", "free >= 1", "address"),
    (
        "map=map_3&not_full=true&sort=players",
        "map = 'map_3' AND free >= 1",
        "players DESC, address",
    ),
    ("password=false&min_free=4&sort=name", "password = 0 AND free >= 4", "name, address"),
    (
        "map=map_1&map=map_5&version_prefix=1.4&min_humans=2&sort=humans",
        "map IN ('map_1', 'map_5') AND version GLOB '1.4*' AND players >= 2",
        "players DESC, address",
    ),
    (RAREST_QUERY, "map = 'map_7' AND password = 1 AND free >= 15", "name, address"),
    (
        "mode=deathmatch&not_empty=true&sort=random",
        "mode = 'deathmatch' AND players >= 1",
        "random()",
    ),
];

/// Starts a front end, from `binary` if it is given, and registers `fleet` with typical fields.
pub(super) async fn game(bench: &Bench, fleet: Fleet, binary: Option<&Path>) -> Result<Muster> {
    let launch = bench.launch(&format!("games.{GAME}.ttl = \"1h\""));
    let muster = binary.map_or(launch.clone(), |binary| launch.binary(binary)).start().await;
    register(muster.http, fleet, fields).await?;
    Ok(muster)
}

pub(super) async fn filtered(
    bench: &Bench,
    large: &Muster,
    fleet: Fleet,
) -> Result<Vec<Measurement>> {
    let small = game(bench, Fleet::on_loopback(1000)?, None).await?;
    let database = Database::of(fleet)?;
    let (mut measurements, turn) = (Vec::new(), Cell::new(0));
    for (parameters, condition, order) in QUERIES {
        // Each request excludes a different tag that no server has. The matches are the same, but the request
        // misses the cache.
        let next = || request(&format!("{parameters}&not_tag={}", turn.replace(turn.get() + 1)));
        let total = page(large, parameters).await?["total"].as_u64();
        ensure!(
            total == Some(database.page(condition, order)?),
            "SQLite disagrees on {parameters}"
        );
        let round = async || {
            let sqlite = database.pages_per_second(condition, order, bench.run_time)?;
            Ok([rate(bench, large, next).await?, rate(bench, &small, next).await?, sqlite])
        };
        let [ours, among_few, sqlite] = bench.alternate("pages", round).await?;
        let target = if parameters == RAREST_QUERY { Target::None } else { Target::AtLeast(5.0) };
        measurements.extend([
            Measurement::speed(&format!("{parameters} / among 1,000"), &ours, &among_few, 0.3),
            Measurement::ratio(
                &format!("{parameters} / SQLite"),
                "per CPU-second",
                &ours,
                &sqlite,
                target,
            ),
        ]);
    }
    Ok(measurements)
}

/// Compares searches and full pages with an earlier build. That build is always queried with `q`, which for
/// these words finds the same servers as `search`.
pub(super) async fn beside_earlier(
    bench: &Bench,
    ours: &Muster,
    earlier: &Muster,
) -> Result<Vec<Measurement>> {
    let (mut measurements, turn) = (Vec::new(), Cell::new(0u32));
    // Each request has a different cursor that sorts before every server. The page is the same, but the
    // request misses the cache. Unlike `not_tag`, a cursor works in every release.
    let cursor = || {
        let [a, b, c, d] = turn.replace(turn.get() + 1).to_be_bytes();
        BASE64_URL_SAFE_NO_PAD.encode([0, 0, 0, 6, 0, 0, a, b, c, d])
    };
    for parameter in ["q", "search"] {
        for (share, word) in [("one server", "31415"), ("a quarter", "cafe")] {
            let next = |parameter| request(&format!("{parameter}={word}&cursor={}", cursor()));
            let round = async || {
                Ok([
                    rate(bench, ours, || next(parameter)).await?,
                    rate(bench, earlier, || next("q")).await?,
                ])
            };
            let [ours, theirs] = bench.alternate("searches", round).await?;
            let what = format!("{parameter} that finds {share} / the earlier q");
            measurements.push(Measurement::speed(&what, &ours, &theirs, 3.0));
        }
    }
    for (form, headers) in [("JSON", ""), ("gzip", "Accept-Encoding: gzip\r\n")] {
        let next = || {
            read(&format!("/v1/games/{GAME}/servers?not_full=true&cursor={}", cursor()), headers)
        };
        let round =
            async || Ok([rate(bench, ours, next).await?, rate(bench, earlier, next).await?]);
        let [ours, theirs] = bench.alternate("full pages", round).await?;
        let what = format!("A fresh page of 1,000, {form} / earlier");
        measurements.push(Measurement::speed(&what, &ours, &theirs, 1.0));
    }
    Ok(measurements)
}

/// Returns the pages served per CPU-second in one run, with `next` making each request. Fails if any page
/// came from the cache.
pub(super) async fn rate(
    bench: &Bench,
    muster: &Muster,
    next: impl Fn() -> Vec<u8>,
) -> Result<f64> {
    let built = muster.metric("muster_lists_built_total").await;
    let (turn, request) = (Cell::new(0), |_| next());
    let [rate] =
        per_cpu_second([&muster.process], load(bench, muster.http, &request, &turn, 200)).await?;
    ensure!(
        muster.metric("muster_lists_built_total").await - built == f64::from(turn.get()),
        "a page came from the cache"
    );
    Ok(rate)
}

async fn page(muster: &Muster, parameters: &str) -> Result<Value> {
    let mut connection = Connection::open(muster.http).await?;
    Ok(serde_json::from_slice(connection.exchange(&request(parameters), 200).await?)?)
}

pub(super) fn request(parameters: &str) -> Vec<u8> {
    read(&format!("/v1/games/{GAME}/servers?limit=50&{parameters}"), "")
}

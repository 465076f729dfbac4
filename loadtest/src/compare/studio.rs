//! Measures reservations, pages by a range of numbers, and registrations that carry an account's token.

use std::cell::Cell;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use muster_rigs::{Muster, Redis, eventually};
use serde_json::json;

use super::bench::{Bench, GAME, ask_for_each, per_cpu_second, register};
use super::http::load;
use super::pages;
use super::result::Measurement;
use crate::fleet::{Fleet, KEY, fields};
use crate::http1;

const UNLIMITED: &str = "limits.writes = { per_second = 1000, burst = 1000 }";

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let large = game(bench, fleet, None).await?;
    let mut measurements =
        vec![ranges(bench, &large).await?, reservations(bench, &large, None).await?];
    drop(large);
    let redis = Redis::start("").await;
    super::bench::pin(redis.process.id(), super::bench::SERVER_CORE)?;
    measurements
        .push(reservations(bench, &game(bench, fleet, Some(&redis)).await?, Some(&redis)).await?);
    measurements.push(accounts(bench).await?);
    Ok(measurements)
}

/// Starts a front end whose servers have typical fields, and a `skill` from 0 to 2,999.
async fn game(bench: &Bench, fleet: Fleet, redis: Option<&Redis>) -> Result<Muster> {
    let launch = bench.launch(&format!("games.{GAME}.ttl = '1h'"));
    let muster =
        redis.into_iter().fold(launch, |launch, redis| launch.redis(&redis.url())).start().await;
    let with_skill = |server: u32| {
        fields(server)
            .replace(r#""meta":{"#, &format!(r#""meta":{{"skill":"{}","#, server * 7919 % 3000))
    };
    register(muster.http, fleet, with_skill).await?;
    eventually("all are listed", async || {
        muster.metric("muster_servers{").await == f64::from(fleet.size)
    })
    .await;
    Ok(muster)
}

/// Returns the rate of pages that miss the cache, because each excludes another tag that no server has.
async fn page_rate(bench: &Bench, muster: &Muster, parameters: &str) -> Result<f64> {
    pages::rate(bench, muster, || {
        pages::request(&format!("{parameters}&not_tag={}", fastrand::u64(..)))
    })
    .await
}

async fn ranges(bench: &Bench, large: &Muster) -> Result<Measurement> {
    let (small, range) = (
        game(bench, Fleet::on_loopback(1000)?, None).await?,
        "meta_min.skill=1000&meta_max.skill=1500",
    );
    let round = async || {
        Ok([page_rate(bench, large, range).await?, page_rate(bench, &small, range).await?])
    };
    let [ours, among_few] = bench.alternate("ranges", round).await?;
    Ok(Measurement::speed("A page by meta_min and meta_max / among 1,000", &ours, &among_few, 0.3))
}

/// Measures reservations of two seats each, which stay held for the default 20 s.
async fn reservations(
    bench: &Bench,
    muster: &Muster,
    redis: Option<&Redis>,
) -> Result<Measurement> {
    let path = format!("/v1/games/{GAME}/reservations");
    let request =
        |_| http1::request("POST", &path, "X-Forwarded-For: 127.0.0.1\r\n", r#"{"seats":2}"#);
    let round = async || {
        let (processes, turn) =
            ([&muster.process, redis.map_or(&muster.process, |it| &it.process)], Cell::new(0));
        let [ours, store] =
            per_cpu_second(processes, load(bench, muster.http, &request, &turn, 201)).await?;
        let together = if redis.is_some() { ours * store / (ours + store) } else { ours };
        Ok([together, page_rate(bench, muster, "not_full=true").await?])
    };
    let [ours, pages] = bench.alternate("reservations", round).await?;
    let (store, target) =
        if redis.is_some() { ("on Redis, counting Redis", 0.2) } else { ("embedded", 0.5) };
    Ok(Measurement::speed(&format!("A reservation, {store} / a page of 50"), &ours, &pages, target))
}

/// Measures repeated registrations of 10,000 servers that each have their own account, with tokens of a usual size.
async fn accounts(bench: &Bench) -> Result<Measurement> {
    let (fleet, pair) =
        (Fleet::on_loopback(10_000)?, rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?);
    let launch = bench.launch(&format!(
        "games.{GAME} = {{ ttl = '1h', accounts.jwks = 'keys.json' }}\n{UNLIMITED}"
    ));
    let public = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64_URL_SAFE_NO_PAD.encode(pair.public_key_raw())});
    std::fs::write(launch.directory().join("keys.json"), json!({"keys": [public]}).to_string())?;
    let (with, without) = (
        launch.start().await,
        bench.launch(&format!("games.{GAME}.ttl = '1h'\n{UNLIMITED}")).start().await,
    );

    let key = EncodingKey::from_ed_der(&pair.serialize_der());
    let put = |server, header: &str| {
        let headers = format!(
            "Authorization: Bearer {KEY}\r\nX-Forwarded-For: {}\r\n{header}",
            fleet.address(server)
        );
        http1::request("PUT", &format!("/v1/games/{GAME}/servers/7777"), &headers, &fields(server))
    };
    let mut requests = [Vec::new(), Vec::new()];
    for server in 0..fleet.size {
        let claims =
            json!({"sub": format!("player-{server}"), "exp": u32::MAX, "scope": "x".repeat(300)});
        let token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &key)?;
        requests[0].push(put(server, &format!("Muster-Account: {token}\r\n")));
        requests[1].push(put(server, ""));
    }
    for (muster, requests) in [&with, &without].into_iter().zip(&requests) {
        ask_for_each(muster.http, fleet, |server| requests[server as usize].clone(), 201, "ping")
            .await?;
    }
    let rate = async |muster: &Muster, requests: &[Vec<u8>]| {
        let (request, turn) =
            (|turn: u32| requests[turn as usize % requests.len()].clone(), Cell::new(0));
        per_cpu_second([&muster.process], load(bench, muster.http, &request, &turn, 200))
            .await
            .map(|[rate]| rate)
    };
    let round =
        async || Ok([rate(&with, &requests[0]).await?, rate(&without, &requests[1]).await?]);
    let [with, without] = bench.alternate("accounts", round).await?;
    Ok(Measurement::speed("A repeated PUT with an account's token / without", &with, &without, 0.8))
}

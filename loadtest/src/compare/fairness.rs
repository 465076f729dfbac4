//! Measures how long players wait for lists while one host requests large lists as fast as its rate limit
//! allows, and during a flood of Quake III queries.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use muster_rigs::{LOCALHOST, Muster, Udp, host};
use tokio::time::sleep;

use super::bench::GAME;
use super::result::{Measurement, Target};

const QUERIES: u32 = 150;
/// The interval between requests at the default rate of `limits.lists`.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn run(muster: &Muster) -> Result<Vec<Measurement>> {
    let greedy = muster
        .from(LOCALHOST)
        .header("x-forwarded-for", "192.0.2.1")
        .header("accept-encoding", "gzip");
    let ask_greedily = async |turn: u32| {
        // The first requests go at once, as a burst. The rest follow at the permitted rate.
        sleep(PAUSE * turn.saturating_sub(40)).await;
        let (sort, limit) = (["name", "players"][turn as usize % 2], 10_000 - turn);
        let _ = greedy
            .try_send("GET", &format!("/v1/games/{GAME}/servers?sort={sort}&limit={limit}"), "")
            .await;
    };
    let flood = async |sender: u32| {
        let udp = Udp::new(host(sender << 8), muster.udp).await;
        for turn in 0..QUERIES / 10 {
            let query = format!("getservers {GAME} {} empty full", sender * QUERIES + turn);
            udp.send(&[b"\xff\xff\xff\xff", query.as_bytes()].concat()).await;
            sleep(10 * PAUSE).await;
        }
    };
    let (_, beside_greed) = tokio::join!(
        join_all((0..QUERIES + 40).map(ask_greedily)),
        players(muster, "a greedy host")
    );
    let (_, beside_flood) = tokio::join!(
        join_all((0..500).map(flood)),
        players(muster, "500 Quake III queries a second")
    );
    Ok([beside_greed?, beside_flood?].into_iter().flatten().collect())
}

/// Times players' requests, which alternate between a default list and a search. Each comes from a different
/// host and misses the cache. `beside` names the competing load in the results.
async fn players(muster: &Muster, beside: &str) -> Result<[Measurement; 2]> {
    let ask = async |turn: u32| {
        sleep(PAUSE * turn).await;
        let wanted =
            if turn.is_multiple_of(2) { "" } else { "search=rocket&sort=players&limit=50" };
        let path = format!("/v1/games/{GAME}/servers?{wanted}&not_tag={}-{turn}", beside.len());
        let (player, asked) = (
            muster.from(LOCALHOST).header("x-forwarded-for", &host(turn).to_string()),
            Instant::now(),
        );
        let reply = player.header("accept-encoding", "gzip").try_send("GET", &path, "").await;
        anyhow::Ok((asked.elapsed(), reply.map_err(anyhow::Error::from_boxed)?.status))
    };
    let mut answers = try_join_all((0..QUERIES).map(ask)).await?;
    answers.sort();
    let refused = answers.iter().filter(|&&(_, status)| status != 200).count();
    let ninth_decile = answers[answers.len() * 9 / 10].0.as_secs_f64() * 1000.0;
    Ok([
        Measurement::figure(
            &format!("90% of answers, beside {beside}"),
            "ms",
            ninth_decile,
            Target::AtMost(250.0),
        ),
        Measurement::figure(
            &format!("Refusals, beside {beside}"),
            "of 150",
            refused as f64,
            Target::AtMost(0.0),
        ),
    ])
}

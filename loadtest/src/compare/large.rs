//! Measures whether a server's large fields add to the Redis traffic of a change that does not touch them.

use std::time::Duration;

use anyhow::Result;
use muster_rigs::{Link, Redis};
use serde_json::{Value, json};

use super::bench::{Bench, GAME, register, write};
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;

const SERVERS: u32 = 1000;
const ROUNDS: u32 = 4;

/// Compares the bytes between Redis and a second front end when `players` changes. The even-numbered servers
/// have 16 KiB of large fields, and the odd-numbered ones have none.
pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let (redis, fleet) = (Redis::start("").await, Fleet::on_loopback(SERVERS)?);
    let link = Link::to(redis.address).await;
    let settings = format!("games.{GAME}.ttl = \"1h\"");
    let near = bench.launch(&settings).redis(&redis.url()).start().await;
    let _far = bench.launch(&settings).redis(&format!("redis://{}", link.entrance)).start().await;
    register(
        near.http,
        fleet,
        |server| if server % 2 == 0 { with_large(server) } else { fields(server) },
    )
    .await?;

    let (mut writer, mut players) = (Connection::open(near.http).await?, 100);
    let mut change = async |first: u32, rounds: u32| {
        let before = link.bytes();
        for _ in 0..rounds {
            players += 1;
            let body = json!({ "players": players }).to_string();
            for server in (first..SERVERS).step_by(2) {
                writer.exchange(&write(fleet, server, "PATCH", "", &body), 200).await?;
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        anyhow::Ok((link.bytes() - before) as f64 / f64::from(rounds * SERVERS / 2))
    };
    // Discard a first round, whose byte count may include the registrations that are still being sent.
    change(0, 1).await?;
    let round = async || Ok([change(0, ROUNDS).await?, change(1, ROUNDS).await?]);
    let [large, plain] = bench.alternate("large fields", round).await?;
    let what = "A change of players with 16 KiB of large fields, to another front end";
    Ok(vec![Measurement::ratio(what, "bytes", &large, &plain, Target::AtMost(1.2))])
}

fn with_large(server: u32) -> String {
    let mut all: Value = serde_json::from_str(&fields(server)).unwrap_or_default();
    let items = |count: usize| (0..count).map(|n| format!("{n:015}")).collect::<Value>();
    all["description"] = "d".repeat(1024).into();
    all["player_names"] = items(64);
    all["mods"] = items(896);
    all.to_string()
}

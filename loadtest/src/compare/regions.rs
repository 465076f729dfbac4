//! Measures a front end whose round trip to Redis takes 150 ms.

use std::time::Instant;

use anyhow::Result;
use muster_rigs::{FAR_DELAY, RedisGroup, Udp, host, within};
use serde_json::json;

use super::bench::{Bench, GAME, register};
use super::result::{Measurement, Target, median};
use crate::fleet::{Fleet, fields};

const STARTS: usize = 3;
const REQUESTS: u32 = 21;

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let group = RedisGroup::single().await;
    let launch = |url: &str| bench.launch(&format!("games.{GAME}.ttl = '1h'")).redis(url);
    let (near, fleet) =
        (launch(&group.url).start().await, Fleet::on_loopback(bench.fleet.size.min(20_000))?);
    register(near.http, fleet, fields).await?;
    let (way, round_trip) = (group.from_afar(), 2.0 * FAR_DELAY.as_secs_f64());

    let mut starts = Vec::new();
    for _ in 0..STARTS {
        let began = Instant::now();
        let _far = launch(&way.url).start().await;
        starts.push(began.elapsed().as_secs_f64() / round_trip);
    }
    let (far, path) = (launch(&way.url).start().await, format!("/v1/games/{GAME}/servers"));
    let mut times = [const { Vec::new() }; 5];
    for number in 0..REQUESTS {
        let (server, mut began) =
            (far.from(host(number)).key("a-key-of-the-benchmark"), Instant::now());
        let mut lap = |kind: usize| {
            times[kind].push(
                1000.0 * std::mem::replace(&mut began, Instant::now()).elapsed().as_secs_f64(),
            )
        };
        let ticket =
            server.send("PUT", &format!("{path}/1"), json!({"name": "New"})).await.bytes_of("ping");
        lap(0);
        server.send("POST", &format!("{path}/1/heartbeat"), "").await.expect(200);
        lap(1);
        Udp::new(host(number), far.udp).await.ask(&ticket).await;
        lap(2);
        server.get(&format!("{path}?limit=50")).await.expect(200);
        lap(3);
        near.from(host(number))
            .key("a-key-of-the-benchmark")
            .send("PATCH", &format!("{path}/1"), json!({"players": 1}))
            .await
            .expect(200);
        let look_up = format!("/v1/games/{GAME}/lookup/{}:1", host(number));
        within(muster_rigs::WAIT_TIMEOUT, "the change has come", async || {
            server.get(&look_up).await.json()["server"]["players"] == 1
        })
        .await;
        lap(4);
    }
    let kinds = [
        "A registration",
        "An HTTP heartbeat",
        "A UDP ping",
        "A list",
        "A change from another region",
    ];
    let start = format!("The start of a far front end, with {} servers", fleet.size);
    let others = kinds.iter().zip(times).map(|(kind, times)| {
        Measurement::figure(&format!("{kind}, from afar"), "ms", median(&times), Target::None)
    });
    Ok([Measurement::figure(&start, "round trips", median(&starts), Target::AtMost(30.0))]
        .into_iter()
        .chain(others)
        .collect())
}

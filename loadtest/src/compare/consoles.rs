//! Measures how fast the admin console's screens load on a full tracker, and the CPU time that open consoles
//! use.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use muster_rigs::Caller;
use tokio::time::sleep;

use super::bench::{Bench, GAME, register};
use super::moderation::{cpu_time, import};
use super::result::{Measurement, Target, median};
use crate::fleet::fields;

/// The admin API request for the screen that each of the ten consoles shows.
const SCREENS: [&str; 10] = [
    "subnets?limit=50",
    "subnets?limit=50&max_age=1h",
    "servers?limit=50",
    "servers?limit=50&sort=players",
    "servers?limit=50&q=rocket",
    "servers?limit=50&network=127.1.0.0/24",
    "bans?limit=50",
    "bans?limit=50&q=fake",
    "audit?limit=50",
    "addresses/127.1.0.1",
];
/// The interval at which a console polls, which matches `POLL_MS` in `console.js`.
const POLL: Duration = Duration::from_secs(2);
/// How long the consoles stay open. This is longer than any console waits between reloads of its table.
const OPEN_TIME: Duration = Duration::from_secs(300);

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).start().await;
    register(muster.http, bench.fleet, fields).await?;
    import(&muster).await;
    let (admin, mut measurements) = (muster.admin(), Vec::new());
    let mut poll_afters = Vec::new();
    for screen in SCREENS {
        let (mut waits, mut poll_after) = (Vec::new(), Duration::ZERO);
        for _ in 0..5 {
            let asked = Instant::now();
            poll_after = load(&admin, screen).await?;
            waits.push(asked.elapsed().as_secs_f64() * 1000.0);
        }
        measurements.push(Measurement::figure(
            screen,
            "ms",
            median(&waits),
            Target::AtMost(1000.0),
        ));
        poll_afters.push(poll_after);
    }

    let (started, mut outcome) = (Instant::now(), Ok(Vec::new()));
    let consoles = SCREENS
        .iter()
        .zip(poll_afters)
        .map(|(screen, poll_after)| simulate_console(&admin, screen, poll_after));
    let busy = cpu_time(&muster, async { outcome = try_join_all(consoles).await }).await;
    outcome?;
    let share = 100.0 * busy / started.elapsed().as_secs_f64();
    let what = "A front end with ten open consoles";
    measurements.push(Measurement::figure(what, "% of a core", share, Target::AtMost(5.0)));
    Ok(measurements)
}

/// Requests `path`, and returns how long the `Muster-Poll-After` header says to wait before repeating it.
async fn load(admin: &Caller, path: &str) -> Result<Duration> {
    let reply = admin.get(&format!("/admin/v1/{path}")).await;
    anyhow::ensure!(reply.status == 200, "{path}: {}", reply.text());
    Ok(Duration::from_secs(reply.header("muster-poll-after").parse()?))
}

/// Makes the requests of an open console: it polls the stats, and reloads `screen` as often as the tracker
/// allows. The first reload comes after half of `poll_after`.
async fn simulate_console(admin: &Caller, screen: &str, poll_after: Duration) -> Result<()> {
    let (end, mut due) = (Instant::now() + OPEN_TIME, Instant::now() + poll_after / 2);
    while Instant::now() < end {
        load(admin, "stats").await?;
        if Instant::now() >= due {
            let poll_after = load(admin, screen).await?;
            due = Instant::now() + poll_after;
        }
        sleep(POLL).await;
    }
    Ok(())
}

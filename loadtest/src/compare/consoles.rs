//! How quick the admin console's screens are on a full tracker, and what open consoles cost it.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use muster_rigs::Caller;
use tokio::time::sleep;

use super::bench::{Bench, GAME, register};
use super::moderation::{cpu_time, import};
use super::result::{Finding, Target, median};
use crate::fleet::fields;

/// What each of ten consoles has open.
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
/// As in the console's script.
const POLL: Duration = Duration::from_secs(2);
/// Longer than any console waits to load its table again.
const WATCH: Duration = Duration::from_secs(300);

pub(super) async fn run(bench: &Bench) -> Result<Vec<Finding>> {
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).start().await;
    register(muster.http, bench.fleet, fields).await?;
    import(&muster).await;
    let (admin, mut findings) = (muster.admin(), Vec::new());
    let mut rests = Vec::new();
    for screen in SCREENS {
        let (mut waits, mut rest) = (Vec::new(), Duration::ZERO);
        for _ in 0..5 {
            let asked = Instant::now();
            rest = load(&admin, screen).await?;
            waits.push(asked.elapsed().as_secs_f64() * 1000.0);
        }
        findings.push(Finding::figure(screen, "ms", median(&waits), Target::AtMost(1000.0)));
        rests.push(rest);
    }

    let (started, mut outcome) = (Instant::now(), Ok(Vec::new()));
    let consoles = SCREENS.iter().zip(rests).map(|(screen, rest)| watch(&admin, screen, rest));
    let busy = cpu_time(&muster, async { outcome = try_join_all(consoles).await }).await;
    outcome?;
    let share = 100.0 * busy / started.elapsed().as_secs_f64();
    let what = "A front end with ten open consoles";
    findings.push(Finding::figure(what, "% of a core", share, Target::AtMost(5.0)));
    Ok(findings)
}

/// Returns how long the tracker asks for before the next.
async fn load(admin: &Caller, path: &str) -> Result<Duration> {
    let reply = admin.get(&format!("/admin/v1/{path}")).await;
    anyhow::ensure!(reply.status == 200, "{path}: {}", reply.text());
    Ok(Duration::from_secs(reply.header("muster-poll-after").parse()?))
}

/// Does what an open console does, from half-way through its first `rest`.
async fn watch(admin: &Caller, screen: &str, rest: Duration) -> Result<()> {
    let (end, mut due) = (Instant::now() + WATCH, Instant::now() + rest / 2);
    while Instant::now() < end {
        load(admin, "stats").await?;
        if Instant::now() >= due {
            let rest = load(admin, screen).await?;
            due = Instant::now() + rest;
        }
        sleep(POLL).await;
    }
    Ok(())
}

//! A seeded random search for the permitted requests that take longest, and for those that delay other
//! callers most.
//!
//! The front end has one core, and so one async worker thread. While each request runs, a second client (the
//! bystander) changes a server of the same game and lists that game. The bystander's longest wait is an upper
//! bound on how long the request held the worker thread, the game's lock or the lock on the catalog of games.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use indicatif::ProgressIterator;
use muster_rigs::{ADMIN_TOKEN, Muster};
use serde_json::json;

use super::bench::{Bench, GAME, register, write};
use super::limit_values::{ROUTES, Request, fields};
use super::probe::{self, milliseconds};
use super::result::{Measurement, Target};
use crate::fleet::Fleet;
use crate::http1::Connection;
use crate::table::bar;

const TRIES_PER_ROUTE: usize = 3;
const RANDOM_LISTS: usize = 150;
/// The number of extra requests that are made by mutating one of the worst requests found so far.
const CHANGED_REQUESTS: usize = 200;
const REPORTED: usize = 3;
const BYSTANDER_PAUSE: Duration = Duration::from_micros(200);
/// If the bystander waits longer than this, the request is measured up to twice more and the lowest times are
/// kept, because a stall of the machine can also cause a long wait.
const REMEASURE_ABOVE: Duration = Duration::from_millis(5);

struct TimedRequest {
    request: Request,
    time: Duration,
    longest_wait: Duration,
}

pub(super) async fn run(bench: &Bench, seed: u64) -> Result<Vec<Measurement>> {
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let settings =
        format!("games.{GAME}.ttl = \"9h\"\nlisten.legacy = [\"skullrush\", \"luanti\"]");
    let muster = bench.launch(&settings).start().await;
    let rule = json!({ "word": "cheats", "reason": "" });
    Connection::open(muster.admin).await?.exchange(&admin_request(&rule.to_string()), 201).await?;
    register(muster.http, fleet, |server| fields(server).to_string()).await?;
    until_idle(&muster).await;

    let random = &mut Rng::with_seed(seed);
    let mut requests = Vec::from_iter(ROUTES.map(|route| Request::to(route, random)));
    // Admin requests have no random parts, so each is tried only once.
    let again = ROUTES.repeat(TRIES_PER_ROUTE - 1).into_iter().map(|it| Request::to(it, random));
    requests.extend(again.filter(|request| !request.is_for_admins()));
    requests.extend((0..RANDOM_LISTS).map(|_| Request::to_a_list(random)));
    let (mut timer, mut all) =
        (RequestTimer { muster, fleet, turn: 0 }, Vec::<TimedRequest>::new());
    let rounds = requests.len() + CHANGED_REQUESTS;
    for round in (0..rounds).progress_with(bar("requests", rounds as u64)) {
        let request = requests.pop().unwrap_or_else(|| {
            let key =
                |it: &TimedRequest| Reverse(if round % 2 == 0 { it.time } else { it.longest_wait });
            all.sort_by_key(|it| (it.request.is_for_admins(), key(it)));
            all[random.usize(..8)].request.changed(random)
        });
        let description = request.describe();
        let timed = timer.measure(request).await;
        all.push(timed.with_context(|| format!("{description}\n{}", timer.muster.process.log()))?);
    }

    let mut measurements = Vec::new();
    all.sort_by_key(|it| (it.request.is_for_admins(), Reverse(it.time)));
    measurements.extend(worst(&all, "Costliest", |it| it.time, Target::None));
    all.sort_by_key(|it| Reverse(it.longest_wait));
    measurements.extend(worst(
        &all,
        "Longest wait beside",
        |it| it.longest_wait,
        Target::AtMost(10.0),
    ));
    Ok(measurements)
}

fn admin_request(rule: &str) -> Vec<u8> {
    crate::http1::request(
        "POST",
        "/admin/v1/rules",
        &format!("Authorization: Bearer {ADMIN_TOKEN}\r\n"),
        rule,
    )
}

/// Waits until the front end uses less than 5% of a core. After a word rule is added, the front end scans
/// every server twice in the background, which would distort the timings.
async fn until_idle(muster: &Muster) {
    const WATCHED: Duration = Duration::from_secs(2);
    loop {
        let before = muster.process.cpu_time();
        tokio::time::sleep(WATCHED).await;
        if muster.process.cpu_time() - before < WATCHED / 20 {
            return;
        }
    }
}

fn worst(
    sorted: &[TimedRequest],
    label: &str,
    figure: fn(&TimedRequest) -> Duration,
    target: Target,
) -> Vec<Measurement> {
    let mut seen = HashSet::new();
    let distinct = sorted.iter().filter(|it| seen.insert(it.request.describe()));
    let measurement = |it: &TimedRequest| {
        Measurement::figure(
            &format!("{label}: {}", it.request.describe()),
            "ms",
            milliseconds(figure(it)),
            target,
        )
    };
    distinct.take(REPORTED).map(measurement).collect()
}

/// Sends requests to one front end, and times them.
struct RequestTimer {
    muster: Muster,
    fleet: Fleet,
    turn: u32,
}

impl RequestTimer {
    async fn measure(&mut self, request: Request) -> Result<TimedRequest> {
        let (mut time, mut longest_wait) = self.send(&request).await?;
        for _ in 0..2 {
            if longest_wait > REMEASURE_ABOVE {
                let again = self.send(&request).await?;
                (time, longest_wait) = (time.min(again.0), longest_wait.min(again.1));
            }
        }
        Ok(TimedRequest { request, time, longest_wait })
    }

    /// Sends `request`, and returns how long it took and the bystander's longest wait during that time.
    async fn send(&mut self, request: &Request) -> Result<(Duration, Duration)> {
        self.turn += 1;
        let Muster { http, admin, .. } = self.muster;
        let bytes = request.to_bytes(self.fleet, self.turn, ADMIN_TOKEN);
        let mut connection =
            Connection::open(if request.is_for_admins() { admin } else { http }).await?;
        let ask = async {
            let asked = Instant::now();
            let (status, body) = connection.ask(&bytes).await?;
            let is_too_many_items = status == 400 && body.ends_with(b"items\"}");
            ensure!(
                status < 300 || is_too_many_items,
                "{}: {}",
                request.describe(),
                String::from_utf8_lossy(body)
            );
            Ok(asked.elapsed())
        };
        let (time, waits) = probe::with_bystander(http, GAME, BYSTANDER_PAUSE, ask).await?;
        // The request may have changed or removed its server, so restore the server's original fields.
        let server = request.server(self.fleet);
        let restore = write(self.fleet, server, "PUT", "", &fields(server).to_string());
        Connection::open(http).await?.ask(&restore).await?;
        Ok((time, waits.last().copied().unwrap_or_default()))
    }
}

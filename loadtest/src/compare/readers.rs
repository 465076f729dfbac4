//! Measures whether a front end keeps up with 2,000 event readers, half of which have a search filter, while
//! 2,000 servers change each second.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use memchr::memmem::Finder;
use muster_rigs::{Muster, host};
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::bench::{GAME, read_from, write};
use super::probe::milliseconds;
use super::result::{Measurement, Target};
use crate::fleet::Fleet;
use crate::http1::Connection;

const READERS: u32 = 2000;
const CHANGES_PER_SECOND: u32 = 2000;
/// How long the changes continue. The tracker disconnects a reader that is 10 s behind, so this must be
/// longer.
const CHANGE_TIME: Duration = Duration::from_secs(20);
/// Each change sets a server's map to this word followed by a digit, so a search for "marais7" matches a
/// tenth of the changes.
const MAP: &str = "Maraîs";

pub(super) async fn run(muster: &Muster, fleet: Fleet) -> Result<Vec<Measurement>> {
    let mut readers = Vec::new();
    for number in 0..READERS {
        let has_search = number % 2 == 1;
        let search =
            if has_search { format!("&search=marais{}", number / 2 % 10) } else { String::new() };
        let path = format!("/v1/games/{GAME}/events?limit=1{search}");
        let mut connection = Connection::open(muster.http).await?;
        connection.exchange(&read_from(host(1000 + number), &path, ""), 200).await?;
        let changes = CHANGES_PER_SECOND * CHANGE_TIME.as_secs() as u32;
        readers.push(read_events(connection, if has_search { changes / 10 } else { changes }));
    }
    let (began, cpu_before) = (Instant::now(), muster.process.cpu_time());
    // Each reader is a separate task, so that busy readers do not delay the sending of changes.
    let readers = try_join_all(readers.into_iter().map(tokio::spawn));
    let last_change = change(muster.http, fleet, CHANGE_TIME).await?;
    let ends = timeout(CHANGE_TIME, readers).await.context("a reader missed some changes")??;
    let last_event =
        ends.into_iter().collect::<Result<Vec<_>>>()?.into_iter().max().context("no readers")?;
    let rate = f64::from(CHANGES_PER_SECOND) * CHANGE_TIME.div_duration_f64(last_change - began);
    let core = (muster.process.cpu_time() - cpu_before).div_duration_f64(began.elapsed());
    Ok(vec![
        Measurement::figure(
            "Changes beside 2,000 readers, of 2,000 offered",
            "a second",
            rate,
            Target::AtLeast(1950.0),
        ),
        Measurement::figure(
            "The last reader has every change after",
            "ms",
            milliseconds(last_event - last_change),
            Target::AtMost(1000.0),
        ),
        Measurement::figure("CPU for 2,000 readers", "% of a core", 100.0 * core, Target::None),
    ])
}

/// Changes servers at a fixed rate for `time`. Returns the instant at which the last change was answered.
pub(super) async fn change(http: SocketAddr, fleet: Fleet, time: Duration) -> Result<Instant> {
    const WRITERS: u32 = 400;
    let (began, salt) = (Instant::now(), fastrand::u32(..));
    let write_share = async |first: u32| {
        let mut connection = Connection::open(http).await?;
        for turn in (first..CHANGES_PER_SECOND * time.as_secs() as u32).step_by(WRITERS as usize) {
            sleep_until(began + Duration::from_secs(turn.into()) / CHANGES_PER_SECOND).await;
            let body = json!({ "map": format!("{MAP}{} {salt:x}-{turn}", turn % 10) }).to_string();
            connection.exchange(&write(fleet, turn % fleet.size, "PATCH", "", &body), 200).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..WRITERS).map(write_share)).await?;
    Ok(Instant::now())
}

/// Reads the stream until `count` `upsert` events have arrived, and returns the instant of the last one.
pub(super) async fn read_events(mut connection: Connection, count: u32) -> Result<Instant> {
    const START: &[u8] = b"event: upsert";
    let (finder, mut seen, mut tail) = (Finder::new(START), 0, Vec::new());
    while seen < count as usize {
        let bytes = connection.read_more().await.context("a reader was dropped")?;
        // `START` may be split between two reads, so also search the bytes around the boundary, in `tail`.
        let kept = START.len() - 1;
        tail.extend(&bytes[..bytes.len().min(kept)]);
        seen += finder.find_iter(&tail).count() + finder.find_iter(bytes).count();
        if bytes.len() > kept {
            tail.extend(&bytes[bytes.len() - kept..]);
        }
        tail.drain(..tail.len().saturating_sub(kept));
    }
    Ok(Instant::now())
}

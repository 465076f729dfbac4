//! A simulated bystander: a client that makes small writes and list requests while other clients load the
//! front end, and records the latency of each.
//!
//! The bystander has its own thread, so its latencies do not include the time that the load generator spends
//! reading its own replies.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muster_rigs::LOCALHOST;
use tokio::sync::oneshot;

use crate::fleet::KEY;
use crate::http1::{self, Connection};

/// Runs `load` while the bystander alternately changes a server of `game` and lists that game, with a `pause`
/// after each request. Returns the result of `load`, and the bystander's latencies in ascending order.
pub(super) async fn with_bystander<T>(
    http: SocketAddr,
    game: &str,
    pause: Duration,
    load: impl Future<Output = Result<T>>,
) -> Result<(T, Vec<Duration>)> {
    let (is_over, (ready, is_ready)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
    let (path, flag) = (format!("/v1/games/{game}/servers"), is_over.clone());
    let bystander = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.block_on(keep_asking(http, &path, pause, ready, &flag))
    });
    let _ = is_ready.await;
    let result = load.await;
    is_over.store(true, Relaxed);
    let mut times = bystander.await?.context("the bystander failed")?;
    times.sort();
    Ok((result?, times))
}

async fn keep_asking(
    http: SocketAddr,
    list: &str,
    pause: Duration,
    ready: oneshot::Sender<()>,
    is_over: &AtomicBool,
) -> Result<Vec<Duration>> {
    let mut connection = Connection::open(http).await?;
    let headers = format!("Authorization: Bearer {KEY}\r\nX-Forwarded-For: {LOCALHOST}\r\n");
    let write = |method, body: &str| http1::request(method, &format!("{list}/1"), &headers, body);
    connection.ask(&write("PUT", "")).await?;
    let _ = ready.send(());
    let mut times = Vec::new();
    // Each list follows a change to the game, so that the list cannot come from the cache.
    for players in (1..=9).cycle() {
        let change = write("PATCH", &format!(r#"{{"players": {players}}}"#));
        for request in [change, http1::request("GET", &format!("{list}?limit=20"), &headers, "")] {
            let asked = Instant::now();
            connection.exchange(&request, 200).await?;
            times.push(asked.elapsed());
            std::thread::sleep(pause);
        }
        if is_over.load(Relaxed) {
            break;
        }
    }
    Ok(times)
}

pub(super) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

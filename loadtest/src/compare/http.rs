//! Compares Muster's HTTP heartbeats and lists with nginx's replies to similar requests, and with bare hyper's.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::Result;
use futures_util::future::try_join_all;
use muster_rigs::{Caller, LOCALHOST, Muster, Process, eventually, free_ports};

use super::bench::{Bench, GAME, per_cpu_second, pinned, read, register, write};
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;

const CONNECTIONS: usize = 64;

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let launch = || bench.launch(&format!("games.{GAME}.ttl = \"1h\""));
    let small = launch().start().await;
    let large = launch().start().await;
    register(small.http, Fleet::on_loopback(1000)?, fields).await?;
    register(large.http, bench.fleet, |_| String::new()).await?;

    let path = format!("/v1/games/{GAME}/servers");
    let directory = small.launch.directory();
    let player = small.from(LOCALHOST).header("x-forwarded-for", "127.0.0.1");
    let plain = player.get(&path).await;
    std::fs::write(directory.join("plain"), &plain.body)?;
    std::fs::write(
        directory.join("gzip"),
        player.header("accept-encoding", "gzip").get(&path).await.body,
    )?;
    let (nginx, address) = nginx(directory).await?;
    let nginx_etag =
        Caller::plain(LOCALHOST, address).get("/plain").await.header("etag").to_owned();

    let [bare_address] = free_ports(LOCALHOST);
    let mut bare = Process::spawn(
        pinned(std::env::current_exe()?)
            .args(["bare-http", &bare_address.to_string()])
            .arg(directory),
    );
    bare.until_logged("listening").await;

    let compare = async |what: &'static str,
                         muster: &Muster,
                         requests: [&dyn Fn(u32) -> Vec<u8>; 2],
                         status,
                         target| {
        let turns = [(); 3].map(|()| Cell::new(0));
        let rate = async |server: &Process, address, request, turn| {
            per_cpu_second([server], load(bench, address, request, turn, status))
                .await
                .map(|[rate]| rate)
        };
        let round = async || {
            Ok([
                rate(&muster.process, muster.http, requests[0], &turns[0]).await?,
                rate(&nginx, address, requests[1], &turns[1]).await?,
                rate(&bare, bare_address, requests[1], &turns[2]).await?,
            ])
        };
        let [ours, theirs, fastest] = bench.alternate(what, round).await?;
        anyhow::Ok([
            Measurement::speed(what, &ours, &theirs, target),
            Measurement::ratio(
                "The same from bare hyper",
                "per CPU-second",
                &fastest,
                &theirs,
                Target::None,
            ),
        ])
    };
    let heartbeat = |n| write(bench.fleet, n % bench.fleet.size, "POST", "/heartbeat", "");
    let mut measurements = Vec::from(
        compare("HTTP heartbeat / nginx", &large, [&heartbeat, &heartbeat], 200, 0.85).await?,
    );
    let unchanged = |etag: &str| format!("If-None-Match: {etag}\r\n");
    for (what, file, headers, status, target) in [
        ("List of 1,000 / nginx", "/plain", [String::new(), String::new()], 200, 1.0),
        (
            "List of 1,000, gzip / nginx",
            "/gzip",
            ["Accept-Encoding: gzip\r\n"; 2].map(String::from),
            200,
            1.05,
        ),
        (
            "List of 1,000, 304 / nginx",
            "/plain",
            [unchanged(plain.header("etag")), unchanged(&nginx_etag)],
            304,
            0.95,
        ),
    ] {
        let ours = read(&path, &headers[0]);
        let theirs = read(file, &headers[1]);
        measurements.extend(
            compare(what, &small, [&|_| ours.clone(), &|_| theirs.clone()], status, target).await?,
        );
    }
    Ok(measurements)
}

/// Sends requests on [`CONNECTIONS`] connections for one run, and returns how many were answered. `turn`
/// counts the requests, and its value is passed to `request`.
pub(super) async fn load(
    bench: &Bench,
    server: SocketAddr,
    request: &dyn Fn(u32) -> Vec<u8>,
    turn: &Cell<u32>,
    status: u16,
) -> Result<u64> {
    let first = turn.get();
    let end = Instant::now() + bench.run_time;
    let keep_asking = async |_| {
        let mut connection = Connection::open(server).await?;
        while Instant::now() < end {
            connection.exchange(&request(turn.replace(turn.get() + 1)), status).await?;
        }
        anyhow::Ok(())
    };
    // Keep this thread from sleeping. On loopback the server would spend CPU time to wake it, which does not
    // happen with a remote client.
    let stay_awake = async {
        loop {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        result = try_join_all((0..CONNECTIONS).map(keep_asking)) => result?,
        never = stay_awake => never,
    };
    Ok((turn.get() - first).into())
}

async fn nginx(directory: &std::path::Path) -> Result<(Process, SocketAddr)> {
    let [address] = free_ports(LOCALHOST);
    let root = directory.display();
    let settings = format!(
        "daemon off; master_process off; pid {root}/pid; events {{}}
         http {{
             access_log off; keepalive_requests 1000000000; sendfile off; open_file_cache max=16; output_buffers 1 256k;
             server {{ listen {address}; root {root}; location /v1 {{ return 200 ok; }} }}
         }}"
    );
    std::fs::write(directory.join("nginx.conf"), settings)?;
    let nginx = Process::spawn(
        pinned("nginx").args(["-e", "stderr", "-c"]).arg(directory.join("nginx.conf")),
    );
    eventually("nginx listens", async || Connection::open(address).await.is_ok()).await;
    Ok((nginx, address))
}

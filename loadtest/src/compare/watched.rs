//! Measures the queries of watched A2S servers, beside npm's `gamedig`.
//!
//! One socket stands in for all the servers, and answers from the loopback address that was asked. A tenth of the
//! servers are silent. Half have players, whose number changes with every query.

use std::collections::HashMap;
use std::io::{IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_rigs::{A2sState, Muster, within};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use tokio::time::sleep;

use super::bench::{Bench, GAME, SERVER_CORE};
use super::result::{Measurement, Target};
use crate::fleet::Fleet;

const INTERVAL: Duration = Duration::from_secs(60);
/// A silent server is asked three times, a second apart. Those count as one query.
const RETRIES_END: Duration = Duration::from_secs(4);
const GAMEDIG_QUERIES: usize = 2000;

/// The times at which each server was queried.
type QueryTimes = Arc<Mutex<HashMap<Ipv4Addr, Vec<Instant>>>>;

/// The socket that stands in for the servers.
pub(super) struct A2sServers {
    addresses: Vec<SocketAddr>,
    times: QueryTimes,
}

impl A2sServers {
    pub(super) fn start(fleet: Fleet) -> Result<Self> {
        let (socket, times) = (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?, QueryTimes::default());
        let (port, own_times) = (socket.local_addr()?.port(), times.clone());
        std::thread::spawn(move || serve(&socket, &own_times));
        Ok(Self {
            addresses: (0..fleet.size)
                .map(|server| SocketAddr::new(fleet.address(server), port))
                .collect(),
            times,
        })
    }

    /// Adds the servers to a game of `muster`, and waits until each has been asked.
    pub(super) async fn watch(&self, muster: &Muster, game: &str) -> Result<()> {
        self.times.lock().ok().context("the servers' thread has failed")?.clear();
        let list = String::from_iter(self.addresses.iter().map(|server| format!("{server}\n")));
        muster
            .admin()
            .send("POST", &format!("/admin/v1/games/{game}/watched/import"), list)
            .await
            .expect(200);
        let asked = || self.times.lock().map_or(0, |times| times.len());
        within(3 * INTERVAL, "each has been asked", async || asked() == self.addresses.len()).await;
        sleep(2 * RETRIES_END).await;
        Ok(())
    }
}

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let servers = A2sServers::start(fleet)?;
    let baseline = gamedig(&servers.addresses)?;
    let muster = bench
        .launch(&format!("checks.allow_private = true\ngames.{GAME}.check = 'a2s'"))
        .start()
        .await;
    servers.watch(&muster, GAME).await?;

    let (started, before) = (Instant::now(), muster.process.cpu_time());
    sleep(2 * INTERVAL + RETRIES_END).await;
    let (cpu, elapsed) =
        ((muster.process.cpu_time() - before).as_secs_f64(), started.elapsed().as_secs_f64());
    let (mut queries, mut worst) = (0, 0.0_f64);
    for all in servers.times.lock().ok().context("the servers' thread has failed")?.values() {
        let own = &all[all.partition_point(|&at| at < started)..];
        ensure!(own.len() >= 2, "a server was queried only {} times in two intervals", own.len());
        worst = own
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).abs_diff(INTERVAL).as_secs_f64())
            .fold(worst, f64::max);
        queries += own.len();
    }
    let listed = muster.metric("muster_servers{").await;
    ensure!(listed > 0.89 * f64::from(fleet.size), "only {listed} are listed");
    drop(muster);

    let what = format!("A2S queries of {} watched servers each minute", fleet.size);
    Ok(vec![
        Measurement::figure(&what, "% of a core", 100.0 * cpu / elapsed, Target::AtMost(10.0)),
        Measurement::figure(
            "The most that a query was early or late",
            "s",
            worst,
            Target::AtMost(5.0),
        ),
        Measurement::speed("A2S queries / gamedig", &[queries as f64 / cpu], &[baseline], 20.0),
    ])
}

/// Returns gamedig's queries per CPU-second, once it has warmed up. It runs 100 at once, with its own defaults.
fn gamedig(servers: &[SocketAddr]) -> Result<f64> {
    let script = "
        const { GameDig } = require('gamedig'), [port, ...hosts] = process.argv.slice(1);
        async function round() {
          const left = [...hosts], before = process.cpuUsage();
          let answers = 0;
          const work = async () => {
            for (let host; (host = left.pop()); )
              await GameDig.query({ type: 'protocol-valve', host, port, givenPortOnly: true })
                .then(() => answers++, () => {});
          };
          await Promise.all(Array.from({ length: 100 }, work));
          if (answers < 0.85 * hosts.length) throw new Error(`only ${answers} answers`);
          const { user, system } = process.cpuUsage(before);
          return (1e6 * hosts.length) / (user + system);
        }
        round().then(round).then(console.log);";
    let mut command = Command::new("taskset");
    command.args(["-c", SERVER_CORE, "node", "-e", script, &servers[0].port().to_string()]);
    let output = command
        .args(servers.iter().take(GAMEDIG_QUERIES).map(|server| server.ip().to_string()))
        .output()?;
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn serve(socket: &UdpSocket, times: &QueryTimes) -> Result<()> {
    setsockopt(socket, sockopt::Ipv4PacketInfo, &true)?;
    setsockopt(socket, sockopt::RcvBuf, &(8 << 20))?;
    let (mut request, mut control) = ([0; 100], nix::cmsg_space!(libc::in_pktinfo));
    loop {
        let buffers = &mut [IoSliceMut::new(&mut request)];
        let message = recvmsg::<SockaddrIn>(
            socket.as_raw_fd(),
            buffers,
            Some(&mut control),
            MsgFlags::empty(),
        )?;
        let Some(ControlMessageOwned::Ipv4PacketInfo(info)) = message.cmsgs()?.next() else {
            continue;
        };
        let (server, asker, length) = (
            Ipv4Addr::from_bits(u32::from_be(info.ipi_addr.s_addr)),
            message.address,
            message.bytes,
        );
        if !server.is_loopback() {
            continue;
        }
        let mut times = times.lock().ok().context("the benchmark has failed")?;
        let own = times.entry(server).or_default();
        if A2sState::is_first_request(&request[..length])
            && own.last().is_none_or(|at| at.elapsed() > RETRIES_END)
        {
            own.push(Instant::now());
        }
        let kind = fastrand::Rng::with_seed(server.to_bits().into()).usize(..1000);
        let players = if kind % 10 < 5 { 1 + (kind + own.len()) % 16 } else { 0 };
        let state = A2sState {
            is_silent: kind % 10 == 9,
            keywords: "eu,pvp,modded".into(),
            ..A2sState::named(&format!("Server {server}"), players)
        };
        for reply in state.replies(&request[..length]) {
            let source = [ControlMessage::Ipv4PacketInfo(&info)];
            sendmsg(
                socket.as_raw_fd(),
                &[IoSlice::new(&reply)],
                &source,
                MsgFlags::empty(),
                asker.as_ref(),
            )?;
        }
    }
}

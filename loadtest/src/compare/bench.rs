//! The method: servers on one core, the load on another, and CPU time read around short runs.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use indicatif::ProgressIterator;
use muster_rigs::{LOCALHOST, Launch, Muster, Process, free_ports};

use crate::fleet::{Fleet, KEY};
use crate::http1::{self, Connection};
use crate::pinger::{Pinger, Pings};
use crate::table::bar;

pub(crate) const SERVER_CORE: &str = "0";
pub(crate) const LOAD_CORE: &str = "1";
pub(crate) const GAME: &str = "bench";
/// For renewals that are still on their way when a run ends.
const SETTLING: Duration = Duration::from_millis(120);

pub(crate) struct Bench {
    muster: PathBuf,
    pub fleet: Fleet,
    pairs: u32,
    pub run: Duration,
}

impl Bench {
    pub(crate) fn new(
        muster: Option<PathBuf>,
        fleet: Fleet,
        pairs: u32,
        run: Duration,
    ) -> Result<Self> {
        let muster = crate::muster_path(muster)?;
        pin(std::process::id(), LOAD_CORE)?;
        Ok(Self { muster, fleet, pairs, run })
    }

    /// Default settings, but for letting one connection register for a whole fleet.
    pub(crate) fn launch(&self, settings: &str) -> Launch {
        Launch::new(&self.muster)
            .under(&["taskset", "-c", SERVER_CORE])
            .env("MUSTER_UDP", "0.0.0.0:0")
            .settings(&format!(
                "proxy = {{ trusted = [\"127.0.0.1\"], http = \"x-forwarded-for\" }}\n{settings}"
            ))
    }

    /// An echo, and a pinger for it that sends `payloads`.
    pub(crate) async fn echo(&self, payloads: Vec<Vec<u8>>) -> Result<(Process, Pinger)> {
        let [address] = free_ports(LOCALHOST);
        let mut echo =
            Process::spawn(pinned(std::env::current_exe()?).args(["echo", &address.to_string()]));
        echo.until_logged("listening").await;
        let pings = Pings { payloads, is_good: |reply| reply == crate::echo::REPLY };
        Ok((echo, Pinger::new(address, self.fleet, pings)?))
    }

    /// Calls `round` once for each pair, and returns its figures as series.
    pub(crate) async fn alternate<const N: usize>(
        &self,
        what: &'static str,
        mut round: impl AsyncFnMut() -> Result<[f64; N]>,
    ) -> Result<[Vec<f64>; N]> {
        let mut series = [const { Vec::new() }; N];
        for _ in (0..self.pairs).progress_with(bar(what, self.pairs.into())) {
            for (series, figure) in series.iter_mut().zip(round().await?) {
                series.push(figure);
            }
        }
        Ok(series)
    }

    /// Good answers per CPU-second of `server`, in one run.
    pub(crate) async fn pings(&self, server: &Process, pinger: &mut Pinger) -> Result<f64> {
        let [rate] = per_cpu_second([server], async { pinger.run_for(self.run) }).await?;
        Ok(rate)
    }
}

/// The count that `work` returns, divided by the CPU time that each process took meanwhile.
pub(crate) async fn per_cpu_second<const N: usize>(
    processes: [&Process; N],
    work: impl Future<Output = Result<u64>>,
) -> Result<[f64; N]> {
    let before = processes.map(Process::cpu_time);
    let count = work.await?;
    ensure!(count > 0, "nothing was answered");
    tokio::time::sleep(SETTLING).await;
    Ok(std::array::from_fn(|n| count as f64 / (processes[n].cpu_time() - before[n]).as_secs_f64()))
}

pub(crate) fn pinned(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", SERVER_CORE]).arg(program);
    command
}

pub(crate) fn pin(process: u32, core: &str) -> Result<()> {
    let status = Command::new("taskset")
        .args(["-a", "-p", "-c", core, &process.to_string()])
        .stdout(Stdio::null())
        .status()?;
    ensure!(status.success(), "the comparison needs two cores");
    Ok(())
}

/// Lists the fleet as Red Faction servers.
pub(crate) async fn list_red_faction(muster: &Muster, fleet: Fleet) -> Result<Pinger> {
    let mut pinger = Pinger::new(muster.udp, fleet, Pings::red_faction())?;
    for _ in 0..3 {
        pinger.round()?;
        if muster.metric("muster_servers{game=\"redfaction\"}").await == f64::from(fleet.size) {
            return Ok(pinger);
        }
    }
    anyhow::bail!("not every server was listed")
}

/// A write by one of the fleet, as a trusted proxy would pass it on.
pub(crate) fn write(fleet: Fleet, server: u32, method: &str, suffix: &str, body: &str) -> Vec<u8> {
    let headers =
        format!("Authorization: Bearer {KEY}\r\nX-Forwarded-For: {}\r\n", fleet.address(server));
    http1::request(method, &format!("/v1/games/{GAME}/servers/7777{suffix}"), &headers, body)
}

/// A player's request, from the one address that has no rate limit.
pub(crate) fn read(path: &str, headers: &str) -> Vec<u8> {
    http1::request("GET", path, &format!("X-Forwarded-For: {LOCALHOST}\r\n{headers}"), "")
}

/// Registers the fleet over HTTP, and returns the tickets.
pub(crate) async fn register(
    http: SocketAddr,
    fleet: Fleet,
    fields: impl Fn(u32) -> String,
) -> Result<Vec<Vec<u8>>> {
    ask_for_each(
        http,
        fleet,
        |server| write(fleet, server, "PUT", "", &fields(server)),
        201,
        "ping",
    )
    .await
}

/// Makes a request for each of the fleet, and returns the bytes of a hexadecimal `member` of each reply.
pub(crate) async fn ask_for_each(
    http: SocketAddr,
    fleet: Fleet,
    request: impl Fn(u32) -> Vec<u8>,
    status: u16,
    member: &str,
) -> Result<Vec<Vec<u8>>> {
    const CONNECTIONS: u32 = 64;
    let found = RefCell::new(vec![Vec::new(); fleet.size as usize]);
    let bar = bar("asking", fleet.size.into());
    let share = async |first: u32| {
        let mut connection = Connection::open(http).await?;
        for server in (first..fleet.size).step_by(CONNECTIONS as usize) {
            let body = connection.exchange(&request(server), status).await?;
            let reply: serde_json::Value = serde_json::from_slice(body)?;
            found.borrow_mut()[server as usize] =
                hex::decode(reply[member].as_str().context("no ticket")?)?;
            bar.inc(1);
        }
        anyhow::Ok(())
    };
    try_join_all((0..CONNECTIONS).map(share)).await?;
    Ok(found.take())
}

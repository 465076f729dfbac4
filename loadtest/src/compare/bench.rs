//! The benchmarks' shared method and helpers. The program under test runs on one core and the load generator
//! on another, and the program's CPU time is read before and after each short run.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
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
/// How long to wait after a run before reading the CPU time, so that the work of pending renewals is counted.
const SETTLE_TIME: Duration = Duration::from_millis(120);

/// The parameters that all the benchmarks share.
pub(crate) struct Bench {
    muster: PathBuf,
    pub fleet: Fleet,
    /// The number of times that Muster and its baseline each run.
    pairs: u32,
    pub run_time: Duration,
}

impl Bench {
    pub(crate) fn new(
        muster: Option<PathBuf>,
        fleet: Fleet,
        pairs: u32,
        run_time: Duration,
    ) -> Result<Self> {
        let muster = crate::muster_path(muster)?;
        pin(std::process::id(), LOAD_CORE)?;
        Ok(Self { muster, fleet, pairs, run_time })
    }

    /// Prepares a front end that is pinned to [`SERVER_CORE`], with `settings` added to the defaults. It
    /// trusts 127.0.0.1 as a proxy, so that one connection can register servers at many IPs with
    /// `X-Forwarded-For`.
    pub(crate) fn launch(&self, settings: &str) -> Launch {
        Launch::new(&self.muster)
            .under(&["taskset", "-c", SERVER_CORE])
            .env("MUSTER_UDP", "0.0.0.0:0")
            .settings(&format!(
                "proxy = {{ trusted = [\"127.0.0.1\"], http = \"x-forwarded-for\" }}\n{settings}"
            ))
    }

    /// Starts a UDP echo server, and returns it with a pinger that sends `payloads` to it.
    pub(crate) async fn echo(&self, payloads: Vec<Vec<u8>>) -> Result<(Process, Pinger)> {
        let [address] = free_ports(LOCALHOST);
        let mut echo =
            Process::spawn(pinned(std::env::current_exe()?).args(["echo", &address.to_string()]));
        echo.until_logged("listening").await;
        let pings = Pings { payloads, is_good: |reply| reply == crate::echo::REPLY };
        Ok((echo, Pinger::new(address, self.fleet, pings)?))
    }

    /// Calls `round` `self.pairs` times. Each call runs every program under test once and returns `N` values.
    /// Returns `N` series, each with one value from every call.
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

    /// Pings `server` for one run, and returns the number of correct replies per second of its CPU time.
    pub(crate) async fn ping_rate(&self, server: &Process, pinger: &mut Pinger) -> Result<f64> {
        let [rate] = per_cpu_second([server], async { pinger.run_for(self.run_time) }).await?;
        Ok(rate)
    }
}

/// Runs `work`, which returns a count of operations. Returns, for each process, that count divided by the CPU
/// seconds that the process used meanwhile.
pub(crate) async fn per_cpu_second<const N: usize>(
    processes: [&Process; N],
    work: impl Future<Output = Result<u64>>,
) -> Result<[f64; N]> {
    let before = processes.map(Process::cpu_time);
    let count = work.await?;
    ensure!(count > 0, "nothing was answered");
    tokio::time::sleep(SETTLE_TIME).await;
    Ok(std::array::from_fn(|n| count as f64 / (processes[n].cpu_time() - before[n]).as_secs_f64()))
}

/// Returns a command that runs `program` on [`SERVER_CORE`].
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

/// Registers the fleet as Red Faction servers by pinging from each, and returns the pinger.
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

/// Encodes a request from one server of the fleet to its own listing, as a trusted proxy would forward it.
pub(crate) fn write(fleet: Fleet, server: u32, method: &str, suffix: &str, body: &str) -> Vec<u8> {
    write_in(GAME, fleet, server, method, suffix, body)
}

pub(crate) fn write_in(
    game: &str,
    fleet: Fleet,
    server: u32,
    method: &str,
    suffix: &str,
    body: &str,
) -> Vec<u8> {
    let headers =
        format!("Authorization: Bearer {KEY}\r\nX-Forwarded-For: {}\r\n", fleet.address(server));
    http1::request(method, &format!("/v1/games/{game}/servers/7777{suffix}"), &headers, body)
}

/// Encodes a player's GET request from 127.0.0.1, which is the only address that has no rate limit.
pub(crate) fn read(path: &str, headers: &str) -> Vec<u8> {
    read_from(LOCALHOST, path, headers)
}

pub(crate) fn read_from(player: IpAddr, path: &str, headers: &str) -> Vec<u8> {
    http1::request("GET", path, &format!("X-Forwarded-For: {player}\r\n{headers}"), "")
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

/// Sends one request for each server of the fleet. Returns the hex-decoded value of the JSON member `member`
/// from each reply, indexed by server number.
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

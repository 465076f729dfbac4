//! The requests that simulated servers and players make, and the checks of the tracker's replies.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use muster_rigs::{Caller, Quake3, RedFaction, Reply, Site, Via};
use serde::Serialize;

use super::Run;
use super::datagrams::{AddressHandle, SharedSocket};
use crate::fleet::{Fleet, KEY, fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operation {
    Ping,
    RedFaction,
    Quake3,
    Register,
    Heartbeat,
    /// Unlists a server, and then registers it again.
    Churn,
    List,
    ListHttp3,
    RedFactionList,
    Quake3List,
}

impl Operation {
    /// Returns the operation that every server must perform once before this one can be measured.
    pub(super) fn setup(self) -> Option<Self> {
        match self {
            Self::Ping | Self::Heartbeat | Self::Churn => Some(Self::Register),
            Self::RedFaction | Self::Quake3 => Some(self),
            _ => None,
        }
    }
}

/// The state that all the requests of a run share: the simulated servers, their tickets, and the tracker's
/// addresses.
pub(super) struct Simulation {
    fleet: Fleet,
    game: String,
    http: (Site, Via),
    http3: Site,
    udp: Vec<SocketAddr>,
    datagrams: Rc<SharedSocket>,
    tickets: RefCell<Vec<Vec<u8>>>,
    /// The next server to use for each operation. Each operation cycles through the whole fleet separately.
    next_servers: RefCell<HashMap<Operation, u32>>,
}

impl Simulation {
    pub(super) async fn new(run: &Run) -> Result<Self> {
        let url = url::Url::parse(&run.url).context("--url")?;
        let mut addresses = url.socket_addrs(|| None).context("--url")?.into_iter();
        let address = addresses.find(SocketAddr::is_ipv4).context("--url has no IPv4 address")?;
        ensure!(
            !run.sources.addr().is_loopback()
                || run.udp.iter().chain([&address]).all(|target| target.ip().is_loopback()),
            "loopback addresses cannot reach another machine; give --sources"
        );
        let name = url.host_str().unwrap_or_default();
        let is_secure = url.scheme() == "https";
        let certificates = if is_secure || run.ca.exists() {
            std::fs::read(&run.ca).context("--ca")?
        } else {
            Vec::new()
        };
        Ok(Self {
            fleet: Fleet::new(run.sources, run.servers)?,
            game: run.game.clone(),
            http: (
                Site::new(address, name, &certificates),
                if is_secure { Via::Https } else { Via::Http },
            ),
            http3: Site::new((address.ip(), run.http3_port).into(), name, &certificates),
            udp: run.udp.clone(),
            datagrams: SharedSocket::start(run.source_port)?,
            tickets: vec![Vec::new(); run.servers as usize].into(),
            next_servers: RefCell::default(),
        })
    }

    /// Performs `operation` from the next free server's IP. Fails if the reply is not the expected one.
    pub(super) async fn perform(&self, operation: Operation) -> Result<()> {
        let (server, mut udp) = self.next_server(operation).await;
        let list = format!("/v1/games/{}/servers", self.game);
        let ip = udp.ip;
        let own = format!("{list}/7777");
        let http = || Caller::new(ip, &self.http.0, self.http.1).key(KEY);
        match operation {
            Operation::Ping => {
                let ticket = self.tickets.borrow()[server as usize].clone();
                let pong = udp.ask(&ticket).await?;
                ensure!(pong == b"MSTR\0", "the pong was {}", pong.escape_ascii());
            }
            Operation::RedFaction => {
                ensure!(udp.ask(&RedFaction::PING).await? == RedFaction::PONG, "a wrong pong")
            }
            Operation::Quake3 => {
                let getinfo = udp.ask(&Quake3::datagram("heartbeat DarkPlaces\n")).await?;
                let challenge = getinfo
                    .strip_prefix(&Quake3::datagram("getinfo ")[..])
                    .context("no challenge")?;
                udp.send(&Quake3::info(challenge, format!(r"\gamename\{}", self.game)))?;
            }
            Operation::Register | Operation::Churn => {
                let http = http();
                if operation == Operation::Churn {
                    ask(&http, "DELETE", &own, String::new()).await?;
                }
                let listed = ask(&http, "PUT", &own, fields(server)).await?.json();
                ensure!(
                    listed["server"]["ip"] == ip.to_string(),
                    "{ip} was listed as {}",
                    listed["server"]["ip"]
                );
                self.tickets.borrow_mut()[server as usize] =
                    hex::decode(listed["ping"].as_str().context("no ticket")?)?;
            }
            Operation::Heartbeat => {
                let players = fastrand::u8(..=16);
                let listed = ask(
                    &http(),
                    "POST",
                    &format!("{own}/heartbeat"),
                    format!("{{\"players\":{players}}}"),
                )
                .await?;
                ensure!(listed.json()["server"]["players"] == players, "the change was not taken");
            }
            Operation::List | Operation::ListHttp3 => {
                let player = if operation == Operation::List {
                    http()
                } else {
                    Caller::new(ip, &self.http3, Via::Http3)
                };
                let page = ask(&player, "GET", &list, String::new()).await?.body;
                ensure!(
                    page.starts_with(b"{\"servers\":[{") && page.ends_with(b"\"stale\":false}"),
                    "an empty or stale list"
                );
            }
            Operation::RedFactionList => red_faction_list(&mut udp).await?,
            Operation::Quake3List => {
                let mut datagram =
                    udp.ask(&Quake3::datagram(format!("getservers {} 68", self.game))).await?;
                ensure!(
                    datagram.len() > Quake3::datagram("getserversResponse\\EOT\0\0\0").len(),
                    "an empty list"
                );
                while !datagram.ends_with(b"\\EOT\0\0\0") {
                    datagram = udp.receive().await?;
                }
            }
        }
        Ok(())
    }

    /// Returns the next server that has no request in progress, and a handle that reserves its IP.
    async fn next_server(&self, operation: Operation) -> (u32, AddressHandle<'_>) {
        loop {
            let server = {
                let mut next_servers = self.next_servers.borrow_mut();
                let next = next_servers.entry(operation).or_default();
                std::mem::replace(next, (*next + 1) % self.fleet.size)
            };
            match self.datagrams.reserve_address(
                self.fleet.address(server),
                self.udp[server as usize % self.udp.len()],
            ) {
                Some(handle) => return (server, handle),
                None => tokio::task::yield_now().await,
            }
        }
    }
}

async fn ask(caller: &Caller, method: &str, path: &str, body: String) -> Result<Reply> {
    let reply = caller.try_send(method, path, body).await.map_err(|error| anyhow!(error))?;
    ensure!(reply.status < 300, "status {}: {}", reply.status, reply.json()["detail"]);
    Ok(reply)
}

/// Fetches Red Faction's full list, and acknowledges each of its datagrams as the game does.
async fn red_faction_list(udp: &mut AddressHandle<'_>) -> Result<()> {
    let mut datagram = udp.ask(&RedFaction::LIST).await?;
    let mut servers = 0;
    while let [2, 6, 6, _, _, _, _, _, _, _, count, ..] = datagram[..] {
        servers += usize::from(count);
        datagram = udp.ask(&RedFaction::acknowledgement(&datagram)).await?;
    }
    ensure!(
        datagram.starts_with(&[2, 6, 7]) && datagram.len() == 10 && servers > 0,
        "an empty or broken list"
    );
    udp.send(&RedFaction::acknowledgement(&datagram))
}

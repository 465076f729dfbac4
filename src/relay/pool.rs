//! The relays that a front end may use, and the choice of one for each join.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::link::{LinkDependencies, RelayLink};
use super::message::{OpenRefusal, SessionLimits, SessionParties};
use super::pass::{Pass, RelayPort, Side};
use crate::config::{RelayEntry, RelaySettings};
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::model::{Continent, ErrorCode, Ip, Listing, Refusal, Secret, random_bytes};
use crate::moderation::Moderation;

/// How many relays one join tries, in case the best has just died or filled up.
const TRIES: usize = 2;
/// The name of the relay that runs inside this front end.
const LOCAL: &str = "local";

pub(crate) struct RelayPool {
    dependencies: LinkDependencies,
    /// Each link with its task, which stops when the link is removed.
    links: Mutex<Vec<(Arc<RelayLink>, AbortOnDropHandle<()>)>>,
}

/// A new session's port, as each of its sides reaches it.
pub(crate) struct RelayedSession {
    pub player: RelayPort,
    pub host: RelayPort,
}

impl RelayPool {
    pub(crate) fn new(gate: Arc<Gate>, moderation: Arc<Moderation>, metrics: Arc<Metrics>) -> Self {
        Self {
            dependencies: LinkDependencies { gate, moderation, metrics },
            links: Mutex::default(),
        }
    }

    /// Connects to the relay that runs inside this front end, and listens on `address`.
    pub(crate) fn add_local(
        &self,
        settings: &RelaySettings,
        mut address: SocketAddr,
        secret: Secret,
    ) {
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) | IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            _ => {}
        }
        let entry =
            RelayEntry { address, secret, continent: None, public_ip: settings.public_ip.clone() };
        self.links.lock().push(self.connect(entry, LOCAL.into()));
    }

    /// Connects to the relays in `[[relays]]`, and disconnects from those that are no longer there.
    pub(crate) fn follow_settings(&self) {
        let (entries, mut links) =
            (self.dependencies.gate.policy().settings.relays.clone(), self.links.lock());
        for (link, task) in
            links.extract_if(.., |(it, _)| it.name != LOCAL && !entries.contains(&it.entry))
        {
            drop(task);
            self.dependencies.metrics.relays.remove(&link.name);
        }
        for entry in entries {
            if links.iter().all(|(link, _)| link.entry != entry) {
                let name = entry.address.to_string();
                links.push(self.connect(entry, name));
            }
        }
    }

    pub(crate) fn status(&self) -> Vec<super::RelayStatus> {
        self.links.lock().iter().map(|(link, _)| link.status()).collect()
    }

    fn connect(&self, entry: RelayEntry, name: String) -> (Arc<RelayLink>, AbortOnDropHandle<()>) {
        let link = Arc::new(RelayLink::new(entry, name, self.dependencies.clone()));
        (link.clone(), AbortOnDropHandle::new(tokio::spawn(link.run())))
    }

    /// Opens a session between `player` and `host`. It prefers a relay on `continent`, and then the one with the
    /// most free ports.
    pub(crate) async fn open(
        &self,
        host: &Listing,
        player: Ip,
        continent: Option<Continent>,
    ) -> Result<RelayedSession, Refusal> {
        let (limits, host_ip) = (self.limits(host, player)?, host.id.endpoint.ip);
        let mut candidates: Vec<_> = (self.links.lock().iter())
            .filter(|(link, _)| link.free_ports() > 0)
            .filter_map(|(link, _)| {
                Some((link.clone(), link.entry.ip_for(player)?, link.entry.ip_for(host_ip)?))
            })
            .collect();
        candidates.sort_by_cached_key(|(link, ..)| {
            (
                continent.is_some_and(|it| link.entry.continent != Some(it)),
                Reverse(link.free_ports()),
            )
        });
        for (link, for_player, for_host) in candidates.into_iter().take(TRIES) {
            let id = u64::from_ne_bytes(random_bytes());
            let port = match link.open(SessionParties::new(id, player, host), limits).await {
                Ok(port) => port,
                Err(OpenRefusal::Full) => continue,
                Err(OpenRefusal::PerIp) => return Err(over_quota("ip", limits.per_ip)),
                Err(OpenRefusal::PerSubnet) => return Err(over_quota("subnet", limits.per_subnet)),
                Err(OpenRefusal::PerServer) => return Err(over_quota("server", limits.per_server)),
                Err(OpenRefusal::PerServerAndSubnet) => {
                    return Err(over_quota("server_and_subnet", limits.per_server_and_subnet));
                }
            };
            let side =
                |side, ip| RelayPort { ip, port, pass: Pass::derive(&link.signer, id, side) };
            return Ok(RelayedSession {
                player: side(Side::Player, for_player),
                host: side(Side::Host, for_host),
            });
        }
        let detail = "every relay is full or down, or lacks the IP version of the player or the host; try again later";
        Err(Refusal::new(ErrorCode::RelayUnavailable, detail).retry_after(Duration::from_secs(2)))
    }

    /// Returns the limits of a session, or a refusal if the host's game has no relay.
    fn limits(&self, host: &Listing, player: Ip) -> Result<SessionLimits, Refusal> {
        let (policy, game) = (self.dependencies.gate.policy(), &host.id.game);
        if !policy.settings.games.get(game).is_some_and(|settings| settings.relay) {
            let detail =
                format!("{game} has no relay; the tracker's operator can set games.{game}.relay");
            return Err(Refusal::new(ErrorCode::NoRelay, detail));
        }
        let limits = &policy.settings.limits;
        Ok(SessionLimits {
            per_ip: policy.limit_for(player, limits.relay_sessions_per_ip),
            per_subnet: policy.limit_for(player, limits.relay_sessions_per_subnet),
            per_server: limits.relay_sessions_per_server.get(),
            per_server_and_subnet: policy
                .limit_for(player, limits.relay_sessions_per_server_and_subnet),
            bytes: limits.relay_bytes,
            idle: limits.relay_idle,
            life: limits.relay_life,
        })
    }
}

fn over_quota(holder: &str, limit: u32) -> Refusal {
    let detail = format!(
        "limits.relay_sessions_per_{holder} allows {limit} relayed sessions; wait until one ends"
    );
    Refusal::new(ErrorCode::RateLimited, detail).retry_after(Duration::from_secs(30))
}

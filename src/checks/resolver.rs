//! Looks up the addresses of game servers in the DNS. A result is kept until its records expire.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::{RData, RecordType};
use parking_lot::Mutex;

use crate::config::QueryProtocol;
use crate::gate::Gate;
use crate::model::{Hostname, Ip};

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(2);
/// The most replies that are kept. A name takes up to three: A, AAAA and SRV.
const CACHED_REPLIES: u64 = 300_000;

pub(crate) struct Resolver {
    gate: Arc<Gate>,
    /// The client, which is made at the first look-up, and the value of `checks.resolver` that it was made for.
    client: Mutex<Option<(Option<SocketAddr>, Arc<TokioResolver>)>>,
}

/// Where a name leads.
pub(crate) struct Destination {
    /// The addresses, with those of IPv4 first. There are none if the name does not exist.
    pub ips: Vec<Ip>,
    /// The port of the SRV record, if there was one.
    pub port: Option<u16>,
}

impl Resolver {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, client: Mutex::default() }
    }

    /// Looks a name up as the game's own client would. Minecraft follows an SRV record, unless the player has typed
    /// a port. An error means that the DNS gave no answer.
    pub(crate) async fn resolve(
        &self,
        protocol: QueryProtocol,
        name: &Hostname,
        has_port: bool,
    ) -> Result<Destination> {
        // The dot at the end keeps this machine's search domains from being tried.
        let (client, mut name, mut port) = (self.client()?, format!("{name}."), None);
        if protocol == QueryProtocol::Minecraft && !has_port {
            let found = unless_missing(
                client.lookup(format!("_minecraft._tcp.{name}"), RecordType::SRV).await,
            )?;
            let services =
                found.iter().flat_map(|it| it.answers()).filter_map(|record| match &record.data {
                    RData::SRV(service) => {
                        Some((service.priority, service.target.to_ascii(), service.port))
                    }
                    _ => None,
                });
            if let Some((_, target, own_port)) = services.min() {
                (name, port) = (target, Some(own_port));
            }
        }
        let look_up = async |kind| {
            let found = unless_missing(client.lookup(name.as_str(), kind).await)?;
            let ips =
                found.iter().flat_map(|it| it.answers()).filter_map(|record| record.data.ip_addr());
            anyhow::Ok(Vec::from_iter(ips.map(Ip::from)))
        };
        // A failure to learn the IPv4 addresses must not look as if the server had moved to IPv6, or had gone.
        let mut ips = match tokio::join!(look_up(RecordType::A), look_up(RecordType::AAAA)) {
            (Ok(ipv4), Err(_)) if !ipv4.is_empty() => ipv4,
            (ipv4, ipv6) => [ipv4?, ipv6?].concat(),
        };
        ips.sort_unstable_by_key(|ip| ip.get());
        Ok(Destination { ips, port })
    }

    /// Returns true if a player who types the name, with a port or without, is led to `ip`.
    pub(super) async fn leads_to(
        &self,
        protocol: QueryProtocol,
        name: &Hostname,
        ip: Ip,
    ) -> Result<bool> {
        let leads = async |has_port| {
            anyhow::Ok(self.resolve(protocol, name, has_port).await?.ips.contains(&ip))
        };
        Ok(leads(true).await? || leads(false).await?)
    }

    fn client(&self) -> Result<Arc<TokioResolver>> {
        let (wanted, mut made) = (self.gate.policy().settings.checks.resolver, self.client.lock());
        if let Some((_, client)) = made.as_ref().filter(|(server, _)| *server == wanted) {
            return Ok(client.clone());
        }
        let mut builder = match wanted {
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server
                    .connections
                    .iter_mut()
                    .for_each(|connection| connection.port = address.port());
                let config = ResolverConfig::from_name_servers(vec![server]);
                TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
            }
            None => TokioResolver::builder_tokio()?,
        };
        let options = builder.options_mut();
        (options.timeout, options.attempts) = (LOOK_UP_TIMEOUT, 1);
        options.cache_size = CACHED_REPLIES;
        Ok(made.insert((wanted, builder.build()?.into())).1.clone())
    }
}

/// Turns the reply that a name or its records do not exist into `None`.
fn unless_missing<T>(result: Result<T, NetError>) -> Result<Option<T>> {
    match result {
        Err(NetError::Dns(DnsError::NoRecordsFound(reply)))
            if matches!(reply.response_code, ResponseCode::NoError | ResponseCode::NXDomain) =>
        {
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}

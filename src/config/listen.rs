//! The `[listen]` section of the settings: the addresses to listen on, and how the listeners behave.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::{NonZeroU8, NonZeroU16};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use strum::IntoEnumIterator;

use crate::model::Protocol;

/// The valid range of `idle_timeout`. The minimum is longer than the 10 s between the keep-alives that an
/// idle event stream sends.
const IDLE_TIMEOUTS: RangeInclusive<Duration> =
    Duration::from_secs(15)..=Duration::from_secs(2 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListenSettings {
    /// The UDP addresses to listen on. Each one accepts all of the datagram protocols.
    pub udp: Vec<SocketAddr>,
    /// The enabled protocols of existing games, such as Quake III. Muster's native protocol is always
    /// enabled.
    #[serde(deserialize_with = "legacy")]
    pub legacy: Vec<Protocol>,
    pub http: OptionalAddress,
    /// The HTTPS address. Its TCP port serves HTTP/1.1 and HTTP/2, and the same UDP port serves HTTP/3.
    pub https: OptionalAddress,
    pub admin: SocketAddr,
    /// The port that servers are told to ping, for when a load balancer receives pings on a different port.
    /// If unset, it is the port of the first address in `udp`.
    pub public_ping_port: Option<NonZeroU16>,
    /// The DNS name or IP to which clients are told to send datagrams, for when the URL leads to a CDN or a
    /// proxy that carries only HTTP. If unset, clients use the URL's host.
    pub public_ping_host: Option<String>,
    /// The number of worker threads for each UDP port.
    pub udp_workers: NonZeroU8,
    /// How long a connection may go without a request before it is closed.
    #[serde(with = "crate::model::duration")]
    pub idle_timeout: Duration,
    /// How long the front end keeps serving after SIGTERM, while it reports that it is not ready.
    #[serde(with = "crate::model::duration")]
    pub drain: Duration,
    /// Whether the settings file has `http`, and whether it has `https`.
    #[serde(skip)]
    pub named_in_file: [bool; 2],
}

impl Default for ListenSettings {
    fn default() -> Self {
        let any = |port| SocketAddr::from((Ipv4Addr::UNSPECIFIED, port));
        Self {
            udp: vec![any(18444), any(27950)],
            legacy: vec![Protocol::RedFaction, Protocol::Skullrush, Protocol::Quake3],
            http: OptionalAddress(Some(any(8080))),
            https: OptionalAddress(Some(any(8443))),
            admin: (Ipv4Addr::LOCALHOST, 9180).into(),
            public_ping_port: None,
            public_ping_host: None,
            udp_workers: std::thread::available_parallelism()
                .map_or(NonZeroU8::MIN, |cores| cores.try_into().unwrap_or(NonZeroU8::MAX)),
            // 65 s is longer than the interval between a server's heartbeats, and longer than the 60 s for
            // which most load balancers keep an idle connection.
            idle_timeout: Duration::from_secs(65),
            drain: Duration::ZERO,
            named_in_file: [false; 2],
        }
    }
}

impl ListenSettings {
    /// Makes ports 80 and 443 the defaults, because a certificate authority connects to no others.
    pub(super) fn use_web_ports(&mut self) {
        for ((listener, port), is_named) in
            [(&mut self.http, 80), (&mut self.https, 443)].into_iter().zip(self.named_in_file)
        {
            listener.0.iter_mut().filter(|_| !is_named).for_each(|address| address.set_port(port));
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            IDLE_TIMEOUTS.contains(&self.idle_timeout),
            "listen.idle_timeout must be from 15s to 2h"
        );
        let is_name = |host: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
            (1..=253).contains(&host.len()) && host.chars().all(is_allowed)
        };
        ensure!(
            self.public_ping_host
                .as_ref()
                .is_none_or(|it| is_name(it) || it.parse::<IpAddr>().is_ok()),
            "listen.public_ping_host must be a DNS name or an IP, with no port, such as \"udp.example.com\""
        );
        let covers = |a: SocketAddr, b: SocketAddr| {
            let is_any = a.ip().is_unspecified() && (a.is_ipv6() || b.is_ipv4());
            a.port() != 0 && a.port() == b.port() && (is_any || a.ip() == b.ip())
        };
        let http = self.http.0.map(|address| ("http", address));
        let https = self.https.0.map(|address| ("https", address));
        let tcp: Vec<_> = http.into_iter().chain(https).chain([("admin", self.admin)]).collect();
        let udp = self.udp.iter().map(|&address| ("udp", address)).chain(https).collect();
        for listeners in [tcp, udp] {
            for (n, &(first, a)) in listeners.iter().enumerate() {
                for &(second, b) in &listeners[n + 1..] {
                    ensure!(
                        !covers(a, b) && !covers(b, a),
                        "listen.{first} ({a}) and listen.{second} ({b}) need different ports"
                    );
                }
            }
        }
        Ok(())
    }
}

fn legacy<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Protocol>, D::Error> {
    let choices = || Protocol::iter().filter(|protocol| protocol.is_legacy());
    let parse = |name: String| {
        choices().find(|protocol| <&str>::from(protocol) == name).ok_or_else(|| {
            let names: Vec<_> = choices().map(<&str>::from).collect();
            de::Error::custom(format_args!("{name:?} is not one of {}", names.join(", ")))
        })
    };
    Vec::deserialize(deserializer)?.into_iter().map(parse).collect()
}

/// A listener's address, or `None` if the settings disable the listener with `false`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OptionalAddress(pub Option<SocketAddr>);

impl FromStr for OptionalAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = (text != "false").then(|| text.parse()).transpose();
        address
            .map(Self)
            .map_err(|_| "must be an IP and a port, such as \"0.0.0.0:8080\", or false")
    }
}

impl Serialize for OptionalAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(address) => address.serialize(serializer),
            None => serializer.serialize_bool(false),
        }
    }
}

impl<'de> Deserialize<'de> for OptionalAddress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        value
            .as_str()
            .map_or_else(|| value.to_string().parse(), str::parse)
            .map_err(de::Error::custom)
    }
}

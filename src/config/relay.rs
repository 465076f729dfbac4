//! The settings of relays: `[relay]` for one inside this front end, and `[[relays]]` for separate ones.

use std::collections::HashSet;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Settings;
use crate::model::{Continent, Ip, Secret};

/// The most entries in `[[relays]]`. Every front end keeps a connection to each of them.
const MOST_RELAYS: usize = 256;

/// How a relay listens. `muster relay` takes the same values as flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RelaySettings {
    /// The TCP address at which front ends reach the relay. The sessions' UDP ports are on the same IP.
    pub listen: SocketAddr,
    pub public_ip: PublicIps,
    pub ports: PortRange,
    /// How long the relay waits for its sessions to end after SIGTERM.
    #[serde(with = "crate::model::duration")]
    pub drain: Duration,
}

impl Default for RelaySettings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::UNSPECIFIED, 18500).into(),
            public_ip: PublicIps::default(),
            ports: PortRange { first: 20000, last: 29999 },
            drain: Duration::from_secs(60),
        }
    }
}

/// A relay that this front end may send players to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RelayEntry {
    /// The relay's `--listen` address, as this front end reaches it.
    pub address: SocketAddr,
    /// If the file has none, it is that of `MUSTER_RELAY_SECRET`.
    #[serde(default = "no_secret")]
    pub secret: Secret,
    pub continent: Option<Continent>,
    #[serde(default)]
    pub public_ip: PublicIps,
}

fn no_secret() -> Secret {
    String::new().into()
}

impl RelayEntry {
    /// Returns the IP at which players of `peer`'s IP family reach the relay, if it has one.
    pub(crate) fn ip_for(&self, peer: Ip) -> Option<Ip> {
        self.public_ips().find(|ip| ip.get().is_ipv4() == peer.get().is_ipv4())
    }

    pub(crate) fn public_ips(&self) -> impl Iterator<Item = Ip> {
        let own = self.public_ip.0.is_empty().then(|| self.address.ip().into());
        self.public_ip.0.iter().copied().chain(own)
    }
}

/// The IPs at which players reach a relay: one, or an IPv4 and an IPv6 address. If there are none, players use
/// the IP that the relay listens on.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct PublicIps(Vec<Ip>);

impl<'de> Deserialize<'de> for PublicIps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let ips: Option<Vec<Ip>> = values.iter().map(|it| it.as_str()?.parse().ok()).collect();
        let is_valid = |ips: &Vec<Ip>| {
            let families: HashSet<_> = ips.iter().map(|ip| ip.get().is_ipv4()).collect();
            families.len() == ips.len() && ips.iter().all(|ip| !ip.get().is_unspecified())
        };
        let usage =
            r#"must be an IP, or one of each version, as in ["198.51.100.5", "2001:db8::5"]"#;
        ips.filter(is_valid).map(Self).ok_or_else(|| de::Error::custom(usage))
    }
}

/// A range of UDP ports that includes both of its ends, written as `20000-29999`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PortRange {
    pub first: u16,
    pub last: u16,
}

impl PortRange {
    pub(crate) fn count(self) -> usize {
        usize::from(self.last - self.first) + 1
    }
}

impl FromStr for PortRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |text: &str| text.trim().parse().ok().filter(|&port| port > 0);
        let ends = text.split_once('-').and_then(|(first, last)| port(first).zip(port(last)));
        let range =
            ends.filter(|(first, last)| first <= last).map(|(first, last)| Self { first, last });
        range.ok_or("must be the first and the last port, such as \"20000-29999\"")
    }
}

impl TryFrom<String> for PortRange {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl Serialize for PortRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(super) fn check(Settings { relay, relays, games, limits, .. }: &Settings) -> Result<()> {
    if let Some(RelaySettings { listen, public_ip: PublicIps(ips), .. }) = relay {
        let is_any = listen.ip().is_unspecified();
        ensure!(
            !is_any || !ips.is_empty(),
            "relay.public_ip: set the IP at which players reach this machine"
        );
        ensure!(
            (is_any && listen.is_ipv6())
                || ips.iter().all(|ip| ip.get().is_ipv4() == listen.is_ipv4()),
            "relay.public_ip has an IP version that relay.listen lacks; listen on \"[::]:{}\"",
            listen.port()
        );
    }
    ensure!(relays.len() <= MOST_RELAYS, "relays: there may be at most {MOST_RELAYS}");
    let mut addresses = HashSet::new();
    for RelayEntry { address, secret, .. } in relays {
        ensure!(addresses.insert(address), "relays: {address} appears twice");
        ensure!(!address.ip().is_unspecified(), "relays: {address} must have the relay's own IP");
        let shortest = Secret::MIN_LENGTH;
        ensure!(
            !secret.is_too_short(),
            "relays: the secret of {address} must be at least {shortest} characters long; give it there \
             or in MUSTER_RELAY_SECRET"
        );
    }
    for (game, _) in games.iter().filter(|(_, settings)| settings.relay) {
        ensure!(
            relay.is_some() || !relays.is_empty(),
            "games.{game}.relay needs a relay; add [relay] or [[relays]]"
        );
    }
    ensure!(
        limits.relay_idle.min(limits.relay_life) >= Duration::from_secs(1),
        "limits.relay_idle and limits.relay_life must be at least 1s"
    );
    ensure!(
        limits.relay_bytes.burst.get() >= 2000,
        "limits.relay_bytes.burst must be at least 2000, for one datagram"
    );
    Ok(())
}

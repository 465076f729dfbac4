//! IP addresses and endpoints, and the groups of addresses (host, subnet, network) that limits and bans use.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use super::quoted;

/// An IP address. An IPv4-mapped IPv6 address is converted to IPv4, so that one machine cannot appear under
/// two addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "IpAddr")]
pub(crate) struct Ip(IpAddr);

impl Ip {
    pub(crate) fn get(self) -> IpAddr {
        self.0
    }

    pub(crate) fn host(self) -> Host {
        Host(self.truncated(32, 64))
    }

    pub(crate) fn subnet(self) -> Subnet {
        Subnet(self.truncated(24, 48))
    }

    /// Returns the first 64 bits of the address, which identify its [`Host`]. An IPv4 address fills the upper
    /// 32 bits, and the rest are zero.
    pub(crate) fn leading_bits(self) -> u64 {
        match self.0 {
            IpAddr::V4(ip) => u64::from(ip.to_bits()) << 32,
            IpAddr::V6(ip) => (ip.to_bits() >> 64) as u64,
        }
    }

    /// Whether the address is private, loopback or link-local, and so cannot have come from the internet.
    pub(crate) fn is_private(self) -> bool {
        match self.0 {
            IpAddr::V4(ip) => ip.is_private() || ip.is_loopback() || ip.is_link_local(),
            IpAddr::V6(ip) => {
                ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local()
            }
        }
    }

    /// Whether this is an ordinary internet address. Private addresses are not, and neither are
    /// special-purpose ranges such as carrier-grade NAT, multicast and reserved addresses.
    pub(crate) fn is_public(self) -> bool {
        !self.is_private()
            && match self.0 {
                IpAddr::V4(ip) => !matches!(
                    ip.octets(),
                    [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
                ),
                IpAddr::V6(ip) => matches!(ip.segments(), [0x2000..0x4000, ..]),
            }
    }

    fn truncated(self, v4_prefix: u32, v6_prefix: u32) -> Self {
        Self(match self.0 {
            IpAddr::V4(ip) => Ipv4Addr::from(ip.to_bits() & u32::MAX << (32 - v4_prefix)).into(),
            IpAddr::V6(ip) => Ipv6Addr::from(ip.to_bits() & u128::MAX << (128 - v6_prefix)).into(),
        })
    }
}

impl From<IpAddr> for Ip {
    fn from(ip: IpAddr) -> Self {
        Self(ip.to_canonical())
    }
}

impl Hash for Ip {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.0 {
            IpAddr::V4(ip) => state.write_u32(ip.to_bits()),
            IpAddr::V6(ip) => state.write_u128(ip.to_bits()),
        }
    }
}

impl FromStr for Ip {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ip: IpAddr =
            text.parse().map_err(|_| format!("{} is not an IP address", quoted(text)))?;
        Ok(ip.into())
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The addresses that quotas, rate limits and bans treat as one machine: an IPv4 address or an IPv6 /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Host(Ip);

impl Host {
    pub(crate) fn network(self) -> Network {
        Network(self.0.get().into()).widened_to_host()
    }

    pub(crate) fn first(self) -> Ip {
        self.0
    }
}

/// An IPv4 /24 or an IPv6 /48.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Subnet(Ip);

impl Subnet {
    pub(crate) fn network(self) -> Network {
        let first = self.0.get();
        Network(IpNet::new_assert(first, if first.is_ipv4() { 24 } else { 48 }))
    }

    /// Returns a hash that is the same in every process and every release. It decides which shard a record is
    /// stored in, so it must never change.
    pub(crate) fn stable_hash(self) -> u64 {
        let bits = match self.0.get() {
            IpAddr::V4(ip) => u64::from(ip.to_bits()),
            IpAddr::V6(ip) => (ip.to_bits() >> 64) as u64 | 1,
        };
        // Subnets often differ in only a few adjacent bits, so two rounds of mixing are needed to spread
        // them.
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = bits.wrapping_mul(GOLDEN_RATIO);
        (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO)
    }
}

/// An IP address and a port. Endpoints sort with IPv4 before IPv6, then by address, then by port.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
pub(crate) struct Endpoint {
    pub ip: Ip,
    pub port: u16,
}

impl Endpoint {
    /// `LOWEST` sorts before every other endpoint, and `HIGHEST` sorts after every other.
    pub(crate) const LOWEST: Self = Self { ip: Ip(IpAddr::V4(Ipv4Addr::UNSPECIFIED)), port: 0 };
    pub(crate) const HIGHEST: Self =
        Self { ip: Ip(IpAddr::V6(Ipv6Addr::from_bits(u128::MAX))), port: u16::MAX };
    pub(crate) const IPV4_BYTES: usize = 6;
    pub(crate) const IPV6_BYTES: usize = 18;

    pub(crate) fn is_ipv4(self) -> bool {
        self.ip.0.is_ipv4()
    }

    /// Appends the address (4 or 16 bytes) and then the port (2 bytes), both big-endian.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self.ip.0 {
            IpAddr::V4(ip) => out.extend(ip.octets()),
            IpAddr::V6(ip) => out.extend(ip.octets()),
        }
        out.extend(self.port.to_be_bytes());
    }

    /// The inverse of [`Self::write`].
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let (ip, port) = bytes.split_last_chunk()?;
        let ip = match <[u8; 4]>::try_from(ip) {
            Ok(octets) => IpAddr::from(octets),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(ip).ok()?),
        };
        Some(Self { ip: ip.into(), port: u16::from_be_bytes(*port) })
    }

    /// Appends a length byte and then the endpoint, so that a reader can find the end if more data follows.
    pub(crate) fn write_prefixed(self, out: &mut Vec<u8>) {
        out.push(if self.is_ipv4() { Self::IPV4_BYTES } else { Self::IPV6_BYTES } as u8);
        self.write(out);
    }

    /// Reads what [`Self::write_prefixed`] wrote. Returns the endpoint and the bytes after it.
    pub(crate) fn read_prefixed(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&length, bytes) = bytes.split_first()?;
        let (endpoint, rest) = bytes.split_at_checked(length.into())?;
        Some((Self::read(endpoint)?, rest))
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { ip: address.ip().into(), port: address.port() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::new(self.ip.0, self.port).fmt(f)
    }
}

/// A CIDR network with its host bits cleared. An IPv4-mapped IPv6 network is converted to IPv4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(IpNet);

impl Network {
    pub(crate) fn get(self) -> IpNet {
        self.0
    }

    pub(crate) fn first(self) -> Ip {
        self.0.addr().into()
    }

    pub(crate) fn contains(self, ip: Ip) -> bool {
        self.0.contains(&ip.0)
    }

    /// Widens an IPv6 network that is smaller than a /64 (one [`Host`]) to that /64. Any other network is
    /// returned unchanged.
    pub(crate) fn widened_to_host(self) -> Self {
        Self(IpNet::new_assert(self.0.addr(), self.0.prefix_len().min(64)).trunc())
    }

    /// Whether the network is so large that a ban on it is probably a mistake. IPv4 networks within
    /// 224.0.0.0/3 are exempt, because public block lists include that range and no client can be in it.
    pub(crate) fn is_very_wide(self) -> bool {
        match self.0 {
            IpNet::V4(network) => network.prefix_len() < 8 && network.addr().octets()[0] < 224,
            IpNet::V6(network) => network.prefix_len() < 16,
        }
    }
}

impl From<IpNet> for Network {
    fn from(network: IpNet) -> Self {
        let network = network.trunc();
        let unmapped = match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
            (IpAddr::V4(ip), Some(prefix)) => Ipv4Net::new(ip, prefix).ok(),
            _ => None,
        };
        Self(unmapped.map_or(network, IpNet::V4))
    }
}

impl FromStr for Network {
    type Err = String;

    /// Parses CIDR notation such as `192.0.2.0/24`. A bare address becomes a /32 or a /128.
    fn from_str(text: &str) -> Result<Self, String> {
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self::from)
            .map_err(|_| format!("{} is not an address or a network", quoted(text)))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> Ip {
        text.parse().unwrap()
    }

    #[test]
    fn mapped_addresses_and_networks_become_ipv4() {
        assert_eq!(ip("::ffff:192.0.2.7"), ip("192.0.2.7"));
        assert_eq!("::ffff:192.0.2.7/120".parse::<Network>().unwrap().to_string(), "192.0.2.0/24");
        assert_eq!("::ffff:192.0.2.7".parse::<Network>().unwrap().to_string(), "192.0.2.7/32");
    }

    #[test]
    fn an_ipv6_host_is_a_64_and_its_subnet_a_48() {
        assert_eq!(ip("2001:db8:0:1::1").host(), ip("2001:db8:0:1:ffff::2").host());
        assert_ne!(ip("2001:db8:0:1::1").host(), ip("2001:db8:0:2::1").host());
        assert_eq!(ip("2001:db8:0:1::1").subnet(), ip("2001:db8:0:2::1").subnet());
        assert_ne!(ip("2001:db8:0::1").subnet(), ip("2001:db8:1::1").subnet());
        assert_eq!(ip("192.0.2.1").subnet(), ip("192.0.2.255").subnet());
        assert_ne!(ip("192.0.2.1").subnet(), ip("192.0.3.1").subnet());
    }
}

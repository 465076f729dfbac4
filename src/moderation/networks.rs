//! A compact, sorted list of networks, for block lists that have millions of entries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bytes::Bytes;
use ipnet::IpNet;

use crate::model::{Ip, Network};

/// One network in 10 bytes: the address family, the first 64 bits of the address, and the prefix length. The
/// address is big-endian, so sorting the bytes sorts the networks.
type PackedNetwork = [u8; 10];

/// A sorted list of networks without duplicates. An IPv6 network smaller than one host (a /64) is widened to
/// that host. The same bytes are written to the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PackedNetworks(Bytes);

impl PackedNetworks {
    pub(crate) fn from_bytes(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0
    }

    pub(crate) fn len(&self) -> usize {
        self.packed().len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Network> {
        self.packed().iter().filter_map(unpack)
    }

    /// Returns the smallest network in the list that contains `ip`.
    pub(crate) fn find(&self, ip: Ip) -> Option<Network> {
        let host = Network::from(IpNet::from(ip.get())).widened_to_host();
        let mut wider = std::iter::successors(Some(host.get()), IpNet::supernet).map(Network::from);
        wider.find(|&network| self.packed().binary_search(&pack(network)).is_ok())
    }

    fn packed(&self) -> &[PackedNetwork] {
        self.0.as_chunks().0
    }
}

impl FromIterator<Network> for PackedNetworks {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let mut packed: Vec<_> =
            networks.into_iter().map(|network| pack(network.widened_to_host())).collect();
        packed.sort_unstable();
        packed.dedup();
        Self(packed.into_flattened().into())
    }
}

fn pack(network: Network) -> PackedNetwork {
    let first = Ip::from(network.get().addr());
    let mut packed = [if first.get().is_ipv4() { 4 } else { 6 }; 10];
    packed[1..9].copy_from_slice(&first.leading_bits().to_be_bytes());
    packed[9] = network.get().prefix_len();
    packed
}

fn unpack(&[family, ref bits @ .., prefix]: &PackedNetwork) -> Option<Network> {
    let bits = u64::from_be_bytes(*bits);
    let first: IpAddr = match family {
        4 => Ipv4Addr::from_bits((bits >> 32) as u32).into(),
        _ => Ipv6Addr::from_bits(u128::from(bits) << 64).into(),
    };
    IpNet::new(first, prefix).ok().map(Network::from)
}

//! Parses the notations that block lists use for a single address, network or range.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};

use crate::model::{Ip, Network};

/// Parses an address, an `IP:PORT`, a network with a prefix length or a mask, or a range. A range may need
/// several networks to cover it.
pub(super) fn networks(text: &str) -> Option<Vec<Network>> {
    if let Ok(network) = text.parse::<IpNet>() {
        return Some(vec![network.into()]);
    }
    if let Some(ip) = address(text).or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip())) {
        return Some(vec![IpNet::from(ip).into()]);
    }
    if let Some((first, mask)) = text.split_once('/') {
        let prefix =
            mask.trim().parse().ok().or_else(|| ipnet::ip_mask_to_prefix(address(mask)?).ok())?;
        return Some(vec![IpNet::new(first.trim().parse().ok()?, prefix).ok()?.into()]);
    }
    let (first, last) = text.split_once(['-', '–', '—'])?;
    range(address(first)?, address(last)?)
}

pub(super) fn address(text: &str) -> Option<IpAddr> {
    text.trim().parse().ok().map(|ip: IpAddr| Ip::from(ip).get()).or_else(|| padded(text))
}

/// Parses an IPv4 address in eMule's notation, in which every part has three decimal digits, such as
/// `192.000.002.001`. Other uses of leading zeros are rejected, because they may mean octal.
pub(super) fn padded(text: &str) -> Option<IpAddr> {
    let mut parts = text.trim().split('.');
    let mut next = || parts.next().filter(|part| part.len() == 3)?.parse::<u8>().ok();
    let ip = Ipv4Addr::new(next()?, next()?, next()?, next()?);
    parts.next().is_none().then(|| ip.into())
}

pub(super) fn range(first: IpAddr, last: IpAddr) -> Option<Vec<Network>> {
    let subnets: IpSubnets = match (first, last) {
        (IpAddr::V4(first), IpAddr::V4(last)) if first <= last => {
            Ipv4Subnets::new(first, last, 0).into()
        }
        (IpAddr::V6(first), IpAddr::V6(last)) if first <= last => {
            Ipv6Subnets::new(first, last, 0).into()
        }
        _ => return None,
    };
    Some(subnets.map(Network::from).collect())
}

/// Interprets two addresses in adjacent cells without titles as a range, if they look like one. They could
/// also be two separate hosts, such as an abuser and a victim. They count as a range only if they are equal
/// or lie on network boundaries, which the addresses of two hosts rarely do.
pub(super) fn untitled_range(first: IpAddr, last: IpAddr) -> Option<Vec<Network>> {
    let networks = range(first, last)?;
    let is_close = Ip::from(first).subnet() == Ip::from(last).subnet();
    let spare_bits = |it: &Network| it.get().max_prefix_len() - it.get().prefix_len();
    let least = if is_close { 2 } else { 8 };
    (first == last || networks.iter().all(|it| spare_bits(it) >= least)).then_some(networks)
}

/// Interprets an address and the next cell, in a table without titles, as a network and its mask. A cell that
/// starts with `/` or `255.` is always a mask. A bare number could be a count, so it is taken as a prefix
/// length only if the address ends in zero, which a host's address rarely does.
pub(super) fn untitled_network(first: IpAddr, mask: &str) -> Option<Vec<Network>> {
    let found = networks(&format!("{first}/{}", mask.trim_start_matches('/')))?;
    let is_clearly_mask = mask.starts_with('/') || mask.starts_with("255.");
    let starts_there = |network: &Network| network.get().addr() == first && !network.is_very_wide();
    (is_clearly_mask || (ends_in_zero(first) && found.iter().all(starts_there))).then_some(found)
}

/// Returns whether `row`, which was parsed as the single address `network`, may have meant a larger network.
/// That is the case if the address is followed by something that could be a prefix length, a size or the end
/// of a range.
pub(super) fn may_mean_more(network: Network, row: &str) -> bool {
    let first = network.get().addr();
    if network.get().prefix_len() < network.get().max_prefix_len() || row.contains('/') {
        return false;
    }
    let is_part = |c: char| c.is_alphanumeric() || c == '.';
    let row = row.split('#').next().unwrap_or_default();
    let mut others = row.split(|c| !is_part(c)).filter(|word| !word.is_empty());
    if !others.any(|word| address(word) == Some(first)) {
        return false;
    }
    if ends_in_zero(first) {
        let is_other_address = |word| address(word).is_some_and(|other| other != first);
        return others.any(|word| word.parse::<u32>().is_ok() || is_other_address(word));
    }
    matches!((others.next().map(str::parse::<u8>), others.next()), (Some(Ok(8..32)), None))
}

fn ends_in_zero(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.octets()[3] == 0,
        IpAddr::V6(ip) => ip.to_bits() as u64 == 0,
    }
}

//! What a host and a player both need to know of datagrams.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::lookup_host;

/// The tracker's answers: listed or passed on; register or ask again; wrong IP.
pub(super) const GOOD: &[u8] = b"MSTR\0";
pub(super) const AGAIN: &[u8] = b"MSTR\x01";
pub(super) const WRONG_IP: &[u8] = b"MSTR\x02";
/// From a player to a host.
pub(super) const KNOCK: &[u8] = b"MSTRk";
/// From a host to a player.
pub(super) const HELLO: &[u8] = b"MSTRh";

/// The first address of `HOST:PORT` in the family of `own`, since a ticket is good from only one IP.
pub(super) async fn resolve(address: &str, own: IpAddr) -> Option<SocketAddr> {
    lookup_host(address).await.ok()?.find(|found| found.is_ipv4() == own.to_canonical().is_ipv4())
}

/// `peer` as a socket that is bound to `own` must name it.
pub(super) fn as_seen_from(own: SocketAddr, peer: SocketAddr) -> SocketAddr {
    match peer.ip() {
        IpAddr::V4(ip) if own.is_ipv6() => (ip.to_ipv6_mapped(), peer.port()).into(),
        _ => peer,
    }
}

/// Whether a socket that is bound to `own` may be of both families.
pub(super) fn is_dual_stack(own: SocketAddr) -> bool {
    own.is_ipv6() && own.ip().is_unspecified()
}

/// Where neighbours behind the same IPv4 router reach a socket that is bound to `own`.
pub(super) fn lan_address(own: SocketAddr) -> Option<SocketAddr> {
    let ip = if own.ip().is_unspecified() { on_default_route()? } else { own.ip().to_canonical() };
    matches!(ip, IpAddr::V4(ip) if ip.is_private()).then_some((ip, own.port()).into())
}

fn on_default_route() -> Option<IpAddr> {
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    // This sends nothing, but has the system choose a route to somewhere far away.
    probe.connect((Ipv4Addr::new(192, 0, 2, 1), 9)).ok()?;
    Some(probe.local_addr().ok()?.ip())
}

//! The UDP messages and address helpers that both the announcer (host) and `Client::join` (player) use.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use serde::Deserialize;
use tokio::net::lookup_host;

/// The tracker's answer to a ping if the server is listed, or to a join ticket that it passed on to the host.
pub(super) const ACCEPTED: &[u8] = b"MSTR\0";
/// The tracker's answer if the server must register again, or the player must request a new join ticket.
pub(super) const RETRY: &[u8] = b"MSTR\x01";
/// The tracker's answer if a ticket arrives from a different IP than the one that it was issued to.
pub(super) const WRONG_IP: &[u8] = b"MSTR\x02";
/// The datagram that a player sends to a host, to open the player's router and to ask for a `HELLO`.
pub(super) const KNOCK: &[u8] = b"MSTRk";
/// The datagram that a host sends to a player, to open the host's router and to show that the path works.
pub(super) const HELLO: &[u8] = b"MSTRh";

/// A port on a relay, and the pass that one side must send there before anything is forwarded.
#[derive(Deserialize)]
pub(super) struct RelayPort {
    ip: IpAddr,
    port: u16,
    #[serde(with = "hex")]
    pub pass: Vec<u8>,
}

impl RelayPort {
    pub(super) fn address(&self) -> SocketAddr {
        (self.ip, self.port).into()
    }
}

/// Resolves `address` (`HOST:PORT`) to its first IP in the same family (IPv4 or IPv6) as `own`. The family
/// matters because the tracker accepts a ticket only from the IP that it was issued to.
pub(super) async fn resolve(address: &str, own: IpAddr) -> Option<SocketAddr> {
    lookup_host(address).await.ok()?.find(|found| found.is_ipv4() == own.to_canonical().is_ipv4())
}

/// Converts `peer` to the form that a socket bound to `own` can send to. An IPv6 socket needs an IPv4 peer as
/// an IPv4-mapped address.
pub(super) fn to_socket_family(own: SocketAddr, peer: SocketAddr) -> SocketAddr {
    match peer.ip() {
        IpAddr::V4(ip) if own.is_ipv6() => (ip.to_ipv6_mapped(), peer.port()).into(),
        _ => peer,
    }
}

/// Undoes [`to_socket_family`].
pub(super) fn to_canonical(peer: SocketAddr) -> SocketAddr {
    (peer.ip().to_canonical(), peer.port()).into()
}

/// Returns true if `own` is `[::]`, in which case a socket bound to it may carry both IPv4 and IPv6.
pub(super) fn is_dual_stack(own: SocketAddr) -> bool {
    own.is_ipv6() && own.ip().is_unspecified()
}

/// Returns the address at which machines behind the same router can reach a socket bound to `own`, or `None`
/// if that is neither a private IPv4 address nor one in 100.64.0.0/10.
pub(super) fn lan_address(own: SocketAddr) -> Option<SocketAddr> {
    let ip = if own.ip().is_unspecified() { on_default_route()? } else { own.ip().to_canonical() };
    let is_local = |ip: Ipv4Addr| ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]);
    matches!(ip, IpAddr::V4(ip) if is_local(ip)).then_some((ip, own.port()).into())
}

/// Returns this machine's own IPv4 address on its default route.
fn on_default_route() -> Option<IpAddr> {
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    // Connecting a UDP socket sends nothing, but makes the OS choose a route and a source address. The
    // destination is just an arbitrary address outside the local network.
    probe.connect((Ipv4Addr::new(192, 0, 2, 1), 9)).ok()?;
    Some(probe.local_addr().ok()?.ip())
}

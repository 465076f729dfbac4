//! Starts coturn, and opens channels on it with as much of TURN (RFC 8656) as that takes.

use std::net::{SocketAddr, UdpSocket};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_rigs::{LOCALHOST, Process, Udp, eventually, free_ports};

use super::traffic::{DATAGRAM_BYTES, Side};
use crate::compare::bench::pinned;

const MAGIC_COOKIE: [u8; 4] = [0x21, 0x12, 0xa4, 0x42];
const HEADER_BYTES: usize = 20;
const CHANNEL: [u8; 2] = [0x40, 0];

const BINDING: u16 = 0x0001;
const ALLOCATE: u16 = 0x0003;
const CHANNEL_BIND: u16 = 0x0009;
const SUCCESS: u16 = 0x0100;

const CHANNEL_NUMBER: u16 = 0x000c;
const XOR_PEER_ADDRESS: u16 = 0x0012;
const XOR_RELAYED_ADDRESS: u16 = 0x0016;
const REQUESTED_TRANSPORT: u16 = 0x0019;

/// Starts coturn with one relay thread and no authentication, which is its fastest setting for one core.
pub(super) async fn start(directory: &Path) -> Result<(Process, SocketAddr)> {
    let [address] = free_ports(LOCALHOST);
    let flags = "-n --listening-ip=127.0.0.1 --relay-ip=127.0.0.1 --allow-loopback-peers --no-cli --no-tls --no-dtls \
                 --no-tcp --no-auth --relay-threads=1 --permission-lifetime=600 --log-file=stdout --pidfile=turn.pid \
                 --userdb=turn.db";
    let mut command = pinned("turnserver");
    command.args(flags.split_whitespace()).arg(format!("--listening-port={}", address.port()));
    let (coturn, probe) =
        (Process::spawn(command.current_dir(directory)), Udp::new(LOCALHOST, address).await);
    eventually("coturn answers", async || !probe.is_ignored(&request(BINDING, &[])).await).await;
    Ok((coturn, address))
}

/// Allocates a port for `client`, and binds a channel from it to `peer`.
pub(super) fn open(coturn: SocketAddr, client: UdpSocket, peer: UdpSocket) -> Result<[Side; 2]> {
    let ask = |method, attributes: &[(u16, &[u8])]| {
        client.send_to(&request(method, attributes), coturn)?;
        let mut reply = vec![0; 1500];
        let length = client.recv(&mut reply)?;
        reply.truncate(length);
        ensure!(
            reply.starts_with(&(method | SUCCESS).to_be_bytes()),
            "coturn refused: {}",
            hex::encode(&reply)
        );
        Ok(reply)
    };
    let allocation = ask(ALLOCATE, &[(REQUESTED_TRANSPORT, &[libc::IPPROTO_UDP as u8, 0, 0, 0])])?;
    let relayed = attribute(&allocation, XOR_RELAYED_ADDRESS).context("coturn named no port")?;
    let port = u16::from_be_bytes([relayed[2] ^ MAGIC_COOKIE[0], relayed[3] ^ MAGIC_COOKIE[1]]);

    let ([high, low], [a, b, c, d]) = (peer.local_addr()?.port().to_be_bytes(), MAGIC_COOKIE);
    let peers_address = [0, 1, high ^ a, low ^ b, 127 ^ a, b, c, 1 ^ d];
    ask(
        CHANNEL_BIND,
        &[(CHANNEL_NUMBER, &[CHANNEL, [0, 0]].concat()), (XOR_PEER_ADDRESS, &peers_address)],
    )?;
    let header = [CHANNEL, (DATAGRAM_BYTES as u16).to_be_bytes()].concat();
    Ok([Side { header, ..Side::new(client, coturn) }, Side::new(peer, (LOCALHOST, port).into())])
}

/// Encodes a STUN request. Each attribute's length must be a multiple of four.
fn request(method: u16, attributes: &[(u16, &[u8])]) -> Vec<u8> {
    let encode = |&(kind, value): &(u16, &[u8])| {
        [&kind.to_be_bytes(), &(value.len() as u16).to_be_bytes(), value].concat()
    };
    let body: Vec<u8> = attributes.iter().flat_map(encode).collect();
    let transaction = &fastrand::u128(..).to_be_bytes()[..12];
    [
        &method.to_be_bytes()[..],
        &(body.len() as u16).to_be_bytes(),
        &MAGIC_COOKIE,
        transaction,
        &body,
    ]
    .concat()
}

fn attribute(message: &[u8], wanted: u16) -> Option<&[u8]> {
    let mut rest = message.get(HEADER_BYTES..)?;
    loop {
        let (&[a, b, c, d], values) = rest.split_first_chunk()?;
        let length = usize::from(u16::from_be_bytes([c, d]));
        if u16::from_be_bytes([a, b]) == wanted {
            return values.get(..length);
        }
        rest = values.get(length.next_multiple_of(4)..)?;
    }
}

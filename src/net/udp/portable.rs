//! The same interface as `batched`, implemented with socket calls that every operating system has.

use std::io::{self, ErrorKind, IoSliceMut};
use std::net::UdpSocket;
use std::ops::Deref;
use std::time::Duration;

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};

use super::datagram::{BATCH, Datagram, DatagramPath, LONGEST};

/// Only Linux interrupts a blocked read when the socket is shut down. On other systems, reads must time out
/// so that the worker can notice a shutdown.
const READ_TIMEOUT: Duration = Duration::from_millis(200);
const WRITE_TIMEOUT: Duration = Duration::from_millis(1);
/// The error that Windows returns from a read when the TTL of a datagram sent earlier expired in transit.
const WSAENETRESET: i32 = 10052;

pub(crate) struct Socket {
    udp: UdpSocket,
    /// Set if the socket is bound to a wildcard address. It reports the local address on which each datagram
    /// arrived, and lets the reply be sent from that address.
    addressed: Option<UdpSocketState>,
}

impl Deref for Socket {
    type Target = UdpSocket;

    fn deref(&self) -> &UdpSocket {
        &self.udp
    }
}

/// Returns only `first`, so there is a single worker. Only Linux distributes the datagrams for one port
/// across several sockets.
pub(crate) fn for_workers(
    first: UdpSocket,
    _workers: u8,
    _unbound: impl Fn() -> io::Result<socket2::Socket>,
) -> io::Result<Vec<UdpSocket>> {
    Ok(vec![first])
}

pub(crate) fn prepare(udp: UdpSocket) -> io::Result<Socket> {
    let address = udp.local_addr()?;
    let addressed = address.ip().is_unspecified().then(|| UdpSocketState::new((&udp).into()));
    let addressed = addressed.transpose().unwrap_or_else(|why| {
        tracing::warn!("on {address}, the system will choose the source of each answer: {why}");
        None
    });
    udp.set_nonblocking(false)?;
    udp.set_read_timeout(Some(READ_TIMEOUT))?;
    udp.set_write_timeout(Some(WRITE_TIMEOUT))?;
    Ok(Socket { udp, addressed })
}

impl Socket {
    /// Returns the addresses, the total number of bytes read, and the length of each datagram. The two
    /// lengths differ if the OS has coalesced several datagrams into one read.
    fn read(&self, buffer: &mut [u8]) -> io::Result<(DatagramPath, usize, usize)> {
        let Some(state) = &self.addressed else {
            let (length, peer) = self.udp.recv_from(buffer)?;
            return Ok((DatagramPath { peer, local: None }, length, length));
        };
        let mut about = [RecvMeta::default()];
        state.recv((&self.udp).into(), &mut [IoSliceMut::new(buffer)], &mut about)?;
        let [RecvMeta { addr, dst_ip, len, stride, .. }] = about;
        Ok((DatagramPath { peer: addr, local: dst_ip }, len, stride))
    }

    fn write(&self, DatagramPath { peer, local }: DatagramPath, contents: &[u8]) -> io::Result<()> {
        let Some(state) = &self.addressed else {
            return self.udp.send_to(contents, peer).map(drop);
        };
        let datagram =
            Transmit { destination: peer, src_ip: local, contents, ecn: None, segment_size: None };
        state.try_send((&self.udp).into(), &datagram)
    }
}

/// A reusable buffer for receiving datagrams.
pub(crate) struct Inbox {
    /// Large enough for any UDP datagram, because on Windows a read fails if the datagram does not fit.
    buffer: Vec<u8>,
    /// Always 0, because only Linux reports how many datagrams the kernel has dropped.
    pub kernel_drops: u32,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; 1 << 16], kernel_drops: 0 }
    }

    /// Waits up to [`READ_TIMEOUT`] for a datagram. The iterator is empty if none arrives.
    pub(crate) fn receive(
        &mut self,
        socket: &Socket,
    ) -> io::Result<impl Iterator<Item = Datagram<'_>>> {
        let received = match socket.read(&mut self.buffer) {
            Err(error) if is_harmless(&error) => None,
            result => Some(result?),
        };
        let datagrams = received.into_iter().flat_map(|(path, length, each)| {
            let payloads = self.buffer[..length].chunks(each.max(1));
            let payloads = payloads.chain((length == 0).then_some(&[][..]));
            payloads.map(move |it| Datagram { path, payload: (it.len() <= LONGEST).then_some(it) })
        });
        Ok(datagrams.take(BATCH))
    }
}

/// Returns true if a read error can be ignored. Either the read timed out, or a datagram sent earlier could
/// not be delivered, which Windows reports as an error on the next read.
fn is_harmless(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::ConnectionReset)
        || error.raw_os_error() == Some(WSAENETRESET)
}

/// A queue of datagrams that are sent by [`Self::flush`].
#[derive(Default)]
pub(crate) struct Outbox(Vec<(DatagramPath, Vec<u8>)>);

impl Outbox {
    pub(crate) fn push(&mut self, path: DatagramPath, payload: &[u8]) {
        self.0.push((path, payload.into()));
    }

    /// Returns the total size of the queued payloads.
    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(|(_, payload)| payload.len()).sum()
    }

    /// Sends all queued datagrams, and returns the number that could not be sent.
    pub(crate) fn flush(&mut self, socket: &Socket) -> usize {
        self.0.drain(..).filter(|(path, payload)| socket.write(*path, payload).is_err()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The errors are constructed by hand, because neither Linux nor Wine returns them on an unconnected
    /// socket.
    #[test]
    fn what_windows_says_of_an_earlier_datagram_ends_no_worker() {
        assert!(is_harmless(&ErrorKind::ConnectionReset.into()));
        assert!(is_harmless(&io::Error::from_raw_os_error(WSAENETRESET)));
        assert!(!is_harmless(&ErrorKind::InvalidInput.into()));
    }
}

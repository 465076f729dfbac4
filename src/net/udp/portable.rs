//! What `batched` does, with the calls that every system has.

use std::io::{self, ErrorKind, IoSliceMut};
use std::net::UdpSocket;
use std::ops::Deref;
use std::time::Duration;

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};

use super::datagram::{BATCH, Datagram, LONGEST, Path};

/// Only Linux ends a read when its socket is shut down, so a worker must look up now and then.
const READ_PATIENCE: Duration = Duration::from_millis(200);
const WRITE_PATIENCE: Duration = Duration::from_millis(1);
/// Windows reports in this way that an earlier datagram ran out of hops.
const WSAENETRESET: i32 = 10052;

pub(crate) struct Socket {
    udp: UdpSocket,
    /// For a socket that is bound to every address: tells which was asked, and answers from it.
    addressed: Option<UdpSocketState>,
}

impl Deref for Socket {
    type Target = UdpSocket;

    fn deref(&self) -> &UdpSocket {
        &self.udp
    }
}

/// One, since only Linux spreads a port's datagrams over several sockets.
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
    udp.set_read_timeout(Some(READ_PATIENCE))?;
    udp.set_write_timeout(Some(WRITE_PATIENCE))?;
    Ok(Socket { udp, addressed })
}

impl Socket {
    /// Returns the length of what was read, and of each datagram in it: the system may join several.
    fn read(&self, buffer: &mut [u8]) -> io::Result<(Path, usize, usize)> {
        let Some(state) = &self.addressed else {
            let (length, peer) = self.udp.recv_from(buffer)?;
            return Ok((Path { peer, local: None }, length, length));
        };
        let mut about = [RecvMeta::default()];
        state.recv((&self.udp).into(), &mut [IoSliceMut::new(buffer)], &mut about)?;
        let [RecvMeta { addr, dst_ip, len, stride, .. }] = about;
        Ok((Path { peer: addr, local: dst_ip }, len, stride))
    }

    fn write(&self, Path { peer, local }: Path, contents: &[u8]) -> io::Result<()> {
        let Some(state) = &self.addressed else {
            return self.udp.send_to(contents, peer).map(drop);
        };
        let datagram =
            Transmit { destination: peer, src_ip: local, contents, ecn: None, segment_size: None };
        state.try_send((&self.udp).into(), &datagram)
    }
}

pub(crate) struct Inbox {
    /// Room for any datagram, because Windows makes an error of one that does not fit.
    buffer: Vec<u8>,
    /// No other system tells.
    pub kernel_drops: u32,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; 1 << 16], kernel_drops: 0 }
    }

    /// Waits a moment for a datagram.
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

/// Nothing came, or an earlier answer did not arrive, which Windows tells the next read.
fn is_harmless(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::ConnectionReset)
        || error.raw_os_error() == Some(WSAENETRESET)
}

#[derive(Default)]
pub(crate) struct Outbox(Vec<(Path, Vec<u8>)>);

impl Outbox {
    pub(crate) fn push(&mut self, path: Path, payload: &[u8]) {
        self.0.push((path, payload.into()));
    }

    /// The size of all that is queued.
    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(|(_, payload)| payload.len()).sum()
    }

    /// Sends all that is queued, and returns how many datagrams could not go.
    pub(crate) fn flush(&mut self, socket: &Socket) -> usize {
        self.0.drain(..).filter(|(path, payload)| socket.write(*path, payload).is_err()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Neither Linux nor Wine gives an unconnected socket these errors.
    #[test]
    fn what_windows_says_of_an_earlier_datagram_ends_no_worker() {
        assert!(is_harmless(&ErrorKind::ConnectionReset.into()));
        assert!(is_harmless(&io::Error::from_raw_os_error(WSAENETRESET)));
        assert!(!is_harmless(&ErrorKind::InvalidInput.into()));
    }
}

//! Reads and answers datagrams on non-blocking sockets, for a thread that polls many of them with mio.

use std::io::{self, ErrorKind};

use mio::net::UdpSocket;

use super::datagram::{BATCH, Datagram, DatagramPath};

/// What one call of [`PolledIo::exchange`] did.
pub(crate) struct ExchangeResult {
    /// True if the socket may have more datagrams. mio does not report those again, so the caller must return.
    pub may_have_more: bool,
    pub unsent: usize,
}

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
pub(crate) struct PolledIo(super::Inbox, super::Outbox);

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
impl PolledIo {
    pub(crate) fn new() -> Self {
        Self(super::Inbox::new(), super::Outbox::default())
    }

    /// Converts a non-blocking socket for [`Self::exchange`].
    pub(crate) fn prepare(socket: std::net::UdpSocket) -> io::Result<UdpSocket> {
        super::batched::report_local_address(&socket).map(|()| UdpSocket::from_std(socket))
    }

    /// Reads up to [`BATCH`] datagrams, and sends whatever `answer` returns for each from the same socket.
    pub(crate) fn exchange(
        &mut self,
        socket: &UdpSocket,
        mut answer: impl for<'a> FnMut(Datagram<'a>) -> Option<(DatagramPath, &'a [u8])>,
    ) -> ExchangeResult {
        let Self(inbox, outbox) = self;
        let may_have_more = match inbox.receive(socket) {
            Ok(datagrams) => {
                let answers = datagrams.map(&mut answer);
                answers.map(|it| it.map(|(path, payload)| outbox.push(path, payload))).count()
                    == BATCH
            }
            Err(error) => error.kind() == ErrorKind::Interrupted,
        };
        ExchangeResult { may_have_more, unsent: outbox.flush(socket) }
    }
}

/// This version cannot choose a datagram's source address. The buffer fits any UDP datagram, because on Windows
/// a read fails if the datagram does not fit.
#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
pub(crate) struct PolledIo(Vec<u8>);

#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
impl PolledIo {
    pub(crate) fn new() -> Self {
        Self(vec![0; 1 << 16])
    }

    pub(crate) fn prepare(socket: std::net::UdpSocket) -> io::Result<UdpSocket> {
        Ok(UdpSocket::from_std(socket))
    }

    pub(crate) fn exchange(
        &mut self,
        socket: &UdpSocket,
        mut answer: impl for<'a> FnMut(Datagram<'a>) -> Option<(DatagramPath, &'a [u8])>,
    ) -> ExchangeResult {
        let mut unsent = 0;
        for _ in 0..BATCH {
            let (length, peer) = match socket.recv_from(&mut self.0) {
                Ok(received) => received,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return ExchangeResult { may_have_more: false, unsent };
                }
                // Windows reports here that a datagram sent earlier could not be delivered.
                Err(_) => continue,
            };
            let payload = (length <= super::datagram::LONGEST).then(|| &self.0[..length]);
            if let Some((path, payload)) =
                answer(Datagram { path: DatagramPath { peer, local: None }, payload })
            {
                unsent += usize::from(socket.send_to(payload, path.peer).is_err());
            }
        }
        ExchangeResult { may_have_more: true, unsent }
    }
}

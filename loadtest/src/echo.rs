//! A UDP server that answers every datagram and does no other work. It is the baseline for Muster's pings.

use std::net::{SocketAddr, UdpSocket};

use anyhow::Result;

use crate::mmsg::{Inbox, Outbox};

pub(crate) const REPLY: [u8; 10] = [0; 10];

/// Answers each datagram at `address` with [`REPLY`]. Returns only on an error.
pub(crate) fn run(address: SocketAddr) -> Result<()> {
    let socket = UdpSocket::bind(address)?;
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
    println!("listening");
    let mut inbox = Inbox::new();
    let mut outbox = Outbox::default();
    loop {
        for datagram in inbox.receive(&socket)? {
            outbox.push(datagram.path, &REPLY);
        }
        outbox.flush(&socket);
    }
}

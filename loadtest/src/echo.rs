//! A UDP server that does no work.

use std::net::{SocketAddr, UdpSocket};

use anyhow::Result;

use crate::mmsg::{Inbox, Outbox};

pub(crate) const REPLY: [u8; 10] = [0; 10];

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

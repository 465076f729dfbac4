//! One socket that plays many addresses, and hands each answer to the one that it was sent to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::io::Interest;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::mmsg::{self, Inbox, Outbox, Path};
use crate::pinger::fleet_socket;

pub(super) struct Datagrams {
    socket: UdpSocket,
    outbox: RefCell<Outbox>,
    listening: RefCell<HashMap<IpAddr, UnboundedSender<Vec<u8>>>>,
}

/// The sole use of one address, until it is dropped.
pub(super) struct Speaker<'a> {
    datagrams: &'a Datagrams,
    pub ip: IpAddr,
    target: SocketAddr,
    answers: UnboundedReceiver<Vec<u8>>,
}

impl Datagrams {
    pub(super) fn start(port: u16) -> Result<Rc<Self>> {
        let socket = fleet_socket(port).with_context(|| format!("--source-port {port}"))?;
        let socket = mmsg::prepare(socket)?;
        let readiness = tokio::net::UdpSocket::from_std(socket.try_clone()?)?;
        let datagrams =
            Rc::new(Self { socket, outbox: RefCell::default(), listening: RefCell::default() });
        tokio::task::spawn_local(datagrams.clone().deliver(readiness));
        Ok(datagrams)
    }

    async fn deliver(self: Rc<Self>, readiness: tokio::net::UdpSocket) -> std::io::Result<()> {
        let mut inbox = Inbox::new();
        loop {
            readiness.readable().await?;
            let _ = readiness.try_io(Interest::READABLE, || {
                for datagram in inbox.receive(&self.socket)? {
                    if let Some(listener) = self
                        .listening
                        .borrow()
                        .get(&datagram.path.local.unwrap_or(datagram.path.peer.ip()))
                    {
                        let _ = listener.send(datagram.payload.unwrap_or_default().into());
                    }
                }
                Ok(())
            });
        }
    }

    /// `None` if the address is in use.
    pub(super) fn speaker(&self, ip: IpAddr, target: SocketAddr) -> Option<Speaker<'_>> {
        let (mut listening, (listener, answers)) =
            (self.listening.borrow_mut(), unbounded_channel());
        (!listening.contains_key(&ip)).then(|| {
            listening.insert(ip, listener);
            Speaker { datagrams: self, ip, target, answers }
        })
    }
}

impl Speaker<'_> {
    pub(super) fn send(&self, datagram: &[u8]) -> Result<()> {
        let mut outbox = self.datagrams.outbox.borrow_mut();
        outbox.push(Path { peer: self.target, local: Some(self.ip) }, datagram);
        ensure!(
            outbox.flush(&self.datagrams.socket) == 0,
            "cannot send from {}; see --sources",
            self.ip
        );
        Ok(())
    }

    pub(super) async fn receive(&mut self) -> Result<Vec<u8>> {
        self.answers.recv().await.context("the socket has closed")
    }

    pub(super) async fn ask(&mut self, datagram: &[u8]) -> Result<Vec<u8>> {
        self.send(datagram)?;
        self.receive().await
    }
}

impl Drop for Speaker<'_> {
    fn drop(&mut self) {
        self.datagrams.listening.borrow_mut().remove(&self.ip);
    }
}

//! Lets many simulated servers share one UDP socket. Each sends from its own IP, and receives the replies
//! that are addressed to that IP.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::io::Interest;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::mmsg::{self, DatagramPath, Inbox, Outbox};
use crate::pinger::fleet_socket;

/// The socket, with a channel for each IP that is waiting for replies.
pub(super) struct SharedSocket {
    socket: UdpSocket,
    outbox: RefCell<Outbox>,
    listening: RefCell<HashMap<IpAddr, UnboundedSender<Vec<u8>>>>,
}

/// Sends and receives the datagrams of one IP. No other handle can use that IP until this one is dropped.
pub(super) struct AddressHandle<'a> {
    datagrams: &'a SharedSocket,
    pub ip: IpAddr,
    target: SocketAddr,
    answers: UnboundedReceiver<Vec<u8>>,
}

impl SharedSocket {
    pub(super) fn start(port: u16) -> Result<Rc<Self>> {
        let socket = fleet_socket(port).with_context(|| format!("--source-port {port}"))?;
        let socket = mmsg::prepare(socket)?;
        let readiness = tokio::net::UdpSocket::from_std(socket.try_clone()?)?;
        let datagrams =
            Rc::new(Self { socket, outbox: RefCell::default(), listening: RefCell::default() });
        tokio::task::spawn_local(datagrams.clone().deliver(readiness));
        Ok(datagrams)
    }

    /// Receives datagrams forever, and passes each to the handle for its destination IP, if there is one.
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

    /// Returns a handle that sends from `ip` to `target`, or `None` if another handle is using `ip`.
    pub(super) fn reserve_address(
        &self,
        ip: IpAddr,
        target: SocketAddr,
    ) -> Option<AddressHandle<'_>> {
        let (mut listening, (listener, answers)) =
            (self.listening.borrow_mut(), unbounded_channel());
        (!listening.contains_key(&ip)).then(|| {
            listening.insert(ip, listener);
            AddressHandle { datagrams: self, ip, target, answers }
        })
    }
}

impl AddressHandle<'_> {
    pub(super) fn send(&self, datagram: &[u8]) -> Result<()> {
        let mut outbox = self.datagrams.outbox.borrow_mut();
        outbox.push(DatagramPath { peer: self.target, local: Some(self.ip) }, datagram);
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

impl Drop for AddressHandle<'_> {
    fn drop(&mut self) {
        self.datagrams.listening.borrow_mut().remove(&self.ip);
    }
}

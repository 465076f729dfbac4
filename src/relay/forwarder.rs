//! The relay's forwarding thread. It owns every session and its socket, so a datagram takes no lock.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::Type;
use strum::IntoEnumIterator;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::message::{FromRelay, OpenRefusal, SessionId, SessionLimits, SessionParties};
use super::quotas::SessionQuotas;
use super::session::Session;
use crate::config::PortRange;
use crate::metrics::{RelayFigures, RelayResult};
use crate::model::Signer;
use crate::net::sockets;
use crate::net::udp::PolledIo;

/// No session has this token, because a session's token is its port.
const WAKER: Token = Token(0);
/// After a turn of forwarding, the thread sleeps until this long after the turn began. Waking for a datagram costs
/// as much CPU time as forwarding it, so a busy relay lets several arrive for each turn, and delays each by at most
/// this long.
const SHORTEST_TURN: Duration = Duration::from_micros(400);
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// The most sessions that are opened, and the most that are ended, between two turns of forwarding. Each takes
/// some microseconds, which the datagrams of every other session have to wait.
const CHANGES_PER_TURN: usize = 16;
/// How many ports are tried for one session, in case another program has some of them.
const BIND_TRIES: usize = 64;
/// The kernel's receive buffer for one session, which bounds the memory that a flood of its port can take.
const RECEIVE_BUFFER: usize = 128 << 10;
/// How many messages a front end may fall behind before its connection is closed.
const MOST_UNREAD: usize = 4096;

pub(super) enum Command {
    Open(SessionParties, SessionLimits),
    End {
        id: SessionId,
        port: u16,
    },
    /// Asks for the messages that describe the relay now, and for all later ones.
    Subscribe(oneshot::Sender<Subscription>),
    /// Refuses new sessions from now on.
    Drain,
}

pub(super) type Subscription = (Vec<FromRelay>, broadcast::Receiver<Arc<FromRelay>>);

/// The handle through which other threads command the forwarder. The thread ends when all are dropped.
#[derive(Clone)]
pub(super) struct ForwarderHandle {
    commands: mpsc::Sender<Command>,
    waker: Arc<Waker>,
    pub sessions: watch::Receiver<usize>,
}

impl ForwarderHandle {
    pub(super) async fn send(&self, command: Command) -> io::Result<()> {
        self.commands.send(command).await.map_err(|_| io::Error::other("the relay has stopped"))?;
        self.waker.wake()
    }
}

struct OpenPort {
    socket: UdpSocket,
    session: Session,
    /// True while the port is in the forwarder's `ready` queue.
    is_ready: bool,
}

pub(super) struct Forwarder {
    poll: Poll,
    ip: IpAddr,
    signer: Arc<Signer>,
    first_port: u16,
    /// The session of each port in the range.
    ports: Vec<Option<Box<OpenPort>>>,
    /// The unused ports, with the one that has been unused longest first. A late datagram of an ended session is
    /// then unlikely to meet a new one.
    free: VecDeque<u16>,
    /// The ports that may have datagrams to read. Each gets one batch in its turn, so a flood of one port cannot
    /// hold up the others.
    ready: VecDeque<u16>,
    /// The ports whose sessions have ended, and are yet to be closed.
    ended: Vec<(SessionId, u16)>,
    /// The most sessions that the relay takes. It is 0 while the relay drains.
    capacity: usize,
    quotas: SessionQuotas,
    datagrams: Vec<u64>,
    forwarded_bytes: u64,
    commands: mpsc::Receiver<Command>,
    messages: broadcast::Sender<Arc<FromRelay>>,
    sessions: watch::Sender<usize>,
}

impl Forwarder {
    pub(super) fn new(
        ip: IpAddr,
        range: PortRange,
        capacity: usize,
        signer: Arc<Signer>,
    ) -> io::Result<(Self, ForwarderHandle)> {
        let (poll, (sender, commands)) = (Poll::new()?, mpsc::channel(256));
        let (waker, sessions) = (Waker::new(poll.registry(), WAKER)?.into(), watch::Sender::new(0));
        let handle = ForwarderHandle { commands: sender, waker, sessions: sessions.subscribe() };
        let forwarder = Self {
            poll,
            ip,
            signer,
            first_port: range.first,
            ports: (range.first..=range.last).map(|_| None).collect(),
            free: (range.first..=range.last).collect(),
            ready: VecDeque::new(),
            ended: Vec::new(),
            capacity,
            quotas: SessionQuotas::default(),
            datagrams: RelayResult::iter().map(|_| 0).collect(),
            forwarded_bytes: 0,
            commands,
            messages: broadcast::Sender::new(MOST_UNREAD),
            sessions,
        };
        Ok((forwarder, handle))
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        let (mut events, mut io) = (Events::with_capacity(1024), PolledIo::new());
        let (mut next_sweep, mut next_status) = (Instant::now(), Instant::now());
        while !self.commands.is_closed() {
            let has_work = self.has_work();
            match self
                .poll
                .poll(&mut events, Some(if has_work { Duration::ZERO } else { SWEEP_INTERVAL }))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for port in events.iter().filter(|it| it.token() != WAKER).map(|it| it.token().0 as u16)
            {
                self.mark_ready(port);
            }
            let now = Instant::now();
            self.forward(&mut io, now);
            self.obey_commands(now);
            if now >= next_sweep && self.ended.is_empty() {
                next_sweep = now + SWEEP_INTERVAL;
                let ended = self.open_ports().filter(|(_, session)| session.has_ended(now));
                self.ended = ended.map(|(port, session)| (session.parties.id, port)).collect();
            }
            self.close_ended();
            if now >= next_status {
                next_status = now + STATUS_INTERVAL;
                self.announce(self.status());
            }
            if !events.is_empty() && !self.has_work() {
                std::thread::sleep(SHORTEST_TURN.saturating_sub(now.elapsed()));
            }
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        !(self.ready.is_empty() && self.ended.is_empty() && self.commands.is_empty())
    }

    fn mark_ready(&mut self, port: u16) {
        if self
            .slot(port)
            .and_then(Option::as_mut)
            .is_some_and(|open| !std::mem::replace(&mut open.is_ready, true))
        {
            self.ready.push_back(port);
        }
    }

    /// Forwards one batch of datagrams for each port that is ready.
    fn forward(&mut self, io: &mut PolledIo, now: Instant) {
        for _ in 0..self.ready.len() {
            let Some(port) = self.ready.pop_front() else { return };
            let Some(open) = &mut self.ports[usize::from(port - self.first_port)] else { continue };
            let OpenPort { socket, session, is_ready } = &mut **open;
            let exchanged = io.exchange(socket, |datagram| {
                let (result, sent) = match datagram.payload {
                    Some(payload) => session.route(datagram.path, payload, now),
                    None => (RelayResult::Unsendable, None),
                };
                self.datagrams[result as usize] += 1;
                if let (RelayResult::Forwarded, Some((_, payload))) = (result, sent) {
                    self.forwarded_bytes += payload.len() as u64;
                }
                sent
            });
            self.datagrams[RelayResult::Unsendable as usize] += exchanged.unsent as u64;
            *is_ready = exchanged.may_have_more;
            self.ready.extend(is_ready.then_some(port));
        }
    }

    fn obey_commands(&mut self, now: Instant) {
        for _ in 0..CHANGES_PER_TURN {
            match self.commands.try_recv() {
                Ok(Command::Open(parties, limits)) => {
                    let message = match self.open(&parties, limits, now) {
                        Ok(port) => FromRelay::Opened(parties, port),
                        Err(refusal) => FromRelay::Refused(parties.id, refusal),
                    };
                    self.announce(message);
                }
                Ok(Command::End { id, port }) => self.ended.push((id, port)),
                Ok(Command::Subscribe(subscriber)) => {
                    let opened = |(port, session): (_, &Session)| {
                        FromRelay::Opened(session.parties.clone(), port)
                    };
                    let present = self.open_ports().map(opened).chain([self.status()]).collect();
                    // An error means that the front end has disconnected meanwhile.
                    let _ = subscriber.send((present, self.messages.subscribe()));
                }
                Ok(Command::Drain) => {
                    self.capacity = 0;
                    self.announce(self.status());
                }
                Err(_) => return,
            }
        }
    }

    fn open(
        &mut self,
        parties: &SessionParties,
        limits: SessionLimits,
        now: Instant,
    ) -> Result<u16, OpenRefusal> {
        if self.count_sessions() >= self.capacity {
            return Err(OpenRefusal::Full);
        }
        self.quotas.check(parties, &limits)?;
        let (port, socket) = self.bind_free_port().map_err(|error| {
            tracing::warn!("the relay cannot open a port: {error}");
            OpenRefusal::Full
        })?;
        let session = Session::new(parties.clone(), limits, &self.signer, now);
        self.ports[usize::from(port - self.first_port)] =
            Some(OpenPort { socket, session, is_ready: false }.into());
        self.quotas.add(parties);
        self.sessions.send_replace(self.count_sessions());
        Ok(port)
    }

    fn bind_free_port(&mut self) -> io::Result<(u16, UdpSocket)> {
        let mut failure = ErrorKind::AddrInUse.into();
        for _ in 0..BIND_TRIES {
            let Some(port) = self.free.pop_front() else { break };
            match self.bind(port) {
                Ok(socket) => return Ok((port, socket)),
                Err(error) => failure = error,
            }
            self.free.push_back(port);
        }
        Err(failure)
    }

    fn bind(&self, port: u16) -> io::Result<UdpSocket> {
        let address = SocketAddr::new(self.ip, port);
        let socket = sockets::socket(address, Type::DGRAM)?;
        socket.set_nonblocking(true)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
        socket.bind(&address.into())?;
        let mut socket = PolledIo::prepare(socket.into())?;
        self.poll.registry().register(&mut socket, Token(port.into()), Interest::READABLE)?;
        Ok(socket)
    }

    /// Closes some of the ports in `ended`. A port that has another session by now is left alone.
    fn close_ended(&mut self) {
        let mut closed = Vec::new();
        for (id, port) in self.ended.split_off(self.ended.len().saturating_sub(CHANGES_PER_TURN)) {
            if let Some(open) =
                self.slot(port).and_then(|slot| slot.take_if(|it| it.session.parties.id == id))
            {
                self.quotas.remove(&open.session.parties);
                self.free.push_back(port);
                closed.push(id);
            }
        }
        if !closed.is_empty() {
            self.sessions.send_replace(self.count_sessions());
            self.announce(FromRelay::Ended(closed));
        }
    }

    fn slot(&mut self, port: u16) -> Option<&mut Option<Box<OpenPort>>> {
        self.ports.get_mut(usize::from(port.checked_sub(self.first_port)?))
    }

    fn open_ports(&self) -> impl Iterator<Item = (u16, &Session)> {
        let ports = self.ports.iter().zip(self.first_port..=u16::MAX);
        ports.filter_map(|(open, port)| Some((port, &open.as_ref()?.session)))
    }

    fn count_sessions(&self) -> usize {
        self.ports.len() - self.free.len()
    }

    fn status(&self) -> FromRelay {
        let names = RelayResult::iter().map(|result| <&str>::from(result).into());
        FromRelay::Status(RelayFigures {
            sessions: self.count_sessions(),
            free_ports: self.capacity.saturating_sub(self.count_sessions()),
            forwarded_bytes: self.forwarded_bytes,
            datagrams: names.zip(self.datagrams.iter().copied()).collect(),
        })
    }

    fn announce(&self, message: FromRelay) {
        // An error means that no front end is connected.
        let _ = self.messages.send(message.into());
    }
}

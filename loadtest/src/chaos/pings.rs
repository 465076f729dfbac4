//! Simulates the servers that send heartbeats over UDP: native, Red Faction and Quake III. Each server sends
//! its successive heartbeats to different front ends.

use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_rigs::{Quake3, RedFaction};

use super::population::{Population, Protocol};
use crate::mmsg::{self, DatagramPath, Inbox, Outbox};
use crate::pinger::fleet_socket;

const TICK: Duration = Duration::from_millis(10);
/// The approximate number of pings per second that the Red Faction servers send in total until every server
/// is listed. The Quake III servers, which are fewer, repeat their heartbeats at the same interval.
const LISTING_RATE: u32 = 8000;
const REGISTER_AGAIN: &[u8] = b"MSTR\x01";

/// A handle to the thread that sends the servers' datagrams. The thread stops when this is dropped.
pub(super) struct UdpServers {
    state: Arc<Mutex<PingState>>,
    /// The socket's port. The Red Faction and Quake III servers are listed with this port.
    pub port: u16,
}

/// The state that the sending thread shares with the rest of the test.
#[derive(Default)]
pub(super) struct PingState {
    pub front_ends: Vec<SocketAddr>,
    /// The tickets of the native servers that have registered so far, indexed by server number.
    pub tickets: Vec<Vec<u8>>,
    /// While this is false, the Red Faction and Quake III servers send heartbeats much more often than usual,
    /// so that they are listed quickly.
    pub are_all_listed: bool,
    /// The number of servers that have stopped sending heartbeats. They are the lowest-numbered ones.
    pub stopped: u32,
    pub refused_tickets: u32,
}

impl UdpServers {
    pub(super) fn start(population: Population) -> Result<Self> {
        let socket = mmsg::prepare(fleet_socket(0)?)?;
        let (port, state) = (socket.local_addr()?.port(), Arc::default());
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || ping(&socket, population, &shared));
        Ok(Self { state, port })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, PingState> {
        self.state.lock().expect("nothing panics with it")
    }
}

/// Every [`TICK`], sends the heartbeats that are due and handles the replies, until the state is dropped.
fn ping(socket: &UdpSocket, population: Population, state: &Weak<Mutex<PingState>>) {
    let (mut inbox, mut outbox, mut last_tick) = (Inbox::new(), Outbox::default(), Instant::now());
    let (heartbeat, getinfo) =
        (Quake3::datagram("heartbeat QuakeArena-1\n"), Quake3::datagram("getinfo "));
    // Each protocol is paired with the total number of heartbeats that have become due, including a fraction.
    let mut protocols =
        [Protocol::Native, Protocol::RedFaction, Protocol::Quake3].map(|it| (it, 0.0));
    while let Some(shared) = state.upgrade() {
        let mut state = shared.lock().expect("nothing panics with it");
        let elapsed = std::mem::replace(&mut last_tick, Instant::now()).elapsed();
        for (protocol, due) in &mut protocols {
            let (servers, mut interval) =
                (population.servers(*protocol), population.interval(*protocol));
            let count = servers.len() as u64;
            if !state.are_all_listed && *protocol != Protocol::Native {
                let seconds = population.fleet.size / 2 / LISTING_RATE;
                interval = interval.min(Duration::from_secs(seconds.max(2).into()));
            }
            let sent = *due as u64;
            *due += elapsed.div_duration_f64(interval) * count as f64;
            for turn in sent..*due as u64 {
                let server = servers.start + (turn % count) as u32;
                let payload = match protocol {
                    Protocol::Native => state.tickets.get(server as usize).map(Vec::as_slice),
                    Protocol::RedFaction => Some(&RedFaction::PING[..]),
                    _ => Some(&heartbeat[..]),
                };
                // Groups of 64 consecutive servers use the same front end, so that it wakes once for many
                // datagrams.
                let choice = (turn / count + u64::from(server) / 64) as usize;
                let choice = choice.checked_rem(state.front_ends.len());
                if let Some((choice, payload)) =
                    choice.zip(payload).filter(|_| server >= state.stopped)
                {
                    let local = Some(population.fleet.address(server));
                    outbox.push(DatagramPath { peer: state.front_ends[choice], local }, payload);
                }
            }
        }
        while let Ok(replies) = inbox.receive(socket) {
            for (path, reply) in replies.filter_map(|it| Some((it.path, it.payload?))) {
                state.refused_tickets += u32::from(reply == REGISTER_AGAIN);
                if let Some(challenge) = reply.strip_prefix(&getinfo[..]) {
                    outbox.push(path, &Quake3::info(challenge, r"\hostname\Frag"));
                }
            }
        }
        drop(state);
        outbox.flush(socket);
        std::thread::sleep(TICK);
    }
}

//! Red Faction servers that ping at a steady rate, through a balancer that keeps no affinity.
//!
//! Such a server registers again by its next ping, so the fleet needs no other traffic.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_rigs::RedFaction;

use crate::fleet::Fleet;
use crate::mmsg::{Inbox, Outbox, Path};
use crate::pinger::fleet_socket;

const TICK: Duration = Duration::from_millis(10);

/// They stop when this is dropped.
pub(super) struct Pings {
    plan: Arc<Mutex<Plan>>,
    fleet: Fleet,
    port: u16,
}

#[derive(Clone)]
struct Plan {
    front_ends: Vec<SocketAddr>,
    living: u32,
}

impl Pings {
    pub(super) fn start(fleet: Fleet, interval: Duration) -> Result<Self> {
        let socket = fleet_socket(0)?;
        let port = socket.local_addr()?.port();
        let plan = Arc::new(Mutex::new(Plan { front_ends: Vec::new(), living: fleet.size }));
        let shared = Arc::downgrade(&plan);
        std::thread::spawn(move || ping(&socket, fleet, interval, &shared));
        Ok(Self { plan, fleet, port })
    }

    pub(super) fn send_to(&self, front_ends: Vec<SocketAddr>) {
        self.plan().front_ends = front_ends;
    }

    pub(super) fn silence_all_but(&self, living: u32) {
        self.plan().living = living;
    }

    pub(super) fn living(&self) -> Vec<SocketAddr> {
        (0..self.plan().living)
            .map(|server| (self.fleet.address(server), self.port).into())
            .collect()
    }

    fn plan(&self) -> std::sync::MutexGuard<'_, Plan> {
        self.plan.lock().expect("nothing panics with it")
    }
}

fn ping(socket: &std::net::UdpSocket, fleet: Fleet, interval: Duration, plan: &Weak<Mutex<Plan>>) {
    let (mut inbox, mut outbox) = (Inbox::new(), Outbox::default());
    let (started, size, mut sent) = (Instant::now(), u64::from(fleet.size), 0);
    while let Some(plan) = plan.upgrade().and_then(|plan| Some(plan.lock().ok()?.clone())) {
        let due = (started.elapsed().div_duration_f64(interval) * size as f64) as u64;
        for (round, server) in (sent..due).map(|turn| (turn / size, (turn % size) as u32)) {
            // Neighbours go together, so that a front end is woken once for many.
            let choice = (round as usize + server as usize / 64).checked_rem(plan.front_ends.len());
            if let Some(choice) = choice.filter(|_| server < plan.living) {
                let path =
                    Path { peer: plan.front_ends[choice], local: Some(fleet.address(server)) };
                outbox.push(path, &RedFaction::PING);
            }
        }
        sent = due;
        outbox.flush(socket);
        while inbox.receive(socket).is_ok() {}
        std::thread::sleep(TICK);
    }
}

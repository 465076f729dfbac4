//! Simulates game servers that keep themselves listed, and a player who keeps reading the list.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{Caller, LOCALHOST, Muster, Udp, eventually, host};

const BEAT: Duration = Duration::from_millis(500);

/// Simulated servers of the game `game`. The even-numbered ones send UDP pings, and the odd-numbered ones
/// rotate their keys over HTTP. Each sends to the front ends in rotation, as if through a balancer.
pub struct Servers {
    shared: Arc<Shared>,
    count: u32,
    _tasks: JoinSet<()>,
}

struct Shared {
    /// The HTTP and UDP address of each front end.
    front_ends: Vec<(SocketAddr, SocketAddr)>,
    registrations: Mutex<Vec<u32>>,
    silenced: Vec<AtomicBool>,
    shortest_list: AtomicU64,
    lists_read: AtomicUsize,
    failed_reads: Mutex<Vec<String>>,
}

impl Servers {
    /// Starts `count` servers and the player, and returns once every front end lists all the servers.
    pub async fn start(count: u32, front_ends: &[&Muster]) -> Self {
        let shared = Arc::new(Shared {
            front_ends: front_ends.iter().map(|muster| (muster.http, muster.udp)).collect(),
            registrations: vec![0; count as usize].into(),
            silenced: (0..count).map(|_| false.into()).collect(),
            shortest_list: u64::MAX.into(),
            lists_read: 0.into(),
            failed_reads: Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        for number in 0..count {
            tasks.spawn(serve(number, shared.clone()));
        }
        for muster in front_ends {
            eventually("all are listed", async || muster.list("game").await["total"] == count)
                .await;
        }
        tasks.spawn(watch(shared.clone()));
        Self { shared, count, _tasks: tasks }
    }

    pub fn silence(&self, numbers: std::ops::Range<u32>) {
        numbers.for_each(|number| self.shared.silenced[number as usize].store(true, SeqCst));
    }

    /// Returns the number of servers that have had to register more than `times` times.
    pub fn registered_more_than(&self, times: u32) -> usize {
        self.shared.registrations.lock().unwrap().iter().filter(|&&count| count > times).count()
    }

    /// Asserts that every front end answered all the player's requests, and that each list had every server.
    pub async fn assert_never_unlisted(&self) {
        self.assert_never_unlisted_by_any_that_answered().await;
        assert_eq!(*self.shared.failed_reads.lock().unwrap(), [""; 0]);
    }

    /// Waits for one more list from each front end, and asserts that every list so far had every server.
    /// Failed requests are ignored, so tests that stop front ends can use this.
    pub async fn assert_never_unlisted_by_any_that_answered(&self) {
        let wanted = self.shared.lists_read.load(SeqCst) + self.shared.front_ends.len();
        eventually("lists are read", async || self.shared.lists_read.load(SeqCst) >= wanted).await;
        assert_eq!(self.shared.shortest_list.load(SeqCst), u64::from(self.count));
    }
}

async fn serve(number: u32, shared: Arc<Shared>) {
    let udp = Udp::new(host(number), shared.front_ends[0].1).await;
    let path = format!("/v1/games/game/servers/{}", udp.address().port());
    let callers: Vec<_> =
        shared.front_ends.iter().map(|&(http, _)| Caller::plain(host(number), http)).collect();
    let key = |generation: u32| format!("the-key-of-generation-{generation}");
    let (mut generation, mut ticket) = (0, None::<Vec<u8>>);
    sleep(BEAT.mul_f32(fastrand::f32())).await;
    for turn in number as usize.. {
        if shared.silenced[number as usize].load(SeqCst) {
            return;
        }
        let caller = callers[turn % callers.len()].key(&key(generation));
        udp.turn_to(shared.front_ends[turn % callers.len()].1).await;
        match &ticket {
            None => match caller.try_send("PUT", &path, "").await {
                Ok(reply) if reply.status < 300 => {
                    ticket = Some(reply.bytes_of("ping"));
                    shared.registrations.lock().unwrap()[number as usize] += 1;
                }
                Ok(reply) if reply.status == 409 => {
                    udp.send(&reply.bytes_of("claim")).await;
                    udp.receive_within(BEAT).await;
                }
                _ => {}
            },
            Some(bytes) if number.is_multiple_of(2) => {
                udp.send(bytes).await;
                if udp.receive_within(BEAT).await.is_some_and(|pong| pong == b"MSTR\x01") {
                    ticket = None;
                }
            }
            Some(_) => {
                let rotation = json!({"new_key": key(generation + 1)}).to_string();
                match caller
                    .try_send("POST", &format!("{path}/heartbeat"), rotation)
                    .await
                    .map(|reply| reply.status)
                {
                    Ok(200) => generation += 1,
                    Ok(403 | 404) => ticket = None,
                    _ => {}
                }
            }
        }
        sleep(BEAT).await;
    }
}

async fn watch(shared: Arc<Shared>) {
    let players: Vec<_> =
        shared.front_ends.iter().map(|&(http, _)| Caller::plain(LOCALHOST, http)).collect();
    for player in players.iter().cycle() {
        match player.try_send("GET", "/v1/games/game/servers?limit=1", "").await {
            // A front end that has just started refuses lists until it has loaded the servers.
            Ok(reply) if reply.status != 200 => {
                shared.failed_reads.lock().unwrap().push(reply.text());
            }
            Ok(reply) => {
                shared.shortest_list.fetch_min(reply.json()["total"].as_u64().unwrap(), SeqCst);
                shared.lists_read.fetch_add(1, SeqCst);
            }
            Err(error) => shared.failed_reads.lock().unwrap().push(error.to_string()),
        }
        sleep(Duration::from_millis(25)).await;
    }
}

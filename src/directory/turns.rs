//! Decides whose query is worked on next, and what it costs them.
//!
//! Costly queries have a queue of their own, so a cheap one never waits for them. In each queue a
//! host holds only so many places, and its other queries wait outside. So however many it sends,
//! the next host's query is behind no more than one round of them.

use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::model::{Code, Host, Refusal};

/// How long a query waits for its turn, or for the first load, before it is refused.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// In the microseconds of `Query::cost`. A default page, or a search among 100,000, is cheaper.
const COSTLY: u64 = 5_000;
/// Handing a query to another thread takes a third of this, so one that is smaller waits for no turn.
pub(super) const TRIFLING: u64 = 200;
/// Hosts share these at random, so that any number of them take a fixed amount of memory.
const DOORS: usize = 256;

/// Whoever wants a query answered.
pub(crate) trait Asker: Sync {
    /// `None` if the address can be forged. All such askers count as one.
    fn host(&self) -> Option<Host>;

    /// Spends as much more of its allowance as so many requests would.
    fn pay(&self, requests: u32) -> Result<(), Refusal>;
}

/// The sender of a datagram, who pays by the byte for the answer.
pub(crate) struct Unproven;

impl Asker for Unproven {
    fn host(&self) -> Option<Host> {
        None
    }

    fn pay(&self, _: u32) -> Result<(), Refusal> {
        Ok(())
    }
}

pub(super) struct Turns {
    cheap: Queue,
    costly: Queue,
    hasher: RandomState,
}

struct Queue {
    doors: Vec<Semaphore>,
    workers: Arc<Semaphore>,
}

impl Turns {
    /// `workers` is for each queue.
    pub(super) fn new(workers: usize) -> Self {
        let queue = || Queue {
            doors: (0..DOORS).map(|_| Semaphore::new(workers)).collect(),
            workers: Semaphore::new(workers).into(),
        };
        Self { cheap: queue(), costly: queue(), hasher: RandomState::new() }
    }

    /// Runs `work` when its turn comes, off the threads that serve connections, unless it is a trifle.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        asker: &dyn Asker,
        cost: u64,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        if cost < TRIFLING {
            return catch_unwind(AssertUnwindSafe(work)).map_err(|_| Refusal::panicked());
        }
        let queue = if cost < COSTLY {
            &self.cheap
        } else {
            asker.pay((cost / (2 * COSTLY)).clamp(1, u32::MAX.into()) as u32)?;
            &self.costly
        };
        let door = &queue.doors[self.hasher.hash_one(asker.host()) as usize % DOORS];
        let turn = async { (door.acquire().await, queue.workers.clone().acquire_owned().await) };
        let (_place, worker) = timeout(LONGEST_WAIT, turn).await.map_err(|_| busy())?;
        // The work goes on even if its caller hangs up, so it must hold the worker itself.
        let work = move || {
            let _worker = worker;
            work()
        };
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}

pub(super) fn busy() -> Refusal {
    Refusal::new(
        Code::Full,
        "the tracker is too busy to make this list; try again, or ask for less",
    )
    .retry_after(Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use parking_lot::Mutex;

    use super::*;
    use crate::model::Ip;

    impl Asker for Ip {
        fn host(&self) -> Option<Host> {
            Some(Ip::host(*self))
        }

        fn pay(&self, _: u32) -> Result<(), Refusal> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_query_waits_for_one_of_another_hosts_and_not_for_all() {
        let (turns, done) = (Turns::new(1), Arc::new(Mutex::new(Vec::new())));
        let door = |host: Option<Host>| turns.hasher.hash_one(host) as usize % DOORS;
        let mut players = (1..).map(|n| format!("192.0.2.{n}").parse::<Ip>().unwrap());
        let player = players.find(|ip| door(Asker::host(ip)) != door(None)).unwrap();
        let askers = std::iter::repeat_n(&Unproven as &dyn Asker, 20).chain([&player as _]);
        // No work ends before every query has been made.
        let held = Arc::new(tokio::sync::Mutex::new(()));
        let guard = held.lock().await;
        let queries = join_all(askers.map(|asker| {
            let (done, held, host) = (done.clone(), held.clone(), asker.host());
            turns.run(asker, COSTLY, move || {
                let _held = held.blocking_lock();
                done.lock().push(host);
            })
        }));
        tokio::join!(queries, async { drop(guard) });
        assert_eq!(done.lock().iter().position(Option::is_some), Some(1));
    }
}

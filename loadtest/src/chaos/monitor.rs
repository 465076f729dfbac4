//! Polls every front end's metrics during a chaos run, to check that it lists every running server. It also
//! adds bans, as an admin would.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, ensure};
use muster_rigs::{Caller, Muster};
use serde_json::json;
use tokio::time::sleep;

use super::population::{Population, Protocol};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const BAN_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Monitor {
    front_ends: RefCell<Vec<FrontEndStatus>>,
    population: Population,
    /// The number of servers that have stopped sending heartbeats. They are the lowest-numbered ones.
    pub stopped: Cell<u32>,
    /// True once every server has been listed. From then on, the run fails if a front end lists too few.
    pub are_all_listed: Cell<bool>,
    is_outage_expected: Cell<bool>,
    relapses: Cell<u32>,
    /// The number of completed polling rounds. A round polls every front end once.
    rounds: Cell<u64>,
}

/// The state of one front end when it was last polled.
pub(super) struct FrontEndStatus {
    /// A client for the front end's admin API, or `None` if the front end has been killed and not yet
    /// restarted.
    admin: Option<Caller>,
    is_store_up: bool,
    is_up_to_date: bool,
}

impl FrontEndStatus {
    fn of(muster: Option<&Muster>) -> Self {
        Self { admin: muster.map(Muster::admin), is_store_up: false, is_up_to_date: false }
    }

    pub(super) fn is_store_up(&self) -> bool {
        self.is_store_up
    }

    /// Returns true if the front end lists as many servers as are running, and no shard is recovering or
    /// reloading.
    pub(super) fn is_up_to_date(&self) -> bool {
        self.is_up_to_date
    }
}

impl Monitor {
    pub(super) fn new(population: Population) -> Self {
        Self {
            front_ends: RefCell::default(),
            population,
            stopped: 0.into(),
            are_all_listed: false.into(),
            is_outage_expected: false.into(),
            relapses: 0.into(),
            rounds: 0.into(),
        }
    }

    pub(super) fn add(&self, muster: &Muster) {
        self.front_ends.borrow_mut().push(FrontEndStatus::of(Some(muster)));
    }

    pub(super) fn replace(&self, number: usize, muster: Option<&Muster>) {
        self.front_ends.borrow_mut()[number] = FrontEndStatus::of(muster);
    }

    /// Sets whether a fault is in progress. If none is, a front end that loses its store counts as a relapse.
    pub(super) fn expect_outage(&self, is_expected: bool) {
        self.is_outage_expected.set(is_expected);
    }

    pub(super) fn relapses(&self) -> u32 {
        self.relapses.get()
    }

    /// Waits until `condition` holds for every front end, in a polling round that began after this call.
    /// Fails after `longest`.
    pub(super) async fn until(
        &self,
        what: &str,
        longest: Duration,
        condition: fn(&FrontEndStatus) -> bool,
    ) -> Result<()> {
        let (deadline, fresh) = (Instant::now() + longest, self.rounds.get() + 2);
        while self.rounds.get() < fresh || !self.front_ends.borrow().iter().all(condition) {
            ensure!(Instant::now() < deadline, "waited {longest:?} in vain until {what}");
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Polls the front ends in a loop. Returns an error as soon as one lists too few servers or does not
    /// answer.
    pub(super) async fn keep_polling(&self) -> Error {
        loop {
            let count = self.front_ends.borrow().len();
            for number in 0..count {
                if let Err(error) = self.poll(number).await {
                    return error;
                }
            }
            self.rounds.update(|rounds| rounds + 1);
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn poll(&self, number: usize) -> Result<()> {
        let Some(admin) = self.admin(number) else { return Ok(()) };
        let reply = admin.try_send("GET", "/metrics", "").await;
        let seen = &mut self.front_ends.borrow_mut()[number];
        if seen.admin.is_none() {
            return Ok(());
        }
        let text =
            reply.map_err(|error| anyhow!("front end {number} does not answer: {error}"))?.text();
        let value = |series: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
            value.map_or(Ok(0), str::parse::<u32>)
        };
        let mut is_up_to_date = value("muster_shards{state=\"following\"}")? == 64;
        for protocol in Protocol::ALL {
            let listed =
                value(&format!("muster_servers{{game=\"{}\"}}", protocol.game()))? as usize;
            let running = self.population.running(protocol, self.stopped.get()).len();
            ensure!(
                listed >= running || !self.are_all_listed.get(),
                "front end {number} listed {listed} of {running} live servers of {protocol:?}"
            );
            is_up_to_date &= listed == running;
        }
        let is_store_up = value("muster_store_up")? == 1;
        if seen.is_store_up && !is_store_up && !self.is_outage_expected.get() {
            self.relapses.update(|relapses| relapses + 1);
        }
        seen.is_store_up = is_store_up;
        seen.is_up_to_date = is_up_to_date;
        Ok(())
    }

    /// Keeps banning IPs that have no server, through each front end in turn. Adds the target of each
    /// successful ban to `acknowledged`.
    pub(super) async fn keep_banning<T>(&self, acknowledged: &RefCell<Vec<String>>) -> T {
        let mut turn = 0;
        loop {
            sleep(BAN_INTERVAL).await;
            turn += 1;
            let number = (turn as usize).checked_rem(self.front_ends.borrow().len());
            let Some(admin) = number.and_then(|number| self.admin(number)) else { continue };
            let target = format!("{}/32", Ipv4Addr::from_bits(0xc612_0000 + turn));
            let reply = admin
                .try_send(
                    "POST",
                    "/admin/v1/bans",
                    json!({"target": target, "reason": "chaos"}).to_string(),
                )
                .await;
            if reply.is_ok_and(|reply| reply.status == 201) {
                acknowledged.borrow_mut().push(target);
            }
        }
    }

    fn admin(&self, number: usize) -> Option<Caller> {
        self.front_ends.borrow()[number].admin.clone()
    }
}

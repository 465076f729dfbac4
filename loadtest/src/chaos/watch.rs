//! What players and admins do during a run: read every front end's count, and add bans.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, ensure};
use muster_rigs::{Caller, Muster};
use serde_json::json;
use tokio::time::sleep;

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const BAN_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    front_ends: RefCell<Vec<Sightings>>,
    servers: Cell<u32>,
    is_trouble_expected: Cell<bool>,
    relapses: Cell<u32>,
    /// Counts the times that every front end has been looked at.
    rounds: Cell<u64>,
}

/// What was last seen of one front end.
pub(super) struct Sightings {
    /// `None` while it is dead.
    admin: Option<Caller>,
    is_up: bool,
    is_whole: bool,
    /// One that starts after Redis has lost servers is not expected to list them.
    was_ever_whole: bool,
}

impl Sightings {
    fn of(muster: Option<&Muster>) -> Self {
        Self {
            admin: muster.map(Muster::admin),
            is_up: false,
            is_whole: false,
            was_ever_whole: false,
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.is_up
    }

    /// It lists as many servers as are alive, and none only because Redis has lost it.
    pub(super) fn is_whole(&self) -> bool {
        self.is_whole
    }
}

impl Watch {
    pub(super) fn new(servers: u32) -> Self {
        Self {
            front_ends: RefCell::default(),
            servers: servers.into(),
            is_trouble_expected: false.into(),
            relapses: 0.into(),
            rounds: 0.into(),
        }
    }

    pub(super) fn add(&self, muster: &Muster) {
        self.front_ends.borrow_mut().push(Sightings::of(Some(muster)));
    }

    pub(super) fn replace(&self, number: usize, muster: Option<&Muster>) {
        self.front_ends.borrow_mut()[number] = Sightings::of(muster);
    }

    pub(super) fn expect_servers(&self, servers: u32) {
        self.servers.set(servers);
    }

    pub(super) fn expect_trouble(&self, is_expected: bool) {
        self.is_trouble_expected.set(is_expected);
    }

    pub(super) fn relapses(&self) -> u32 {
        self.relapses.get()
    }

    /// Waits until `condition` holds for every front end, in looks that began after this call.
    pub(super) async fn until(
        &self,
        what: &str,
        longest: Duration,
        condition: fn(&Sightings) -> bool,
    ) -> Result<()> {
        let (deadline, fresh) = (Instant::now() + longest, self.rounds.get() + 2);
        while self.rounds.get() < fresh || !self.front_ends.borrow().iter().all(condition) {
            ensure!(Instant::now() < deadline, "waited {longest:?} in vain until {what}");
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Returns if a front end ever lists too few servers.
    pub(super) async fn keep_looking(&self) -> Error {
        loop {
            let count = self.front_ends.borrow().len();
            for number in 0..count {
                if let Err(error) = self.look(number).await {
                    return error;
                }
            }
            self.rounds.update(|rounds| rounds + 1);
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn look(&self, number: usize) -> Result<()> {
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
        let (listed, living) = (value("muster_servers{game=\"redfaction\"}")?, self.servers.get());
        let lost = value("muster_servers_awaiting_recovery")?;
        ensure!(
            listed >= living || !seen.was_ever_whole,
            "front end {number} listed {listed} of {living} live servers, {lost} of them lost by Redis"
        );
        let is_up = value("muster_store_up")? == 1;
        if seen.is_up && !is_up && !self.is_trouble_expected.get() {
            self.relapses.update(|relapses| relapses + 1);
        }
        seen.is_up = is_up;
        seen.is_whole = is_up && listed == living && lost == 0;
        seen.was_ever_whole |= seen.is_whole;
        Ok(())
    }

    /// Bans hosts that run no server, through each front end in turn, and notes those that it takes.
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

//! Tells Redis that this front end is running, and finds out which others are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::client::RedisClient;
use super::node::RedisCommand;
use super::scripts;
use crate::model::{Shard, Timestamp, json};
use crate::store::{FrontEndInfo, FrontEnds, SilentFrontEnd};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Presence {
    client: Arc<RedisClient>,
    pub own: FrontEndInfo,
    has_left: AtomicBool,
    /// The front ends as they were last read from Redis.
    last_read: Mutex<FrontEnds>,
    /// How many front ends were running at each of the last few announcements.
    running_counts: Mutex<[usize; 5]>,
}

impl Presence {
    pub(super) fn new(client: Arc<RedisClient>, own: FrontEndInfo) -> Self {
        Self {
            client,
            own,
            has_left: false.into(),
            last_read: Mutex::default(),
            running_counts: Mutex::default(),
        }
    }

    /// Announces this front end once a second, and never returns.
    pub(super) async fn run(&self) {
        loop {
            sleep(INTERVAL).await;
            if !self.has_left.load(SeqCst) {
                self.announce().await;
            }
        }
    }

    pub(super) async fn announce(&self) {
        let mut script = scripts::PRESENCE.key(self.key());
        let is_far = self.client.distance.is_far();
        script.key(self.silent_key()).arg(self.member(is_far)).arg(self.member(!is_far));
        // A failure is not logged here, because the first shard's follower logs an outage.
        if let Ok(running) =
            self.client.router.query(Shard::FIRST, &RedisCommand::Script(script)).await
        {
            let mut counts = self.running_counts.lock();
            counts.rotate_right(1);
            counts[0] = running;
        }
    }

    /// Tells Redis that this front end is shutting down, so that admins are not told that it has fallen silent.
    pub(super) async fn leave(&self) {
        self.has_left.store(true, SeqCst);
        let command = redis::cmd("ZREM")
            .arg(self.key())
            .arg(self.member(false))
            .arg(self.member(true))
            .take();
        if self.client.mirror.is_reachable(Shard::FIRST) {
            // If this fails, the only harm is that the front end is shown as silent for an hour.
            let _ =
                self.client.router.query::<()>(Shard::FIRST, &RedisCommand::Plain(command)).await;
        }
    }

    /// Returns the number of front ends that were running recently. It is the largest of the last few counts,
    /// because after Redis has been emptied they are too low, until even the far front ends are back.
    pub(super) fn fleet_size(&self) -> usize {
        self.running_counts.lock().iter().copied().max().unwrap_or(0)
    }

    /// The front ends, or the last known ones while Redis is unreachable. The lists are read only when they
    /// are asked for, because they grow with the number of front ends.
    pub(super) async fn front_ends(&self) -> FrontEnds {
        type FrontEndsAndTimes = Vec<(Vec<u8>, u64)>;
        let mut pipeline = redis::pipe();
        for key in [self.key(), self.silent_key()] {
            pipeline.cmd("ZRANGE").arg(key).arg(&[0, -1]).arg("WITHSCORES");
        }
        let command = RedisCommand::Pipeline(pipeline);
        if self.client.mirror.is_reachable(Shard::FIRST)
            && let Ok((running, silent)) = self
                .client
                .router
                .query::<(FrontEndsAndTimes, FrontEndsAndTimes)>(Shard::FIRST, &command)
                .await
        {
            let read = |json: &[u8]| serde_json::from_slice(json).ok();
            let silent = silent.iter().filter_map(|(json, at)| {
                Some(SilentFrontEnd { front_end: read(json)?, last_seen: Timestamp(*at) })
            });
            let running = running.iter().filter_map(|(json, _)| read(json)).collect();
            *self.last_read.lock() = FrontEnds { running, silent: silent.collect() };
        }
        self.last_read.lock().clone()
    }

    /// Returns the bytes that stand for this front end in Redis.
    fn member(&self, far: bool) -> Vec<u8> {
        json::to_bytes(&FrontEndInfo { far, ..self.own.clone() })
    }

    fn key(&self) -> String {
        self.client.layout.key(Shard::FIRST, "frontends")
    }

    fn silent_key(&self) -> String {
        self.client.layout.key(Shard::FIRST, "frontends:silent")
    }
}

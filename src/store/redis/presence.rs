//! Tells Redis that this front end is running, and finds out which others are.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::client::RedisClient;
use super::node::RedisCommand;
use super::scripts;
use crate::model::{Shard, json};
use crate::store::FrontEndInfo;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Presence {
    client: Arc<RedisClient>,
    own: FrontEndInfo,
    /// The front ends that were running when the list was last read from Redis.
    last_read: Mutex<Vec<FrontEndInfo>>,
    /// How many front ends were running at each of the last two announcements.
    running_counts: Mutex<[usize; 2]>,
}

impl Presence {
    pub(super) fn new(client: Arc<RedisClient>, own: FrontEndInfo) -> Self {
        Self { client, own, last_read: Mutex::default(), running_counts: Mutex::default() }
    }

    /// Announces this front end once a second, and never returns.
    pub(super) async fn run(&self) {
        loop {
            sleep(INTERVAL).await;
            self.announce().await;
        }
    }

    pub(super) async fn announce(&self) {
        let mut script = scripts::PRESENCE.key(self.key());
        script.arg(json::to_bytes(&self.own));
        // A failure is not logged here, because the first shard's follower logs an outage.
        if let Ok(running) =
            self.client.router.query(Shard::FIRST, &RedisCommand::Script(script)).await
        {
            let mut counts = self.running_counts.lock();
            *counts = [running, counts[0]];
        }
    }

    /// Returns the number of front ends that were running recently. It is the larger of the last two counts,
    /// because the last count is too low if Redis has just been emptied.
    pub(super) fn fleet_size(&self) -> usize {
        let [last, before] = *self.running_counts.lock();
        last.max(before)
    }

    /// The running front ends, or the last known ones while Redis is unreachable. The list is read only
    /// when it is asked for, because it grows with the number of front ends.
    pub(super) async fn front_ends(&self) -> Vec<FrontEndInfo> {
        let command =
            RedisCommand::Plain(redis::cmd("ZRANGE").arg(self.key()).arg(&[0, -1]).take());
        if self.client.mirror.is_reachable(Shard::FIRST)
            && let Ok(all) = self.client.router.query::<Vec<Vec<u8>>>(Shard::FIRST, &command).await
        {
            *self.last_read.lock() =
                all.iter().filter_map(|it| serde_json::from_slice(it).ok()).collect();
        }
        self.last_read.lock().clone()
    }

    fn key(&self) -> String {
        self.client.layout.key(Shard::FIRST, "frontends")
    }
}

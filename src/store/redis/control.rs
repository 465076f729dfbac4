//! What belongs to no server: the format, the secret, the time, and who else is running.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::model::{Secret, Shard, Timestamp};
use crate::store::FrontEnd;
use crate::store::codec::{self, FIRST_FORMAT};

const INTERVAL: Duration = Duration::from_millis(200);
const PRESENCE_INTERVAL: Duration = Duration::from_secs(1);
/// For how many announcements an old front end is remembered. After an outage Redis has forgotten
/// who is running, and each must get its chance to say so again.
const MEMORY: u8 = 5;
/// A slower reply says little about the time.
const PROMPT: Duration = Duration::from_millis(200);

impl RedisStore {
    /// Returns only if a newer release has taken over the store.
    pub(super) async fn follow_control(&self) -> anyhow::Error {
        loop {
            sleep(INTERVAL).await;
            match self.sync_control().await {
                Err(Failure::Incompatible(error)) => return error.context("Redis"),
                // Otherwise the first shard's follower has reported the outage.
                Err(failure) if self.mirror.is_reachable(Shard::FIRST) => {
                    warn!("cannot read the format and the secret: {failure}");
                }
                _ => {}
            }
        }
    }

    /// Puts back the secret if Redis has lost it, and otherwise adopts Redis's.
    pub(super) async fn sync_control(&self) -> Result<(), Failure> {
        let mut script = scripts::CONTROL.key(self.layout.key(Shard::FIRST, "control"));
        script.arg(FIRST_FORMAT).arg(self.secret.borrow().expose());
        let asked = Instant::now();
        let (now, format, secret): (u64, u32, String) =
            self.router.query(Shard::FIRST, &Command::Script(script)).await?;
        codec::check_format(format).map_err(Failure::Incompatible)?;
        if asked.elapsed() < PROMPT || !self.mirror.is_loaded() {
            self.mirror.clock.follow(Timestamp(now));
        }
        let secret = Secret::from(secret);
        self.secret.send_if_modified(|held| std::mem::replace(held, secret.clone()) != secret);
        Ok(())
    }

    /// Runs for ever.
    pub(super) async fn keep_announcing(&self) {
        loop {
            sleep(PRESENCE_INTERVAL).await;
            self.announce().await;
        }
    }

    /// Says that this front end is running, and learns whether an old one is.
    pub(super) async fn announce(&self) {
        let mut script = scripts::PRESENCE.key(self.layout.key(Shard::FIRST, "frontends"));
        script.arg(self.presence());
        // The first shard's follower reports an outage.
        if let Ok(has_old) = self.router.query(Shard::FIRST, &Command::Script(script)).await {
            let next = |left: u8| if has_old { MEMORY } else { left.saturating_sub(1) };
            self.old_front_end_memory.update(Relaxed, Relaxed, next);
        }
    }

    /// Asked only on demand, because the answer grows with the fleet.
    pub(super) async fn read_presence(&self) -> Result<Vec<FrontEnd>, Failure> {
        let key = self.layout.key(Shard::FIRST, "frontends");
        let command = Command::Plain(redis::cmd("ZRANGE").arg(key).arg(&[0, -1]).take());
        let all: Vec<Vec<u8>> = self.router.query(Shard::FIRST, &command).await?;
        Ok(all.iter().filter_map(|json| serde_json::from_slice(json).ok()).collect())
    }

    fn presence(&self) -> Vec<u8> {
        serde_json::to_vec(&self.own).expect("it has only text for keys")
    }
}

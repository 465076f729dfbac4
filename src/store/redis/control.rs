//! What belongs to no server: the format, the secret and the time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::model::{Secret, Timestamp};
use crate::store::Shard;
use crate::store::codec::{self, FORMAT};

const INTERVAL: Duration = Duration::from_millis(200);
/// A slower reply says little about the time.
const PROMPT: Duration = Duration::from_millis(200);

impl RedisStore {
    /// Returns only if a newer release has taken over the store.
    pub(super) async fn follow_control(&self) -> anyhow::Error {
        loop {
            sleep(INTERVAL).await;
            // The first shard's follower reports an outage.
            if let Ok(Err(error)) = self.sync_control().await.map(codec::check_format) {
                return error.context("Redis");
            }
        }
    }

    /// Puts the secret back if it has vanished, adopts whichever is stored, and returns the format.
    pub(super) async fn sync_control(&self) -> Result<u32, Failure> {
        let mut script = scripts::CONTROL.key(self.layout.key(Shard::FIRST, "control"));
        script.arg(FORMAT).arg(self.mirror.secret.borrow().expose());
        let asked = Instant::now();
        let (now, format, secret): (u64, u32, String) =
            self.router.query(Shard::FIRST, &Command::Script(script)).await?;
        if asked.elapsed() < PROMPT || !self.mirror.is_loaded() {
            self.mirror.clock.follow(Timestamp(now));
        }
        let secret = Secret::from(secret);
        self.mirror
            .secret
            .send_if_modified(|held| std::mem::replace(held, secret.clone()) != secret);
        Ok(format)
    }
}

//! Keeps this front end in sync with the control hash in Redis, which holds the stored format's number and
//! the generated secret. The same request reads Redis's clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::client::RedisClient;
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::model::{Secret, Shard, Timestamp};
use crate::store::migration;

const INTERVAL: Duration = Duration::from_millis(200);
/// A reply that takes this much longer than a round trip is not used to set the clock, because its time is out of date.
const LONGEST_CLOCK_REPLY: Duration = Duration::from_millis(200);

pub(super) struct ClockAndSecretSync {
    client: Arc<RedisClient>,
    secret: watch::Sender<Secret>,
}

impl ClockAndSecretSync {
    pub(super) async fn connect(client: Arc<RedisClient>) -> Result<Self, RedisFailure> {
        let control = Self { client, secret: watch::Sender::new(Secret::generate()) };
        control.sync().await.map(|()| control)
    }

    pub(super) fn secret(&self) -> watch::Receiver<Secret> {
        self.secret.subscribe()
    }

    /// Syncs five times a second. It returns only if the store is no longer in this release's format.
    pub(super) async fn run(&self) -> anyhow::Error {
        loop {
            sleep(INTERVAL).await;
            match self.sync().await {
                Err(RedisFailure::Incompatible(error)) => return error.context("Redis"),
                // If the first shard is unreachable, its follower has logged the outage already.
                Err(failure) if self.client.mirror.is_reachable(Shard::FIRST) => {
                    warn!("cannot read the format and the secret: {failure}");
                }
                _ => {}
            }
        }
    }

    /// Checks the stored format, and adopts Redis's secret and time. If Redis has lost the secret, this
    /// stores this front end's copy again.
    async fn sync(&self) -> Result<(), RedisFailure> {
        let RedisClient { router, layout, mirror, distance, .. } = &*self.client;
        let mut script = scripts::CONTROL.key(layout.key(Shard::FIRST, "control"));
        script.arg(migration::FORMAT).arg(self.secret.borrow().expose());
        let asked = Instant::now();
        let (now, format, secret): (u64, u32, String) =
            router.query(Shard::FIRST, &RedisCommand::Script(script)).await?;
        migration::check_is_current(format).map_err(RedisFailure::Incompatible)?;
        distance.note_reply(asked.elapsed());
        if asked.elapsed() < LONGEST_CLOCK_REPLY + distance.round_trip() || !mirror.is_loaded() {
            mirror.clock.follow(Timestamp(now));
        }
        let secret = Secret::from(secret);
        self.secret.send_if_modified(|held| std::mem::replace(held, secret.clone()) != secret);
        Ok(())
    }
}

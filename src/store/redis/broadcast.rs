//! Short-lived messages from one front end to all the others.
//!
//! They go through a stream and not through Redis's channels, so that they need no second connection,
//! and follow a failover or a resharding as everything else does.

use super::node::Command;
use super::pace::Lane;
use super::{RedisStore, WRITE_COST, scripts, write_error};
use crate::model::Shard;
use crate::store::WriteError;

impl RedisStore {
    pub(super) async fn send_broadcast(&self, message: &[u8]) -> Result<(), WriteError> {
        if !self.mirror.is_reachable(Shard::FIRST) {
            return Err(WriteError::Unavailable);
        }
        let mut script = scripts::BROADCAST.key(self.layout.key(Shard::FIRST, "broadcasts"));
        script.arg(self.own.id.as_str()).arg(message);
        let command = Command::Script(script);
        self.router
            .paced(Shard::FIRST, Lane::Writes, WRITE_COST, &command)
            .await
            .map_err(write_error)
    }

    pub(super) async fn read_broadcasts(&self, position: &mut String) -> Option<Vec<Vec<u8>>> {
        let primary = self.router.primary(Shard::FIRST)?;
        let mut script = scripts::READ_BROADCASTS.key(self.layout.key(Shard::FIRST, "broadcasts"));
        script.arg(self.own.id.as_str()).arg(&*position);
        let messages;
        (*position, messages) = primary.query(&Command::Script(script)).await.ok()?;
        Some(messages)
    }
}

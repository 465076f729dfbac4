//! Short-lived messages from one front end to all the others.
//!
//! Messages go through a stream instead of Redis Pub/Sub. They therefore need no second connection, and are
//! routed through a failover or a resharding like any other command.

use std::sync::Arc;

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::scripts;
use super::write_call::write_error;
use super::writes::WRITE_COST;
use crate::model::Shard;
use crate::store::WriteError;

/// Sends messages to the other front ends, and reads theirs.
pub(super) struct BroadcastStream {
    pub client: Arc<RedisClient>,
}

impl BroadcastStream {
    pub(super) async fn send(&self, message: &[u8]) -> Result<(), WriteError> {
        if !self.client.mirror.is_reachable(Shard::FIRST) {
            return Err(WriteError::Unavailable);
        }
        let mut script = scripts::BROADCAST.key(self.client.layout.key(Shard::FIRST, "broadcasts"));
        script.arg(self.client.front_end_id.as_str()).arg(message);
        let command = RedisCommand::Script(script);
        self.client
            .router
            .query_with_flow_control(Shard::FIRST, WorkClass::Writes, WRITE_COST, &command)
            .await
            .map_err(write_error)
    }

    pub(super) async fn read(&self, position: &mut String) -> Option<Vec<Vec<u8>>> {
        let primary = self.client.router.primary(Shard::FIRST)?;
        let mut script =
            scripts::READ_BROADCASTS.key(self.client.layout.key(Shard::FIRST, "broadcasts"));
        script.arg(self.client.front_end_id.as_str()).arg(&*position);
        let messages;
        (*position, messages) = primary.query(&RedisCommand::Script(script)).await.ok()?;
        Some(messages)
    }
}

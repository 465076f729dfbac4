//! Cooldowns that all front ends share. Each is a key that Redis expires.

use std::time::Duration;

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::write_call::write_error;
use crate::model::Shard;
use crate::store::WriteError;

pub(super) async fn start(
    client: &RedisClient,
    number: u64,
    length: Duration,
) -> Result<bool, WriteError> {
    let shard = Shard::of_hash(number as u8);
    let mut command = redis::cmd("SET");
    command.arg(client.layout.key(shard, &format!("cooldown:{number:016x}")));
    command.arg(1).arg("NX").arg("PX").arg(length.as_millis() as u64);
    let command = RedisCommand::Plain(command);
    client
        .router
        .query_with_flow_control(shard, WorkClass::Writes, 1, &command)
        .await
        .map_err(write_error)
}

//! Saves the mirror's table of departed servers in Redis, as one string for each shard. A front end reads
//! them when it starts, because it has not seen those servers leave.

use redis::{Cmd, FromRedisValue};

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::writes::WRITE_COST;
use crate::mirror::Departures;
use crate::model::Shard;
use crate::store::WriteError;

pub(super) async fn save(
    client: &RedisClient,
    shard: Shard,
    bytes: Vec<u8>,
) -> Result<(), WriteError> {
    let mut command = redis::cmd("SET");
    command.arg(key(client, shard)).arg(bytes).arg("EX").arg(Departures::KEPT_FOR.as_secs());
    send(client, shard, WRITE_COST, command).await
}

pub(super) async fn load(client: &RedisClient, shard: Shard) -> Result<Vec<u8>, WriteError> {
    // At this cost, all shards are read in one round trip.
    const READ_COST: u32 = 4;
    send(client, shard, READ_COST, redis::cmd("GET").arg(key(client, shard)).take()).await
}

fn key(client: &RedisClient, shard: Shard) -> String {
    client.layout.key(shard, "departures")
}

/// A failure is not logged here, because the shard's follower logs an outage, and the caller tries again.
async fn send<T: FromRedisValue>(
    client: &RedisClient,
    shard: Shard,
    cost: u32,
    command: Cmd,
) -> Result<T, WriteError> {
    let command = RedisCommand::Plain(command);
    let reply = client.router.query_with_flow_control(shard, WorkClass::Writes, cost, &command);
    reply.await.map_err(|_| WriteError::Unavailable)
}

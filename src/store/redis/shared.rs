//! Small values that all front ends share, each with a revision. A value that nobody reads for 30 days is deleted.

use super::client::RedisClient;
use super::node::RedisCommand;
use super::scripts;
use crate::model::Shard;
use crate::store::WriteError;

pub(super) async fn read(client: &RedisClient, name: &str) -> Result<Option<Vec<u8>>, WriteError> {
    offer(client, name, 0, &[]).await
}

/// Stores `bytes` unless the value already has this revision or a later one, and returns the value that is then stored.
/// A failure is not logged here, because the first shard's follower logs an outage.
pub(super) async fn offer(
    client: &RedisClient,
    name: &str,
    revision: u64,
    bytes: &[u8],
) -> Result<Option<Vec<u8>>, WriteError> {
    let mut script = scripts::SHARED.key(client.layout.key(Shard::FIRST, name));
    script.arg(revision).arg(bytes);
    client
        .router
        .query(Shard::FIRST, &RedisCommand::Script(script))
        .await
        .map_err(|_| WriteError::Unavailable)
}

//! Sends the commonest writes to Redis several to a script call, because a call costs Redis and the front end about as
//! much as the write in it. A batch takes the writes that are ready at the same moment, so none waits for another.

use std::sync::Arc;

use redis::ScriptInvocation;
use tokio::sync::oneshot;
use tokio::task::yield_now;

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::write_batch_queue::{BatchedReply, BatchedWriteKind, WriteBatchKey};
use super::write_call::write_error;
use crate::model::Shard;
use crate::store::WriteError;

/// Adds a write to a batch, and waits for its reply. `add` appends the write's keys and arguments to the call.
pub(super) async fn send(
    client: &Arc<RedisClient>,
    kind: BatchedWriteKind,
    shard: Shard,
    add: impl FnOnce(&mut ScriptInvocation<'static>),
) -> BatchedReply {
    let (writer, reply) = oneshot::channel();
    if let Some(key) = client.write_batch_queue.add(kind, shard, add, writer) {
        tokio::spawn(send_oldest(client.clone(), key, shard));
    }
    reply.await.unwrap_or(Err(WriteError::Unavailable))
}

/// One such task is started for each batch. It is a task of its own, so that a caller who hangs up stops no other's write.
async fn send_oldest(client: Arc<RedisClient>, key: WriteBatchKey, shard: Shard) {
    // The other requests that are ready run first, and add their writes.
    yield_now().await;
    let Some(batch) = client.write_batch_queue.take_oldest(key) else { return };
    let (cost, command, writers) =
        (batch.cost(), RedisCommand::Script(batch.script), batch.writers);
    let replies: Vec<_> = match client
        .router
        .query_with_flow_control::<Vec<_>>(shard, WorkClass::Writes, cost, &command)
        .await
    {
        Ok(replies) => replies.into_iter().map(Ok).collect(),
        Err(RedisFailure::SeveralSlots) => {
            client.write_batch_queue.separate_shards();
            vec![Ok(None); writers.len()]
        }
        Err(failure) => vec![Err(write_error(failure)); writers.len()],
    };
    for (writer, reply) in writers.into_iter().zip(replies) {
        let _ = writer.send(reply);
    }
}

//! Sends the commonest writes to Redis several to a script call, because a call costs Redis and the front end about as
//! much as the write in it. A batch takes the writes that are ready at the same moment, so none waits for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use redis::ScriptInvocation;
use tokio::sync::oneshot;
use tokio::task::yield_now;

use super::client::RedisClient;
use super::flow_control::{BATCH_COST, WorkClass};
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use super::writes::write_error;
use crate::model::Shard;
use crate::store::WriteError;

/// The flow control cost of one write in a batch.
const WRITE_COST: u32 = 8;
const MOST_WRITES: usize = (BATCH_COST / WRITE_COST) as usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum BatchKind {
    Create,
    Replace,
}

/// The script's reply to one write. It is `None` if the write must be sent again by itself.
type BatchedReply = Result<Option<Vec<Vec<u8>>>, WriteError>;

/// Says which writes may share a batch. It has no shard if the writes of all shards may.
type BatchKey = (BatchKind, Option<Shard>);

#[derive(Default)]
pub(super) struct WriteBatches {
    /// The batches that have not been sent. Only the last of each key can have room.
    unsent: Mutex<HashMap<BatchKey, Vec<Batch>>>,
    /// Set once Redis has refused a call whose keys are in several slots, as a cluster does.
    needs_one_slot: AtomicBool,
}

struct Batch {
    script: ScriptInvocation<'static>,
    writers: Vec<oneshot::Sender<BatchedReply>>,
}

/// Adds a write to a batch, and waits for its reply. `add` appends the write's keys and arguments to the call.
pub(super) async fn send(
    client: &Arc<RedisClient>,
    kind: BatchKind,
    shard: Shard,
    add: impl FnOnce(&mut ScriptInvocation<'static>),
) -> BatchedReply {
    let (key, (writer, reply)) =
        ((kind, client.batches.needs_one_slot.load(Relaxed).then_some(shard)), oneshot::channel());
    {
        let mut unsent = client.batches.unsent.lock();
        let batches = unsent.entry(key).or_default();
        let mut batch =
            batches.pop_if(|batch| batch.writers.len() < MOST_WRITES).unwrap_or_else(|| {
                tokio::spawn(send_oldest(client.clone(), key, shard));
                Batch::new(kind)
            });
        add(&mut batch.script);
        batch.writers.push(writer);
        batches.push(batch);
    }
    reply.await.unwrap_or(Err(WriteError::Unavailable))
}

/// One such task is started for each batch. It is a task of its own, so that a caller who hangs up stops no other's write.
async fn send_oldest(client: Arc<RedisClient>, key: BatchKey, shard: Shard) {
    // The other requests that are ready run first, and add their writes.
    yield_now().await;
    let batch = client.batches.unsent.lock().get_mut(&key).map(|batches| batches.remove(0));
    let Some(Batch { script, writers }) = batch else { return };
    let (command, cost) = (RedisCommand::Script(script), WRITE_COST * writers.len() as u32);
    let replies: Vec<_> = match client
        .router
        .query_with_flow_control::<Vec<_>>(shard, WorkClass::Writes, cost, &command)
        .await
    {
        Ok(replies) => replies.into_iter().map(Ok).collect(),
        Err(RedisFailure::SeveralSlots) => {
            client.batches.needs_one_slot.store(true, Relaxed);
            vec![Ok(None); writers.len()]
        }
        Err(failure) => vec![Err(write_error(failure)); writers.len()],
    };
    for (writer, reply) in writers.into_iter().zip(replies) {
        let _ = writer.send(reply);
    }
}

impl Batch {
    fn new(kind: BatchKind) -> Self {
        let script = match kind {
            BatchKind::Create => &scripts::CREATE_ALL,
            BatchKind::Replace => &scripts::REPLACE_ALL,
        };
        Self { script: script.prepare_invoke(), writers: Vec::new() }
    }
}

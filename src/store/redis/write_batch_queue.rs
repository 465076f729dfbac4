//! Holds the writes that wait to be sent to Redis, grouped into the script calls that will carry them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use redis::ScriptInvocation;
use tokio::sync::oneshot;

use super::flow_control::BATCH_COST;
use super::scripts;
use crate::model::Shard;
use crate::store::WriteError;

/// The flow control cost of one write in a batch.
const BATCHED_WRITE_COST: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum BatchedWriteKind {
    Create,
    Replace,
}

/// The script's reply to one write. It is `None` if the write must be sent again by itself.
pub(super) type BatchedReply = Result<Option<Vec<Vec<u8>>>, WriteError>;

/// Says which writes may share a batch. It has no shard if the writes of all shards may.
pub(super) type WriteBatchKey = (BatchedWriteKind, Option<Shard>);

pub(super) struct WriteBatch {
    pub script: ScriptInvocation<'static>,
    pub writers: Vec<oneshot::Sender<BatchedReply>>,
}

impl WriteBatch {
    fn new(kind: BatchedWriteKind) -> Self {
        let script = match kind {
            BatchedWriteKind::Create => &scripts::CREATE_ALL,
            BatchedWriteKind::Replace => &scripts::REPLACE_ALL,
        };
        Self { script: script.prepare_invoke(), writers: Vec::new() }
    }

    pub(super) fn cost(&self) -> u32 {
        BATCHED_WRITE_COST * self.writers.len() as u32
    }
}

#[derive(Default)]
pub(super) struct WriteBatchQueue {
    /// Only the last batch of each key can have room.
    batches: Mutex<HashMap<WriteBatchKey, Vec<WriteBatch>>>,
    needs_one_slot: AtomicBool,
}

impl WriteBatchQueue {
    /// Adds a write to a batch. `add` appends the write's keys and arguments to the call. If the write began a new batch,
    /// this returns the batch's key, and the caller must see that a batch of that key is sent.
    pub(super) fn add(
        &self,
        kind: BatchedWriteKind,
        shard: Shard,
        add: impl FnOnce(&mut ScriptInvocation<'static>),
        writer: oneshot::Sender<BatchedReply>,
    ) -> Option<WriteBatchKey> {
        let key = (kind, self.needs_one_slot.load(Relaxed).then_some(shard));
        let mut all = self.batches.lock();
        let batches = all.entry(key).or_default();
        let with_room = batches.pop_if(|batch| batch.cost() < BATCH_COST);
        let is_new = with_room.is_none();
        let mut batch = with_room.unwrap_or_else(|| WriteBatch::new(kind));
        add(&mut batch.script);
        batch.writers.push(writer);
        batches.push(batch);
        is_new.then_some(key)
    }

    pub(super) fn take_oldest(&self, key: WriteBatchKey) -> Option<WriteBatch> {
        self.batches.lock().get_mut(&key).map(|batches| batches.remove(0))
    }

    /// Keeps the writes of different shards apart from now on, as a cluster requires.
    pub(super) fn separate_shards(&self) {
        self.needs_one_slot.store(true, Relaxed);
    }
}

//! A queue of jobs that are waiting for a thread, which is fair between client hosts.
//!
//! A job needs one of its host's permits to enter the queue, and each host has as many permits as the queue
//! has threads. So however many jobs one host submits, they delay another host's job by at most one slice.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::job::{Job, SliceResult};
use super::requester::Requester;
use super::{THREAD_SLICE, with_timeout};
use crate::model::{Host, Refusal, shrink};

pub(super) struct JobQueue {
    threads: Arc<Semaphore>,
    permits_per_host: usize,
    permits: Mutex<HashMap<Option<Host>, Weak<Semaphore>>>,
}

/// A permit that lets one of a host's jobs be in the queue.
pub(super) type QueuePermit = Arc<OwnedSemaphorePermit>;

impl JobQueue {
    pub(super) fn new(threads: usize) -> Self {
        let permits = Mutex::default();
        Self { threads: Semaphore::new(threads).into(), permits_per_host: threads, permits }
    }

    /// Waits for one of the host's permits, calling `on_delay` first if none is free. Fails on a timeout, or
    /// if the host is over its CPU limit after the wait, which its earlier jobs may have caused.
    pub(super) async fn enter(
        &self,
        requester: &Requester,
        on_delay: impl FnOnce(),
    ) -> Result<QueuePermit, Refusal> {
        let permits = self.permits_of(requester.host());
        if permits.available_permits() == 0 {
            on_delay();
        }
        let permit = with_timeout(permits.acquire_owned()).await;
        requester.check_limit()?;
        Ok(permit?.into())
    }

    pub(super) async fn run_slice<T: Send + 'static>(
        &self,
        job: Job<T>,
        requester: &Requester,
        permit: QueuePermit,
    ) -> Result<SliceResult<T>, Refusal> {
        let thread = with_timeout(self.threads.clone().acquire_owned()).await?;
        let requester = requester.clone();
        // A blocking task keeps running if the client disconnects and this future is dropped. So the closure
        // itself holds the permits and charges the CPU time.
        let slice = move || {
            let _permits = (permit, thread);
            job.run(THREAD_SLICE, &requester)
        };
        tokio::task::spawn_blocking(slice).await?
    }

    fn permits_of(&self, host: Option<Host>) -> Arc<Semaphore> {
        let mut all = self.permits.lock();
        if let Some(permits) = all.get(&host).and_then(Weak::upgrade) {
            return permits;
        }
        if all.len() == all.capacity() {
            all.retain(|_, permits| permits.strong_count() > 0);
            shrink(&mut all);
        }
        let permits = Arc::new(Semaphore::new(self.permits_per_host));
        all.insert(host, Arc::downgrade(&permits));
        permits
    }
}

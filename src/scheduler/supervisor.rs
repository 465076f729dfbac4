//! Runs background tasks and reports when one of them stops. Otherwise a front end would keep running without
//! that task, and the failure would go unnoticed.

use std::sync::Arc;

use anyhow::anyhow;
use tokio::task::JoinSet;

/// A set of background loops. Each runs as its own task, so a slow iteration of one does not delay the
/// others. Dropping the supervisor aborts them all.
#[derive(Default)]
pub(crate) struct TaskSupervisor(JoinSet<anyhow::Error>);

impl TaskSupervisor {
    pub(crate) fn start(
        &mut self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        self.0.spawn(async move {
            task.await.err().unwrap_or(anyhow!("it ended")).context(format!("{name} stopped"))
        });
    }

    /// Like [`Self::start`], but it creates the task by calling `task` with a clone of `owner`.
    pub(crate) fn start_with<T, Task: Future<Output = anyhow::Result<()>> + Send + 'static>(
        &mut self,
        name: &'static str,
        owner: &Arc<T>,
        task: impl FnOnce(Arc<T>) -> Task,
    ) {
        self.start(name, task(owner.clone()));
    }

    /// Waits until any task ends, and returns an error that says which task it was and why it ended.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(ended) => ended.unwrap_or_else(anyhow::Error::from),
            None => std::future::pending().await,
        }
    }

    /// Waits until every task has ended.
    pub(crate) async fn join(self) {
        self.0.join_all().await;
    }
}

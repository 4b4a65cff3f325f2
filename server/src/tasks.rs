//! Background tasks that csiwatch must not run without. A dashboard whose watcher or notifier had
//! died would look calm. So the process exits when any of these tasks ends, and its supervisor
//! starts it again.

use std::collections::HashMap;

use anyhow::anyhow;
use futures::future::BoxFuture;
use tokio::task::{Id, JoinSet};

#[derive(Default)]
pub struct Essential {
    tasks: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Essential {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        // With a boxed future, tokio's task code is compiled once and not for each task.
        let task: BoxFuture<'static, ()> = Box::pin(task);
        let id = self.tasks.spawn(task).id();
        self.names.insert(id, name);
    }

    pub fn spawn_blocking(&mut self, name: &'static str, task: impl FnOnce() + Send + 'static) {
        let id = self.tasks.spawn_blocking(task).id();
        self.names.insert(id, name);
    }

    /// Waits until a task returns or panics, and gives an error that names the task.
    pub async fn failure(&mut self) -> anyhow::Error {
        let id = match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(panic)) => panic.id(),
            None => return std::future::pending().await,
        };
        anyhow!("the {} stopped", self.names[&id])
    }

    /// Cancels the async tasks, and waits for the blocking tasks to return.
    pub async fn end(mut self) {
        self.tasks.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_is_named() {
        let mut essential = Essential::default();
        essential.spawn("watcher", std::future::pending());
        essential.spawn("notifier", async { panic!("on purpose") });
        assert_eq!(
            essential.failure().await.to_string(),
            "the notifier stopped"
        );
        essential.spawn_blocking("keeper", || ());
        assert_eq!(essential.failure().await.to_string(), "the keeper stopped");
    }
}

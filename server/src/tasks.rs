//! Background work that csiwatch must not run without. A dashboard whose watcher or notifier had died would look
//! calm, so the first of them to end ends the process, and its supervisor starts it again.

use std::collections::HashMap;

use anyhow::anyhow;
use tokio::task::{Id, JoinSet};

#[derive(Default)]
pub struct Essential {
    tasks: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Essential {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.tasks.spawn(task).id(), name);
    }

    pub fn spawn_blocking(&mut self, name: &'static str, task: impl FnOnce() + Send + 'static) {
        self.names
            .insert(self.tasks.spawn_blocking(task).id(), name);
    }

    /// Resolves once one of them has returned or panicked.
    pub async fn failure(&mut self) -> anyhow::Error {
        let Some(ended) = self.tasks.join_next_with_id().await else {
            return std::future::pending().await;
        };
        anyhow!(
            "the {} stopped",
            self.names[&ended.map_or_else(|error| error.id(), |(id, ())| id)]
        )
    }

    /// Cancels the async ones, and waits for those that block.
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

//! The addresses at which one Nomad answers, and which of them to ask.

use std::sync::atomic::{AtomicUsize, Ordering};

use url::Url;

pub(super) struct Agent {
    pub http: reqwest::Client,
    pub url: Url,
    /// The address as the operator gave it, without any password.
    pub address: String,
}

/// There is always at least one agent.
pub(super) struct Agents {
    pub all: Vec<Agent>,
    current: AtomicUsize,
}

impl Agents {
    pub fn new(all: Vec<Agent>) -> Self {
        Self {
            all,
            current: 0.into(),
        }
    }

    /// Each agent once and with its position, beginning with the one in use.
    pub fn in_order(&self) -> impl Iterator<Item = (usize, &Agent)> {
        self.all
            .iter()
            .enumerate()
            .cycle()
            .skip(self.current.load(Ordering::SeqCst))
            .take(self.all.len())
    }

    /// Makes that agent the one in use, after it has answered where another had failed.
    pub fn switch_to(&self, position: usize) {
        if self.current.swap(position, Ordering::SeqCst) != position {
            tracing::info!(
                "Nomad is now asked at {}, because the address before failed",
                self.all[position].address
            );
        }
    }
}

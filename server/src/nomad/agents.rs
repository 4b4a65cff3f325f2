//! The addresses at which one Nomad answers, and which of them to ask.

use std::sync::atomic::{AtomicUsize, Ordering};

use url::Url;

pub(super) struct Agent {
    pub http: reqwest::Client,
    pub url: Url,
    /// As the operator gave it, without any password.
    pub address: String,
}

/// There is at least one.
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

    /// Each one once and with its position, beginning with the one in use.
    pub fn in_turn(&self) -> impl Iterator<Item = (usize, &Agent)> {
        self.all
            .iter()
            .enumerate()
            .cycle()
            .skip(self.current.load(Ordering::SeqCst))
            .take(self.all.len())
    }

    /// For when the one at that position has answered after another had failed.
    pub fn keep_to(&self, position: usize) {
        if self.current.swap(position, Ordering::SeqCst) != position {
            tracing::info!(
                "Nomad is now asked at {}, because the address before failed",
                self.all[position].address
            );
        }
    }
}

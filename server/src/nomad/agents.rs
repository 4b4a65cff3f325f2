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
        Self { all, current: 0.into() }
    }

    /// Each one once and with its position, beginning with the one in use.
    pub fn in_turn(&self) -> impl Iterator<Item = (usize, &Agent)> {
        self.all.iter().enumerate().cycle().skip(self.current.load(Ordering::SeqCst)).take(self.all.len())
    }

    /// Moves on from the one at that position, unless another call has done so already.
    pub fn give_up(&self, position: usize) {
        let next = (position + 1) % self.all.len();
        let has_moved = self.current.compare_exchange(position, next, Ordering::SeqCst, Ordering::SeqCst).is_ok();
        if has_moved && next != position {
            tracing::info!("Nomad at {} failed, so {} is asked", self.all[position].address, self.all[next].address);
        }
    }
}

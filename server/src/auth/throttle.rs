//! Keeps csiwatch from being used to guess tokens, or to load Nomad with guesses.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const MOST_FAILURES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// For each address, when its window began and the failures since.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, (Instant, usize)>>);

impl Throttle {
    pub fn allows(&self, peer: IpAddr) -> bool {
        let mut windows = self.0.lock().unwrap();
        windows.retain(|_, (began, _)| began.elapsed() < WINDOW);
        windows.get(&peer).is_none_or(|(_, failures)| *failures < MOST_FAILURES)
    }

    pub fn count_failure(&self, peer: IpAddr) {
        self.0.lock().unwrap().entry(peer).or_insert((Instant::now(), 0)).1 += 1;
    }
}

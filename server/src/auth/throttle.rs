//! Keeps csiwatch from being used to guess tokens, or to load Nomad with guesses.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

const MOST_FAILURES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// A failure counts only once Nomad has answered, so without this any number of guesses could pass at once.
const MOST_AT_ONCE: usize = 4;

pub struct Throttle {
    /// For each address, when its window began and the failures since.
    windows: Mutex<HashMap<IpAddr, (Instant, usize)>>,
    turns: Semaphore,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { windows: Mutex::default(), turns: Semaphore::new(MOST_AT_ONCE) }
    }
}

impl Throttle {
    /// To be held while Nomad is asked about a new token. `None` when the address has failed too often.
    pub async fn turn(&self, peer: IpAddr) -> Option<SemaphorePermit<'_>> {
        let turn = self.turns.acquire().await.ok()?;
        let mut windows = self.windows.lock().unwrap();
        windows.retain(|_, (began, _)| began.elapsed() < WINDOW);
        windows.get(&peer).is_none_or(|(_, failures)| *failures < MOST_FAILURES).then_some(turn)
    }

    pub fn count_failure(&self, peer: IpAddr) {
        self.windows.lock().unwrap().entry(peer).or_insert((Instant::now(), 0)).1 += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn guesses_that_come_at_once_are_limited_too() {
        let (throttle, peer) = (Throttle::default(), IpAddr::from([127, 0, 0, 1]));
        let guess = async |_| {
            let _turn = throttle.turn(peer).await?;
            tokio::task::yield_now().await;
            throttle.count_failure(peer);
            Some(())
        };
        let asked = futures::future::join_all((0..100).map(guess)).await.into_iter().flatten().count();
        assert!((MOST_FAILURES..MOST_FAILURES + MOST_AT_ONCE).contains(&asked), "{asked}");
    }
}

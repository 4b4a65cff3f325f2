//! Keeps csiwatch from being used to guess tokens, or to load Nomad with guesses.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

/// The most wrong tokens that one address may send in a window.
const MAX_GUESSES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// A wrong token counts only once Nomad has refused it. Without this limit, any number of guesses
/// could pass at the same moment.
const MAX_CONCURRENT_CHECKS: usize = 4;

pub struct Throttle {
    windows: Mutex<HashMap<IpAddr, Window>>,
    permits: Semaphore,
}

/// The refusals of one address in the minute since its first.
struct Window {
    began: Instant,
    /// The digests of the tokens that Nomad refused. One bad token counts once however often it is
    /// sent, because behind a proxy all viewers share one address.
    refused: HashSet<Vec<u8>>,
    guesses: usize,
}

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub peer: IpAddr,
    pub token: &'a str,
    /// False for a token from a session cookie, which Nomad once accepted.
    pub may_be_guess: bool,
}

#[derive(Debug, PartialEq)]
pub enum Throttled {
    /// Nomad has refused this very token within the window.
    JustRefused,
    TooManyGuesses,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            windows: Mutex::default(),
            permits: Semaphore::new(MAX_CONCURRENT_CHECKS),
        }
    }
}

impl Throttle {
    /// Returns a permit, which the caller must hold while it asks Nomad about a new token.
    pub async fn acquire(&self, attempt: Attempt<'_>) -> Result<SemaphorePermit<'_>, Throttled> {
        let permit = self.permits.acquire().await.expect("it is never closed");
        let mut windows = self.windows.lock().unwrap();
        windows.retain(|_, window| window.began.elapsed() < WINDOW);
        if let Some(window) = windows.get(&attempt.peer) {
            if window.refused.contains(&Sha256::digest(attempt.token)[..]) {
                return Err(Throttled::JustRefused);
            }
            if attempt.may_be_guess && window.guesses >= MAX_GUESSES {
                return Err(Throttled::TooManyGuesses);
            }
        }
        Ok(permit)
    }

    pub fn count_failure(&self, attempt: Attempt) {
        let mut windows = self.windows.lock().unwrap();
        let window = windows.entry(attempt.peer).or_insert(Window {
            began: Instant::now(),
            refused: HashSet::new(),
            guesses: 0,
        });
        let is_new = window
            .refused
            .insert(Sha256::digest(attempt.token).to_vec());
        if is_new && attempt.may_be_guess {
            window.guesses += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends these tokens at once and has each refused. Returns how many got as far as Nomad, and
    /// whether a new token still does afterwards.
    async fn send_bad_tokens(
        tokens: impl Iterator<Item = usize>,
        may_be_guess: bool,
    ) -> (usize, bool) {
        let (throttle, peer) = (Throttle::default(), IpAddr::from([127, 0, 0, 1]));
        let send = async |number: usize| {
            let attempt = Attempt {
                peer,
                token: &number.to_string(),
                may_be_guess,
            };
            let _permit = throttle.acquire(attempt).await.ok()?;
            tokio::task::yield_now().await;
            throttle.count_failure(attempt);
            Some(())
        };
        let asked = futures::future::join_all(tokens.map(send))
            .await
            .into_iter()
            .flatten()
            .count();
        (
            asked,
            throttle
                .acquire(Attempt {
                    peer,
                    token: "valid",
                    may_be_guess: true,
                })
                .await
                .is_ok(),
        )
    }

    #[tokio::test]
    async fn guesses_that_come_at_once_are_limited_too() {
        let (asked, admits) = send_bad_tokens(0..100, true).await;
        assert!(
            (MAX_GUESSES..MAX_GUESSES + MAX_CONCURRENT_CHECKS).contains(&asked) && !admits,
            "{asked}"
        );
    }

    #[tokio::test]
    async fn neither_one_repeated_bad_token_nor_many_bad_cookies_lock_others_out() {
        assert!(matches!(
            send_bad_tokens([7; 100].into_iter(), true).await,
            (..=MAX_CONCURRENT_CHECKS, true)
        ));
        assert_eq!(send_bad_tokens(0..100, false).await, (100, true));
    }
}

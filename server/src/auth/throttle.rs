//! Keeps csiwatch from being used to guess tokens, or to load Nomad with guesses.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

const MOST_GUESSES: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// A failure counts only once Nomad has answered, so without this any number of guesses could pass at once.
const MOST_AT_ONCE: usize = 4;

pub struct Throttle {
    windows: Mutex<HashMap<IpAddr, Window>>,
    turns: Semaphore,
}

struct Window {
    began: Instant,
    /// Digests. One dead token counts once, however often it is sent: behind a proxy, all share an address.
    refused: HashSet<Vec<u8>>,
    guesses: usize,
}

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub peer: IpAddr,
    pub token: &'a str,
    /// A sealed cookie is none: its token was good once.
    pub may_be_guess: bool,
}

#[derive(Debug, PartialEq)]
pub enum Stopped {
    JustRefused,
    TooManyGuesses,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            windows: Mutex::default(),
            turns: Semaphore::new(MOST_AT_ONCE),
        }
    }
}

impl Throttle {
    /// To be held while Nomad is asked about a new token.
    pub async fn turn(&self, attempt: Attempt<'_>) -> Result<SemaphorePermit<'_>, Stopped> {
        let turn = self.turns.acquire().await.expect("it is never closed");
        let mut windows = self.windows.lock().unwrap();
        windows.retain(|_, window| window.began.elapsed() < WINDOW);
        match windows.get(&attempt.peer) {
            Some(it) if it.refused.contains(&Sha256::digest(attempt.token)[..]) => {
                Err(Stopped::JustRefused)
            }
            Some(it) if attempt.may_be_guess && it.guesses >= MOST_GUESSES => {
                Err(Stopped::TooManyGuesses)
            }
            _ => Ok(turn),
        }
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
        window.guesses += usize::from(is_new && attempt.may_be_guess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of these refused tokens get as far as Nomad, and whether a newcomer does after them.
    async fn refuse(tokens: impl Iterator<Item = usize>, may_be_guess: bool) -> (usize, bool) {
        let (throttle, peer) = (Throttle::default(), IpAddr::from([127, 0, 0, 1]));
        let send = async |number: usize| {
            let attempt = Attempt {
                peer,
                token: &number.to_string(),
                may_be_guess,
            };
            let _turn = throttle.turn(attempt).await.ok()?;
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
                .turn(Attempt {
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
        let (asked, admits) = refuse(0..100, true).await;
        assert!(
            (MOST_GUESSES..MOST_GUESSES + MOST_AT_ONCE).contains(&asked) && !admits,
            "{asked}"
        );
    }

    #[tokio::test]
    async fn one_dead_token_locks_nobody_out_and_nor_do_many_dead_cookies() {
        assert!(matches!(
            refuse([7; 100].into_iter(), true).await,
            (..=MOST_AT_ONCE, true)
        ));
        assert_eq!(refuse(0..100, false).await, (100, true));
    }
}

//! Waits for something to happen, or checks for a time that it does not.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// Repeats `attempt` until it succeeds. After the timeout, it reports the last error.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(found) => return Ok(found),
            Err(error) if started.elapsed() > TIMEOUT => {
                return Err(error.context(format!("gave up waiting for {what}")));
            }
            Err(_) => sleep(POLL_INTERVAL),
        }
    }
}

/// Waits until `condition` is true.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || {
        ensure!(condition()?, "the condition is still false");
        Ok(())
    })
}

/// Repeats `check` for all of `duration`, and fails as soon as it does. This is how a test proves
/// that something does not happen.
pub fn holds_for(duration: Duration, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    loop {
        let elapsed = started.elapsed();
        check().with_context(|| {
            format!("it had to hold for {duration:?}, and failed after {elapsed:.1?}")
        })?;
        if elapsed >= duration {
            return Ok(());
        }
        sleep(POLL_INTERVAL);
    }
}

/// Repeats `call` while it fails with one of these messages, which mean that Nomad is not ready for
/// it yet. Any other error is returned at once.
pub fn wait_while_refused<T>(
    what: &str,
    messages: &[&str],
    mut call: impl FnMut() -> Result<T>,
) -> Result<T> {
    let is_not_ready = |error: &anyhow::Error| {
        messages
            .iter()
            .any(|message| error.to_string().contains(message))
    };
    wait_for(what, || match call() {
        Err(error) if is_not_ready(&error) => Err(error),
        answer => Ok(answer),
    })?
}

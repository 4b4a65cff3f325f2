//! A few of the seeded walks. The stage `soak` makes many.

use crate::support::*;

fn walk(seed: u64) -> Result<()> {
    let tally = lab::walk::walk(seed, 50, &[])?;
    assert!(
        tally.contains_key("plans applied beside a writer"),
        "{tally:?}"
    );
    Ok(())
}

#[test]
fn on_one_server() -> Result<()> {
    walk(1)?;
    walk(2)
}

#[test]
fn on_three_servers() -> Result<()> {
    walk(4)
}

/// Without root, this walk has no controller.
#[test]
fn with_a_controller() -> Result<()> {
    walk(3)
}

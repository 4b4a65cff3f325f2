//! A few of the seeded walks. The stage `soak` makes many.

use crate::world::*;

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
    [1, 2].into_iter().try_for_each(walk)
}

#[test]
fn on_three_servers() -> Result<()> {
    walk(4)
}

/// Without root, it has no controller.
#[test]
fn with_a_controller() -> Result<()> {
    walk(3)
}

//! A seeded random walk. It breaks a real Nomad move by move, keeps its own record of which tasks
//! really write to which disk, and compares csiwatch with that record after each move.
//!
//! The nodes are synthetic, and `hosts` plays their clients. The servers, the scheduler, the reaper
//! and the controller are Nomad's own. As root, the mounts, the processes and the probes are real
//! too.

mod actions;
mod apply;
mod checks;
mod disk_actions;
mod host_data;
mod host_data_checks;
mod host_data_moves;
mod hosts;
mod machines;
mod moves;
mod recovery;
mod state;

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use moves::Move;
use state::Walk;

/// How often each kind of thing happened. A walk in which nothing happened would pass too, so its
/// result shows these counts.
pub type Tally = BTreeMap<String, usize>;

const FAILED_WALKS: &str = "walks that failed";

#[derive(clap::Args)]
pub struct Walks {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 1)]
    walks: u64,
    #[arg(long, default_value_t = 50)]
    moves: usize,
    /// Make only the moves with these numbers, to find the few that matter
    #[arg(long, value_delimiter = ',')]
    only: Vec<usize>,
    #[arg(long, default_value_t = 10)]
    at_once: usize,
}

impl Walks {
    pub fn run(self) -> Result<()> {
        let seeds = Mutex::new(self.seed..self.seed + self.walks);
        let total = Mutex::new(Tally::new());
        let next_seed = || seeds.lock().unwrap().next();
        std::thread::scope(|threads| {
            for _ in 0..self.at_once {
                threads.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let tally = self.walk_and_print(seed);
                        let mut total = total.lock().unwrap();
                        for (what, times) in tally {
                            *total.entry(what).or_default() += times;
                        }
                    }
                });
            }
        });
        let total = total.into_inner().unwrap();
        for (what, times) in &total {
            println!("{times:6} {what}");
        }
        ensure!(!total.contains_key(FAILED_WALKS), "not every walk passed");
        Ok(())
    }

    fn walk_and_print(&self, seed: u64) -> Tally {
        match walk(seed, self.moves, &self.only) {
            Ok(tally) => {
                println!("Seed {seed} passed.");
                tally
            }
            Err(error) => {
                println!("{error:#}\n");
                Tally::from([(FAILED_WALKS.into(), 1)])
            }
        }
    }
}

/// Makes the moves whose numbers are in `only`, or all of them if it is empty. An error names the
/// seed and lists the moves.
pub fn walk(seed: u64, length: usize, only: &[usize]) -> Result<Tally> {
    let mut walk = Walk::set_up(seed).with_context(|| format!("seed {seed} could not begin"))?;
    make_moves(&mut walk, seed, &moves::of_seed(seed, length), only).with_context(|| {
        let log = walk.log.join("\n");
        format!("{log}\n`lab walk --seed {seed} --moves {length}` FAILED")
    })?;
    walk.count("walks that passed");
    Ok(walk.tally)
}

fn make_moves(walk: &mut Walk, seed: u64, moves: &[Move], only: &[usize]) -> Result<()> {
    checks::check_writers(walk)?;
    for (number, step) in (1..).zip(moves) {
        if only.is_empty() || only.contains(&number) {
            walk.log.push(format!("{number}. {step:?}"));
            apply::take_turn(walk, step)?;
            checks::check_writers(walk)?;
            host_data_moves::take_turn(walk, seed, number)?;
        }
    }
    recovery::heal_and_check(walk)
}

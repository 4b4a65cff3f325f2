//! A seeded walk. It breaks a real Nomad move by move, keeps its own record of which tasks really write to which disk,
//! and holds csiwatch against that record after each move.
//!
//! The nodes are synthetic, and `hosts` plays their clients. The servers, the scheduler, the reaper and the controller are
//! Nomad's own. As root, the mounts, the processes and the probes are real too.

mod acting;
mod checks;
mod healing;
mod hosts;
mod machines;
mod making;
mod moves;
mod stage;

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use stage::Stage;

/// How often each thing happened. A walk in which nothing did would pass too.
pub type Tally = BTreeMap<String, usize>;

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
        let (seeds, total) = (
            Mutex::new(self.seed..self.seed + self.walks),
            Mutex::new(Tally::new()),
        );
        let next_seed = || seeds.lock().unwrap().next();
        let work = || {
            while let Some(seed) = next_seed() {
                let walked =
                    walk(seed, self.moves, &self.only).inspect_err(|error| println!("{error:#}\n"));
                let tally = walked.unwrap_or_else(|_| [("walks that failed".into(), 1)].into());
                let mut total = total.lock().unwrap();
                tally
                    .into_iter()
                    .for_each(|(what, times)| *total.entry(what).or_default() += times);
            }
        };
        std::thread::scope(|threads| (0..self.at_once).for_each(|_| drop(threads.spawn(work))));
        let total = total.into_inner().unwrap();
        total
            .iter()
            .for_each(|(what, times)| println!("{times:6} {what}"));
        ensure!(
            !total.contains_key("walks that failed"),
            "not every walk passed"
        );
        Ok(())
    }
}

/// The error has the seed and the moves. With no numbers in `only`, it makes them all.
pub fn walk(seed: u64, length: usize, only: &[usize]) -> Result<Tally> {
    let mut stage = Stage::set(seed).with_context(|| format!("seed {seed} could not begin"))?;
    let mut chosen = (1..)
        .zip(moves::of_seed(seed, length))
        .filter(|(it, _)| only.is_empty() || only.contains(it));
    let walked = chosen.try_for_each(|(number, step)| {
        stage.story.push(format!("{number}. {step:?}"));
        stage.make(&step)?;
        stage.check()
    });
    let healed = walked.and_then(|()| stage.heal());
    healed.with_context(|| {
        format!(
            "{}\n`lab walk --seed {seed} --moves {length}` FAILED",
            stage.story.join("\n")
        )
    })?;
    stage.count("walks that passed");
    Ok(stage.tally)
}

//! Runs of `snapshot-volume` are played against a provider as the runner would play them, in any
//! order, with crashes, lost answers and other people's work in between. What `keep` deletes is
//! judged against who really took each snapshot.

use std::cell::Cell;

use proptest::prelude::*;

use crate::plans::{Call, CallResult, Goal, Plan, Progress};
use crate::testing::*;

const DISKS: [&str; 2] = ["db", "web"];

#[derive(Clone, Debug)]
enum Move {
    Plan {
        volume: usize,
        keep: Option<usize>,
    },
    /// The run with this number, among those that go on, takes its next step or reads one back.
    Step(usize),
    LoseAnswer(usize),
    Crash(usize),
    Finish(usize),
    TakeByHand(usize),
    DeleteByHand(usize),
    /// The provider gives a deleted snapshot's ID to one that a person takes.
    ReuseId(usize),
    ListFails(bool),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let any = || 0..60_usize;
    let one = prop_oneof![
        6 => (0..2_usize, prop::option::weighted(0.8, 1..4_usize)).prop_map(|(volume, keep)| Move::Plan { volume, keep }),
        16 => any().prop_map(Move::Step),
        8 => any().prop_map(Move::Finish),
        1 => any().prop_map(Move::LoseAnswer),
        1 => any().prop_map(Move::Crash),
        1 => any().prop_map(Move::TakeByHand),
        1 => any().prop_map(Move::DeleteByHand),
        1 => any().prop_map(Move::ReuseId),
        1 => prop::bool::weighted(0.3).prop_map(Move::ListFails),
    ];
    prop::collection::vec(one, 80)
}

struct Running {
    plan: Plan,
    keep: Option<usize>,
    next: usize,
    /// The ID of the snapshot that its call made.
    made: Option<String>,
}

struct World {
    scene: Scene,
    snapshots: Snapshots,
    /// The IDs that really are of snapshots taken with `keep`, oldest first.
    with_keep: Vec<String>,
    runs: Vec<Running>,
    seconds_ago: i64,
    deletions: usize,
}

impl World {
    fn play(&mut self, next: Move) {
        self.seconds_ago -= 1;
        let (runs, listed) = (self.runs.len(), self.snapshots.listed.len());
        match next {
            Move::Plan { volume, keep } => {
                let mut intent = take_snapshot(DISKS[volume], keep);
                intent.resolved.plan_id = self.seconds_ago.to_string();
                let plan = self.scene.having(&self.snapshots).plan(&intent);
                self.runs.push(Running {
                    plan,
                    keep,
                    next: 0,
                    made: None,
                });
            }
            Move::Step(run) if runs > 0 => self.step(run % runs, true),
            Move::LoseAnswer(run) if runs > 0 => self.step(run % runs, false),
            Move::Crash(run) if runs > 0 => drop(self.runs.remove(run % runs)),
            Move::Finish(from) => {
                let unready = self.snapshots.listed.iter_mut().filter(|(_, it)| !it.ready);
                for (_, snapshot) in unready.skip(from % 2) {
                    snapshot.ready = true;
                }
            }
            Move::TakeByHand(disk) => {
                let (disk, id) = (
                    format!("ext-{}", DISKS[disk % 2]),
                    format!("hand-{}", self.seconds_ago),
                );
                self.snapshots.foreign(&disk, &id, self.seconds_ago);
            }
            Move::DeleteByHand(which) if listed > 0 => {
                drop(self.snapshots.listed.remove(which % listed))
            }
            Move::ReuseId(which) if listed > 0 => {
                let (disk, old) = self.snapshots.listed[which % listed].clone();
                // No provider hands out the ID of a snapshot again while the call that made it is being read back.
                if self
                    .runs
                    .iter()
                    .all(|run| run.made.as_ref() != Some(&old.id))
                {
                    self.snapshots
                        .delete(&old.id)
                        .foreign(&disk, &old.id, self.seconds_ago);
                    self.with_keep.retain(|id| *id != old.id);
                }
            }
            Move::ListFails(fails) => self.snapshots.error = fails.then(|| "down".into()),
            _ => {}
        }
    }

    fn step(&mut self, number: usize, is_answered: bool) {
        let mut run = self.runs.remove(number);
        let report = self.scene.having(&self.snapshots).report();
        let work = run.plan.steps[run.next].work.clone();
        match work.call.unwrap() {
            Call::CreateSnapshot { volume, name } if run.made.is_none() => {
                self.create(&mut run, &volume, name, is_answered)
            }
            Call::DeleteSnapshot { volume, id, .. } => {
                if work.guard.unwrap().objection(&report).is_some() {
                    return;
                }
                self.delete(&run, &volume, &id);
                run.next += 1;
            }
            _ => match work.goal.unwrap().progress(&report) {
                Progress::Met(_) => run.next += 1,
                Progress::Missed(_) => return,
                _ => {}
            },
        }
        if run.next < run.plan.steps.len() {
            self.runs.insert(number, run);
        }
    }

    fn create(&mut self, run: &mut Running, volume: &Ref, name: String, is_answered: bool) {
        let (source, id) = (
            format!("ext-{}", volume.id),
            format!("snap-{}", self.seconds_ago),
        );
        let snapshot = self
            .snapshots
            .foreign(&source, &id, self.seconds_ago)
            .at_provider(&id);
        snapshot.ready = false;
        if is_answered {
            let result = CallResult::Snapshot {
                name,
                source,
                snapshot: snapshot.clone(),
                at: ago(self.seconds_ago),
            };
            run.plan.pass_on(0, &result);
        }
        if let Some(Goal::SnapshotReady(new)) = &run.plan.steps[0].work.goal {
            let record = new.record(&self.scene.having(&self.snapshots).report());
            self.snapshots.taken.extend(record);
        }
        if run.keep.is_some() {
            self.with_keep.push(id.clone());
        }
        run.made = Some(id);
    }

    fn delete(&mut self, run: &Running, volume: &Ref, id: &str) {
        let disk = format!("ext-{}", volume.id);
        let Some((source, _)) = self.snapshots.listed.iter().find(|(_, it)| it.id == id) else {
            return;
        };
        assert_eq!(*source, disk, "{id} is another disk's");
        let position = self
            .with_keep
            .iter()
            .position(|it| it == id)
            .expect("it was not taken with keep");
        let is_ready = |id: &&String| {
            self.snapshots
                .listed
                .iter()
                .any(|(of, it)| *of == disk && it.id == **id && it.ready)
        };
        assert!(
            is_ready(&run.made.as_ref().unwrap()),
            "the new one is not ready"
        );
        let newer = self.with_keep[position + 1..]
            .iter()
            .filter(is_ready)
            .count();
        assert!(
            newer >= run.keep.unwrap(),
            "only {newer} newer ones are ready"
        );
        self.snapshots.delete(id);
        self.deletions += 1;
    }
}

#[test]
fn keep_deletes_only_its_own_surplus_whatever_happens_meanwhile() {
    let deletions = Cell::new(0);
    for_each(150, moves(), |moves| {
        let mut world = World {
            scene: Scene::with_snapshots().writer("web", "n1").clone(),
            snapshots: Snapshots::default(),
            with_keep: Vec::new(),
            runs: Vec::new(),
            seconds_ago: 1_000,
            deletions: 0,
        };
        for next in moves {
            world.play(next);
        }
        deletions.set(deletions.get() + world.deletions);
    });
    // The property would also hold if nothing were ever deleted.
    assert!(deletions.get() > 50, "{}", deletions.get());
}

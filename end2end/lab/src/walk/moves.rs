//! The moves of a seed. They depend on nothing else, so any of them can be left out and the rest replayed.

pub const HOSTS: [&str; 3] = ["n1", "n2", "n3"];
pub const JOBS: [&str; 3] = ["web", "db", "queue"];
pub const VOLUMES: [&str; 3] = ["a", "b", "c"];
pub const DISKS: [&str; 3] = ["ext-1", "ext-2", "ext-3"];

type Name = &'static str;

#[derive(Debug)]
pub enum Move {
    /// One that asks to share runs twice, and asks for many writers of a volume that allows one.
    Deploy {
        job: Name,
        volume: Name,
        on: Option<Name>,
        asks_to_share: bool,
    },
    /// Tasks that hang take no notice of their signal.
    Stop {
        job: Name,
        purge: bool,
        tasks_hang: bool,
    },
    HangingTasksEnd,
    /// Nomad loses the node, and its tasks write on.
    CutOff(Name),
    PowerOff(Name),
    /// `umount -l` on a host that Nomad has lost. A task that is not ended writes on, and shows no mount.
    UnmountByHand {
        host: Name,
        ends_tasks: bool,
    },
    Return(Name),
    PluginFails(Name),
    PluginsHeal,
    /// It deregisters the ID first, if it can. So it makes twins, and reuses IDs.
    Register {
        volume: Name,
        disk: Name,
    },
    Deregister(Name),
    WakeReaper,
    CollectGarbage,
    Drain {
        host: Name,
        forced: bool,
    },
    Enable(Name),
    Controller(Controller),
    Probe {
        host: Name,
        runs: bool,
    },
    /// They last for three moves.
    Errors(Errors),
    Election,
    /// It stays away for that many moves.
    KillCsiwatch {
        moves: usize,
    },
    /// The first of the plans that csiwatch allows is applied. The seed gives them their order.
    Act {
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Controller {
    FailsToDetach,
    Stops,
    Heals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Errors {
    None,
    OfMembers,
    MembersForbidden,
    OfVolumes,
    LostRoute,
    NodesForbidden,
    OfEverything,
    CutReplies,
    AfterWrites,
}

/// SplitMix64. A library's generator may change, and a seed must keep its moves.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }
}

pub fn of_seed(seed: u64, length: usize) -> Vec<Move> {
    let mut dice = Dice(seed);
    let mut moves = Vec::new();
    while moves.len() < length {
        if let Some(&Move::CutOff(host)) = moves.last()
            && dice.one_in(2)
        {
            moves.push(Move::UnmountByHand {
                host,
                ends_tasks: dice.one_in(2),
            });
            continue;
        }
        // A dead claim lasts only until the next write to any volume, so a plan meets one only if it comes at once.
        let may_leave_one = matches!(
            moves.last(),
            Some(
                Move::CutOff(_)
                    | Move::PowerOff(_)
                    | Move::UnmountByHand { .. }
                    | Move::Stop { .. }
            )
        );
        moves.push(if may_leave_one && dice.one_in(2) {
            act(&mut dice)
        } else {
            next(&mut dice)
        });
    }
    moves
}

fn act(dice: &mut Dice) -> Move {
    Move::Act {
        seed: dice.below(usize::MAX) as u64,
    }
}

fn next(dice: &mut Dice) -> Move {
    let (host, job, volume) = (dice.pick(&HOSTS), dice.pick(&JOBS), dice.pick(&VOLUMES));
    match dice.below(92) {
        0..14 => Move::Deploy {
            job,
            volume,
            on: dice.one_in(3).then_some(host),
            asks_to_share: dice.one_in(10),
        },
        14..22 => Move::Stop {
            job,
            purge: dice.one_in(2),
            tasks_hang: dice.one_in(2),
        },
        22..25 => Move::HangingTasksEnd,
        25..31 => Move::CutOff(host),
        31..33 => Move::PowerOff(host),
        33..43 => Move::Return(host),
        43..45 => Move::PluginFails(host),
        45..48 => Move::PluginsHeal,
        48..53 => Move::Register {
            volume,
            disk: dice.pick(&DISKS),
        },
        53..54 => Move::Deregister(volume),
        54..58 => Move::WakeReaper,
        58..60 => Move::CollectGarbage,
        60..61 => Move::Drain {
            host,
            forced: dice.one_in(2),
        },
        61..64 => Move::Enable(host),
        64..66 => Move::Controller(dice.pick(&[
            Controller::FailsToDetach,
            Controller::Stops,
            Controller::Heals,
        ])),
        66..70 => Move::Probe {
            host,
            runs: !dice.one_in(3),
        },
        70..74 => {
            use Errors::*;
            let all = [
                OfMembers,
                MembersForbidden,
                OfVolumes,
                LostRoute,
                NodesForbidden,
                OfEverything,
                CutReplies,
                AfterWrites,
            ];
            Move::Errors(dice.pick(&all))
        }
        74..75 => Move::Election,
        75..78 => Move::KillCsiwatch {
            moves: dice.below(5),
        },
        _ => act(dice),
    }
}

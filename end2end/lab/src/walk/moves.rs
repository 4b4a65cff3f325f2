//! The moves that a seed gives. They depend on nothing else, so any of them can be left out and the
//! rest replayed.

pub const HOSTS: [&str; 3] = ["n1", "n2", "n3"];
pub const JOBS: [&str; 3] = ["web", "db", "queue"];
pub const VOLUMES: [&str; 3] = ["a", "b", "c"];
pub const DISKS: [&str; 3] = ["ext-1", "ext-2", "ext-3"];

type Name = &'static str;

#[derive(Debug)]
pub enum Move {
    /// Submits a job. With `asks_to_share` it has two allocations, and asks for many writers on a
    /// volume that allows one.
    Deploy {
        job: Name,
        volume: Name,
        on: Option<Name>,
        asks_to_share: bool,
    },
    /// Stops a job. With `tasks_hang`, its tasks ignore their signal.
    Stop {
        job: Name,
        purge: bool,
        tasks_hang: bool,
    },
    HangingTasksEnd,
    /// Nomad loses the node, and its tasks write on.
    CutOff(Name),
    PowerOff(Name),
    /// `umount -l` on a host that Nomad has lost. A task that is not ended writes on, and shows no
    /// mount.
    UnmountByHand {
        host: Name,
        ends_tasks: bool,
    },
    /// The host gets its power and its contact with Nomad back.
    Return(Name),
    PluginFails(Name),
    PluginsHeal,
    /// Deregisters the ID if it can, and registers it for that disk. So a disk can get two IDs, and
    /// an ID can pass to another disk.
    Register {
        volume: Name,
        disk: Name,
    },
    Deregister(Name),
    /// Writes to an unrelated volume, which makes Nomad free every dead claim.
    WakeReaper,
    CollectGarbage,
    Drain {
        host: Name,
        forced: bool,
    },
    Enable(Name),
    Controller(ControllerChange),
    Probe {
        host: Name,
        runs: bool,
    },
    /// The proxies in front of Nomad inject this fault for three moves.
    ProxyFault(ProxyFault),
    Election,
    /// csiwatch stays down for that many more moves.
    KillCsiwatch {
        moves: usize,
    },
    /// Tries random actions, and applies the first plan that csiwatch allows.
    Act {
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum ControllerChange {
    FailsToDetach,
    Stops,
    Heals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProxyFault {
    None,
    MembersFail,
    MembersForbidden,
    VolumesFail,
    LostRoute,
    NodesForbidden,
    EverythingFails,
    CutReplies,
    WritesFailAfterCommit,
}

/// A random number generator. It is written out here because a library's may change, and a seed
/// must keep its moves.
pub struct SplitMix64(pub u64);

impl SplitMix64 {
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
    let mut random = SplitMix64(seed);
    let mut moves = Vec::new();
    while moves.len() < length {
        if let Some(&Move::CutOff(host)) = moves.last()
            && random.one_in(2)
        {
            moves.push(Move::UnmountByHand {
                host,
                ends_tasks: random.one_in(2),
            });
            continue;
        }
        // A dead claim lasts only until the next write to any volume, so a plan meets one only if
        // it comes at once.
        let may_leave_dead_claim = matches!(
            moves.last(),
            Some(
                Move::CutOff(_)
                    | Move::PowerOff(_)
                    | Move::UnmountByHand { .. }
                    | Move::Stop { .. }
            )
        );
        moves.push(if may_leave_dead_claim && random.one_in(2) {
            random_action(&mut random)
        } else {
            random_move(&mut random)
        });
    }
    moves
}

fn random_action(random: &mut SplitMix64) -> Move {
    Move::Act {
        seed: random.below(usize::MAX) as u64,
    }
}

fn random_move(random: &mut SplitMix64) -> Move {
    let host = random.pick(&HOSTS);
    let job = random.pick(&JOBS);
    let volume = random.pick(&VOLUMES);
    match random.below(92) {
        0..14 => Move::Deploy {
            job,
            volume,
            on: if random.one_in(3) { Some(host) } else { None },
            asks_to_share: random.one_in(10),
        },
        14..22 => Move::Stop {
            job,
            purge: random.one_in(2),
            tasks_hang: random.one_in(2),
        },
        22..25 => Move::HangingTasksEnd,
        25..31 => Move::CutOff(host),
        31..33 => Move::PowerOff(host),
        33..43 => Move::Return(host),
        43..45 => Move::PluginFails(host),
        45..48 => Move::PluginsHeal,
        48..53 => Move::Register {
            volume,
            disk: random.pick(&DISKS),
        },
        53..54 => Move::Deregister(volume),
        54..58 => Move::WakeReaper,
        58..60 => Move::CollectGarbage,
        60..61 => Move::Drain {
            host,
            forced: random.one_in(2),
        },
        61..64 => Move::Enable(host),
        64..66 => Move::Controller(random.pick(&[
            ControllerChange::FailsToDetach,
            ControllerChange::Stops,
            ControllerChange::Heals,
        ])),
        66..70 => Move::Probe {
            host,
            runs: !random.one_in(3),
        },
        70..74 => {
            use ProxyFault::*;
            let all = [
                MembersFail,
                MembersForbidden,
                VolumesFail,
                LostRoute,
                NodesForbidden,
                EverythingFails,
                CutReplies,
                WritesFailAfterCommit,
            ];
            Move::ProxyFault(random.pick(&all))
        }
        74..75 => Move::Election,
        75..78 => Move::KillCsiwatch {
            moves: random.below(5),
        },
        _ => random_action(random),
    }
}

//! Starts the helper process for the checks that are due, keeps the last result of each check, and
//! kills a helper that hangs.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::helper::{Call, HELPER, Outcome, Reply};

/// An inspection waits this long for the helper's replies. A later reply causes another inspection.
const REPLY_TIMEOUT: Duration = Duration::from_millis(250);
const HUNG_AFTER: Duration = Duration::from_secs(2);
/// A check is repeated at most this often, however many inspections the host's changes cause.
const INTERVAL: Duration = Duration::from_secs(4);
/// The interval of a check that hung and that keeps its mount busy while it hangs. It is long, so
/// that the check seldom makes an unmount fail.
const INTERVAL_WHILE_HUNG: Duration = Duration::from_secs(30);

/// A call to make again and again about one mount.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Check {
    pub call: Call,
    /// The ID tells apart two mounts that had the same path, so that a new mount does not inherit
    /// the results of an old one.
    pub mount_id: i32,
}

#[derive(Clone, Default)]
pub struct CheckState {
    /// `None` before the first reply, and while the call hangs.
    pub reply: Option<Reply>,
    pub hangs: bool,
    /// How many times the call has worked.
    pub successes: u64,
    started_at: Option<Instant>,
}

impl CheckState {
    pub fn outcome(&self) -> Option<Outcome> {
        self.reply.as_ref().map(|reply| reply.outcome)
    }

    fn is_due(&self, call: &Call) -> bool {
        let keeps_mount_busy = self.hangs
            && matches!(
                call,
                Call::OpenFolder {
                    via_copy: false,
                    ..
                }
            );
        let interval = if keeps_mount_busy {
            INTERVAL_WHILE_HUNG
        } else {
            INTERVAL
        };
        self.started_at.is_none_or(|at| at.elapsed() >= interval)
    }

    /// Records a reply, or with `None` that the call hangs. Returns whether the result differs from
    /// the last one.
    fn record(&mut self, reply: Option<Reply>) -> bool {
        let before = (self.outcome(), self.hangs);
        self.hangs = reply.is_none();
        self.reply = reply;
        if self.outcome() == Some(Outcome::Works) {
            self.successes += 1;
        }
        (self.outcome(), self.hangs) != before
    }
}

#[derive(Default)]
pub struct Checks {
    states: HashMap<Check, CheckState>,
    runs: Vec<HelperRun>,
}

impl Checks {
    /// Runs those of `checks` that are due, and forgets every check that is not among them.
    pub fn run_due(&mut self, checks: &HashSet<Check>) -> io::Result<()> {
        self.collect(Duration::ZERO);
        self.states.retain(|check, _| checks.contains(check));
        let in_progress: HashSet<_> = self
            .runs
            .iter()
            .flat_map(|run| run.unanswered.values())
            .collect();
        let mut due = Vec::new();
        for check in checks {
            if in_progress.contains(check) {
                continue;
            }
            let state = self.states.entry(check.clone()).or_default();
            if state.is_due(&check.call) {
                state.started_at = Some(Instant::now());
                due.push(check.clone());
            }
        }
        // The calls that hung go last, so that many of them cannot keep the others from being made.
        due.sort_by_key(|check| self.states[check].hangs);
        if !due.is_empty() {
            self.runs.push(HelperRun::start(due)?);
            self.collect(REPLY_TIMEOUT);
        }
        Ok(())
    }

    /// Records the replies that have come, and waits up to `timeout` for the rest. Returns whether
    /// any result has changed.
    pub fn collect(&mut self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        let mut has_changed = false;
        for run in &mut self.runs {
            for (check, reply) in run.take_replies(deadline) {
                if let Some(state) = self.states.get_mut(&check) {
                    has_changed |= state.record(reply);
                }
            }
        }
        self.runs.retain_mut(|run| !run.is_finished());
        has_changed
    }

    /// Whether any check has had no reply yet, and does not yet count as hung.
    pub fn is_undecided(&self) -> bool {
        self.states
            .values()
            .any(|state| state.reply.is_none() && !state.hangs)
    }

    pub fn state(&self, check: &Check) -> CheckState {
        self.states.get(check).cloned().unwrap_or_default()
    }
}

/// One helper process, and the checks that it was given.
struct HelperRun {
    process: Child,
    started_at: Instant,
    replies: Receiver<(usize, Reply)>,
    /// The checks without a reply, by their position in the list that the helper was given.
    unanswered: HashMap<usize, Check>,
    is_killed: bool,
}

impl HelperRun {
    fn start(checks: Vec<Check>) -> io::Result<Self> {
        // This path still leads to the running program after an upgrade has replaced its file.
        let mut process = Command::new("/proc/self/exe")
            .arg(HELPER)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let calls: Vec<_> = checks.iter().map(|check| &check.call).collect();
        let calls = serde_json::to_vec(&calls)?;
        let (input, output) = (process.stdin.take(), process.stdout.take());
        let (sender, replies) = mpsc::channel();
        // On any error this thread ends and closes the channel, as it does when the helper exits.
        thread::spawn(move || {
            input?.write_all(&calls).ok()?;
            for line in BufReader::new(output?).lines() {
                sender.send(serde_json::from_str(&line.ok()?).ok()?).ok()?;
            }
            Some(())
        });
        Ok(Self {
            process,
            started_at: Instant::now(),
            replies,
            unanswered: checks.into_iter().enumerate().collect(),
            is_killed: false,
        })
    }

    fn is_finished(&mut self) -> bool {
        self.unanswered.is_empty() && !matches!(self.process.try_wait(), Ok(None))
    }

    /// Returns the replies that come before the deadline. `None` stands for a call that hangs.
    fn take_replies(&mut self, deadline: Instant) -> Vec<(Check, Option<Reply>)> {
        if self.is_killed {
            // A call that even the kill has not ended stays unanswered, so that it is not made a
            // second time.
            self.keep_only_stuck_calls();
            return Vec::new();
        }
        let mut replies = Vec::new();
        while !self.unanswered.is_empty() {
            let timeout = deadline.saturating_duration_since(Instant::now());
            match self.replies.recv_timeout(timeout) {
                Ok((position, reply)) => {
                    if let Some(check) = self.unanswered.remove(&position) {
                        replies.push((check, Some(reply)));
                    }
                }
                // The helper has died, which says nothing about any mount.
                Err(RecvTimeoutError::Disconnected) => {
                    for (_, check) in self.unanswered.drain() {
                        replies.push((check, Some(Reply::NOT_ASKED)));
                    }
                }
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        if !self.unanswered.is_empty() && self.started_at.elapsed() >= HUNG_AFTER {
            // Only a call that has begun counts as hung. On an overloaded host some may not have
            // begun, and those are made again later.
            self.keep_only_stuck_calls();
            for check in self.unanswered.values() {
                replies.push((check.clone(), None));
            }
            let _ = self.process.kill();
            self.is_killed = true;
        }
        replies
    }

    /// Drops the unanswered checks that no thread of the helper is making. Each thread is named
    /// after the position of its call.
    fn keep_only_stuck_calls(&mut self) {
        let mut stuck = HashSet::<usize>::new();
        if let Ok(threads) = fs::read_dir(format!("/proc/{}/task", self.process.id())) {
            for thread in threads.flatten() {
                if let Ok(name) = fs::read_to_string(thread.path().join("comm"))
                    && let Ok(position) = name.trim().parse()
                {
                    stuck.insert(position);
                }
            }
        }
        self.unanswered
            .retain(|position, _| stuck.contains(position));
    }
}

impl Drop for HelperRun {
    fn drop(&mut self) {
        let _ = self.process.kill();
    }
}

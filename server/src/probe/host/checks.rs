//! Has the helper make its calls, keeps their last replies, and kills a helper that hangs.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::calls::{Call, HELPER, Outcome, Reply};

/// A look waits this long for replies. Later ones bring on another look.
const PATIENCE: Duration = Duration::from_millis(250);
const HUNG_AFTER: Duration = Duration::from_secs(2);
/// Changes bring on more looks, which must not ask again.
const REST: Duration = Duration::from_secs(4);
/// For a call that hung and that keeps the mount busy while it does, so that an unmount seldom meets it.
const LONG_REST: Duration = Duration::from_secs(30);

/// A call, and the ID of the mount that it is about. What is mounted anew on the same path has no past.
pub type Question = (Call, i32);

#[derive(Clone, Copy, Default)]
pub struct Check {
    /// `None` before the first, and while it hangs.
    pub reply: Option<Reply>,
    pub hangs: bool,
    /// How often it has worked.
    pub successes: u64,
    asked_at: Option<Instant>,
}

/// One helper.
struct Round {
    helper: Child,
    began: Instant,
    replies: Receiver<(usize, Reply)>,
    /// By position, those without a reply.
    open: HashMap<usize, Question>,
    is_killed: bool,
}

#[derive(Default)]
pub struct Checks {
    checks: HashMap<Question, Check>,
    rounds: Vec<Round>,
}

impl Checks {
    /// Asks those that are due, and forgets all others.
    pub fn ask(&mut self, questions: &HashSet<Question>) -> io::Result<()> {
        self.collect(Duration::ZERO);
        self.checks
            .retain(|question, _| questions.contains(question));
        let pending: HashSet<_> = self
            .rounds
            .iter()
            .flat_map(|round| round.open.values())
            .collect();
        let mut due = Vec::new();
        for question in questions
            .iter()
            .filter(|question| !pending.contains(question))
        {
            let check = self.checks.entry(question.clone()).or_default();
            let keeps_mount_busy =
                check.hangs && matches!(question.0, Call::OpenFolder { by_copy: false, .. });
            let rest = if keeps_mount_busy { LONG_REST } else { REST };
            if check.asked_at.is_none_or(|at| at.elapsed() >= rest) {
                check.asked_at = Some(Instant::now());
                due.push(question.clone());
            }
        }
        if !due.is_empty() {
            self.rounds.push(Round::begin(due)?);
            self.collect(PATIENCE);
        }
        Ok(())
    }

    /// Takes in the replies that have come, and waits that long for the rest. Returns whether any says something new.
    pub fn collect(&mut self, patience: Duration) -> bool {
        let (until, mut is_news) = (Instant::now() + patience, false);
        for round in &mut self.rounds {
            for (question, reply) in round.take_replies(until) {
                let Some(check) = self.checks.get_mut(&question) else {
                    continue;
                };
                let outcome = |reply: Option<Reply>| reply.map(|it| it.outcome);
                is_news |= outcome(check.reply) != outcome(reply) || check.hangs != reply.is_none();
                check.successes += u64::from(outcome(reply) == Some(Outcome::Works));
                (check.reply, check.hangs) = (reply, reply.is_none());
            }
        }
        self.rounds.retain_mut(|round| {
            !round.open.is_empty() || matches!(round.helper.try_wait(), Ok(None))
        });
        is_news
    }

    /// Whether a call is out that is neither answered nor given up as hung.
    pub fn is_undecided(&self) -> bool {
        self.checks
            .values()
            .any(|check| check.reply.is_none() && !check.hangs)
    }

    pub fn get(&self, question: &Question) -> Check {
        self.checks.get(question).copied().unwrap_or_default()
    }
}

impl Round {
    fn begin(questions: Vec<Question>) -> io::Result<Self> {
        // This path still leads to the running program after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        let mut helper = command
            .arg(HELPER)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let calls =
            serde_json::to_vec(&questions.iter().map(|(call, _)| call).collect::<Vec<_>>())?;
        let (input, output, (sender, replies)) =
            (helper.stdin.take(), helper.stdout.take(), mpsc::channel());
        thread::spawn(move || {
            input?.write_all(&calls).ok()?;
            for line in BufReader::new(output?).lines() {
                sender.send(serde_json::from_str(&line.ok()?).ok()?).ok()?;
            }
            Some(())
        });
        let open = questions.into_iter().enumerate().collect();
        Ok(Self {
            helper,
            began: Instant::now(),
            replies,
            open,
            is_killed: false,
        })
    }

    /// `None` stands for a call that hangs.
    fn take_replies(&mut self, until: Instant) -> Vec<(Question, Option<Reply>)> {
        if self.is_killed {
            // A call that not even a kill has ended is not made a second time.
            let stuck = self.stuck_calls();
            self.open.retain(|position, _| stuck.contains(position));
            return Vec::new();
        }
        let mut taken = Vec::new();
        while !self.open.is_empty() {
            match self
                .replies
                .recv_timeout(until.saturating_duration_since(Instant::now()))
            {
                Ok((position, reply)) => {
                    taken.extend(self.open.remove(&position).map(|it| (it, Some(reply))))
                }
                // The helper has died, which says nothing of any mount.
                Err(RecvTimeoutError::Disconnected) => {
                    let reply = Reply {
                        outcome: Outcome::NotAsked,
                        space: None,
                        is_roots_alone: false,
                    };
                    taken.extend(
                        self.open
                            .drain()
                            .map(|(_, question)| (question, Some(reply))),
                    );
                }
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        if !self.open.is_empty() && self.began.elapsed() >= HUNG_AFTER {
            // Only a call that has begun can hang. On a host that is overloaded, the others are asked again.
            let stuck = self.stuck_calls();
            self.open.retain(|position, _| stuck.contains(position));
            taken.extend(self.open.values().map(|question| (question.clone(), None)));
            let _ = self.helper.kill();
            self.is_killed = true;
        }
        taken
    }

    /// Each thread of the helper is named after the position of its call.
    fn stuck_calls(&self) -> HashSet<usize> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.helper.id()))
            .into_iter()
            .flatten()
            .flatten();
        threads
            .filter_map(|it| {
                fs::read_to_string(it.path().join("comm"))
                    .ok()?
                    .trim()
                    .parse()
                    .ok()
            })
            .collect()
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        let _ = self.helper.kill();
    }
}

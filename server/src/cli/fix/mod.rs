//! `csiwatch fix`: plans an action, asks for its confirmation, and follows it from a terminal.

mod executor;
mod local;
mod matching;
mod output;
mod remote;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use domain::Action;
use domain::facts::Cluster;
use domain::plans::{Intent, Plan, Resolved, Run, RunState};
use executor::Executor;
use jiff::SignedDuration;
use local::{Handover, Local};
use remote::{DashboardLost, Remote};
use strum::IntoEnumIterator;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::dashboard::Server;
use super::source::Grace;
use crate::actions::{Confirmation, GivenSecrets, Signature};
use crate::nomad::Connection;
use crate::terminal::paint::{self, plain};

/// How many plans may be made for the rest of a drain.
const MOST_PLANS: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Fix {
    #[arg(value_parser = action_parser())]
    action: Action,
    /// The job, the volume or the plugin; for an allocation or a node, the start of its ID; for a
    /// node, also its name; for release-sticky-claim, the job or the claim's ID
    id: String,
    /// The namespace of the job or the volume
    #[arg(long, env = "NOMAD_NAMESPACE", default_value = "default")]
    namespace: String,
    /// Print the plan and do nothing; exits 1 if it is blocked
    #[arg(long)]
    dry_run: bool,
    /// Confirm without being asked, by giving the target's name
    #[arg(long, value_name = "NAME")]
    confirm: Option<String>,
    /// Give an acknowledgement that the plan asks for; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    acknowledge: Vec<String>,
    /// Your name, for the audit log
    #[arg(long, env = "CSIWATCH_NAME")]
    name: Option<String>,
    /// Why you do this, for the audit log
    #[arg(long)]
    reason: Option<String>,
    /// Print the plan and its outcome as JSON, and everything else on standard error
    #[arg(long)]
    json: bool,
    /// How long a drain waits for consumers to end, and then for claims to be released [default: 10m]
    #[arg(long, env = "CSIWATCH_DEADLINE", value_parser = domain::parse_duration, value_name = "DURATION")]
    deadline: Option<SignedDuration>,
    /// How long what a drain's plan foretells stays muted, unless the node is enabled first; 0 mutes nothing [default: 1h]
    #[arg(long, value_name = "DURATION")]
    quiet: Option<String>,
    /// For enable-node: also watch stranded claims be released, and place the jobs that wait for them
    #[arg(long, env = "CSIWATCH_FOLLOW", value_parser = clap::builder::BoolishValueParser::new())]
    follow: bool,
    /// For grow-volume: the new size, such as 200GiB, or how much more, such as +20% [default: what the forecast suggests]
    #[arg(long, allow_hyphen_values = true)]
    size: Option<String>,
    /// For snapshot-volume: then remove all but this many of the volume snapshots that csiwatch took of the disk with --keep
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// For snapshot-volume: expect the next one this soon, such as 24h, and raise snapshot-overdue otherwise; 0 ends that
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    /// For snapshot-volume: the ID and the namespace are patterns, in which * stands for any text; confirm with the ID's pattern
    #[arg(long)]
    matching: bool,
    /// For restore-snapshot and delete-snapshot: the volume snapshot
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// For restore-snapshot: the new volume's ID [default: the old one with -restored]
    #[arg(long, value_name = "NEW_VOLUME")]
    to: Option<String>,
    /// For restore-snapshot and delete-snapshot: a disk that the volume's ID named before [default: the latest]
    #[arg(long, value_name = "EXTERNAL_ID")]
    disk: Option<String>,
    /// For a restore, a grow, delete-snapshot or --keep: a file of the volume's secrets, one name=value or name = "value" a line
    #[arg(long, value_name = "FILE")]
    secrets_file: Option<PathBuf>,
    /// For a restore or a grow: a file of the volume's mount flags, one a line
    #[arg(long, value_name = "FILE")]
    mount_flags_file: Option<PathBuf>,
    /// Where the audit log and saved specs are [default: as for the dashboard]
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    grace: Grace,
    #[command(flatten)]
    connection: Connection,
}

/// Accepts the name of any action that has a plan.
fn action_parser() -> impl TypedValueParser<Value = Action> {
    let planned = Action::iter().filter(|action| action.target_kind().is_some());
    PossibleValuesParser::new(planned.map(<&str>::from)).try_map(|name| name.parse::<Action>())
}

/// How far the command has come. A drain that loses its dashboard takes several plans, and this
/// carries over between them.
#[derive(Default)]
struct State {
    /// The latest plan, and what has become of it.
    run: Option<Run>,
    answers: Option<Answers>,
    is_cancelled: bool,
}

/// What the operator typed, or gave as flags, to confirm a plan.
#[derive(Clone)]
struct Answers {
    typed: String,
    acknowledged: Vec<String>,
}

/// SIGINT and SIGTERM. While this exists they cancel the action, which rolls back to a safe state.
/// Dying would leave it half done.
struct CancelSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl CancelSignals {
    fn catch() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    async fn arrive_within(&mut self, time: Duration) -> bool {
        tokio::select! {
            () = tokio::time::sleep(time) => false,
            _ = self.interrupt.recv() => true,
            _ = self.terminate.recv() => true,
        }
    }
}

impl Fix {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.matching {
            return self.run_on_matching().await.map(|()| ExitCode::SUCCESS);
        }
        let mut state = State::default();
        let result = self.take_action(&mut state).await;
        self.print_json(state, &result);
        result.map(|()| ExitCode::SUCCESS)
    }

    fn print_json(&self, state: State, result: &anyhow::Result<()>) {
        if self.json {
            let mut output = match state.run {
                Some(run) => serde_json::json!(run),
                None => serde_json::json!({}),
            };
            let error = result.as_ref().err().map(|error| format!("{error:#}"));
            output["error"] = error.into();
            paint::print(output);
        }
    }

    /// `earlier` is the run that this one continues, which is then on exactly the same target.
    fn intent(&self, earlier: Option<&Run>) -> Intent {
        Intent {
            action: self.action,
            namespace: Some(self.namespace.clone()),
            id: match earlier {
                Some(run) => run.plan.target.id.to_string(),
                None => self.id.clone(),
            },
            deadline: self.deadline,
            quiet: self.quiet.clone(),
            follow: self.follow,
            keep: self.keep,
            every: self.every.clone(),
            snapshot: self.snapshot.clone(),
            to: self.to.clone(),
            disk: self.disk.clone(),
            size: self.size.clone(),
            resolved: Resolved::default(),
        }
    }

    async fn take_action(&self, state: &mut State) -> anyhow::Result<()> {
        let Some(dashboard) = self.server.connect(&self.connection).await? else {
            let mut local = self.open_local(None).await?;
            return self.plan_and_apply(&mut local, state).await;
        };
        let mut remote = Remote::new(dashboard);
        let result = self.plan_and_apply(&mut remote, state).await;
        let lost_dashboard = result
            .as_ref()
            .is_err_and(|error| error.is::<DashboardLost>());
        let was_interrupted = state
            .run
            .as_ref()
            .is_some_and(|run| run.state == RunState::Interrupted && run.cancelled_by.is_none());
        let was_cut_short = (lost_dashboard || was_interrupted) && !state.is_cancelled;
        if self.action != Action::DrainNode || !was_cut_short {
            return result;
        }
        // The dashboard may have run on the drained node. Every state of a drain is safe, and a new
        // plan continues it.
        if remote.is_reachable().await {
            self.say("\nThe dashboard was restarted in the middle of the drain, and plans the rest of it.\n");
            return self.plan_until_accepted(&mut remote, state).await;
        }
        self.say("\nThe dashboard has gone in the middle of the drain, so this command plans the rest of it.\n");
        let mut local = self.open_local(remote.handover).await?;
        self.plan_until_accepted(&mut local, state).await
    }

    /// A claim can come or go between a plan and its start, above all while Nomad goes on draining.
    /// That refuses the plan, and this then makes another.
    async fn plan_until_accepted(
        &self,
        executor: &mut impl Executor,
        state: &mut State,
    ) -> anyhow::Result<()> {
        for _ in 1..MOST_PLANS {
            let result = self.plan_and_apply(executor, state).await;
            let was_refused = state
                .run
                .as_ref()
                .is_some_and(|run| run.state == RunState::Refused);
            if !was_refused {
                return result;
            }
        }
        self.plan_and_apply(executor, state).await
    }

    async fn open_local(&self, handed_over: Option<Handover>) -> anyhow::Result<Local> {
        let (nomad, data_dir) = (self.connection.client()?, self.data_dir.as_deref());
        Local::open(nomad, data_dir, self.grace.period(), handed_over).await
    }

    /// Succeeds only when the action's effect was read back, or a dry run's plan is allowed.
    async fn plan_and_apply(
        &self,
        executor: &mut impl Executor,
        state: &mut State,
    ) -> anyhow::Result<()> {
        let secrets = GivenSecrets::from_text(
            &read_if_given(&self.secrets_file, "the secrets file")?,
            &read_if_given(&self.mount_flags_file, "the mount flags file")?,
        )?;
        let signature = Signature::new(
            self.name.as_deref().unwrap_or_default(),
            self.reason.as_deref().unwrap_or_default(),
        )?;
        let (run, cluster) = executor.plan(self.intent(state.run.as_ref())).await?;
        let earlier = state.run.take();
        let run = state.run.insert(run);
        secrets.settle(&mut run.plan);
        self.say(output::plan(run, &cluster));
        let more = if earlier.is_some() { " more" } else { "" };
        ensure!(
            run.plan.allowed,
            "the plan is blocked, so nothing{more} was done"
        );
        if self.dry_run {
            return Ok(());
        }

        let answers = match (state.answers.take(), earlier) {
            (Some(answers), Some(earlier)) if asks_nothing_new(&run.plan, &earlier.plan) => answers,
            _ => self.answers_for(&run.plan)?,
        };
        state.answers = Some(answers.clone());
        let confirmation = Confirmation {
            typed: answers.typed,
            acknowledged: answers.acknowledged,
            secrets,
            signature,
        };
        let signals = CancelSignals::catch()?;
        if let Err(refusal) = executor.apply(run, confirmation).await {
            // A plan that was refused because the cluster changed has an entry in the audit log.
            if let Some(logged) = executor.poll(run).await? {
                *run = logged;
            }
            return Err(refusal);
        }
        self.follow_to_end(executor, run, &cluster, signals, &mut state.is_cancelled)
            .await
    }

    /// Prints each change of the run until it is over. The first signal cancels it, and a second
    /// one leaves at once.
    async fn follow_to_end(
        &self,
        executor: &mut impl Executor,
        run: &mut Run,
        cluster: &Cluster,
        mut signals: CancelSignals,
        is_cancelled: &mut bool,
    ) -> anyhow::Result<()> {
        loop {
            if let Some(logged) = executor.poll(run).await? {
                for line in output::progress(&logged, &run.progress) {
                    self.say(line);
                }
                *run = logged;
            }
            if run.state.is_over() {
                break;
            }
            if !signals.arrive_within(POLL_INTERVAL).await {
                continue;
            }
            ensure!(
                !*is_cancelled,
                "left in the middle; the dashboard shows what is done and what is left"
            );
            *is_cancelled = true;
            let lead = if executor.cancel(run).await {
                "Cancelling."
            } else {
                "It could not be cancelled."
            };
            self.say(format!("{lead} A second signal leaves at once."));
        }
        self.say(output::outcome(run, cluster));
        ensure!(
            run.state == RunState::Succeeded,
            "{} {}: {}",
            self.action,
            run.plan.target,
            run.state
        );
        Ok(())
    }

    /// Takes the answers from the flags if `--confirm` is given, and otherwise asks on the
    /// terminal.
    fn answers_for(&self, plan: &Plan) -> anyhow::Result<Answers> {
        let mut acknowledged = self.acknowledge.clone();
        if let Some(typed) = self.confirm.clone() {
            return Ok(Answers {
                typed,
                acknowledged,
            });
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "there is no terminal to ask on, so nothing was done; give --confirm {}",
            plan.confirm
        );
        for note in &plan.acknowledgements {
            if !self.acknowledge.contains(&note.code) {
                let answer = ask(&format!("{} Type yes if so: ", plain(&note.text)))?;
                ensure!(answer == "yes", "not acknowledged, so nothing was done");
                acknowledged.push(note.code.clone());
            }
        }
        let typed = ask(&format!("Type {} to confirm: ", plain(&plan.confirm)))?;
        Ok(Answers {
            typed,
            acknowledged,
        })
    }

    /// With `--json`, standard output is kept for the JSON.
    fn say(&self, text: impl std::fmt::Display) {
        if self.json {
            paint::print_aside(text)
        } else {
            paint::print(text)
        }
    }
}

/// An acknowledgement counts only for the exact text that it was given for.
fn asks_nothing_new(plan: &Plan, earlier: &Plan) -> bool {
    plan.acknowledgements
        .iter()
        .all(|note| earlier.acknowledgements.contains(note))
}

fn ask(question: &str) -> anyhow::Result<String> {
    eprint!("{question}");
    let mut answer = String::new();
    tokio::task::block_in_place(|| std::io::stdin().read_line(&mut answer))?;
    Ok(answer.trim_end_matches(['\r', '\n']).into())
}

fn read_if_given(file: &Option<PathBuf>, what: &str) -> anyhow::Result<String> {
    match file {
        Some(path) => crate::small_file::read(path, what),
        None => Ok(String::new()),
    }
}

//! An action from a terminal.

mod doer;
mod here;
mod remote;
mod telling;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use doer::Doer;
use domain::plans::{Run, RunState};
use domain::{Action, Memory};
use here::Here;
use jiff::SignedDuration;
use remote::{Lost, Remote};
use strum::IntoEnumIterator;
use tokio::signal::unix::{SignalKind, signal};

use super::dashboard::Server;
use super::source::Grace;
use crate::actions::{Confirmation, Order, RestoreSecrets, Signature};
use crate::nomad::Connection;
use crate::terminal::paint::{self, plain};

const MOST_PLANS: usize = 20;

#[derive(clap::Args)]
pub struct Fix {
    #[arg(value_parser = PossibleValuesParser::new(Action::iter().filter(|it| it.target_kind().is_some()).map(<&str>::from)).try_map(|name| name.parse::<Action>()))]
    action: Action,
    /// The job, the volume or the plugin; for an allocation or a node, the start of its ID; for a node, also its name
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
    /// For enable-node: also watch stranded claims be released, and place the jobs that wait for them
    #[arg(long, env = "CSIWATCH_FOLLOW", value_parser = clap::builder::BoolishValueParser::new())]
    follow: bool,
    /// For a restore: a file of the volume's secrets, one name=value or name = "value" a line
    #[arg(long, value_name = "FILE")]
    secrets_file: Option<PathBuf>,
    /// For a restore: a file of the volume's mount flags, one a line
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

/// How far the command has come.
#[derive(Default)]
struct Sitting {
    run: Option<Run>,
    /// The name that was typed, and the acknowledgements.
    confirmed: Option<(String, Vec<String>)>,
    is_cancelled: bool,
}

impl Fix {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut sitting = Sitting::default();
        let result = self.take_action(&mut sitting).await;
        if self.json {
            let mut output = sitting
                .run
                .map_or(serde_json::json!({}), |run| serde_json::json!(run));
            output["error"] = result
                .as_ref()
                .err()
                .map(|error| format!("{error:#}"))
                .into();
            paint::print(output);
        }
        result.map(|()| ExitCode::SUCCESS)
    }

    async fn take_action(&self, sitting: &mut Sitting) -> anyhow::Result<()> {
        let Some(dashboard) = self.server.connect(&self.connection).await? else {
            return self.carry_out(&mut self.here(None).await?, sitting).await;
        };
        let mut remote = Remote::new(dashboard);
        let result = self.carry_out(&mut remote, sitting).await;
        let was_cut_short = result.as_ref().is_err_and(|error| error.is::<Lost>())
            || sitting.run.as_ref().is_some_and(|run| {
                run.state == RunState::Interrupted && run.cancelled_by.is_none()
            });
        if self.action != Action::DrainNode || !was_cut_short || sitting.is_cancelled {
            return result;
        }
        // The dashboard may have run on that node. Every state of a drain is safe, and a new plan continues it.
        if remote.is_there().await {
            self.say("\nThe dashboard was restarted in the middle of the drain, and plans the rest of it.\n");
            return self.carry_on(&mut remote, sitting).await;
        }
        self.say("\nThe dashboard has gone in the middle of the drain, so this command plans the rest of it.\n");
        self.carry_on(&mut self.here(Some(remote.memory)).await?, sitting)
            .await
    }

    /// Nomad goes on draining meanwhile, so a claim can go between the new plan and its start, which refuses that plan.
    async fn carry_on(&self, doer: &mut impl Doer, sitting: &mut Sitting) -> anyhow::Result<()> {
        for _ in 1..MOST_PLANS {
            let result = self.carry_out(doer, sitting).await;
            if sitting
                .run
                .as_ref()
                .is_none_or(|run| run.state != RunState::Refused)
            {
                return result;
            }
        }
        self.carry_out(doer, sitting).await
    }

    async fn here(&self, handed_over: Option<Memory>) -> anyhow::Result<Here> {
        Here::open(
            self.connection.client()?,
            self.data_dir.as_deref(),
            self.grace.period(),
            handed_over,
        )
        .await
    }

    /// Succeeds only when the effect was read back, or a dry run's plan is allowed.
    async fn carry_out(&self, doer: &mut impl Doer, sitting: &mut Sitting) -> anyhow::Result<()> {
        let (secrets, mount_flags) = (
            read(&self.secrets_file, "the secrets file")?,
            read(&self.mount_flags_file, "the mount flags file")?,
        );
        let restore = RestoreSecrets::from_text(&secrets, &mount_flags)?;
        let signature = Signature::new(
            self.name.as_deref().unwrap_or_default(),
            self.reason.as_deref().unwrap_or_default(),
        )?;
        // The rest of an action is on exactly the same target.
        let id = sitting
            .run
            .as_ref()
            .map_or(self.id.clone(), |run| run.plan.target.id.to_string());
        let namespace = Some(self.namespace.clone());
        let (run, cluster) = doer
            .plan(Order {
                action: self.action,
                namespace,
                id,
                deadline: self.deadline,
                follow: self.follow,
            })
            .await?;
        let earlier = sitting.run.take();
        let run = sitting.run.insert(run);
        self.say(telling::plan(run, &cluster));
        ensure!(
            run.plan.allowed,
            "the plan is blocked, so nothing{} was done",
            if earlier.is_some() { " more" } else { "" }
        );
        if self.dry_run {
            return Ok(());
        }
        // A word that was given for one thing is not given for another.
        let is_covered = earlier.is_some_and(|it| {
            run.plan
                .acknowledgements
                .iter()
                .all(|note| it.plan.acknowledgements.contains(note))
        });
        let confirmed = sitting
            .confirmed
            .take()
            .filter(|_| is_covered)
            .map_or_else(|| self.confirmation(run), Ok)?;
        let (typed, acknowledged) = sitting.confirmed.insert(confirmed).clone();

        // From here on a signal cancels, which retreats to a safe state. Dying would leave the action half done.
        let (mut interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        let mut refusal = doer
            .apply(
                run,
                Confirmation {
                    typed,
                    acknowledged,
                    restore,
                    signature,
                },
            )
            .await
            .err();
        loop {
            let logged = doer.follow(run).await?.unwrap_or(run.clone());
            let before = std::mem::replace(run, logged).progress;
            refusal.take().map_or(Ok(()), Err)?;
            telling::progress(run, &before)
                .into_iter()
                .for_each(|line| self.say(line));
            if run.state.is_over() {
                self.say(telling::outcome(run, &cluster));
                ensure!(
                    run.state == RunState::Succeeded,
                    "{} {}: {}",
                    self.action,
                    run.plan.target,
                    run.state
                );
                return Ok(());
            }
            tokio::select! {
                () = tokio::time::sleep(Duration::from_millis(100)) => continue,
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            };
            ensure!(
                !sitting.is_cancelled,
                "left in the middle; the dashboard shows what is done and what is left"
            );
            sitting.is_cancelled = true;
            let lead = if doer.cancel(run).await {
                "Cancelling."
            } else {
                "It could not be cancelled."
            };
            self.say(format!("{lead} A second signal leaves at once."));
        }
    }

    fn confirmation(&self, run: &Run) -> anyhow::Result<(String, Vec<String>)> {
        let (plan, mut acknowledged) = (&run.plan, self.acknowledge.clone());
        if let Some(typed) = self.confirm.clone() {
            return Ok((typed, acknowledged));
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "there is no terminal to ask on, so nothing was done; give --confirm {}",
            plan.confirm
        );
        for note in plan
            .acknowledgements
            .iter()
            .filter(|note| !self.acknowledge.contains(&note.code))
        {
            ensure!(
                ask(&format!("{} Type yes if so: ", plain(&note.text)))? == "yes",
                "not acknowledged, so nothing was done"
            );
            acknowledged.push(note.code.clone());
        }
        Ok((
            ask(&format!("Type {} to confirm: ", plain(&plan.confirm)))?,
            acknowledged,
        ))
    }

    fn say(&self, text: impl std::fmt::Display) {
        if self.json {
            paint::print_aside(text)
        } else {
            paint::print(text)
        }
    }
}

fn ask(question: &str) -> anyhow::Result<String> {
    eprint!("{question}");
    let mut answer = String::new();
    tokio::task::block_in_place(|| std::io::stdin().read_line(&mut answer))?;
    Ok(answer.trim_end_matches(['\r', '\n']).into())
}

fn read(file: &Option<PathBuf>, what: &str) -> anyhow::Result<String> {
    file.as_ref().map_or(Ok(String::new()), |path| {
        crate::small_file::read(path, what)
    })
}

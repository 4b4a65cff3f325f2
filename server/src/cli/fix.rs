//! An action from a terminal. It needs no server, and shares the audit log and its locks with one that runs.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use domain::facts::Cluster;
use domain::plans::{Run, RunState, StepRun, StepState};
use domain::survey::Survey;
use domain::{Access, Action, Tone};
use jiff::SignedDuration;
use strum::IntoEnumIterator;
use tokio::signal::unix::{SignalKind, signal};

use super::paint::{self, bold, plain, tinted};
use super::progress;
use super::source::{self, Grace};
use crate::actions::Permit;
use crate::actions::{Actions, Actor, Backend, Confirmation, Order, Refusal, RestoreSecrets, Signature};
use crate::nomad::{Connection, Identity};
use crate::store::{DataFolder, Store};
use crate::tasks::Essential;
use crate::watch::{Publisher, Watcher};

#[derive(clap::Args)]
pub struct Fix {
    #[arg(value_parser = PossibleValuesParser::new(Action::iter().filter(|it| it.target_kind().is_some()).map(<&str>::from)).try_map(|name| name.parse::<Action>()))]
    action: Action,
    /// The job or the volume; for an allocation or a node, the start of its ID; for a node, also its name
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
    /// For a restore: a file of the volume's secrets, one name=value a line
    #[arg(long, value_name = "FILE")]
    secrets_file: Option<PathBuf>,
    /// For a restore: a file of the volume's mount flags, one a line
    #[arg(long, value_name = "FILE")]
    mount_flags_file: Option<PathBuf>,
    /// Where the audit log and saved specs are [default: as for the dashboard]
    #[arg(long, env = "CSIWATCH_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    grace: Grace,
    #[command(flatten)]
    connection: Connection,
}

impl Fix {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut latest = None;
        let result = self.take_action(&mut latest).await;
        if self.json {
            let mut output = latest.map_or(serde_json::json!({}), |run| serde_json::json!(run));
            output["error"] = result.as_ref().err().map(|error| format!("{error:#}")).into();
            paint::print(output);
        }
        result.map(|()| ExitCode::SUCCESS)
    }

    /// Succeeds only when the effect was read back, or a dry run's plan is allowed.
    async fn take_action(&self, latest: &mut Option<Run>) -> anyhow::Result<()> {
        let restore = RestoreSecrets::from_lines(&read(&self.secrets_file)?, &read(&self.mount_flags_file)?)?;
        let signature =
            Signature::new(self.name.as_deref().unwrap_or_default(), self.reason.as_deref().unwrap_or_default())?;
        let nomad = self.connection.client()?;
        let folder = self.data_dir.clone().map_or_else(|| source::default_data_dir(&nomad), Ok)?;
        let store = Store::open(&folder, DataFolder::open).await.with_context(|| source::unusable(&folder))?;
        let memory = store.with(DataFolder::memory).await?;
        let watcher = Arc::new(
            Watcher::new(nomad, Publisher::new(memory, Survey::default(), self.grace.period()), Some(store.clone()))
                .beside_server(),
        );
        let actions = Actions::new(Backend::Live {
            watcher: watcher.clone(),
            store: store.clone(),
            actions: Permit::Always,
            mutes: Permit::Never,
        });
        let actor = actor(watcher.nomad.identity().await.map_err(|error| source::unreachable(&watcher.nomad, error))?);

        let order = Order {
            action: self.action,
            namespace: Some(self.namespace.clone()),
            id: self.id.clone(),
            deadline: self.deadline,
            follow: self.follow,
        };
        let run =
            progress::of_first_read(&watcher, actions.plan(order, &actor)).await.map_err(|refusal| match refusal {
                Refusal::Nomad(error) => source::unreachable(&watcher.nomad, error),
                other => other.into(),
            })?;
        let run = latest.insert(run);
        let cluster = watcher.publisher.latest().report.facts.cluster.clone();
        self.say(describe(run, &cluster));
        ensure!(run.plan.allowed, "the plan is blocked, so nothing was done");
        if self.dry_run {
            return Ok(());
        }
        let confirmation = Confirmation { restore, signature, ..self.confirmation(run)? };

        // From here on a signal cancels, which retreats to a safe state. Dying would leave the action half done.
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut essential = Essential::default();
        essential.spawn("watcher", watcher.run());
        let started = actions.apply(&run.id, confirmation, &actor).await;
        let (mut shown, mut is_cancelled) = (run.progress.clone(), false);
        loop {
            let id = run.id.clone();
            let logged = store.with(move |folder| folder.mark_interrupted().and_then(|_| folder.run(&id))).await?;
            *run = logged.unwrap_or(run.clone());
            if let Err(refusal) = started {
                return Err(refusal.into());
            }
            self.show_progress(run, &mut shown);
            if run.state.is_over() {
                return self.conclude(run, &cluster);
            }
            let signalled = tokio::select! {
                () = tokio::time::sleep(Duration::from_millis(100)) => false,
                _ = interrupt.recv() => true,
                _ = terminate.recv() => true,
                failure = essential.failure() => return Err(failure),
            };
            ensure!(
                !(signalled && is_cancelled),
                "left in the middle; the dashboard shows what is done and what is left"
            );
            if signalled && actions.cancel(run, &actor).await.is_ok() {
                is_cancelled = true;
                self.say("Cancelling. A second signal leaves at once.");
            }
        }
    }

    fn confirmation(&self, run: &Run) -> anyhow::Result<Confirmation> {
        let (plan, mut acknowledged) = (&run.plan, self.acknowledge.clone());
        if let Some(typed) = self.confirm.clone() {
            return Ok(Confirmation { typed, acknowledged, ..Confirmation::default() });
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "there is no terminal to ask on, so nothing was done; give --confirm {}",
            plan.confirm
        );
        for note in plan.acknowledgements.iter().filter(|note| !self.acknowledge.contains(&note.code)) {
            ensure!(
                ask(&format!("{} Type yes if so: ", plain(&note.text)))? == "yes",
                "not acknowledged, so nothing was done"
            );
            acknowledged.push(note.code.clone());
        }
        Ok(Confirmation {
            typed: ask(&format!("Type {} to confirm: ", plain(&plan.confirm)))?,
            acknowledged,
            ..Confirmation::default()
        })
    }

    fn show_progress(&self, run: &Run, shown: &mut Vec<StepRun>) {
        for (number, (step, (now, before))) in (1..).zip(run.plan.steps.iter().zip(run.progress.iter().zip(&*shown))) {
            if now.state != StepState::Skipped && (now.state, &now.detail) != (before.state, &before.detail) {
                let detail = now.detail.as_ref().map(|detail| format!(": {}", plain(detail))).unwrap_or_default();
                self.say(format!(
                    "[{number}/{}] {} {}{detail}",
                    run.progress.len(),
                    bold(now.state),
                    plain(&step.text)
                ));
            }
        }
        shown.clone_from(&run.progress);
    }

    fn conclude(&self, run: &Run, cluster: &Cluster) -> anyhow::Result<()> {
        self.say(format!("\n{} {}", tinted(run.state, run.state), plain(run.outcome.clone().unwrap_or_default())));
        run.next.iter().for_each(|remedy| self.say(paint::remedy(remedy, "  ", cluster)));
        if run.state != RunState::Succeeded {
            bail!("{} {}: {}", self.action, run.plan.target, run.state);
        }
        Ok(())
    }

    fn say(&self, text: impl std::fmt::Display) {
        if self.json { paint::print_aside(text) } else { paint::print(text) }
    }
}

fn describe(run: &Run, cluster: &Cluster) -> String {
    let plan = &run.plan;
    let region = run.region.as_ref().map(|region| format!(" in region {}", plain(region))).unwrap_or_default();
    let mut lines = vec![bold(format!("{} {} {}{region}", plan.action.verb(), plan.target.kind, plain(&plan.target)))];
    lines.extend(plan.summary.iter().map(plain));
    lines.extend(plan.affected.iter().map(|line| format!("  - {}", plain(line))));
    lines.extend(plan.blockers.iter().map(|it| {
        format!("{} {}\n{}", tinted(Tone::Bad, "Blocked:"), plain(&it.text), paint::remedy(&it.lift, "  ", cluster))
    }));
    lines.extend(plan.warnings.iter().map(|it| format!("{} {}", tinted(Tone::Warning, "Warning:"), plain(&it.text))));
    lines.extend(
        plan.acknowledgements
            .iter()
            .map(|it| format!("{} {}", bold(format!("Needs --acknowledge {}:", it.code)), plain(&it.text))),
    );
    for (number, step) in (1..).zip(&plan.steps) {
        lines.push(format!("{number}. {}", plain(&step.text)));
        lines.extend(step.command.iter().map(|command| format!("     $ {}", plain(command))));
    }
    lines.join("\n") + "\n"
}

fn ask(question: &str) -> anyhow::Result<String> {
    eprint!("{question}");
    let mut answer = String::new();
    tokio::task::block_in_place(|| std::io::stdin().read_line(&mut answer))?;
    Ok(answer.trim_end_matches(['\r', '\n']).into())
}

fn read(file: &Option<PathBuf>) -> anyhow::Result<String> {
    file.as_ref().map_or(Ok(String::new()), |path| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    })
}

fn actor(identity: Identity) -> Actor {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let (token, accessor) = match identity {
        Identity::Token { name, accessor, .. } => {
            (format!(", with token {name:?} (accessor {accessor})"), Some(accessor))
        }
        _ => Default::default(),
    };
    let name = format!("{} in a terminal{token}", user.unwrap_or("an unnamed user".into()));
    // It reads and writes with the one token, so it sees nothing that the token could not.
    Actor { name, accessor, nomad: None, access: Access::Everything }
}

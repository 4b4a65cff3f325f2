//! One step that an operator can take: advice, a command to run, or an action that csiwatch carries out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::action::Action;
use crate::names::{Kind, Ref};
use crate::text::{Sentence, shell};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    #[serde(flatten)]
    pub text: Sentence,
    pub action: Option<Action>,
    /// The action's options, named as in a request for a plan.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// What the action or the command is about. Only those who may read it see the step.
    pub target: Option<Ref>,
    pub command: Option<String>,
    /// Lines to put into a file.
    #[serde(default)]
    pub snippet: Option<String>,
    /// The step is to read the log of the target, which is a plugin's allocation.
    #[serde(default)]
    pub opens_log: bool,
}

impl Remedy {
    pub fn advice(text: impl Into<Sentence>) -> Self {
        Self {
            text: text.into(),
            action: None,
            options: BTreeMap::new(),
            target: None,
            command: None,
            snippet: None,
            opens_log: false,
        }
    }

    pub fn action(text: impl Into<Sentence>, action: Action, target: &Ref) -> Self {
        Self {
            action: Some(action),
            target: Some(target.clone()),
            ..Self::advice(text)
        }
    }

    pub(crate) fn command(text: impl Into<Sentence>, command: String) -> Self {
        Self {
            command: Some(command),
            ..Self::advice(text)
        }
    }

    /// A step with the command `nomad WORDS ID`.
    pub(crate) fn nomad(text: impl Into<Sentence>, words: &str, target: &Ref) -> Self {
        Self::command(text, shell::nomad(words, target)).with_target(target)
    }

    /// A step with the command `nomad WORDS FILE`, for the file of a job or a volume. The command names the namespace,
    /// because such a file often does not.
    pub(crate) fn nomad_on_file(text: impl Into<Sentence>, words: &str, target: &Ref) -> Self {
        let file = match target.kind {
            Kind::Job => "JOB_FILE",
            _ => "VOLUME_FILE",
        };
        let namespace = &target.key().namespace;
        let command = format!(
            "nomad {words} -namespace {} {file}",
            shell::quote(namespace)
        );
        Self::command(text, command).with_target(target)
    }

    /// A step with the command `nomad job revert JOB VERSION`.
    pub(crate) fn revert(text: impl Into<Sentence>, job: &Ref, version: u64) -> Self {
        Self::nomad(text, "job revert", job).with_argument(&version.to_string())
    }

    /// The step for a failure that Nomad never retries. Stopping the job and running it unchanged would place nothing.
    pub(crate) fn run_changed(when: &str, job: &Ref) -> Self {
        let text = say!(
            "{}, submit {} with a change to a task, such as a new env value. Nomad retries it in no other way.",
            when,
            job
        );
        Self::nomad_on_file(text, "job run", job)
    }

    /// A stop makes a new version of a job, so going back to the one before it starts the job as it was.
    pub(crate) fn start_again(when: &str, job: &Ref, version_before_stop: u64) -> Self {
        Self::revert(
            say!("{}, start {} again as it was.", when, job),
            job,
            version_before_stop,
        )
    }

    pub(crate) fn confirm_no_lost_writers(plugin: &Ref) -> Self {
        let text = say!(
            "Check that no host which Nomad has lost still uses a disk of {}, and say so.",
            plugin
        );
        Self::action(text, Action::ConfirmNoLostWriters, plugin)
    }

    /// Offers an action that does the same as the command, with csiwatch's guards.
    pub(crate) fn or_action(self, action: Action) -> Self {
        Self {
            action: Some(action),
            ..self
        }
    }

    pub(super) fn with_target(mut self, target: &Ref) -> Self {
        self.target = Some(target.clone());
        self
    }

    pub(crate) fn with_options(mut self, options: BTreeMap<String, String>) -> Self {
        self.options = options;
        self
    }

    pub(crate) fn with_snippet(mut self, lines: impl Into<String>) -> Self {
        self.snippet = Some(lines.into());
        self
    }

    /// Appends an argument to the command, quoted for a shell.
    pub(super) fn with_argument(mut self, argument: &str) -> Self {
        if let Some(command) = &mut self.command {
            command.push(' ');
            command.push_str(&shell::quote(argument));
        }
        self
    }
}

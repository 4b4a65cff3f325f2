use super::evidence::unhealthy;
use crate::action::Action;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::facts::{Allocation, JobStatus, Role};
use crate::health::Health;
use crate::names::Ref;
use crate::state::{
    ClaimReport, Disk, DiskUser, Instance, InstanceState, JobReport, OnHost, PluginReport,
    VolumeReport, WaitingWriter,
};
use crate::text::shell;

const MOST_REPLACEMENTS: usize = 3;

impl Context<'_> {
    /// How to get a plugin's instances running again, on one node or on all.
    pub fn revive(&self, plugin: &PluginReport, role: Role, on: Option<&Ref>) -> Vec<Remedy> {
        let unwell: Vec<_> = match on {
            Some(node) => plugin
                .role(role)
                .on(node)
                .filter(|it| it.health < Health::Healthy)
                .collect(),
            None => unhealthy(plugin, role).collect(),
        };
        let unwell = || unwell.iter().copied();
        let declares = |job: &&Ref| {
            let groups = self
                .index
                .facts
                .jobs
                .get(&job.key())
                .map(|job| job.groups())
                .unwrap_or_default();
            groups
                .iter()
                .flat_map(|group| &group.plugins)
                .any(|task| plugin.this == task.plugin && task.serves.covers(role))
        };
        // The log of one that ended because its job was stopped explains nothing.
        let was_stopped = |it: &Allocation| {
            it.has_ended()
                && self
                    .index
                    .facts
                    .jobs
                    .get(&it.job)
                    .is_some_and(|job| job.stopped)
        };
        let setting = unwell().find_map(|it| self.setting_to_change(it));
        let ran = unwell()
            .filter_map(|it| self.attempt_with_a_log(it))
            .find(|it| !was_stopped(it))
            .map(Allocation::to_ref);
        let logs = ran
            .iter()
            .flat_map(|alloc| self.read_log(say!("Read the log of {}.", alloc), alloc));
        // An evaluation does nothing for an allocation that runs.
        let is_sick = |it: &&Instance| {
            matches!(
                it.state,
                InstanceState::Unhealthy | InstanceState::Unregistered
            )
        };
        let replacements = unwell()
            .filter(is_sick)
            .take(MOST_REPLACEMENTS)
            .filter_map(|it| {
                let text = say!(
                    "Replace the instance on {}, which is {}.",
                    it.node(),
                    it.state.to_string()
                );
                Some(Remedy::action(
                    text,
                    Action::ReplaceAllocation,
                    it.allocation.as_ref()?,
                ))
            });
        let all_run = unwell().next().is_some()
            && unwell().all(|it| is_sick(&it) || it.state == InstanceState::Unreachable);
        let jobs: Vec<_> = plugin.jobs.iter().filter(declares).collect();
        let unplaced = |job: &JobReport| job.running < job.wanted || job.wanted == 0;
        let lacks_an_allocation = unwell().next().is_some()
            || self
                .state
                .jobs
                .pick(jobs.iter().copied())
                .into_iter()
                .any(unplaced);
        let restarts = jobs
            .iter()
            .filter(|_| lacks_an_allocation && !all_run)
            .flat_map(|job| self.restart(job));
        let resubmit = jobs.is_empty().then(|| {
            if self.index.is_from_archive() {
                return Remedy::nomad(
                    "The archive does not show its job. Look for it.",
                    "plugin status -verbose",
                    &plugin.this,
                );
            }
            if let Some(revert) = self.undo_change_of_role(plugin, role) {
                return revert;
            }
            let text = say!(
                "No job runs a {} instance of {}. Submit that job again.",
                role.to_string(),
                &plugin.this
            );
            Remedy::command(
                text,
                "nomad job run -namespace ITS_NAMESPACE PLUGIN_JOB_FILE".into(),
            )
        });
        let is_unreported = |alloc: &Ref| {
            self.index
                .allocation(alloc)
                .is_some_and(|it| it.events.is_empty())
        };
        let ignored = unwell().find(|it| {
            it.state == InstanceState::Starting && it.allocation.as_ref().is_some_and(is_unreported)
        });
        let client_log = ignored.map(|it| {
            let text = say!(
                "The Nomad client on {} has not picked its instance up. Read its log there.",
                it.node()
            );
            Remedy::command(text, "journalctl -u nomad -n 100".into())
        });
        let cut_off = unwell()
            .find(|it| it.state == InstanceState::Unreachable)
            .map(|it| bring_back(it.node()));
        let misplaced = self.unblock(plugin, role);
        misplaced
            .into_iter()
            .chain(cut_off)
            .chain(setting)
            .chain(logs)
            .chain(client_log)
            .chain(replacements)
            .chain(restarts)
            .chain(resubmit)
            .collect()
    }

    /// For instances that run and are healthy, where Nomad makes no use of them.
    fn unblock(&self, plugin: &PluginReport, role: Role) -> Option<Remedy> {
        let report = plugin.role(role);
        if let Some(unused) = report
            .is_out_of_use
            .then(|| report.serving().next())
            .flatten()
        {
            return Some(Remedy::action(
                say!("Make {} eligible, or move the controller.", unused.node()),
                Action::EnableNode,
                unused.node(),
            ));
        }
        let job = report.crowded().next()?.job.as_ref()?;
        let text = say!(
            "Add this to {}, and submit it again. With too few nodes for that, lower its count.",
            job
        );
        Some(Remedy {
            snippet: Some("constraint {\n  distinct_hosts = true\n}".into()),
            ..Remedy::advice(text)
        })
    }

    fn restart(&self, job: &Ref) -> Vec<Remedy> {
        let facts = self.index.facts.jobs.get(&job.key());
        let idle = facts.filter(|it| {
            !self.index.is_from_archive() && it.groups().iter().all(|group| group.count == 0)
        });
        if facts.is_some_and(|job| job.stopped) {
            vec![Remedy::with_file(
                say!("{} is stopped. Run it again from its job file.", job),
                "job run",
                job,
            )]
        } else if let Some(group) = idle.and_then(|it| it.groups().first()) {
            let scale = Remedy::nomad(
                say!("{} is scaled to 0. Scale it up.", job),
                "job scale",
                job,
            );
            vec![Remedy {
                command: scale
                    .command
                    .clone()
                    .map(|it| format!("{it} {} 1", shell::quote(&group.name))),
                ..scale
            }]
        } else {
            self.state
                .jobs
                .get(job)
                .map(|job| {
                    self.try_again(job, "Once the cause is fixed, on the host or in the job")
                })
                .unwrap_or_default()
        }
    }

    /// What makes Nomad place what the job lacks. That depends on its kind.
    pub fn try_again(&self, job: &JobReport, when: &str) -> Vec<Remedy> {
        let facts = self.index.facts.jobs.get(&job.this.key());
        let finished_run = facts.filter(|it| it.parent.is_some() && !it.wants_to_run());
        match finished_run.map(|run| Ref::job(&run.family())) {
            Some(parent) if job.this.id.contains("/periodic-") => {
                vec![Remedy::nomad(
                    say!("{}, start a new run of {}.", when, &parent),
                    "job periodic force",
                    &parent,
                )]
            }
            Some(parent) => vec![Remedy::advice(say!(
                "{}, dispatch {} again.",
                when,
                &parent
            ))],
            None if job.given_up > 0 => vec![Remedy::run_changed(when, &job.this)],
            None => {
                let text = say!("{}, have Nomad place {} again.", when, &job.this);
                let remedy = Remedy::nomad(text, "job eval -force-reschedule", &job.this);
                // Nomad routes a call about an ID with a slash by guesswork, so csiwatch makes none.
                vec![if facts.is_some_and(|it| it.parent.is_some()) {
                    remedy
                } else {
                    remedy.or_by(Action::EvaluateJob)
                }]
            }
        }
    }

    /// Stops the jobs to which Nomad would give a disk that a writer in doubt may still have.
    pub fn hold_back(&self, disk: &Disk) -> Vec<Remedy> {
        // A controller takes the disk from the lost node before Nomad hands it on.
        let will_be_detached = self.index.facts.detaches(&disk.name.plugin) == Some(true);
        let is_exposed =
            |doubt: &DiskUser| !(doubt.is_wanted || will_be_detached && doubt.claim.is_some());
        let Some(doubt) = disk.doubts().find(|it| disk.one_writer && is_exposed(it)) else {
            return Vec::new();
        };
        let is_short = |job: &Ref| {
            self.state
                .jobs
                .get(job)
                .is_some_and(|job| job.running < job.wanted)
        };
        let stop = |waiting: &WaitingWriter| {
            let text = say!(
                "Stop {} before Nomad hands {} on, since {} may still be writing to it.",
                &waiting.job,
                &waiting.volume,
                doubt.describe()
            );
            Remedy::action(text, Action::StopJob, &waiting.job)
        };
        disk.waiting
            .iter()
            .filter(|waiting| is_short(&waiting.job))
            .map(stop)
            .collect()
    }

    /// How to undo [`Self::hold_back`].
    pub fn start_again(&self, disk: &Disk) -> Vec<Remedy> {
        let jobs = self
            .state
            .jobs
            .pick(disk.doubts().flat_map(|doubt| &doubt.job));
        let stopped = jobs
            .into_iter()
            .filter(|job| job.status == JobStatus::Stopped && !job.job_kind.is_batch());
        let start = |job: &JobReport| {
            Some(Remedy::start_again(
                "After that",
                &job.this,
                job.version?.checked_sub(1)?,
            ))
        };
        stopped
            .filter(|_| disk.one_writer)
            .filter_map(start)
            .collect()
    }

    /// How to get rid of dead claims, safest first.
    pub fn release(&self, volume: &VolumeReport, claims: &[&ClaimReport]) -> Vec<Remedy> {
        let is_cut_off = |claim: &&ClaimReport| {
            claim
                .node
                .as_ref()
                .is_some_and(|node| !self.index.node_is_ready(node))
        };
        let mut remedies = if claims.iter().any(is_cut_off) {
            self.hold_back(&volume.disk)
        } else {
            Vec::new()
        };
        if let Some(plugin) = self.plugin_of(volume) {
            if plugin.controllers.is_down() {
                remedies.extend(self.revive(plugin, Role::Controller, None));
            }
            let mut ready = claims
                .iter()
                .filter_map(|claim| claim.node.as_ref())
                .filter(|node| self.index.node_is_ready(*node));
            if let Some(node) = ready.find(|node| !plugin.nodes.serves(node)) {
                remedies.push(Remedy::advice(say!(
                    "Get the node plugin of {} running on {}: only it can unmount.",
                    &plugin.this,
                    node
                )));
                remedies.extend(self.revive(plugin, Role::Node, Some(node)));
            }
        }
        let unsure = claims.iter().filter(|claim| claim.may_be_writing);
        remedies.extend(
            unsure.flat_map(|claim| match (&claim.node, &claim.on_host) {
                (Some(node), OnHost::InUse(process)) => {
                    by_hand::clear(self.state, node, &volume.this, Some(process))
                }
                (Some(node), OnHost::Mounted | OnHost::KeptIdle)
                    if !self.index.node_is_ready(node) =>
                {
                    by_hand::clear(self.state, node, &volume.this, None)
                }
                _ => vec![make_sure_it_stopped(volume, claim)],
            }),
        );
        if volume.release_failing_since.is_none() {
            remedies.push(Remedy::action(
                "Have Nomad unmount and detach it, and place the waiting jobs.",
                Action::DetachVolume,
                &volume.this,
            ));
        }
        let last_resort = "As a last resort, drop the claims without detaching the disk, then restore the volume.";
        remedies.push(Remedy::action(
            last_resort,
            Action::ForceDeregisterVolume,
            &volume.this,
        ));
        remedies
    }
}

pub fn bring_back(node: &Ref) -> Remedy {
    Remedy::nomad(
        say!(
            "Bring {} back: look at its host, its network and its Nomad agent.",
            node
        ),
        "node status",
        node,
    )
}

fn make_sure_it_stopped(volume: &VolumeReport, claim: &ClaimReport) -> Remedy {
    let text = say!(
        "Make sure that {} has stopped: its host is off, or its task is gone.",
        claim.holder()
    );
    let find_host = say!(
        " To find the host, ask your storage provider where disk {} is attached.",
        &volume.spec().external_id
    );
    Remedy::advice(if claim.node.is_some() {
        text
    } else {
        text.then(find_host)
    })
}

//! Evidence, causes and remedies that several rules give.

use jiff::Timestamp;

use super::Context;
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::plans::Action;
use crate::report::{ClaimReport, ClaimState, Instance, InstanceState, PluginReport, VolumeReport};
use crate::{Health, Ref, count};

pub fn instance_evidence(instance: &Instance) -> Evidence {
    let verb = if matches!(instance.state, InstanceState::Failed | InstanceState::Exited) { "has" } else { "is" };
    let text = match &instance.allocation {
        Some(allocation) => {
            say!("Allocation {} on {} {} {}.", allocation, instance.node(), verb, instance.state.to_string())
        }
        None => say!("{} should run an instance, and Nomad has no allocation there.", instance.node()),
    };
    Evidence::new(text).at(instance.since).quoting(instance.message.as_ref())
}

pub fn claim_evidence(claim: &ClaimReport) -> Evidence {
    Evidence::new(say!(
        "The {} claim is held by {}, which {}.",
        claim.mode.to_string(),
        claim.holder(),
        claim.condition()
    ))
    .at(claim.since)
}

pub fn unhealthy(plugin: &PluginReport, role: Role) -> impl Iterator<Item = &Instance> {
    plugin.role(role).instances.iter().filter(|instance| instance.health < Health::Healthy)
}

impl Context<'_> {
    /// How to get a plugin's instances running again.
    pub fn revive(&self, plugin: &PluginReport, role: Role) -> Vec<Remedy> {
        let declares = |job: &&Ref| {
            let groups = self.index.facts.jobs.get(&job.key()).map(|job| job.groups()).unwrap_or_default();
            groups
                .iter()
                .flat_map(|group| &group.plugins)
                .any(|task| task.plugin == plugin.this.id && task.serves.covers(role))
        };
        let crashed = unhealthy(plugin, role).filter(|it| it.message.is_some()).find_map(|it| it.allocation.as_ref());
        let logs = crashed.map(|alloc| Remedy::nomad(say!("Read the log of {}.", alloc), "alloc logs -stderr", alloc));
        let restarts: Vec<_> = plugin.jobs.iter().filter(declares).map(|job| self.restart(job)).collect();
        let resubmit = restarts.is_empty().then(|| {
            if self.index.facts.is_from_archive() {
                return Remedy::nomad(
                    "The archive does not show its job. Look for it.",
                    "plugin status -verbose",
                    &plugin.this,
                );
            }
            let text = say!("No job runs a {} instance of {}. Submit that job again.", role.to_string(), &plugin.this);
            Remedy::command(text, "nomad job run PLUGIN_JOB_FILE".into())
        });
        logs.into_iter().chain(restarts).chain(resubmit).collect()
    }

    fn restart(&self, job: &Ref) -> Remedy {
        match self.index.facts.jobs.get(&job.key()).filter(|job| job.stopped) {
            Some(_) => Remedy::command(
                say!("{} is stopped. Run it again from its job file.", job),
                "nomad job run PLUGIN_JOB_FILE".into(),
            ),
            None => Remedy::nomad(
                say!("Once the cause is fixed, have Nomad place {} again.", job),
                "job eval -force-reschedule",
                job,
            ),
        }
    }

    /// The finding that says why a node has no healthy instance of a plugin.
    pub fn why_unserved(&self, plugin: &PluginReport, node: &Ref) -> Option<&Finding> {
        if plugin.nodes.serves(node) || !self.index.node_is_ready(&node.id) {
            return None;
        }
        self.earlier(&[Code::DrainUnsafe], node)
            .or(self.earlier(&[Code::NodePluginDown, Code::PluginNeverHealthy], &plugin.this))
    }

    /// The finding that says why a plugin is down.
    pub fn why_down(&self, plugin: &PluginReport) -> Option<&Finding> {
        let controller = self.earlier(&[Code::ControllerDown], &plugin.this).filter(|_| plugin.controllers.is_down());
        controller.or(self.earlier(&[Code::NodePluginDown], &plugin.this).filter(|_| plugin.nodes.is_down()))
    }

    /// The finding that says why a claim is still there.
    pub fn why_held(&self, volume: &VolumeReport, claim: &ClaimReport) -> Option<&Finding> {
        match claim.state {
            ClaimState::Orphaned => self.earlier(&[Code::ClaimOrphaned], &volume.this),
            ClaimState::Stale => self.earlier(&[Code::ClaimStale], &volume.this),
            ClaimState::Unreachable => self.earlier(&[Code::ClaimUnreachable], &volume.this),
            ClaimState::Stuck => self.earlier(&[Code::AllocStuckStopping], &claim.allocation),
            ClaimState::Releasing | ClaimState::Live => None,
        }
    }

    /// One finding for each volume that has dead claims in this state.
    pub fn dead_claims(&self, code: Code, state: ClaimState) -> Vec<Finding> {
        let findings = self.report.volumes.iter().filter_map(|volume| {
            let claims: Vec<_> = volume.claims.iter().filter(|claim| claim.state == state).collect();
            let since = claims.iter().map(|claim| claim.since).min()?;
            Some(self.dead_claim_finding(code, volume, &claims, since))
        });
        findings.collect()
    }

    fn dead_claim_finding(
        &self,
        code: Code,
        volume: &VolumeReport,
        claims: &[&ClaimReport],
        since: Timestamp,
    ) -> Finding {
        let bars = claims.iter().any(|claim| volume.is_barred_by(claim));
        let held = match claims {
            [claim] => say!("Volume {}", volume.still_claimed_by(claim)),
            _ => say!("Volume {} has {} whose holders no longer run.", &volume.this, count(claims.len(), "claim")),
        };
        let summary = held.then(if bars {
            " Nothing else can write to it."
        } else {
            " That bars no writer, but it cannot be deregistered."
        });
        let plugin = self.plugin_of(volume);
        let nodes = || claims.iter().filter_map(|claim| claim.node.as_ref());
        let cause = self
            .earlier(&[Code::ReleaseFailing], &volume.this)
            .or(plugin.filter(|plugin| plugin.controllers.is_down()).and_then(|plugin| self.why_down(plugin)))
            .or(plugin.and_then(|plugin| nodes().find_map(|node| self.why_unserved(plugin, node))))
            .or(self.earlier(&[Code::UnmountFailed], &volume.this));
        let hanging = claims.iter().filter_map(|claim| self.hanging_unmount(volume, claim));
        let (hang_evidence, hang_remedies): (Vec<_>, Vec<_>) = hanging.unzip();
        let finding = Finding::new(code, Severity::critical_if(bars), &volume.this, since, summary)
            .because(cause)
            .evidence(claims.iter().map(|claim| claim_evidence(claim)).chain(hang_evidence))
            .remedies(hang_remedies)
            .remedies(self.release(volume, claims));
        Finding { claims: claims.len(), ..finding }
    }

    /// A client unmounts as soon as its allocation ends. When it has reported nothing, its plugin has not answered.
    fn hanging_unmount(&self, volume: &VolumeReport, claim: &ClaimReport) -> Option<(Evidence, Remedy)> {
        let node = self.report.nodes.get(claim.node.as_ref()?)?;
        let last = node.events.iter().rfind(|event| event.volume.as_deref() == Some(&volume.this.id))?;
        let instance = self.plugin_of(volume)?.nodes.on(&node.this).find(|it| it.is_serving())?.allocation.as_ref()?;
        (claim.holder_status.has_exited() && !last.is_unmount_of(&volume.this.id)).then(|| {
            let text = say!(
                "The node plugin of {} on {} has not answered the unmount, and seems to hang.",
                &volume.plugin,
                &node.this
            );
            let restart = Remedy::nomad(say!("Restart the node plugin on {}.", &node.this), "alloc restart", instance);
            (Evidence::new(text), restart)
        })
    }

    /// How to get rid of dead claims, safest first.
    pub fn release(&self, volume: &VolumeReport, claims: &[&ClaimReport]) -> Vec<Remedy> {
        let mut remedies = Vec::new();
        if let Some(plugin) = self.plugin_of(volume) {
            if plugin.controllers.is_down() {
                remedies.extend(self.revive(plugin, Role::Controller));
            }
            let mut ready =
                claims.iter().filter_map(|claim| claim.node.as_ref()).filter(|node| self.index.node_is_ready(&node.id));
            if let Some(node) = ready.find(|node| !plugin.nodes.serves(node)) {
                remedies.push(Remedy::advice(say!(
                    "Restore the node plugin of {} on {}: only it can unmount.",
                    &plugin.this,
                    node
                )));
                remedies.extend(self.revive(plugin, Role::Node));
            }
        }
        let unsure = claims.iter().filter(|claim| claim.may_be_writing);
        remedies.extend(unsure.map(|claim| {
            Remedy::advice(say!("Make sure that {} has stopped: its host is off, or its task is gone.", claim.holder()))
        }));
        if volume.release_failing_since.is_none() {
            remedies.push(Remedy::action(
                "Have Nomad unmount and detach it, and place the waiting jobs.",
                Action::DetachVolume,
                &volume.this,
            ));
        }
        let last_resort = "As a last resort, drop the claims without detaching the disk, then restore the volume.";
        remedies.push(Remedy::action(last_resort, Action::ForceDeregisterVolume, &volume.this));
        remedies
    }
}

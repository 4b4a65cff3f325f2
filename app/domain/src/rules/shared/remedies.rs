use super::unhealthy;
use crate::Ref;
use crate::action::Action;
use crate::facts::Role;
use crate::finding::Remedy;
use crate::report::{ClaimReport, InstanceState, PluginReport, VolumeReport};
use crate::rules::Context;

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
        let is_unreported = |alloc: &Ref| self.index.allocation(&alloc.id).is_some_and(|it| it.events.is_empty());
        let ignored = unhealthy(plugin, role)
            .find(|it| it.state == InstanceState::Starting && it.allocation.as_ref().is_some_and(is_unreported));
        let client_log = ignored.map(|it| {
            let text = say!("The Nomad client on {} has not picked its instance up. Read its log there.", it.node());
            Remedy::command(text, "journalctl -u nomad -n 100".into())
        });
        logs.into_iter().chain(client_log).chain(restarts).chain(resubmit).collect()
    }

    fn restart(&self, job: &Ref) -> Remedy {
        match self.index.facts.jobs.get(&job.key()).filter(|job| job.stopped) {
            Some(_) => Remedy::command(
                say!("{} is stopped. Run it again from its job file.", job),
                "nomad job run PLUGIN_JOB_FILE".into(),
            ),
            None => Remedy::nomad(
                say!("Once it can start, have Nomad place {} again.", job),
                "job eval -force-reschedule",
                job,
            ),
        }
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
                    "Get the node plugin of {} running on {}: only it can unmount.",
                    &plugin.this,
                    node
                )));
                remedies.extend(self.revive(plugin, Role::Node));
            }
        }
        let unsure = claims.iter().filter(|claim| claim.may_be_writing);
        remedies.extend(unsure.map(|claim| make_sure_it_stopped(volume, claim)));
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

fn make_sure_it_stopped(volume: &VolumeReport, claim: &ClaimReport) -> Remedy {
    let text = say!("Make sure that {} has stopped: its host is off, or its task is gone.", claim.holder());
    let find_host =
        say!(" To find the host, ask your storage provider where disk {} is attached.", &volume.spec().external_id);
    Remedy::advice(if claim.node.is_some() { text } else { text.then(find_host) })
}

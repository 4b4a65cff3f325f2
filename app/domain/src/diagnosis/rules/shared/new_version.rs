//! Trouble that began with a new version of a job.

use jiff::{SignedDuration, Timestamp};

use crate::code::Code;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Finding, Remedy};
use crate::facts::{Allocation, ClientStatus};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::text::Sentence;

/// A version that worked for this long is not to blame for what came later.
const PROVEN: SignedDuration = SignedDuration::from_mins(10);

impl Context<'_> {
    pub fn blame_new_version(&self, mut finding: Finding) -> Finding {
        use Code::*;
        let follows_from_a_spec = matches!(
            finding.code,
            PluginNeverHealthy
                | ControllerDown
                | NodePluginDown
                | VolumeMissing
                | MountFailed
                | JobDown
        );
        let has_a_revert = finding
            .remedies
            .iter()
            .flat_map(|it| &it.command)
            .any(|it| it.starts_with("nomad job revert"));
        if !follows_from_a_spec || finding.caused_by.is_some() || has_a_revert {
            return finding;
        }
        let jobs = finding.touches().filter_map(|it| match it.kind {
            Kind::Job => Some(it),
            _ => self.state.allocations.get(it).map(|alloc| &alloc.job),
        });
        let blamed = Ref::by_name(jobs)
            .into_iter()
            .find_map(|job| Some((job.clone(), self.versions(job)?)));
        let Some((job, (good, bad))) = blamed else {
            return finding;
        };
        let revert = Remedy::revert(
            say!(
                "Go back to version {} of {}, which worked.",
                good.to_string(),
                &job
            ),
            &job,
            good,
        );
        let after_reading = finding
            .remedies
            .iter()
            .position(|it| it.action.is_some())
            .unwrap_or(finding.remedies.len());
        let (reading, acting) = finding.remedies.split_at(after_reading);
        finding.remedies = [reading, &[revert], acting].concat().into();
        finding.summary = say!(
            "{} It began with version {} of {}.",
            Sentence::clone(&finding.summary),
            bad.to_string(),
            &job
        )
        .into();
        finding.related([&job])
    }

    /// The version that worked until the current one was submitted, and the current one, which has not worked.
    fn versions(&self, job: &Ref) -> Option<(u64, u64)> {
        let facts = self
            .index
            .facts
            .jobs
            .get(&job.key())
            .filter(|job| job.wants_to_run())?;
        let (current, submitted_at) = (facts.spec.as_ref()?.version, facts.submitted_at?);
        let own = self
            .index
            .allocations_of(&facts.key)
            .iter()
            .filter(|alloc| self.index.job_of(alloc).is_some());
        let (new, old): (Vec<&Allocation>, Vec<_>) =
            own.partition(|alloc| alloc.job_version == current);
        let is_well = |alloc: &Allocation| {
            self.state
                .find(&alloc.to_ref())
                .is_some_and(|(_, health)| health == Health::Healthy)
        };
        let has_worked = |alloc: &&Allocation| {
            is_well(alloc)
                || came_up(alloc)
                    .is_some_and(|at| self.index.changed_at(alloc).duration_since(at) >= PROVEN)
        };
        let worked_until_then = |alloc: &&Allocation| {
            let was_stopped_for_it =
                alloc.client == ClientStatus::Complete && alloc.modified_at >= submitted_at;
            is_well(alloc)
                || was_stopped_for_it
                    && came_up(alloc).is_some()
                    && alloc
                        .last_event("Plugin became unhealthy")
                        .is_none_or(|it| it.at >= submitted_at)
        };
        let good = old
            .into_iter()
            .filter(worked_until_then)
            .map(|alloc| alloc.job_version)
            .max()?;
        (!new.iter().any(has_worked)).then_some((good, current))
    }
}

fn came_up(alloc: &Allocation) -> Option<Timestamp> {
    match alloc.plugins() {
        [] => alloc.started_at(),
        _ => alloc
            .last_event("Plugin became healthy")
            .map(|event| event.at),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_version_is_blamed_when_the_one_before_worked_until_it_came() {
        let mut updated = Scene::with_controller();
        updated
            .event("a3", "Plugin became healthy", 8_000)
            .end("a3", 990)
            .submit("controller", 1_000)
            .replace("a3", "n1");
        updated.spec("controller").version = 2;
        updated.alloc("a4").job_version = 2;
        let crash = |s: &mut Scene| _ = s.event("a4", "Terminated", 99).fail("a4", 99);
        cases!(s = updated, s.with(crash).findings(Code::ControllerDown);
            "it never came up": ()
                => "critical disk | It began with version 2 of controller. \
                    | [nomad job revert -namespace default controller 0], Once the cause is fixed",
            "it worked briefly": s.event("a4", "Plugin became healthy", 698) => "critical disk | job revert",
            "it worked for long": s.event("a4", "Plugin became healthy", 699) => "critical disk | !version",
            "another of it works": s.scale("controller", 2).and("controller", "n0").alloc("a5").job_version = 2
                => "warning disk | !version",
            "the old one still works": s.collect("a3").scale("controller", 2).and("controller", "n0") => "warning disk | job revert",
            "the old one had failed": s.fail("a3", 990) => "critical disk | !version",
            "it was sick": s.event("a3", "Plugin became unhealthy", 1_001) => "critical disk | !version",
            "it never came up either": s.alloc("a3").events.clear() => "critical disk | !version",
            "it had been stopped": s.end("a3", 1_001) => "critical disk | !version",
            "it was a purged namesake's": s.job("controller").create_index = 4 => "critical disk | !version",
        );
        let mut renamed = Scene::usual();
        renamed.exit("a2", 99).submit("db", 99).group("db").volumes[0].source = "typo".into();
        cases!(s = renamed, s.findings(Code::VolumeMissing);
            "a consumer": s.spec("db").version = 1 => "critical db | began with version 1 of db",
            "no update": () => "critical db | !version",
        );
    }
}

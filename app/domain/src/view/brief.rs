//! A problem at a glance: its title in plain words, and its chain from plugin to job.

use super::seen::View;
use crate::action::Action;
use crate::alerts::{Incident, OwnTopic, Topic};
use crate::code::Code;
use crate::diagnosis::Finding;
use crate::diagnosis::causes::{self, Cause};
use crate::facts::NodeStatus;
use crate::health::Health;
use crate::names::{Kind, Natural, Ref};
use crate::state::PluginReport;
use crate::table::HashSet;
use crate::text::{Sentence, count};

/// Past these, the effects' own subjects say enough.
const MOST_FINDINGS_IN_FULL: usize = 50;

/// The objects of one kind that a problem touches.
#[derive(Debug)]
pub struct ChainLink {
    /// The worst of them.
    pub object: Ref,
    pub others: usize,
    pub state: String,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Broken,
    /// It is unwell for the broken one.
    Hurt,
    Sound,
}

fn template(code: Code) -> &'static str {
    use Code::*;
    match code {
        TwoWritersPossible => "{} may have two writers",
        MountedTwice => "{} is mounted on two nodes",
        StagingPathShared => "{} can get the data of its namesake",
        NodeDown => "Node {} is down or cut off",
        DrainUnsafe => "The drain of {} strands its volumes",
        JobGhost => "{} was stopped, and Nomad still means to run it",
        PluginNeverHealthy => "Plugin {} has never come up",
        PluginGhost => "Nomad lists plugin {}, and nothing runs it",
        ControllerDown => "Plugin {} is short of controllers",
        NodePluginDown => "Plugin {} is short of node instances",
        ConsumerWithoutPlugin => "{} runs without its plugin",
        AllocStuckStopping => "{} will not stop",
        PluginCountDrift => "Nomad miscounts {}",
        VolumeWithoutPlugin => "{} has no working plugin",
        UnmountFailed => "{} failed to unmount",
        ReleaseFailing => "Nomad fails to release {}",
        ClaimOrphaned => "{} is held by an allocation that is gone",
        ClaimStale => "{} is held by a dead claim",
        ClaimUnreachable => "{} is held by a node that is out of reach",
        ClaimMissing => "{} runs without its claim",
        WriterInDoubt => "{} may still have its former writer",
        WritersForgotten => "csiwatch may have forgotten writers of {}",
        VolumeAbnormal => "The provider reports trouble with {}",
        MountBroken => "The mount of {} is broken",
        MountMissing => "{} is not mounted where it is used",
        MountLeftover => "{} has a mount that was left behind",
        VolumeFilling => "{} is filling up",
        VolumeSlow => "{} has turned slow",
        FsckNeeded => "The file system of {} needs a check",
        NodeIdShared => "More than one host reports as {}",
        ProbeSilent => "The probe on {} is silent",
        VolumeDuplicate => "{} is the same disk as another volume",
        VolumeMissing => "{} asks for a volume that does not exist",
        SingleWriterConflict => "{} wants more users than its volume allows",
        AttachLimit => "{} is running out of room for volumes",
        MountFailed => "{} failed to mount its volume",
        MountStalled => "{} is stuck waiting for its volume",
        PlacementBlocked => "Storage keeps {} from starting",
        JobDown => "{} is down",
        WriterUnfenced => "{} could get two writers",
    }
}

impl View {
    /// An allocation goes by its job's name.
    fn title_of(&self, code: Code, subject: &Ref) -> Sentence {
        let who = match (subject.kind, self.allocations.get(subject)) {
            (Kind::Allocation, Some(alloc)) => alloc.job.to_string(),
            (Kind::Allocation, None) => format!("Allocation {subject}"),
            _ => subject.to_string(),
        };
        say!(template(code), who)
    }

    pub fn title(&self, finding: &Finding) -> String {
        self.title_of(finding.code, &finding.subject).to_string()
    }

    pub fn title_of_cause(&self, cause: &Cause) -> String {
        let (root, others) = (cause.root, cause.alike.len());
        match root.code {
            _ if others == 0 => self.title(root),
            Code::NodeDown => format!("{} are down or cut off", count(others + 1, "node")),
            _ => format!("{}, and {others} more like it", self.title(root)),
        }
    }

    pub fn title_of_incident(&self, incident: &Incident) -> String {
        match (incident.code, &incident.subject) {
            (Topic::Finding(code), Some(subject)) => self.title_of(code, subject).to_string(),
            (Topic::Own(OwnTopic::NomadUnreadable), _) => "Nomad cannot be read".into(),
            (topic, _) => topic.to_string(),
        }
    }

    /// The first remedy that csiwatch can carry out, of the finding or else of its causes. One that is blocked never gives
    /// way to a harsher one. What has never come up would only fail again.
    pub fn next_step(&self, finding: &Finding) -> Option<(Action, Ref)> {
        let worth_trying = causes::chain(&self.findings, finding)
            .take_while(|it| it.code != Code::PluginNeverHealthy);
        worth_trying
            .flat_map(|it| &*it.remedies)
            .find_map(|it| it.action.zip(it.target.clone()))
    }

    /// Plugin, node, volume and job, as far as the problem touches any.
    pub fn chain(&self, cause: &Cause) -> Vec<ChainLink> {
        let named = cause
            .findings()
            .take(MOST_FINDINGS_IN_FULL)
            .flat_map(Finding::touches);
        let mut all: HashSet<_> = cause
            .findings()
            .map(|it| &it.subject)
            .chain(named)
            .collect();
        let allocations = cause
            .findings()
            .filter_map(|it| self.allocations.get(&it.subject));
        all.extend(allocations.flat_map(|it| {
            [&it.job, &it.node]
                .into_iter()
                .chain(&it.plugins)
                .chain(&it.volumes)
        }));
        let lacks = |all: &HashSet<&Ref>, kind| all.iter().all(|it| it.kind != kind);
        let volumes = || {
            cause
                .findings()
                .take(MOST_FINDINGS_IN_FULL)
                .flat_map(Finding::touches)
                .filter_map(|it| self.volumes.get(it))
        };
        if lacks(&all, Kind::Plugin) {
            all.extend(volumes().map(|it| &it.plugin));
        }
        if lacks(&all, Kind::Job) {
            all.extend(volumes().flat_map(|it| &it.jobs));
        }
        let subject = &cause.root.subject;
        let culprit = self.allocations.get(subject).map_or(subject, |it| &it.job);
        // A node is judged by this problem alone, whatever else ails it.
        let plugins: Vec<_> = all.iter().filter_map(|it| self.plugins.get(*it)).collect();
        let lacks_plugin = |node: &Ref| {
            let mut there = plugins
                .iter()
                .flat_map(|it| it.nodes.on(node).chain(it.controllers.on(node)));
            there.any(|it| it.health < Health::Healthy)
        };
        let health = |object: &Ref| match self.nodes.get(object) {
            Some(node) if node.status != NodeStatus::Ready || lacks_plugin(object) => Health::Down,
            Some(_) => Health::Healthy,
            None => self
                .find(object)
                .map_or(Health::Stopped, |(_, health)| health),
        };
        // Of two that are as ill, the one that the card's sentence names.
        let told: HashSet<_> = cause.root.touches().collect();
        let link = |kind| {
            let of_kind = all.iter().filter(|it| it.kind == kind);
            let ranked = of_kind.map(|it| {
                (
                    *it != culprit,
                    health(it),
                    !told.contains(it),
                    Natural(&it.name),
                    *it,
                )
            });
            let (is_other, its_health, .., object) = ranked.min()?;
            let part = match (is_other, its_health) {
                (false, _) => Part::Broken,
                (_, Health::Down | Health::Degraded) if !self.stale => Part::Hurt,
                _ => Part::Sound,
            };
            // One state is shown for all, so only those that are in it are counted.
            let state_of = |it: &Ref| self.state_of(it, cause.root.code, lacks_plugin);
            let (state, as_ill) = (
                state_of(object),
                all.iter()
                    .filter(|it| it.kind == kind && health(it) == its_health),
            );
            let others = as_ill
                .filter(|it| kind != Kind::Node || state_of(it) == state)
                .count()
                - 1;
            Some(ChainLink {
                object: object.clone(),
                others,
                state,
                part,
            })
        };
        [Kind::Plugin, Kind::Node, Kind::Volume, Kind::Job]
            .into_iter()
            .filter_map(link)
            .collect()
    }

    /// In a few words.
    fn state_of(&self, object: &Ref, problem: Code, lacks_plugin: impl Fn(&Ref) -> bool) -> String {
        let is_about_controllers = |it: &PluginReport| match problem {
            Code::ControllerDown => true,
            Code::NodePluginDown => false,
            _ => it.controllers.health < it.nodes.health,
        };
        let plugin = self
            .plugins
            .get(object)
            .map(|it| match is_about_controllers(it) {
                _ if it.health == Health::Stopped => "stopped".into(),
                true => format!(
                    "{} of {}",
                    it.controllers.healthy,
                    count(it.controllers.expected, "controller")
                ),
                false => format!(
                    "{} of {}",
                    it.nodes.healthy,
                    count(it.nodes.expected, "node")
                ),
            });
        let node = || {
            self.nodes.get(object).map(|it| match it.status {
                NodeStatus::Ready if it.drain.is_some() => "draining".into(),
                NodeStatus::Ready if !it.eligible => "ineligible".into(),
                NodeStatus::Ready if lacks_plugin(object) => "plugin unwell".into(),
                status => status.to_string(),
            })
        };
        let volume = || {
            self.volumes.get(object).map(|it| {
                match (
                    it.mounts.iter().find(|it| it.state.is_down()),
                    it.claims.first(),
                ) {
                    (Some(mount), _) => format!("mount {}", mount.state),
                    (_, Some(claim)) => format!("{} claim", claim.state),
                    _ if it.claims_known => "no claim".into(),
                    _ => "claims unknown".into(),
                }
            })
        };
        let job = || {
            self.jobs.get(object).map(|it| match it.stuck {
                0 => format!("{} of {} running", it.running, it.wanted),
                stuck => format!("{stuck} stuck stopping"),
            })
        };
        let absent = if self.access().reads(object) {
            "not in Nomad"
        } else {
            "hidden from you"
        };
        let known = plugin.or_else(node).or_else(volume).or_else(job);
        known.map_or(absent.into(), |state| {
            if self.stale { "unknown".into() } else { state }
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_next_step_is_the_first_action_unless_it_would_only_fail_again() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            view.next_step(view.causes()[0].root)
                .map_or("none".into(), |(action, target)| {
                    format!("{action} {target}")
                })
        };
        let mut crashed = Scene::new(&["n0"]);
        crashed
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .submit("nodes", 99)
            .and("nodes", "n0")
            .fail("a0", 99);
        cases!(s = crashed, outline(&s);
            "it has worked": () => "evaluate-job nodes",
            "it never has": s.plugin().provider.clear() => "none",
        );
    }

    #[test]
    fn a_problem_has_a_plain_title_and_a_chain_with_one_broken_link() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            let cause = &view.causes()[0];
            let links = view
                .chain(cause)
                .into_iter()
                .map(|it| format!("{}+{} {}: {}", it.object, it.others, it.part, it.state));
            format!("{} | {}", view.title_of_cause(cause), joined(links))
        };
        cases!(s = Scene::usual(), outline(&s);
            "a claim": s.end("a2", 99) => "db is held by a dead claim | disk+0 sound: 2 of 2 nodes | db+0 broken: stale claim | db+0 hurt: 0 of 1 running",
            "a node": s.writer("web", "n0").crash("n0", 99) => "Node n0 is down or cut off | n0+0 broken: down | db+1 hurt",
            "a plugin": s.fail("a0", 99) => "Plugin disk is short of node instances | disk+0 broken: 1 of 2 nodes | n0+0 hurt",
            "an allocation": s.signal("a2", 99) => "db will not stop | db+0 broken: 1 stuck stopping",
            "old facts": s.end("a2", 99).go_stale() => "db is held by a dead claim | disk+0 sound: unknown | !2 of 2",
        );
    }
}

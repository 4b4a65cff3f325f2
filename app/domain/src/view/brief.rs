//! A problem at a glance, for its card: a title in plain words, the best next step, and the chain from plugin to job.

use super::report_view::View;
use super::storage::WithNode;
use crate::action::Action;
use crate::alerts::{Incident, OwnTopic, Topic};
use crate::code::Code;
use crate::diagnosis::causes::{self, Cause};
use crate::diagnosis::{Finding, rule_for};
use crate::facts::NodeStatus;
use crate::health::Health;
use crate::names::{Kind, Natural, Ref};
use crate::state::{HostVolumeReport, JobReport, NodeReport, PluginReport, VolumeReport};
use crate::table::HashSet;
use crate::text::{Sentence, count};

/// The chain takes the related objects from only this many findings. Of any further effects, the subjects say enough.
const MOST_FINDINGS_IN_FULL: usize = 50;

/// One link of a problem's chain: the objects of one kind that the problem touches.
#[derive(Debug)]
pub struct ChainLink {
    /// The worst of the objects.
    pub object: Ref,
    /// How many more are as unhealthy as `object`.
    pub others: usize,
    /// The state of `object`, in a few words.
    pub state: String,
    pub part: Part,
}

/// The part that a link plays in a problem.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// It is the subject of the root cause.
    Broken,
    /// It is unhealthy because of the broken link.
    Hurt,
    Sound,
}

pub fn finding_title(view: &View, finding: &Finding) -> String {
    title(view, finding.code, &finding.subject)
}

pub fn cause_title(view: &View, cause: &Cause) -> String {
    let others = cause.alike.len();
    let title = finding_title(view, cause.root);
    if others == 0 {
        title
    } else if cause.root.code == Code::NodeDown {
        format!("{} are down or cut off", count(others + 1, "node"))
    } else {
        format!("{title}, and {others} more like it")
    }
}

pub fn incident_title(view: &View, incident: &Incident) -> String {
    match (incident.code, &incident.subject) {
        (Topic::Finding(code), Some(subject)) => title(view, code, subject),
        (Topic::Own(OwnTopic::NomadUnreadable), _) => "Nomad cannot be read".into(),
        (topic, _) => topic.to_string(),
    }
}

/// A title calls an allocation by its job's name, and gives a host volume's node.
fn title(view: &View, code: Code, subject: &Ref) -> String {
    let name = match (subject.kind, view.allocations.get(subject)) {
        (Kind::Allocation, Some(alloc)) => alloc.job.to_string(),
        (Kind::Allocation, None) => format!("Allocation {subject}"),
        _ => Sentence::from(WithNode(view, subject)).to_string(),
    };
    say!(rule_for(code).title, name).to_string()
}

/// The first remedy that csiwatch can carry out, of the finding or else of its causes. It is returned even if its action is
/// blocked, so that it never gives way to a harsher one.
pub fn next_step(view: &View, finding: &Finding) -> Option<(Action, Ref)> {
    // Giving up a job's data is a last resort, and never the step that a card suggests.
    let gives_up_data =
        |action: &Action| matches!(action, Action::AcceptNewCopy | Action::ReleaseStickyClaim);
    // A plugin that has never come up would only fail again.
    causes::chain(&view.findings, finding)
        .take_while(|it| it.code != Code::PluginNeverHealthy)
        .flat_map(|it| it.remedies.iter())
        .filter_map(|remedy| Some((remedy.action?, remedy.target.clone()?)))
        .find(|(action, _)| !gives_up_data(action))
}

/// The plugin, the node, the volume and the job, as far as the problem touches any.
pub fn problem_chain(view: &View, cause: &Cause) -> Vec<ChainLink> {
    let objects = objects_of(view, cause);
    let plugins = objects
        .iter()
        .filter_map(|it| view.plugins.get(*it))
        .collect();
    let mut chain = Chain {
        view,
        root: cause.root,
        objects,
        plugins,
        host: None,
    };
    let host_volume = chain.link(Kind::HostVolume);
    chain.host = host_volume.and_then(|link| view.host_volumes.get(&link.object)?.node.as_ref());
    [
        Kind::Plugin,
        Kind::Node,
        Kind::Volume,
        Kind::HostVolume,
        Kind::Job,
    ]
    .into_iter()
    .filter_map(|kind| chain.link(kind))
    .collect()
}

/// The objects that the problem touches. If its findings name no plugin or no job, those of their volumes stand in.
fn objects_of<'a>(view: &'a View, cause: &Cause<'a>) -> HashSet<&'a Ref> {
    let named: Vec<_> = cause
        .findings()
        .take(MOST_FINDINGS_IN_FULL)
        .flat_map(Finding::touches)
        .collect();
    let mut objects: HashSet<_> = cause.findings().map(|it| &it.subject).collect();
    objects.extend(&named);
    for alloc in view
        .allocations
        .pick(cause.findings().map(|it| &it.subject))
    {
        objects.extend([&alloc.job, &alloc.node]);
        objects.extend(&alloc.plugins);
        objects.extend(&alloc.volumes);
        objects.extend(&alloc.host_volumes);
    }
    let host_volumes = view.host_volumes.pick(named.iter().copied());
    objects.extend(host_volumes.iter().flat_map(|it| &it.node));
    let volumes = view.volumes.pick(named);
    if !objects.iter().any(|it| it.kind == Kind::Plugin) {
        objects.extend(volumes.iter().map(|it| &it.plugin));
    }
    if !objects.iter().any(|it| it.kind == Kind::Job) {
        objects.extend(volumes.iter().flat_map(|it| &it.jobs));
        objects.extend(host_volumes.iter().flat_map(|it| &it.jobs));
    }
    objects
}

/// What the links of one problem's chain are made from.
struct Chain<'a> {
    view: &'a View,
    root: &'a Finding,
    objects: HashSet<&'a Ref>,
    /// The plugins among `objects`.
    plugins: Vec<&'a PluginReport>,
    /// The node of the host volume that the chain shows.
    host: Option<&'a Ref>,
}

impl Chain<'_> {
    fn link(&self, kind: Kind) -> Option<ChainLink> {
        // The chain has no link for allocations, so an allocation's job stands for it.
        let culprit = match self.view.allocations.get(&self.root.subject) {
            Some(alloc) => &alloc.job,
            None => &self.root.subject,
        };
        let candidates: Vec<_> = self
            .objects
            .iter()
            .filter(|it| it.kind == kind)
            .map(|it| (*it, self.health(it)))
            .collect();
        // The culprit is shown, or else the least healthy object. In a tie, one that the card's sentence names wins.
        let named: HashSet<_> = self.root.touches().collect();
        let &(object, health) = candidates.iter().min_by_key(|&&(it, health)| {
            (
                it != culprit,
                health,
                !self.is_preferred(it),
                !named.contains(it),
                Natural(&it.name),
                it,
            )
        })?;

        let part = if object == culprit {
            Part::Broken
        } else if matches!(health, Health::Down | Health::Degraded) && !self.view.stale {
            Part::Hurt
        } else {
            Part::Sound
        };
        // The link shows one state for all that it counts, so it counts only the nodes and host volumes that are in that state.
        let state = self.state(object);
        let alike = candidates.iter().filter(|(it, its_health)| {
            *its_health == health
                && (!matches!(kind, Kind::Node | Kind::HostVolume) || self.state(it) == state)
        });
        Some(ChainLink {
            object: object.clone(),
            others: alike.count() - 1,
            state,
            part,
        })
    }

    /// A node should match the host volume beside it. Of a job's copies, the one that it has left matters most.
    fn is_preferred(&self, object: &Ref) -> bool {
        match self.view.host_volumes.get(object) {
            Some(volume) => self.root.code == Code::DataLeftBehind && volume.allocations.is_empty(),
            None => self.host == Some(object),
        }
    }

    /// A node is judged by this problem alone, whatever else is wrong with it.
    fn health(&self, object: &Ref) -> Health {
        if let Some(node) = self.view.nodes.get(object) {
            let is_down = node.status != NodeStatus::Ready || self.has_unhealthy_plugin(object);
            return if is_down {
                Health::Down
            } else {
                Health::Healthy
            };
        }
        self.view
            .find(object)
            .map_or(Health::Stopped, |(_, health)| health)
    }

    fn has_unhealthy_plugin(&self, node: &Ref) -> bool {
        self.plugins
            .iter()
            .flat_map(|it| it.nodes.on(node).chain(it.controllers.on(node)))
            .any(|instance| instance.health < Health::Healthy)
    }

    fn state(&self, object: &Ref) -> String {
        let view = self.view;
        let state = if let Some(plugin) = view.plugins.get(object) {
            plugin_state(plugin, self.root.code)
        } else if let Some(node) = view.nodes.get(object) {
            self.node_state(node)
        } else if let Some(volume) = view.volumes.get(object) {
            volume_state(volume)
        } else if let Some(volume) = view.host_volumes.get(object) {
            host_volume_state(volume)
        } else if let Some(job) = view.jobs.get(object) {
            job_state(job)
        } else if view.access().reads(object) {
            return "not in Nomad".into();
        } else {
            return "hidden from you".into();
        };
        if view.stale { "unknown".into() } else { state }
    }

    fn node_state(&self, node: &NodeReport) -> String {
        match node.status {
            NodeStatus::Ready if node.drain.is_some() => "draining".into(),
            NodeStatus::Ready if !node.eligible => "ineligible".into(),
            NodeStatus::Ready if self.has_unhealthy_plugin(&node.this) => "plugin unhealthy".into(),
            status => status.to_string(),
        }
    }
}

/// Counts the instances of the role that the problem is about, or else of the role that is worse off.
fn plugin_state(plugin: &PluginReport, problem: Code) -> String {
    if plugin.health == Health::Stopped {
        return "stopped".into();
    }
    let is_about_controllers = match problem {
        Code::ControllerDown => true,
        Code::NodePluginDown => false,
        _ => plugin.controllers.health < plugin.nodes.health,
    };
    let (role, noun) = if is_about_controllers {
        (&plugin.controllers, "controller")
    } else {
        (&plugin.nodes, "node")
    };
    format!("{} of {}", role.healthy, count(role.expected, noun))
}

fn volume_state(volume: &VolumeReport) -> String {
    if let Some(mount) = volume.mounts.iter().find(|it| it.state.is_down()) {
        format!("mount {}", mount.state)
    } else if let Some(claim) = volume.claims.first() {
        format!("{} claim", claim.state)
    } else if volume.claims_known {
        "no claim".into()
    } else {
        "claims unknown".into()
    }
}

fn host_volume_state(volume: &HostVolumeReport) -> String {
    let state = match volume.health {
        Health::Healthy if volume.allocations.is_empty() => "idle".into(),
        Health::Healthy => "in use".into(),
        health => health.to_string(),
    };
    match &volume.node {
        Some(node) => format!("{state} on {node}"),
        None => state,
    }
}

fn job_state(job: &JobReport) -> String {
    match job.stuck {
        0 => format!("{} of {} running", job.running, job.wanted),
        stuck => format!("{stuck} stuck stopping"),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_next_step_is_the_first_action_unless_it_would_only_fail_again() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            super::next_step(&view, view.causes()[0].root)
                .map_or("none".into(), |(action, target)| {
                    format!("{action} {target}")
                })
        };
        let mut crashed = Scene::new(&["n0"]);
        crashed
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .submit("nodes", 99)
            .and_place("nodes", "n0")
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
            let links = super::problem_chain(&view, cause)
                .into_iter()
                .map(|it| format!("{}+{} {}: {}", it.object, it.others, it.part, it.state));
            format!("{} | {}", super::cause_title(&view, cause), joined(links))
        };
        cases!(s = Scene::usual(), outline(&s);
            "a claim": s.end("a2", 99) => "db is held by a dead claim | disk+0 sound: 2 of 2 nodes | db+0 broken: stale claim | db+0 hurt: 0 of 1 running",
            "a node": s.writer("web", "n0").crash("n0", 99) => "Node n0 is down or cut off | n0+0 broken: down | db+1 hurt",
            "a plugin": s.fail("a0", 99) => "Plugin disk is short of node instances | disk+0 broken: 1 of 2 nodes | n0+0 hurt",
            "an allocation": s.signal("a2", 99) => "db will not stop | db+0 broken: 1 stuck stopping",
            "old facts": s.end("a2", 99).go_stale() => "db is held by a dead claim | disk+0 sound: unknown | db+0 broken: unknown",
        );
    }
}

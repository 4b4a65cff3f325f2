//! What the status page and the badges show: a verdict, each plugin's name and counts, a count of
//! host volumes, and the times of maintenance. They need no sign-in, so these types must hold
//! nothing else.

use jiff::Timestamp;

use super::report_view::View;
use super::summary::{Tally, verdict};
use crate::health::Health;
use crate::names::Ref;
use crate::state::RoleReport;

pub struct StatusPage {
    pub verdict: Health,
    /// Whether the verdict leaves out a muted finding.
    pub has_mutes: bool,
    /// The start and the end of each piece of planned work, with the first to start first.
    pub maintenance: Vec<(Timestamp, Timestamp)>,
    /// One line for each plugin, worst first.
    pub lines: Vec<PluginStatus>,
    /// The host volumes that count for the verdict. `None` if there are none, or the page is of
    /// chosen plugins.
    pub host_volumes: Option<Tally>,
}

impl StatusPage {
    /// The status of the plugins with these IDs, or of all storage if there are no IDs.
    pub fn of(view: &View, plugin_ids: &[String]) -> Self {
        if plugin_ids.is_empty() {
            let plugins: Vec<_> = view.plugins.iter().map(|it| it.this.clone()).collect();
            let counted = &view.summary.counted_host_volumes;
            return Self {
                host_volumes: if counted.total > 0 {
                    Some(counted.clone())
                } else {
                    None
                },
                verdict: view.summary.health,
                has_mutes: view.summary.muted_findings > 0,
                maintenance: maintenance_times(view, |_| true),
                lines: lines(view, &plugins),
            };
        }
        let plugins: Vec<_> = plugin_ids
            .iter()
            .map(|id| Ref::plugin(id.as_str()))
            .collect();
        let is_chosen = |object: &Ref| match view.volumes.get(object) {
            Some(volume) => plugins.contains(&volume.plugin),
            None => plugins.contains(object),
        };
        let mut verdict = verdict(&view.visible, &view.unexplained, is_chosen);
        // A mistyped ID must not read as healthy.
        if plugins.iter().any(|it| view.plugins.get(it).is_none()) {
            verdict = verdict.min(Health::Unknown);
        }
        let mut muted = view.findings.iter().filter(|it| it.muted.is_some());
        Self {
            verdict,
            host_volumes: None,
            has_mutes: muted.any(|finding| finding.touches().any(is_chosen)),
            maintenance: maintenance_times(view, is_chosen),
            lines: lines(view, &plugins),
        }
    }
}

/// The times of the work on a chosen object, on a node with a chosen plugin, or that covers a
/// finding about one.
fn maintenance_times(view: &View, is_chosen: impl Fn(&Ref) -> bool) -> Vec<(Timestamp, Timestamp)> {
    let mut times = Vec::new();
    for work in view.maintenance() {
        let node = view.nodes.get(&work.subject);
        if is_chosen(&work.subject)
            || node.is_some_and(|it| it.plugins.iter().any(|hosted| is_chosen(&hosted.plugin)))
            || view.muted_by(work).any(|it| it.touches().any(&is_chosen))
        {
            times.push((work.start, work.until));
        }
    }
    times.dedup();
    times
}

fn lines(view: &View, plugins: &[Ref]) -> Vec<PluginStatus> {
    let mut lines: Vec<_> = plugins
        .iter()
        .map(|it| PluginStatus::of(view, it))
        .collect();
    lines.sort_by(|a, b| (a.health, &a.plugin).cmp(&(b.health, &b.plugin)));
    lines.dedup_by(|a, b| a.plugin == b.plugin);
    lines
}

pub struct PluginStatus {
    pub plugin: Ref,
    pub health: Health,
    /// `None` if the plugin needs no controller.
    pub controllers: Option<InstanceCounts>,
    pub nodes: InstanceCounts,
}

impl PluginStatus {
    /// A plugin that does not exist reads `unknown`.
    pub fn of(view: &View, plugin: &Ref) -> Self {
        let Some(report) = view.plugins.get(plugin) else {
            return Self {
                plugin: plugin.clone(),
                health: Health::Unknown,
                controllers: Some(InstanceCounts::UNKNOWN),
                nodes: InstanceCounts::UNKNOWN,
            };
        };
        let controllers = if report.controllers.is_wanted() {
            Some(InstanceCounts::of(&report.controllers))
        } else {
            None
        };
        Self {
            plugin: plugin.clone(),
            health: report.health,
            controllers,
            nodes: InstanceCounts::of(&report.nodes),
        }
    }
}

#[derive(Clone, Copy)]
pub struct InstanceCounts {
    pub health: Health,
    /// How many instances are healthy, and how many are expected. `None` if that is not verified.
    pub figures: Option<(usize, usize)>,
}

impl InstanceCounts {
    const UNKNOWN: Self = Self {
        health: Health::Unknown,
        figures: None,
    };

    fn of(role: &RoleReport) -> Self {
        match role.health {
            Health::Unknown => Self::UNKNOWN,
            health => Self {
                health,
                figures: Some((role.healthy, role.expected)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_judges_only_the_plugins_named_and_a_typo_is_unknown() {
        let mut scene = Scene::with_controller();
        scene
            .consumer("web", AccessMode::SingleNodeWriter)
            .purge("web")
            .volume("web")
            .spec
            .plugin = "old".into();
        let outline = |s: &Scene, ids: &[&str]| {
            let ids: Vec<_> = ids.iter().map(|id| id.to_string()).collect();
            let status = super::StatusPage::of(&s.view(&Access::Everything), &ids);
            let line = |it: &super::PluginStatus| {
                format!(
                    "{} {} {:?} {:?}",
                    it.plugin,
                    it.health,
                    it.controllers.map(|it| it.figures),
                    it.nodes.figures
                )
            };
            format!(
                "{} {} | {} lines: {}",
                status.verdict,
                status.has_mutes,
                status.lines.len(),
                joined(status.lines.iter().map(line))
            )
        };
        cases!(ids = Vec::new(), outline(&scene, &ids);
            "all": () => "down false | old down None Some((0, 0)), disk healthy Some(Some((1, 1))) Some((2, 2))",
            "one": ids.extend(["disk", "disk"]) => "healthy false | 1 lines: disk healthy",
            "a typo": ids.extend(["disk", "dsik"]) => "unknown false | dsik unknown Some(None) None, disk healthy",
        );
        let mute = |s: &mut Scene, id: &str| {
            let findings = s.report().findings;
            s.memory.mutes.insert(
                id.into(),
                diagnosis::mutes::new_mute(
                    &findings,
                    findings.get(id).unwrap(),
                    "".into(),
                    "".into(),
                    ago(-9),
                ),
            )
        };
        cases!(s = scene, outline(&s, &["disk"]);
            "its volume": s.end("a2", 99) => "down false",
            "its volume is unread": s.hide_claims("db") => "unknown false",
            "another's is": s.hide_claims("web") => "healthy false",
            "a mute of its own": mute(s.end("a2", 99), "claim-stale:default:db") => "healthy true",
            "another's mute": mute(&mut s, "node-plugin-down:old") => "healthy false",
            "old facts": s.go_stale() => "unknown false | disk unknown Some(None) None",
        );
    }
}

//! What the status page and the badges may show: a verdict, and plugins' names and counts.

use super::seen::View;
use super::summary::verdict;
use crate::health::Health;
use crate::names::Ref;
use crate::state::RoleReport;

pub struct Board {
    pub verdict: Health,
    /// Whether the verdict leaves out a muted finding.
    pub has_mutes: bool,
    /// Worst first.
    pub lines: Vec<Line>,
}

pub struct Line {
    pub plugin: Ref,
    pub health: Health,
    /// `None` where the plugin needs no controller.
    pub controllers: Option<Counts>,
    pub nodes: Counts,
}

#[derive(Clone, Copy)]
pub struct Counts {
    pub health: Health,
    /// Healthy and Expected. `None` when they are not verified.
    pub figures: Option<(usize, usize)>,
}

impl Counts {
    const UNKNOWN: Self = Self {
        health: Health::Unknown,
        figures: None,
    };

    fn of(role: &RoleReport) -> Self {
        Self {
            health: role.health,
            figures: (role.health != Health::Unknown).then_some((role.healthy, role.expected)),
        }
    }
}

impl View {
    /// Of the plugins named, or of all. One that does not exist reads `unknown`, so that a typo cannot look well.
    pub fn board(&self, ids: &[String]) -> Board {
        let mut chosen: Vec<_> = ids.iter().map(|id| Ref::plugin(id.as_str())).collect();
        chosen.extend(
            self.plugins
                .iter()
                .filter(|_| ids.is_empty())
                .map(|plugin| plugin.this.clone()),
        );
        let mut lines: Vec<_> = chosen.iter().map(|plugin| self.line(plugin)).collect();
        lines.sort_by(|a, b| (a.health, &a.plugin).cmp(&(b.health, &b.plugin)));
        lines.dedup_by(|a, b| a.plugin == b.plugin);
        let concerns = |object: &Ref| {
            chosen.contains(object)
                || self
                    .volumes
                    .get(object)
                    .is_some_and(|volume| chosen.contains(&volume.plugin))
        };
        let ceiling = if chosen.iter().all(|it| self.plugins.get(it).is_some()) {
            Health::Healthy
        } else {
            Health::Unknown
        };
        Board {
            verdict: if ids.is_empty() {
                self.summary.health
            } else {
                verdict(&self.cut, &self.unexplained, concerns).min(ceiling)
            },
            has_mutes: self.summary.muted_findings > 0
                && self
                    .findings
                    .iter()
                    .any(|it| it.muted.is_some() && (ids.is_empty() || it.touches().any(concerns))),
            lines,
        }
    }

    pub fn line(&self, plugin: &Ref) -> Line {
        let found = self.plugins.get(plugin);
        Line {
            plugin: plugin.clone(),
            health: found.map_or(Health::Unknown, |it| it.health),
            controllers: found.map_or(Some(Counts::UNKNOWN), |it| {
                it.controllers
                    .is_wanted()
                    .then(|| Counts::of(&it.controllers))
            }),
            nodes: found.map_or(Counts::UNKNOWN, |it| Counts::of(&it.nodes)),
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
            let board = s
                .view(&Access::Everything)
                .board(&ids.iter().map(|id| id.to_string()).collect::<Vec<_>>());
            let line = |it: &super::Line| {
                format!(
                    "{} {} {:?} {:?}",
                    it.plugin,
                    it.health,
                    it.controllers.map(|it| it.figures),
                    it.nodes.figures
                )
            };
            format!(
                "{} {} | {}",
                board.verdict,
                board.has_mutes,
                joined(board.lines.iter().map(line))
            )
        };
        cases!(ids = Vec::new(), outline(&scene, &ids);
            "all": () => "down false | old down None Some((0, 0)), disk healthy Some(Some((1, 1))) Some((2, 2))",
            "one": ids.extend(["disk", "disk"]) => "healthy false | !old | !, disk",
            "a typo": ids.extend(["disk", "dsik"]) => "unknown false | dsik unknown Some(None) None, disk healthy",
        );
        let mute = |s: &mut Scene, id: &str| {
            let findings = s.report().findings;
            s.memory.mutes.insert(
                id.into(),
                diagnosis::mutes::cover(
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

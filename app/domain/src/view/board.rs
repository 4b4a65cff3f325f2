//! What the status page and the badges may show: a verdict, and plugins' names and counts.

use super::{View, verdict};
use crate::report::RoleReport;
use crate::{Health, Ref};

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
    const UNKNOWN: Self = Self { health: Health::Unknown, figures: None };

    fn of(role: &RoleReport) -> Self {
        Self { health: role.health, figures: (role.health != Health::Unknown).then_some((role.healthy, role.expected)) }
    }
}

impl View {
    /// Of the plugins named, or of all. One that does not exist reads `unknown`, so that a typo cannot look well.
    pub fn board(&self, ids: &[String]) -> Board {
        let mut chosen: Vec<_> = ids.iter().map(|id| Ref::plugin(id)).collect();
        chosen.extend(self.plugins.iter().filter(|_| ids.is_empty()).map(|plugin| plugin.this.clone()));
        let mut lines: Vec<_> = chosen.iter().map(|plugin| self.line(plugin)).collect();
        lines.sort_by(|a, b| (a.health, &a.plugin).cmp(&(b.health, &b.plugin)));
        lines.dedup_by(|a, b| a.plugin == b.plugin);
        let concerns = |object: &Ref| {
            chosen.contains(object) || self.volumes.get(object).is_some_and(|volume| chosen.contains(&volume.plugin))
        };
        let ceiling =
            if chosen.iter().all(|it| self.plugins.get(it).is_some()) { Health::Healthy } else { Health::Unknown };
        Board {
            verdict: if ids.is_empty() { self.summary.health } else { verdict(self, concerns).min(ceiling) },
            has_mutes: self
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
            controllers: found
                .map_or(Some(Counts::UNKNOWN), |it| it.controllers.is_wanted().then(|| Counts::of(&it.controllers))),
            nodes: found.map_or(Counts::UNKNOWN, |it| Counts::of(&it.nodes)),
        }
    }
}

//! Finds the plugin outages in a report.
//!
//! A plugin that fails can take thousands of volumes down at once. That is stored as one span for
//! the plugin, or one for each node, while the volumes stay on record as healthy. `overlay.rs` puts
//! a volume's timeline together again when it is read.

use jiff::Timestamp;

use super::span::Condition;
use crate::code::Code;
use crate::diagnosis::Finding;
use crate::health::Health;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{NodeReport, VolumeReport};
use crate::table::HashMap;

/// A plugin, and the node if the outage is on one node only.
type Place<'a> = (&'a Ref, Option<&'a Ref>);

struct Outage {
    /// The health that the plugin leaves its volumes with.
    health: Health,
    has_finding: bool,
}

pub(super) struct Outages<'a>(HashMap<Place<'a>, Outage>);

/// Whether findings of this code are stored only as a part of an outage's span.
pub(super) fn replace_findings_of(code: Code) -> bool {
    matches!(
        code,
        Code::VolumeWithoutPlugin | Code::ConsumerWithoutPlugin
    )
}

impl<'a> Outages<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut outages = Self(HashMap::default());
        outages.add_whole_plugins(report);
        outages.add_unserved_nodes(report);
        outages
            .0
            .retain(|_, outage| outage.health != Health::Healthy);
        outages
    }

    fn add_whole_plugins(&mut self, report: &'a Report) {
        for plugin in report.plugins.iter() {
            if plugin.volumes > 0 && plugin.health != Health::Healthy {
                let outage = Outage {
                    health: plugin.health_of_volumes(),
                    has_finding: false,
                };
                self.0.insert((&plugin.this, None), outage);
            }
        }
        for finding in report.findings.iter() {
            if finding.code == Code::VolumeWithoutPlugin
                && let Some(volume) = report.volumes.get(&finding.subject)
                && let Some(outage) = self.0.get_mut(&(&volume.plugin, None))
            {
                outage.has_finding = true;
            }
        }
    }

    /// Adds the nodes on which a volume is in use while its plugin has no healthy instance there.
    fn add_unserved_nodes(&mut self, report: &'a Report) {
        for (volume, claim) in report.claims().filter(|(_, claim)| claim.has_consumer()) {
            let (Some(plugin), Some(node)) = (report.plugins.get(&volume.plugin), &claim.node)
            else {
                continue;
            };
            if plugin.health == Health::Unknown || plugin.nodes.serves(node) {
                continue;
            }
            let outage = self.0.entry((&plugin.this, Some(node))).or_insert(Outage {
                health: plugin.nodes.health_on(node),
                has_finding: false,
            });
            if !outage.has_finding {
                let id = Finding::id_of(Code::ConsumerWithoutPlugin, &claim.allocation);
                outage.has_finding = report.findings.get(&id).is_some();
            }
        }
    }

    pub fn conditions(&self, now: Timestamp) -> impl Iterator<Item = Condition> {
        self.0
            .iter()
            .map(move |((plugin, node), outage)| Condition::Outage {
                plugin: Ref::clone(plugin),
                node: node.cloned(),
                health: outage.health,
                found_at: if outage.has_finding { Some(now) } else { None },
            })
    }

    /// Whether the outages alone account for the volume's health.
    pub fn explain_volume(&self, volume: &VolumeReport) -> bool {
        let mut places = vec![(&volume.plugin, None)];
        for claim in volume.claims.iter().filter(|claim| claim.has_consumer()) {
            if let Some(node) = &claim.node {
                places.push((&volume.plugin, Some(node)));
            }
        }
        self.worst_health(&places) == Some(volume.health)
    }

    /// Whether the outages alone account for the node's health.
    pub fn explain_node(&self, node: &NodeReport) -> bool {
        let places: Vec<_> = node
            .plugins
            .iter()
            .map(|hosted| (&hosted.plugin, Some(&node.this)))
            .collect();
        self.worst_health(&places) == Some(node.health)
    }

    fn worst_health(&self, places: &[Place]) -> Option<Health> {
        places
            .iter()
            .filter_map(|place| Some(self.0.get(place)?.health))
            .min()
    }
}

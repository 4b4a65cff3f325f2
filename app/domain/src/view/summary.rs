//! The verdict on all storage, and the counts of objects and findings that the overview shows with it.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::unexplained_objects::Unexplained;
use crate::access::Access;
use crate::code::Severity;
use crate::diagnosis::causes::Cause;
use crate::diagnosis::mutes;
use crate::facts::Scope;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Summary {
    pub health: Health,
    pub stale: bool,
    pub plugins: Tally,
    pub volumes: Tally,
    /// The volumes that have claims, and those of them whose mounts the probes see.
    pub claimed_volumes: usize,
    pub verified_volumes: usize,
    pub host_volumes: Tally,
    /// The host volumes that a task has, and those of them whose paths the probes see.
    pub used_host_volumes: usize,
    pub verified_host_volumes: usize,
    /// The host volumes that count for the verdict.
    #[serde(skip)]
    pub counted_host_volumes: Tally,
    /// The viewer may read some storage. Otherwise they have verified nothing.
    #[serde(skip)]
    pub reads_storage: bool,
    /// The nodes whose probe reports.
    pub probes: usize,
    pub jobs: Tally,
    pub allocations: Tally,
    pub nodes: Tally,
    /// Those that are not muted, by severity.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub findings: BTreeMap<Severity, usize>,
    pub muted_findings: usize,
    /// Those that count against the verdict, with alike ones folded into one.
    pub root_causes: usize,
    /// How many objects are unhealthy, but not yet for the grace period.
    pub within_grace: usize,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Tally {
    pub total: usize,
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, usize>)]
    pub by_health: BTreeMap<Health, usize>,
}

impl Summary {
    pub(super) fn of(
        report: &Report,
        causes: &[Cause],
        unexplained: &Unexplained,
        access: &Access,
    ) -> Self {
        let mut findings: BTreeMap<_, _> = Severity::iter().map(|it| (it, 0)).collect();
        let mut muted_findings = 0;
        for finding in report.findings.iter() {
            if finding.muted.is_some() {
                muted_findings += 1;
            } else {
                *findings.entry(finding.severity).or_default() += 1;
            }
        }
        let counted = report
            .host_volumes
            .iter()
            .filter(|it| it.counts_for_verdict());
        let counted_host_volumes = Tally::of(counted.map(|it| it.health));
        let used = report
            .host_volumes
            .iter()
            .filter(|it| !it.allocations.is_empty());
        let reads_storage = access.reads_any_csi() || counted_host_volumes.total > 0;
        Self {
            health: if reads_storage {
                verdict(report, unexplained, |_| true)
            } else {
                Health::Unknown
            },
            stale: report.stale,
            plugins: Tally::of(report.plugins.iter().map(|it| it.health)),
            volumes: Tally::of(report.volumes.iter().map(|it| it.health)),
            claimed_volumes: report
                .volumes
                .iter()
                .filter(|it| !it.claims.is_empty())
                .count(),
            verified_volumes: report.volumes.iter().filter(|it| it.verified).count(),
            host_volumes: Tally::of(report.host_volumes.iter().map(|it| it.health)),
            used_host_volumes: used.clone().count(),
            verified_host_volumes: used.filter(|it| it.verified).count(),
            counted_host_volumes,
            reads_storage,
            probes: report
                .nodes
                .iter()
                .filter(|it| it.probe.as_ref().is_some_and(|probe| probe.reporting))
                .count(),
            jobs: Tally::of(report.jobs.iter().map(|it| it.health)),
            allocations: Tally::of(report.allocations.iter().map(|it| it.health)),
            nodes: Tally::of(report.nodes.iter().map(|it| it.health)),
            findings,
            muted_findings,
            root_causes: causes.iter().filter(|cause| cause.is_problem()).count(),
            within_grace: unexplained.within_grace.len(),
        }
    }

    pub fn headline(&self) -> &'static str {
        Self::headline_for(self.health, self.muted_findings > 0)
    }

    pub fn headline_for(verdict: Health, has_mutes: bool) -> &'static str {
        match verdict {
            Health::Down => "Some storage is down",
            Health::Unknown => "Storage health is unknown",
            Health::Degraded => "Some storage is degraded",
            _ if has_mutes => "Storage is healthy, but for what is muted",
            Health::Healthy | Health::Stopped => "Storage is healthy",
        }
    }
}

impl Tally {
    fn of(healths: impl Iterator<Item = Health>) -> Self {
        let mut by_health: BTreeMap<_, _> = Health::iter().map(|it| (it, 0)).collect();
        for health in healths {
            *by_health.entry(health).or_default() += 1;
        }
        Self {
            total: by_health.values().sum(),
            by_health,
        }
    }
}

/// The worst health of the chosen plugins and volumes, and of the findings that touch them. What is
/// muted does not count. A gap in the facts rules out anything better than unknown, and an
/// unhealthy object without a finding rules out healthy.
pub(super) fn verdict(
    report: &Report,
    unexplained: &Unexplained,
    is_chosen: impl Fn(&Ref) -> bool,
) -> Health {
    if report.stale {
        return Health::Unknown;
    }
    let has_gap = report.facts.gaps.iter().any(|gap| match &gap.scope {
        Scope::Object(volume) if volume.kind == Kind::Volume => is_chosen(volume),
        scope if scope.is_of_host_volumes() => is_chosen(&Ref::new(Kind::HostVolume, None, "")),
        _ => true,
    });
    // `Health` sorts worst first, so `min` picks the worse of two.
    let mut verdict = if has_gap {
        Health::Unknown
    } else if unexplained.all().any(&is_chosen) {
        Health::Degraded
    } else {
        Health::Healthy
    };
    for (object, health) in mutes::unmuted_health(report, &report.findings) {
        if is_chosen(object) {
            verdict = verdict.min(health);
        }
    }
    // A host volume that is down or degraded has a finding, or else is among the unexplained.
    for volume in report
        .host_volumes
        .iter()
        .filter(|it| it.counts_for_verdict())
    {
        if volume.health == Health::Unknown && is_chosen(&volume.this) {
            verdict = verdict.min(Health::Unknown);
        }
    }
    for finding in report.findings.iter() {
        if finding.muted.is_none() && finding.touches().any(&is_chosen) {
            verdict = verdict.min(finding.severity.ceiling());
        }
    }
    verdict
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn mute(scene: &mut Scene, id: &str) {
        let findings = scene.report().findings;
        let mute = diagnosis::mutes::new_mute(
            &findings,
            findings.get(id).unwrap(),
            "known".into(),
            "us".into(),
            ago(-99),
        );
        scene.memory.mutes.insert(id.into(), mute);
    }

    #[test]
    fn a_mute_of_two_writers_does_not_cover_a_third() {
        let mut scene = Scene::usual();
        scene
            .seen(200)
            .crash("n0", 99)
            .release("a2")
            .and_place("db", "n1");
        let id = "two-writers-possible:default:db";
        mute(scene.seen(90), id);
        let is_muted = |s: &Scene| s.report().findings.get(id).unwrap().muted.is_some();
        assert!(is_muted(&scene));
        assert!(!is_muted(scene.and_place("db", "n1")));
    }

    #[test]
    fn the_verdict_is_the_worst_of_what_is_not_muted() {
        let outline = |s: &Scene, access: &Access| {
            let view = s.view(access);
            let summary = &view.summary;
            let grace = view::unexplained::within_grace(&view).unwrap_or_default();
            format!(
                "{} | {}. {} critical, {} unexplained. {grace}",
                summary.health,
                summary.headline(),
                summary.findings[&Severity::Critical],
                summary.within_grace
            )
        };
        cases!(s = Scene::with_controller(), outline(&s, &Access::Everything);
            "well": () => "healthy | Storage is healthy. 0 critical, 0 unexplained",
            "a warning": s.twin("twin").purge("twin") => "degraded | is degraded",
            "critical": s.job_asking_for("web", "data") => "down | is down. 1 critical, 0 unexplained",
            "a restart": s.fail("a1", 5) => "degraded | within the grace period: plugin disk",
            "under a consumer": s.fail("a0", 5) => "down | plugin disk, volume db, node n0",
            "a job that starts": s.release("a2").event("a2", "Received", 5).wait("a2", 5)
                => "degraded | period: job db.",
            "an idle node is cut off": s.and_place("controller", "n0").end("a3", 99).status("n1", NodeStatus::Disconnected, 5)
                => "degraded | node n1",
            "a gap": s.hide(Source::Evaluations) => "unknown",
            "a gap, and worse": s.hide(Source::Evaluations).end("a2", 99) => "down",
            "old facts": s.end("a2", 99).go_stale() => "unknown",
            "muted": s.end("a2", 99).with(|s| mute(s, "claim-stale:default:db"))
                => "healthy | but for what is muted. 0 critical",
            "all that a dead node did is muted": s.crash("n0", 99).with(|s| mute(s, "claim-stale:default:db")) => "healthy",
            "but it also has a host volume": s.dynamic("n0", "archive").crash("n0", 99).with(|s| mute(s, "claim-stale:default:db")) => "down | 1 critical",
            "only some": s.writer("x", "n0").crash("n0", 99).with(|s| mute(s, "claim-stale:default:db")) => "down | 2 critical",
            "an update that goes well": s.renew("a0", 40) => "degraded",
            "muted with its volumes": s.scale("controller", 2).with(|s| mute(s, "controller-down:disk")) => "healthy",
            "one of them has its own trouble":
                s.scale("controller", 2).with(|s| mute(s, "controller-down:disk")).share("db").lose("a2", 0)
                => "degraded",
            "muted, and then worse":
                s.share("db").end("a2", 99).with(|s| mute(s, "claim-stale:default:db")).volume("db").access_mode = AccessMode::SingleNodeWriter
                => "down",
            "muted, and then wider":
                s.end("a2", 99).with(|s| mute(s, "claim-stale:default:db")).and_place("db", "n1").end("a4", 99)
                => "down",
            "muted by an earlier version":
                s.end("a2", 99).with(|s| mute(s, "claim-stale:default:db")).memory.mutes.values_mut().for_each(|it| (it.extent, it.has_whole_extent) = Default::default())
                => "healthy",
        );
        let jobs_only = Access::Only(Rights {
            jobs: ["default".into()].into(),
            nodes: true,
            ..Rights::default()
        });
        let plugins_only = Access::Only(Rights {
            plugins: true,
            ..Rights::default()
        });
        let verdicts =
            [jobs_only, plugins_only].map(|access| Scene::usual().view(&access).summary.health);
        assert_eq!(verdicts, [Health::Unknown, Health::Healthy]);
    }
}

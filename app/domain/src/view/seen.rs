//! A report as a viewer gets it. Pages, JSON and `check` accept nothing else.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::cut::Cutter;
use super::excerpt::Excerpts;
use super::figures::Measured;
use super::list::Listing;
use super::summary::Summary;
use super::timeline;
use super::timeline::Entry;
use crate::access::Access;
use crate::alerts::Incident;
use crate::diagnosis::causes::Cause;
use crate::diagnosis::{Accounts, Finding, Remedy, Unchecked, causes};
use crate::facts::Io;
use crate::facts::{Cluster, Gap};
use crate::health::Health;
use crate::history::{self, Span};
use crate::names::Ref;
use crate::plans::{self, Blocked, Intent, Precondition, Run, RunState, SavedVolume, Standing};
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, JobReport, NodeReport, PluginReport, VolumeReport,
};
use crate::survey::{Figures, HostWrites};
use crate::table::{Lookup, Table};
use crate::text::Sentence;

#[derive(Debug)]
pub struct View {
    pub plugins: Listing<PluginReport>,
    pub volumes: Listing<VolumeReport>,
    pub jobs: Listing<JobReport>,
    pub allocations: Listing<AllocationReport>,
    pub nodes: Listing<NodeReport>,
    pub findings: Listing<Finding>,
    pub unchecked: Vec<Unchecked>,
    pub gaps: Vec<Gap>,
    pub cluster: Cluster,
    pub observed_at: Timestamp,
    pub stale: bool,
    pub summary: Summary,
    /// What is unwell with no finding to show for it.
    pub unexplained: Vec<Ref>,
    pub namespaces: BTreeSet<String>,
    /// What the lists above are made of.
    pub(super) cut: Report,
    /// Guards see everything, so plans are made from this.
    pub(super) whole: Arc<Report>,
    pub(super) cutter: Cutter,
    /// The jobs that use volumes and are down or degraded for a finding that is not muted, worst first.
    pub(super) hurt_jobs: OnceLock<Vec<(Health, Ref)>>,
    pub(super) excuses: OnceLock<Excuses>,
    pub(super) host_writes: HostWrites,
    causes: Vec<Grouping>,
    touching: Lookup,
    of_plugins: Lookup,
}

/// A [`Cause`], by the positions of its findings.
#[derive(Debug)]
struct Grouping {
    root: usize,
    effects: Vec<usize>,
    alike: Vec<usize>,
}

impl Grouping {
    fn of(cause: &Cause, findings: &Table<Finding>) -> Self {
        let position = |it: &&Finding| findings.position(&it.id).expect("a cause is made of these");
        let all = |list: &[&Finding]| list.iter().map(position).collect();
        Self {
            root: position(&cause.root),
            effects: all(&cause.effects),
            alike: all(&cause.alike),
        }
    }
}

/// Why no finding shows for what is unexplained. Only the overview and `check` ask.
#[derive(Debug)]
pub(super) struct Excuses {
    pub within_grace: Vec<Ref>,
    /// What only a finding that the viewer may not read explains, and the rights that would show those.
    pub out_of_sight: Option<(Vec<Ref>, String)>,
}

impl View {
    pub fn of(whole: Arc<Report>, access: &Access) -> Self {
        Self::with(whole, access, &Excerpts::new(), &Figures::default())
    }

    pub fn with(
        whole: Arc<Report>,
        access: &Access,
        excerpts: &Excerpts,
        figures: &Figures,
    ) -> Self {
        Self::of_measured(Measured::new(whole, figures), access, excerpts)
    }

    pub fn of_measured(
        Measured {
            whole,
            with_figures,
            host_writes,
        }: Measured,
        access: &Access,
        excerpts: &Excerpts,
    ) -> Self {
        let cutter = Cutter::new(&whole, access.clone());
        let mut cut = if *access == Access::Everything {
            with_figures
        } else {
            cutter.report(&with_figures)
        };
        cut.findings.update_where(
            |it| excerpts.contains_key(&it.id),
            |it| it.lead_with(excerpts[&it.id].evidence(access)),
        );
        let causes = causes::group(&cut.findings);
        let unexplained: Vec<_> = Accounts::new(&cut, cut.findings.iter())
            .left_over()
            .into_iter()
            .cloned()
            .collect();
        let named = cut
            .volumes
            .iter()
            .map(|it| &it.this)
            .chain(cut.jobs.iter().map(|it| &it.this));
        let mut namespaces: Vec<_> = named.filter_map(Ref::scope).collect();
        namespaces.dedup();
        Self {
            plugins: Listing::new(cut.plugins.clone()),
            volumes: Listing::new(cut.volumes.clone()),
            jobs: Listing::new(cut.jobs.clone()),
            allocations: Listing::new(cut.allocations.clone()),
            nodes: Listing::new(cut.nodes.clone()),
            findings: Listing::new(cut.findings.clone()),
            unchecked: cut.unchecked.clone(),
            gaps: cut.facts.gaps.clone(),
            cluster: cut.facts.cluster.clone(),
            observed_at: cut.facts.observed_at,
            stale: cut.stale,
            summary: Summary::of(&cut, &causes, &unexplained, access),
            causes: causes
                .iter()
                .map(|cause| Grouping::of(cause, &cut.findings))
                .collect(),
            hurt_jobs: OnceLock::new(),
            excuses: OnceLock::new(),
            touching: Lookup::default(),
            of_plugins: Lookup::default(),
            namespaces: namespaces.into_iter().map(String::from).collect(),
            unexplained,
            host_writes,
            cut,
            whole,
            cutter,
        }
    }

    /// Nomad has never answered.
    pub fn is_blank(&self) -> bool {
        self.stale && self.observed_at == Timestamp::default()
    }

    /// The object by its proper name, and its health, if it exists and may be read.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        self.cut.find(object)
    }

    pub fn claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.cut.claims()
    }

    pub fn access(&self) -> &Access {
        &self.cutter.access
    }

    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        self.cutter.sentence(sentence)
    }

    /// What blocks an action now, if anything does.
    pub fn blocker(&self, intent: &Intent) -> Option<Blocked> {
        plans::first_blocker(&self.whole, intent, self.access())
            .map(|blocked| self.cutter.blocked(&blocked))
    }

    /// The error says why csiwatch cannot tell.
    pub fn reboot_checklist(&self, node: &Ref) -> Option<Result<[Precondition; 4], Sentence>> {
        let cut = |Precondition {
                       text,
                       holds,
                       against,
                   }| {
            let mut against: Vec<_> = against.iter().map(|it| self.sentence(it)).collect();
            against.dedup();
            Precondition {
                text,
                holds,
                against,
            }
        };
        let whole = plans::reboot_checklist(&self.whole, self.whole.nodes.get(node)?);
        Some(
            whole
                .map(|all| all.map(cut))
                .map_err(|why| self.sentence(&why)),
        )
    }

    /// As the viewer may see it, if they may.
    pub fn incident(&self, incident: Incident) -> Option<Incident> {
        self.cutter.incident(incident, |roots| self.shown_as(roots))
    }

    /// A root cause that is hidden shows as the first of its effects that the viewer may read.
    fn shown_as(&self, roots: &[String]) -> Vec<String> {
        let (mut shown, hidden): (Vec<_>, Vec<_>) = roots
            .iter()
            .cloned()
            .partition(|id| self.findings.get(&**id).is_some());
        if !hidden.is_empty() {
            let all = &self.whole.findings;
            let own_roots = self
                .findings
                .iter()
                .filter(|it| it.caused_by.is_none())
                .filter_map(|it| all.get(&it.id));
            let effects =
                own_roots.filter(|it| hidden.iter().any(|id| causes::root_of(all, it).id == *id));
            shown.extend(effects.map(|it| it.id.to_string()));
        }
        shown
    }

    /// A plan or an audit entry as the viewer may see it, if they may.
    pub fn run(&self, run: Run) -> Option<Run> {
        self.access()
            .reads(&run.plan.target)
            .then(|| self.cutter.run(run))
    }

    /// `spans` are those that concern the object, and `runs` have been through [`Self::run`].
    pub fn timeline(
        &self,
        object: &Ref,
        spans: Vec<Span>,
        runs: &[Run],
        now: Timestamp,
    ) -> Listing<Entry> {
        let entries = timeline::of(
            object,
            &self.recalled(object, spans),
            runs,
            self.stale.then_some(now),
        );
        let cut = |Entry {
                       at,
                       not_before,
                       kind,
                       tone,
                       text,
                       cause,
                       age,
                   }| {
            let (text, cause) = (self.sentence(&text), cause.map(|it| self.sentence(&it)));
            Entry {
                at,
                not_before,
                kind,
                tone,
                text,
                cause,
                age,
            }
        };
        entries.into_iter().map(cut).collect()
    }

    pub(super) fn recalled(&self, object: &Ref, spans: Vec<Span>) -> Vec<Span> {
        let mut spans = history::with_outages_applied(object, spans);
        spans.retain(|span| self.access().reads(object) && self.cutter.may_recall(&span.condition));
        spans
    }

    /// A viewer may mute only what they see all of.
    pub fn why_effects_bar_a_mute(&self, finding: &Finding) -> Option<String> {
        if *self.access() == Access::Everything {
            return None;
        }
        let mut hidden = causes::with_effects(&self.whole.findings, &finding.trouble_id);
        hidden.retain(|it| self.findings.get(&it.id).is_none());
        if hidden.is_empty() {
            return None;
        }
        let rights = self
            .access()
            .rights_to_read(hidden.iter().map(|it| &it.subject));
        let rights = rights.unwrap_or("csi-read-volume in another namespace".into());
        Some(format!(
            "It has effects that are hidden from you. To mute it, your token also needs {rights}."
        ))
    }

    /// Fullest first.
    pub fn fullest(&self, most: usize) -> Vec<&VolumeReport> {
        let mut measured: Vec<_> = self
            .volumes
            .iter()
            .filter_map(|it| Some((it.usage.as_ref()?.percent(), it)))
            .collect();
        measured.sort_by_key(|(percent, _)| std::cmp::Reverse(*percent));
        measured
            .into_iter()
            .take(most)
            .map(|(_, volume)| volume)
            .collect()
    }

    /// Those with the highest figure of I/O, where it is above zero.
    pub fn most_by_io(&self, most: usize, figure: fn(&Io) -> f64) -> Vec<(&VolumeReport, &Io)> {
        let measured = self
            .volumes
            .iter()
            .filter_map(|volume| Some((volume, volume.io.as_deref()?)));
        let mut working: Vec<_> = measured.filter(|(_, io)| figure(io) > 0.0).collect();
        working.sort_by(|(_, a), (_, b)| figure(b).total_cmp(&figure(a)));
        working.truncate(most);
        working
    }

    pub fn leftover(&self, run: &Run) -> Option<Remedy> {
        run.leftover(&self.whole)
    }

    /// What is done and what is left of an action that was interrupted, until it is closed.
    pub fn standing(&self, run: &Run) -> Option<Standing> {
        let is_open = run.state == RunState::Interrupted && run.closed.is_none();
        is_open.then(|| self.cutter.standing(run.standing(&self.whole)))
    }

    /// A volume that can be restored, if the viewer may see it.
    pub fn restorable(&self, saved: SavedVolume) -> Option<SavedVolume> {
        self.saved(saved)
            .filter(|it| self.whole.volumes.get(&Ref::volume(&it.spec.key)).is_none())
    }

    pub(super) fn saved(&self, saved: SavedVolume) -> Option<SavedVolume> {
        let SavedVolume {
            spec,
            holders,
            saved_at,
            region,
            create_index,
            outdated,
            unannounced,
            incomplete,
            disk,
            mut last_holder,
        } = saved;
        last_holder.retain(|it| self.access().reads(it));
        let (volume, holders) = (
            Ref::volume(&spec.key),
            holders.iter().map(|it| self.sentence(it)).collect(),
        );
        let cut = SavedVolume {
            spec: spec.masked(),
            holders,
            saved_at,
            region,
            create_index,
            outdated,
            unannounced,
            incomplete,
            disk,
            last_holder,
        };
        self.access().reads(&volume).then_some(cut)
    }

    pub fn gap_sentences(&self) -> Vec<String> {
        self.gaps
            .iter()
            .map(|gap| gap.sentence().to_string())
            .collect()
    }

    pub fn causes(&self) -> Vec<Cause<'_>> {
        let all = |positions: &[usize]| {
            positions
                .iter()
                .map(|position| self.findings.at(*position))
                .collect()
        };
        let cause = |it: &Grouping| Cause {
            root: self.findings.at(it.root),
            effects: all(&it.effects),
            alike: all(&it.alike),
        };
        self.causes.iter().map(cause).collect()
    }

    /// The findings about an object first, then those that mention it.
    pub fn findings_touching(&self, object: &Ref) -> Vec<&Finding> {
        let found = self.touching.find(
            self.findings.len(),
            |rank| self.findings.ranked(rank),
            Finding::touches,
            object,
        );
        let (mut own, others): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|finding| finding.subject == *object);
        own.extend(others);
        own
    }

    /// Worst first.
    pub fn volumes_of(&self, plugin: &Ref) -> Vec<&VolumeReport> {
        self.of_plugins.find(
            self.volumes.len(),
            |rank| self.volumes.ranked(rank),
            |it| [&it.plugin],
            plugin,
        )
    }
}

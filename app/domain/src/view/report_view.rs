//! A report as one viewer may read it. Pages, the JSON API and `check` read nothing else.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::departed::Departed;
use super::doubt::Doubt;
use super::excerpt::Excerpts;
use super::figures::{self, ReportWithFigures};
use super::list::Listing;
use super::redact::{self, Redactor};
use super::summary::Summary;
use super::timeline::{self, Entry};
use super::unexplained_objects::Unexplained;
use crate::access::Access;
use crate::alerts::Incident;
use crate::diagnosis::causes::Cause;
use crate::diagnosis::{Finding, Remedy, Unchecked, causes};
use crate::facts::{Cluster, DiskSnapshots, Gap, VolumeSpec};
use crate::health::Health;
use crate::history::{self, Span};
use crate::names::Ref;
use crate::plans::{
    self, Blocked, Deletion, Intent, Precondition, RemainingWork, Run, RunState, SavedVolume,
};
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, DiskUser, HostVolumeReport, JobReport, NodeReport, PluginReport,
    VolumeReport,
};
use crate::survey::{Figures, HostWrites};
use crate::table::{HashSet, Lookup, Table};
use crate::text::Sentence;

/// The public fields hold only what the viewer may read, and every method redacts what it returns.
#[derive(Debug)]
pub struct View {
    pub plugins: Listing<PluginReport>,
    pub volumes: Listing<VolumeReport>,
    pub host_volumes: Listing<HostVolumeReport>,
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
    pub unexplained: Unexplained,
    pub namespaces: BTreeSet<String>,
    /// The redacted report, which shares its rows with the lists above.
    pub(super) visible: Report,
    /// The report before redaction. Plans are made from it, because a guard must also see the
    /// writers that the viewer cannot.
    pub(super) whole: Arc<Report>,
    /// Filled by `impact.rs` on first use, because only the overview needs it.
    pub(super) affected_jobs: OnceLock<Vec<(Health, Ref)>>,
    redactor: Redactor,
    host_writes: HostWrites,
    causes: Vec<CausePositions>,
    findings_by_object: Lookup,
    volumes_by_plugin: Lookup,
}

/// A [`Cause`] borrows its findings, so a view stores their positions in its table instead.
#[derive(Debug)]
struct CausePositions {
    root: usize,
    effects: Vec<usize>,
    alike: Vec<usize>,
}

impl CausePositions {
    fn of(cause: &Cause, findings: &Table<Finding>) -> Self {
        let position = |finding: &&Finding| {
            findings
                .position(&finding.id)
                .expect("the causes were grouped from these findings")
        };
        Self {
            root: position(&cause.root),
            effects: cause.effects.iter().map(position).collect(),
            alike: cause.alike.iter().map(position).collect(),
        }
    }

    fn resolve<'a>(&self, findings: &'a Table<Finding>) -> Cause<'a> {
        Cause {
            root: findings.at(self.root),
            effects: self.effects.iter().map(|it| findings.at(*it)).collect(),
            alike: self.alike.iter().map(|it| findings.at(*it)).collect(),
        }
    }
}

impl View {
    /// A view without log excerpts, and without figures of usage and I/O.
    pub fn of(whole: Arc<Report>, access: &Access) -> Self {
        Self::with(whole, access, &Excerpts::new(), &Figures::default())
    }

    pub fn with(
        whole: Arc<Report>,
        access: &Access,
        excerpts: &Excerpts,
        figures: &Figures,
    ) -> Self {
        Self::new(ReportWithFigures::new(whole, figures), access, excerpts)
    }

    pub fn new(report: ReportWithFigures, access: &Access, excerpts: &Excerpts) -> Self {
        let redactor = Redactor::new(&report.whole, access.clone());
        let mut visible = if *access == Access::Everything {
            report.with_figures
        } else {
            redact::report(&redactor, &report.with_figures)
        };
        visible.findings.update_where(
            |finding| excerpts.contains_key(&finding.id),
            |finding| finding.lead_with(excerpts[&finding.id].evidence(access)),
        );
        let causes = causes::group(&visible.findings);
        let unexplained = Unexplained::of(&visible, &report.whole, access);
        Self {
            plugins: Listing::new(visible.plugins.clone()),
            volumes: Listing::new(visible.volumes.clone()),
            host_volumes: Listing::new(visible.host_volumes.clone()),
            jobs: Listing::new(visible.jobs.clone()),
            allocations: Listing::new(visible.allocations.clone()),
            nodes: Listing::new(visible.nodes.clone()),
            findings: Listing::new(visible.findings.clone()),
            unchecked: visible.unchecked.clone(),
            gaps: visible.facts.gaps.clone(),
            cluster: visible.facts.cluster.clone(),
            observed_at: visible.facts.observed_at,
            stale: visible.stale,
            summary: Summary::of(&visible, &causes, &unexplained, access),
            causes: causes
                .iter()
                .map(|cause| CausePositions::of(cause, &visible.findings))
                .collect(),
            affected_jobs: OnceLock::new(),
            findings_by_object: Lookup::default(),
            volumes_by_plugin: Lookup::default(),
            namespaces: namespaces_in(&visible),
            unexplained,
            host_writes: report.host_writes,
            visible,
            whole: report.whole,
            redactor,
        }
    }

    pub fn access(&self) -> &Access {
        &self.redactor.access
    }

    /// Whether Nomad has never answered.
    pub fn is_blank(&self) -> bool {
        self.stale && self.observed_at == Timestamp::default()
    }

    /// Looks an object up by its ID, and returns a reference that also has its name, and its health.
    /// `None` if the object does not exist or the viewer may not read it.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        self.visible.find(object)
    }

    pub fn claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.visible.claims()
    }

    pub fn gap_sentences(&self) -> Vec<String> {
        self.gaps
            .iter()
            .map(|gap| gap.sentence().to_string())
            .collect()
    }

    /// The sentence without the names that the viewer may not learn.
    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        self.redactor.sentence(sentence)
    }

    // Findings and incidents

    /// The findings, grouped by root cause.
    pub fn causes(&self) -> Vec<Cause<'_>> {
        self.causes
            .iter()
            .map(|cause| cause.resolve(&self.findings))
            .collect()
    }

    /// The findings about an object first, then those that mention it.
    pub fn findings_touching(&self, object: &Ref) -> Vec<&Finding> {
        let found = self.findings_by_object.find(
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

    /// The rights that would show the finding's root cause, if that is hidden from the viewer.
    pub fn right_to_see_cause(&self, finding: &Finding) -> Option<String> {
        let all = &self.whole.findings;
        let root = causes::root_of(all, all.get(&finding.id)?);
        self.access().rights_to_read([&root.subject])
    }

    /// A mute also silences the finding's effects, so a viewer must be able to see all of them.
    /// Returns the reason to refuse if any is hidden.
    pub fn why_cannot_mute(&self, finding: &Finding) -> Option<String> {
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
            .rights_to_read(hidden.iter().map(|it| &it.subject))
            .unwrap_or("csi-read-volume in another namespace".into());
        Some(format!(
            "It has effects that are hidden from you. To mute it, your token also needs {rights}."
        ))
    }

    /// The redacted incident, or `None` if the viewer may read no part of it.
    pub fn incident(&self, incident: Incident) -> Option<Incident> {
        redact::incident(&self.redactor, incident, |roots| self.visible_roots(roots))
    }

    /// Replaces the ID of each hidden root cause with the IDs of its nearest visible effects.
    fn visible_roots(&self, root_ids: &[String]) -> Vec<String> {
        let (mut visible, hidden): (Vec<_>, Vec<_>) = root_ids
            .iter()
            .cloned()
            .partition(|id| self.findings.get(id.as_str()).is_some());
        if hidden.is_empty() {
            return visible;
        }
        let all = &self.whole.findings;
        for apparent_root in self.findings.iter().filter(|it| it.caused_by.is_none()) {
            let Some(finding) = all.get(&apparent_root.id) else {
                continue;
            };
            let true_root = causes::root_of(all, finding);
            if hidden.iter().any(|id| true_root.id == *id) {
                visible.push(finding.id.to_string());
            }
        }
        visible
    }

    // Volumes and their writers

    /// The plugin's volumes, worst first.
    pub fn volumes_of(&self, plugin: &Ref) -> Vec<&VolumeReport> {
        self.volumes_by_plugin.find(
            self.volumes.len(),
            |rank| self.volumes.ranked(rank),
            |volume| [&volume.plugin],
            plugin,
        )
    }

    /// The writers in doubt, including those whose volume, job and node Nomad has forgotten.
    /// Every normal stop is in doubt for a few seconds before its exit is reported, and is left out.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.whole
            .unsettled_disks()
            .flat_map(|disk| disk.doubts().map(move |writer| (disk, writer)))
            .filter(|(_, writer)| !writer.may_be_leaving)
            .filter_map(|(disk, writer)| Doubt::new(disk, self.visible_writer(writer)))
    }

    /// The writers of the disk that a spec names. The spec's volume need not be in Nomad any more.
    pub fn writers_of(&self, spec: &VolumeSpec) -> Vec<DiskUser> {
        self.whole
            .disks_of(spec)
            .into_iter()
            .flat_map(|disk| &disk.writers)
            .map(|writer| self.visible_writer(writer))
            .collect()
    }

    /// The volume snapshots of the disk that a spec names. The spec's volume need not be in Nomad
    /// any more, and must be one that the viewer may read.
    pub fn snapshots_of(&self, spec: &VolumeSpec) -> DiskSnapshots {
        if !self.reads_snapshots_of(spec) {
            return DiskSnapshots::withheld(&spec.external_id);
        }
        self.whole.facts.snapshots_of(spec)
    }

    fn reads_snapshots_of(&self, spec: &VolumeSpec) -> bool {
        if *self.access() == Access::Everything {
            return true;
        }
        let mut owners = self.whole.facts.snapshot_owners(spec);
        owners.all(|owner| self.access().reads(&Ref::volume(owner)))
    }

    fn visible_writer(&self, writer: &DiskUser) -> DiskUser {
        let mut visible = redact::disk_user(&self.redactor, writer);
        figures::add_host_writes(&self.host_writes, &mut visible);
        visible
    }

    /// The volumes that have left Nomad. `saves` must be newest first. A save is left out if the
    /// viewer may not read it, or if its ID is registered again for the same disk.
    pub fn departed(&self, saves: &[SavedVolume]) -> Vec<Departed> {
        let facts = &self.whole.facts;
        let mut departed = Vec::new();
        let mut seen_ids = HashSet::default();
        for saved in saves {
            if !self.access().reads(&Ref::volume(&saved.spec.key)) {
                continue;
            }
            let has_newer_save = !seen_ids.insert(&saved.spec.key);
            let current = facts.volumes.get(&saved.spec.key);
            if current.is_some_and(|it| facts.is_one_disk(&it.spec, &saved.spec.masked())) {
                continue;
            }
            departed.push(Departed::new(saved, current.is_some() || has_newer_save));
        }
        departed
    }

    /// The redacted save, if the viewer may read it and no volume in Nomad has its ID.
    pub fn restorable(&self, saved: SavedVolume) -> Option<SavedVolume> {
        self.saved(saved)
            .filter(|it| self.whole.volumes.get(&Ref::volume(&it.spec.key)).is_none())
    }

    pub(super) fn saved(&self, saved: SavedVolume) -> Option<SavedVolume> {
        redact::saved_volume(&self.redactor, saved)
    }

    // Actions

    /// The first thing that blocks an action now, if anything does.
    pub fn blocker(&self, intent: &Intent) -> Option<Blocked> {
        let blocked = plans::first_blocker(&self.whole, intent, self.access())?;
        Some(redact::blocked(&self.redactor, &blocked))
    }

    /// What must hold before a node is rebooted. The error says why csiwatch cannot tell, and
    /// `None` means that there is no such node.
    pub fn reboot_checklist(&self, node: &Ref) -> Option<Result<Vec<Precondition>, Sentence>> {
        let node = self.whole.nodes.get(node)?;
        Some(match plans::reboot_checklist(&self.whole, node) {
            Ok(checklist) => Ok(checklist
                .into_iter()
                .map(|it| redact::precondition(&self.redactor, it))
                .collect()),
            Err(why) => Err(self.sentence(&why)),
        })
    }

    /// Whether the volume's disk is safe to delete. `None` if the viewer has no such volume.
    /// `runs` are the actions that have not finished.
    pub fn deletion(&self, volume: &Ref, runs: &[Run], now: Timestamp) -> Option<Deletion> {
        let snapshots = self.snapshots_of(self.volumes.get(volume)?.spec());
        let whole = Deletion::of(
            &self.whole,
            self.whole.volumes.get(volume)?,
            &snapshots,
            runs,
            now,
        );
        Some(Deletion {
            answer: whole.answer,
            checklist: whole
                .checklist
                .into_iter()
                .map(|it| redact::precondition(&self.redactor, it))
                .collect(),
            notes: whole.notes.iter().map(|note| self.sentence(note)).collect(),
            command: whole.command,
            snapshots_listed_at: whole.snapshots_listed_at,
        })
    }

    /// The redacted plan or audit entry, or `None` if the viewer may not read its target, or the
    /// volume snapshots that it tells of.
    pub fn run(&self, run: Run) -> Option<Run> {
        if !self.access().reads(&run.plan.target) {
            return None;
        }
        if let Some(disk) = &run.plan.source_disk {
            let spec = VolumeSpec {
                plugin: disk.plugin.clone(),
                external_id: disk.external_id.clone(),
                ..VolumeSpec::default()
            };
            if !self.reads_snapshots_of(&spec) {
                return None;
            }
        }
        Some(redact::run(&self.redactor, run))
    }

    /// The remedy that removes what an action left behind in Nomad, if it left anything.
    pub fn leftover(&self, run: &Run) -> Option<Remedy> {
        run.leftover(&self.whole)
    }

    /// What is done and what is left of an interrupted action. `None` once it has been closed.
    pub fn remaining_work(&self, run: &Run) -> Option<RemainingWork> {
        if run.state != RunState::Interrupted || run.closed.is_some() {
            return None;
        }
        let work = plans::remaining_work(run, &self.whole);
        Some(redact::interrupted_work(&self.redactor, work))
    }

    // History

    /// The object's timeline, newest first. `spans` are those that concern the object, and `runs`
    /// must already have been redacted by [`Self::run`].
    pub fn timeline(
        &self,
        object: &Ref,
        spans: Vec<Span>,
        runs: &[Run],
        now: Timestamp,
    ) -> Listing<Entry> {
        let spans = self.visible_spans(object, spans);
        let unwatched_until = if self.stale { Some(now) } else { None };
        timeline::entries(object, &spans, runs, unwatched_until)
            .into_iter()
            .map(|entry| redact::timeline_entry(&self.redactor, entry))
            .collect()
    }

    /// The object's spans, with its plugin's outages laid over them, as far as the viewer may read.
    pub(super) fn visible_spans(&self, object: &Ref, spans: Vec<Span>) -> Vec<Span> {
        // A URL does not give a host volume's namespace, on which the right to read it depends.
        let known = match self.whole.find(object) {
            Some((present, _)) => present,
            None => history::last_recorded(object, &spans),
        };
        if !self.access().reads(known) {
            return Vec::new();
        }
        let mut spans = history::with_outages_applied(object, spans);
        spans.retain(|span| self.redactor.may_see_history(&span.condition));
        spans
    }
}

fn namespaces_in(report: &Report) -> BTreeSet<String> {
    let volumes = report.volumes.iter().map(|volume| &volume.this);
    let jobs = report.jobs.iter().map(|job| &job.this);
    let host_volumes = report.host_volumes.iter().map(|volume| &volume.this);
    let objects = volumes.chain(jobs).chain(host_volumes);
    let mut names: Vec<_> = objects.filter_map(|it| it.namespace.as_deref()).collect();
    // Most rows are sorted by namespace, so this saves allocating a string for each row.
    names.dedup();
    names.into_iter().map(String::from).collect()
}

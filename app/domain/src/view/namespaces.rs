//! What each namespace has, as far as the viewer may read it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::list::{Comparison, Listing, Minimum, Row};
use super::report_view::View;
use super::tone::Tone;
use crate::access::Access;
use crate::code::Code;
use crate::facts::{Scope, Source, Usage};
use crate::names::{Kind, Natural, Ref};
use crate::state::{HostVolumeReport, VolumeReport};
use crate::table::{HashMap, Identified};

/// A volume counts as filling if it will be full within this many days.
pub const FILLING_DAYS: i64 = 30;
/// A volume snapshot is recent for this many days.
pub const RECENT_SNAPSHOT_DAYS: i64 = 7;

/// A figure is `null` when it is not known, or the viewer may not read what it counts. Bytes are
/// those of CSI volumes and dynamic host volumes, with each disk and file system counted once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct NamespaceSummary {
    pub namespace: String,
    /// CSI volumes.
    pub volumes: Option<usize>,
    /// Dynamic host volumes. Static ones belong to no namespace.
    pub host_volumes: Option<usize>,
    pub provisioned_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    /// The part of `used_bytes` that is of whole file systems in which it has only folders.
    pub shared_used_bytes: Option<u64>,
    pub growth_bytes_per_day: Option<i64>,
    /// CSI volumes that have no claim.
    pub idle: Option<usize>,
    pub idle_bytes: Option<u64>,
    /// CSI volumes that are past a threshold of `volume-filling`, or will be full within 30 days.
    pub filling: Option<usize>,
    pub filling_host_volumes: Option<usize>,
    /// CSI volumes that are known to have no volume snapshot from the last 7 days.
    pub without_recent_snapshot: Option<usize>,
    /// Jobs with `writer-unfenced`.
    pub jobs_open_to_second_writer: Option<usize>,
    /// Jobs with `data-unpinned`.
    pub jobs_open_to_leaving_data: Option<usize>,
    pub unknown: UnknownVolumes,
}

/// How many volumes each figure leaves out, because that is not known of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct UnknownVolumes {
    pub provisioned: usize,
    pub used: usize,
    pub growth: usize,
    pub idle: usize,
    pub filling: usize,
    pub snapshot: usize,
}

/// The rows of one namespace.
#[derive(Default)]
struct Contents<'a> {
    volumes: Vec<&'a VolumeReport>,
    host_volumes: Vec<&'a HostVolumeReport>,
    unfenced_jobs: usize,
    unpinned_jobs: usize,
}

/// The space behind a volume of either kind. Volumes that name one disk are one of these.
#[derive(Clone, Copy, Default)]
struct Space<'a> {
    volumes: usize,
    /// As Nomad or the provider gives it.
    size: Option<u64>,
    usage: Option<&'a Usage>,
}

impl NamespaceSummary {
    pub fn all(view: &View, now: Timestamp) -> Listing<Self> {
        contents_by_namespace(view)
            .into_iter()
            .map(|(name, contents)| Self::of(view, name, &contents, now))
            .collect()
    }

    /// Whether any volume or job is known to be at risk.
    pub fn has_risk(&self) -> bool {
        let counts = [
            self.filling,
            self.filling_host_volumes,
            self.without_recent_snapshot,
            self.jobs_open_to_second_writer,
            self.jobs_open_to_leaving_data,
        ];
        counts.iter().any(|count| *count > Some(0))
    }

    fn of(view: &View, name: &str, contents: &Contents, now: Timestamp) -> Self {
        let reads = |kind: Kind| view.access().reads(&Ref::new(kind, Some(name), ""));
        let is_read = |source: Source| {
            let facts = &view.visible.facts;
            !view.stale && !facts.lacks(&[source]) && !facts.cannot_read_namespace(name)
        };
        let mut summary = Self {
            namespace: name.into(),
            ..Self::default()
        };
        let full_by = Minimum::FullBy(now + SignedDuration::from_hours(24 * FILLING_DAYS));
        if reads(Kind::Volume) && is_read(Source::Volumes) {
            summary.count_volumes(&contents.volumes, full_by, now);
        }
        if reads(Kind::HostVolume) && is_read(Source::HostVolumes) {
            let volumes = &contents.host_volumes;
            let (filling, unknown) = count_where(volumes, |it| {
                will_fill(it.meets(full_by), it.usage.as_deref())
            });
            summary.host_volumes = Some(volumes.len());
            summary.filling_host_volumes = filling;
            summary.unknown.filling += unknown;
        }
        // A sum that lacks a kind of volume must not pass for a whole one, or for a zero.
        let has_gap = (reads(Kind::Volume) && summary.volumes.is_none())
            || (reads(Kind::HostVolume) && summary.host_volumes.is_none());
        let counts = [summary.volumes, summary.host_volumes];
        let is_empty = counts.iter().all(|count| *count <= Some(0));
        let may_be_hidden = is_empty && counts.contains(&None);
        if !has_gap && !may_be_hidden {
            let mut spaces = spaces_of(contents.volumes.iter().copied());
            spaces.extend(contents.host_volumes.iter().map(|it| Space {
                volumes: 1,
                size: it.capacity_bytes,
                usage: it.usage.as_deref(),
            }));
            summary.add_up(&spaces);
        }
        if reads(Kind::Job) && is_read(Source::Jobs) {
            // A rule that lacked a fact proves nothing by finding no job.
            let if_known = |code: Code, jobs: usize| {
                (jobs > 0 || view.unchecked.iter().all(|it| it.code != code)).then_some(jobs)
            };
            summary.jobs_open_to_second_writer =
                if_known(Code::WriterUnfenced, contents.unfenced_jobs);
            summary.jobs_open_to_leaving_data =
                if_known(Code::DataUnpinned, contents.unpinned_jobs);
        }
        summary
    }

    /// The counts use the filters of the list of volumes, so that each equals the list it links to.
    fn count_volumes(&mut self, volumes: &[&VolumeReport], full_by: Minimum, now: Timestamp) {
        self.volumes = Some(volumes.len());

        let unclaimed = Minimum::UnclaimedSince(now);
        (self.idle, self.unknown.idle) =
            count_where(volumes, |it| it.claims_known.then(|| it.meets(unclaimed)));
        if self.idle.is_some() {
            let idle = volumes.iter().copied().filter(|it| it.meets(unclaimed));
            (self.idle_bytes, _) = provisioned(&spaces_of(idle));
        }

        (self.filling, self.unknown.filling) = count_where(volumes, |it| {
            will_fill(it.meets(full_by), it.usage.as_deref())
        });

        let recent = now - SignedDuration::from_hours(24 * RECENT_SNAPSHOT_DAYS);
        (self.without_recent_snapshot, self.unknown.snapshot) = count_where(volumes, |it| {
            let snapshots = it.snapshots?;
            let is_known = snapshots.count.is_some() || snapshots.newest_at > Some(recent);
            is_known.then(|| it.meets(Minimum::NoSnapshotSince(recent)))
        });
    }

    fn add_up(&mut self, spaces: &[Space]) {
        (self.provisioned_bytes, self.unknown.provisioned) = provisioned(spaces);

        let mut file_systems = HashMap::<usize, Space>::default();
        let mut unmeasured = Vec::new();
        for space in spaces {
            match space.usage {
                Some(usage) => file_systems
                    .entry(usage.file_system)
                    .or_default()
                    .merge(*space),
                None => unmeasured.push(*space),
            }
        }
        let all: Vec<_> = file_systems.into_values().chain(unmeasured).collect();
        (self.used_bytes, self.unknown.used) = sum(&all, |it| Some(it.usage?.bytes_used));
        (self.shared_used_bytes, _) = sum(&all, |it| {
            let usage = it.usage?;
            Some(if usage.shared { usage.bytes_used } else { 0 })
        });
        (self.growth_bytes_per_day, self.unknown.growth) =
            sum(&all, |it| it.usage?.growth_bytes_per_day);
    }
}

impl Row for NamespaceSummary {
    const SORTS: &[(&str, Comparison<Self>)] = &[
        ("namespace", |a, b| {
            Natural(&a.namespace).cmp(&Natural(&b.namespace))
        }),
        ("volumes", |a, b| a.volumes.cmp(&b.volumes)),
        ("provisioned", |a, b| {
            a.provisioned_bytes.cmp(&b.provisioned_bytes)
        }),
        ("used", |a, b| a.used_bytes.cmp(&b.used_bytes)),
        ("growth", |a, b| {
            a.growth_bytes_per_day.cmp(&b.growth_bytes_per_day)
        }),
        ("idle", |a, b| a.idle.cmp(&b.idle)),
        ("filling", |a, b| a.filling.cmp(&b.filling)),
        ("snapshot", |a, b| {
            a.without_recent_snapshot.cmp(&b.without_recent_snapshot)
        }),
    ];

    fn tone(&self) -> Tone {
        if self.has_risk() {
            Tone::Warning
        } else {
            Tone::Neutral
        }
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.namespace)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.namespace)
    }
}

impl Identified for NamespaceSummary {
    type Id = String;

    fn id(&self) -> &String {
        &self.namespace
    }
}

impl Space<'_> {
    /// Takes in another name for the same space. The latest measurement counts.
    fn merge(&mut self, other: Self) {
        self.volumes += other.volumes;
        self.size = self.size.max(other.size);
        if other.usage.map(|it| it.measured_at) > self.usage.map(|it| it.measured_at) {
            self.usage = other.usage;
        }
    }
}

fn contents_by_namespace(view: &View) -> BTreeMap<&str, Contents<'_>> {
    let mut names: Vec<&str> = view.namespaces.iter().map(String::as_str).collect();
    if let Access::Only(rights) = view.access() {
        let readable = rights
            .jobs
            .iter()
            .chain(&rights.volumes)
            .chain(&rights.host_volumes);
        names.extend(readable.map(String::as_str));
    }
    for gap in &view.gaps {
        if let Scope::Namespace(name) = &gap.scope {
            names.push(name.as_str());
        }
    }
    let mut all: BTreeMap<_, _> = names
        .into_iter()
        .map(|name| (name, Contents::default()))
        .collect();
    for volume in view.volumes.iter() {
        if let Some(name) = volume.namespace() {
            all.entry(name).or_default().volumes.push(volume);
        }
    }
    for volume in view.host_volumes.iter() {
        if let Some(name) = volume.namespace() {
            all.entry(name).or_default().host_volumes.push(volume);
        }
    }
    for finding in view.findings.iter() {
        match (finding.code, finding.namespace()) {
            (Code::WriterUnfenced, Some(name)) => all.entry(name).or_default().unfenced_jobs += 1,
            (Code::DataUnpinned, Some(name)) => all.entry(name).or_default().unpinned_jobs += 1,
            _ => {}
        }
    }
    all
}

fn spaces_of<'a>(volumes: impl Iterator<Item = &'a VolumeReport>) -> Vec<Space<'a>> {
    let mut spaces = Vec::new();
    let mut by_disk = HashMap::<&Ref, Space>::default();
    for volume in volumes {
        let space = Space {
            volumes: 1,
            size: volume.spec().size().or(volume.size_at_provider()),
            usage: volume.usage.as_deref(),
        };
        match &volume.disk.volumes[..] {
            [first, _, ..] => by_disk.entry(first).or_default().merge(space),
            _ => spaces.push(space),
        }
    }
    spaces.extend(by_disk.into_values());
    spaces
}

/// Where nobody gives a size, that of the volume's own file system stands in. A folder has none.
fn provisioned(spaces: &[Space]) -> (Option<u64>, usize) {
    let mut counted = Vec::new();
    let mut by_file_system = HashMap::<usize, Space>::default();
    for space in spaces {
        match space.usage {
            Some(usage) if space.size.is_none() && !usage.shared => {
                let size = Some(usage.bytes_total);
                by_file_system
                    .entry(usage.file_system)
                    .or_default()
                    .merge(Space { size, ..*space });
            }
            _ => counted.push(*space),
        }
    }
    counted.extend(by_file_system.into_values());
    sum(&counted, |it| it.size)
}

/// `None` for a volume that has not been measured for long enough to tell.
fn will_fill(is_filling: bool, usage: Option<&Usage>) -> Option<bool> {
    (is_filling || usage?.has_enough_history).then_some(is_filling)
}

/// The sum of the values that are known, and how many volumes have none. If no value is known, the
/// sum is not known either.
fn sum<T: Into<i128> + TryFrom<i128>>(
    spaces: &[Space],
    value_of: impl Fn(&Space) -> Option<T>,
) -> (Option<T>, usize) {
    let (mut total, mut unknown) = (0_i128, 0);
    let mut is_known = spaces.is_empty();
    for space in spaces {
        match value_of(space) {
            Some(value) => {
                let value: i128 = value.into();
                total += value;
                is_known = true;
            }
            None => unknown += space.volumes,
        }
    }
    (
        if is_known {
            T::try_from(total).ok()
        } else {
            None
        },
        unknown,
    )
}

/// For how many rows the test holds, and of how many that is not known. If it is known of none, the
/// count is not known either.
fn count_where<T>(rows: &[&T], test: impl Fn(&T) -> Option<bool>) -> (Option<usize>, usize) {
    let (mut count, mut unknown) = (0, 0);
    for row in rows {
        match test(row) {
            Some(holds) => count += usize::from(holds),
            None => unknown += 1,
        }
    }
    (
        (unknown == 0 || unknown < rows.len()).then_some(count),
        unknown,
    )
}

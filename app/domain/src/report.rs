//! A report is the state of a cluster at one moment, and the findings on it. [`derive`] is the one
//! way to get one.

use std::ops::Deref;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::clock::Clock;
use crate::code::Code;
use crate::diagnosis::{Finding, Unchecked, maintenance, mutes, rules};
use crate::facts::{Facts, Source};
use crate::health::Health;
use crate::memory::{Maintenance, Memory};
use crate::names::Ref;
use crate::state::{Index, State};
use crate::table::{HashMap, Table};

/// Facts older than this verify nothing. The watcher confirms them every five seconds.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_secs(12);

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub state: State,
    pub findings: Table<Finding>,
    /// The rules that lacked a fact, and so cannot tell.
    pub unchecked: Vec<Unchecked>,
    /// The planned work that goes on or is still to come, with the first to start first.
    pub maintenance: Vec<Maintenance>,
    /// The facts were too old, and every health reads `unknown`.
    pub stale: bool,
    /// The moment that it is about.
    pub judged_at: Timestamp,
    /// The first moment at which the same facts can give a different report, staleness apart.
    pub changes_at: Option<Timestamp>,
}

/// Judges the facts, and returns the report with what to remember for the next one.
pub fn derive(
    facts: Arc<Facts>,
    earlier: &Memory,
    now: Timestamp,
    grace: SignedDuration,
) -> (Report, Memory) {
    derive_after(&Report::default(), facts, earlier, now, grace)
}

/// Gives the same as [`derive`]. Unchanged rows are shared with `before`, so that holding both
/// reports costs little.
pub fn derive_after(
    before: &Report,
    facts: Arc<Facts>,
    earlier: &Memory,
    now: Timestamp,
    grace: SignedDuration,
) -> (Report, Memory) {
    // Equality ignores a node's name and a host volume's namespace, so a shared row would keep the
    // old ones.
    let lacks_namespaces = |facts: &Facts| facts.lacks(&[Source::HostVolumes]);
    let before = if has_renamed_node(&before.facts, &facts)
        || lacks_namespaces(&before.facts) != lacks_namespaces(&facts)
    {
        &Report::default()
    } else {
        before
    };
    let stale = now.duration_since(facts.observed_at) > STALE_AFTER;
    // With stale facts, no state is known to have lasted beyond the last read.
    let judged_at = if stale { facts.observed_at } else { now };
    let clock = Clock::new(judged_at, grace, &earlier.first_seen, !earlier.has_looked);
    let index = Index::new(&facts, &clock);
    let (mut state, mut memory) = State::derive(&facts, &index, earlier, before);
    let (mut findings, unchecked) = rules::run(&state, &index, &before.findings);
    let cannot_tell = |code, subject: &Ref| rules::cannot_tell(&state, &unchecked, code, subject);
    let (planned, expired) = maintenance::apply(&mut findings, &state, earlier, &clock);
    (memory.mutes, memory.ended_mutes) =
        mutes::apply(&mut findings, &state, earlier, &clock, cannot_tell);
    memory.maintenance = planned;
    memory.ended_mutes.extend(expired);
    cap_health_by_findings(&findings, &mut state);
    state.doubt_plugins_with_hidden_jobs();
    let (first_seen, changes_at) = clock.finish();
    memory.first_seen = first_seen;
    if stale {
        // Stale facts verify nothing and teach nothing.
        state.withdraw_health();
        memory = Memory {
            last_look: None,
            ..earlier.clone()
        };
    }
    let mut maintenance: Vec<_> = memory.maintenance.values().cloned().collect();
    maintenance.sort_by_key(|work| work.start);
    let mut report = Report {
        state,
        findings,
        unchecked,
        maintenance,
        stale,
        judged_at,
        changes_at,
    };
    report.share_with(before);
    (report, memory)
}

fn has_renamed_node(before: &Facts, now: &Facts) -> bool {
    now.nodes
        .values()
        .any(|node| before.node(&node.id).is_some_and(|it| it.name != node.name))
}

/// Keeps an object from reading healthy while it has a warning or a critical finding of its own.
fn cap_health_by_findings(findings: &Table<Finding>, state: &mut State) {
    let mut ceilings = HashMap::default();
    for finding in findings
        .iter()
        .filter(|it| it.severity.ceiling() != Health::Healthy)
    {
        let ceiling = ceilings.entry(&finding.subject).or_insert(Health::Healthy);
        *ceiling = finding.severity.ceiling().min(*ceiling);
    }

    if !ceilings.is_empty() {
        state.map_health(|object, health| match health {
            Health::Healthy => ceilings.get(object).copied().unwrap_or(health),
            _ => health,
        });
    }
}

impl Report {
    /// What there is to show before Nomad has ever answered.
    pub fn blank() -> Self {
        Self {
            stale: true,
            ..Self::default()
        }
    }

    /// A report for pages only, while the first read of Nomad goes on. It is marked stale, so that
    /// no action rests on it. What was read completely keeps its health all the same, until
    /// [`Self::changes_at`].
    pub fn preview(facts: Facts, earlier: &Memory, now: Timestamp, grace: SignedDuration) -> Self {
        let (mut report, _) = derive(facts.into(), earlier, now, grace);
        // A preview's gaps close by themselves, and the page shows the read's progress instead.
        Arc::make_mut(&mut report.state.facts).gaps.clear();
        let changes_at = if report.stale {
            None
        } else {
            report.facts.observed_at.checked_add(STALE_AFTER).ok()
        };
        Self {
            stale: true,
            unchecked: Vec::new(),
            changes_at,
            ..report
        }
    }

    /// What a preview becomes once its facts are too old.
    pub fn without_health(&self) -> Self {
        let mut aged = Self {
            changes_at: None,
            ..self.clone()
        };
        aged.state.withdraw_health();
        aged
    }

    /// Shares the rows that a mute or a finding changed after they were built, and that ended up as
    /// they were before.
    fn share_with(&mut self, earlier: &Self) {
        let State {
            plugins,
            volumes,
            host_volumes,
            jobs,
            allocations,
            nodes,
            ..
        } = &mut self.state;
        plugins.share_with(&earlier.plugins);
        volumes.share_with(&earlier.volumes);
        host_volumes.share_with(&earlier.host_volumes);
        jobs.share_with(&earlier.jobs);
        allocations.share_with(&earlier.allocations);
        nodes.share_with(&earlier.nodes);
        self.findings.share_with(&earlier.findings);
    }

    /// Whether a reader would see no difference.
    pub fn shows_the_same_as(&self, other: &Self) -> bool {
        (self.stale, &self.facts.gaps, &self.facts.cluster)
            == (other.stale, &other.facts.gaps, &other.facts.cluster)
            && self.maintenance == other.maintenance
            && self.host_volumes == other.host_volumes
            && self.facts.disks.snapshots == other.facts.disks.snapshots
            && self.facts.disks.listings == other.facts.disks.listings
            && self.facts.namespaces == other.facts.namespaces
            && (&self.plugins, &self.volumes, &self.jobs)
                == (&other.plugins, &other.volumes, &other.jobs)
            && (&self.allocations, &self.nodes, &self.findings)
                == (&other.allocations, &other.nodes, &other.findings)
    }

    /// Whether any kind of finding could be missing, because a whole list cannot be read.
    pub(crate) fn may_lack_findings(&self) -> bool {
        self.stale || !rules::all_rules_can_run(&self.facts)
    }

    /// Whether the lack of that finding proves nothing.
    pub fn cannot_tell(&self, code: Code, subject: &Ref) -> bool {
        self.stale || rules::cannot_tell(self, &self.unchecked, code, subject)
    }
}

impl Deref for Report {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn only_what_a_reader_would_see_makes_a_report_news() {
        let before = Scene::usual()
            .end("a2", 99)
            .retry_release("db", &[1])
            .clone();
        cases!(s = before, if s.report().shows_the_same_as(&before.report()) { "same" } else { "news" };
            "a later look": s.facts.observed_at = ago(1) => "same",
            "a retry of the reaper": s.volume("db").modify_index += 1 => "same",
            "the cluster": s.version("1.11.4") => "news",
            "a volume": s.volume("db").spec.capacity = 1 => "news",
            "a node": s.node("n1").datacenter.clear() => "news",
        );
        assert!(View::of(Report::blank().into(), &Access::Everything).is_blank());
        assert!(
            !before
                .clone()
                .go_stale()
                .view(&Access::Everything)
                .is_blank()
        );
    }

    #[test]
    fn old_facts_withdraw_every_health_and_teach_nothing() {
        let mut scene = Scene::usual();
        let (report, memory) = derive(
            scene.go_stale().facts.clone().into(),
            &scene.memory,
            ago(0),
            GRACE,
        );
        let (plugin, node) = (
            report.plugins.iter().next().unwrap(),
            report.nodes.iter().next().unwrap(),
        );
        assert_eq!(
            [
                plugin.nodes.health,
                plugin.nodes.instances[0].health,
                node.plugins[0].instance.health
            ],
            [Health::Unknown; 3]
        );
        assert_eq!(memory, scene.memory);
    }

    #[test]
    fn a_preview_shows_what_was_read_whole_until_it_ages_and_proves_nothing() {
        let mut scene = Scene::usual();
        scene.hide_claims("db");
        let preview = Report::preview(scene.facts.clone(), &scene.memory, ago(0), GRACE);
        let outline = |report: &Report| {
            let view = View::of(report.clone().into(), &Access::Everything);
            let healths =
                [Ref::plugin(PLUGIN), volume("db"), node("n0")].map(|it| view.find(&it).unwrap().1);
            format!(
                "{} {} {}",
                joined(healths),
                view.summary.health,
                view.blocker(&drain("n1")).unwrap().code
            )
        };
        assert_eq!(outline(&preview), "healthy, unknown, unknown unknown stale");
        assert_eq!(
            outline(&preview.without_health()),
            "unknown, unknown, unknown unknown stale"
        );
        assert_eq!(
            (preview.changes_at, preview.without_health().changes_at),
            (Some(ago(-12)), None)
        );
    }

    #[test]
    fn the_effects_of_a_plugin_share_their_explanation_with_each_other_and_with_a_viewer() {
        let mut scene = Scene::usual();
        scene
            .writer("web", "n0")
            .fail("a0", 99)
            .fail("a1", 99)
            .facts
            .cluster
            .federated = true;
        scene.facts.cluster.region = Some("eu".into());
        let report = std::sync::Arc::new(scene.report());
        let view = View::of(report.clone(), &default_only());
        for ids in [
            [
                "volume-without-plugin:default:db",
                "volume-without-plugin:default:web",
            ],
            ["consumer-without-plugin:a2", "consumer-without-plugin:a3"],
        ] {
            let [one, other] = ids.map(|id| report.findings.get(id).unwrap());
            assert!(
                one.evidence.as_ptr() == other.evidence.as_ptr()
                    && one.remedies.as_ptr() == other.remedies.as_ptr()
            );
            assert!(std::ptr::eq(one, view.findings.get(ids[0]).unwrap()));
        }
    }
}

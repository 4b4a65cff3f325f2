//! Questions about a view's storage that span CSI volumes and host volumes.

use std::cmp::Reverse;
use std::sync::Arc;

use super::report_view::View;
use crate::facts::{Io, Source, Usage};
use crate::names::{Kind, Ref};
use crate::state::{HostVolumeReport, StickyClaimReport};
use crate::table::HashSet;
use crate::text::Sentence;

/// Reads "pgdata on db-1" for a host volume, and as its name for any other object. It is a type
/// rather than a function so that [`Sentence::list`] formats only the few objects that it shows.
pub struct WithNode<'a>(pub &'a View, pub &'a Ref);

impl From<WithNode<'_>> for Sentence {
    fn from(WithNode(view, object): WithNode) -> Self {
        match view.host_volumes.get(object) {
            Some(volume) => volume.describe(),
            None => object.into(),
        }
    }
}

/// Whether the cluster has host volumes that the viewer may read, or a gap hides some.
pub fn has_host_volumes(view: &View) -> bool {
    !view.host_volumes.is_empty() || view.gaps.iter().any(|it| it.scope.is_of_host_volumes())
}

/// Whether host volumes are known to be all of the cluster's storage. Pages then leave out their
/// empty parts about CSI.
pub fn has_only_host_volumes(view: &View) -> bool {
    let may_hide_csi = view.access().right_to_list(Kind::Plugin).is_some()
        || view
            .visible
            .facts
            .lacks(&[Source::Plugins, Source::Volumes]);
    has_host_volumes(view) && view.plugins.is_empty() && view.volumes.is_empty() && !may_hide_csi
}

/// The host volumes that count for the verdict, worst first.
pub fn counted_host_volumes(view: &View) -> Vec<&HostVolumeReport> {
    view.host_volumes
        .worst_first()
        .filter(|it| it.counts_for_verdict())
        .collect()
}

/// The job's sticky claims, each with its volume.
pub fn sticky_claims_of<'a>(view: &'a View, job: &Ref) -> Vec<(&'a Ref, &'a StickyClaimReport)> {
    let mut claims = Vec::new();
    for volume in view.visible.host_volumes_naming(job) {
        for claim in volume.sticky_claims.iter().filter(|it| it.job == *job) {
            claims.push((&volume.this, claim));
        }
    }
    claims
}

/// How full a volume of either kind is.
pub fn usage_of<'a>(view: &'a View, volume: &Ref) -> Option<&'a Usage> {
    match view.host_volumes.get(volume) {
        Some(host_volume) => host_volume.usage.as_deref(),
        None => view.volumes.get(volume)?.usage.as_deref(),
    }
}

/// The volumes of either kind whose usage is known, fullest first.
pub fn fullest(view: &View, limit: usize) -> Vec<&Ref> {
    let mut measured: Vec<_> = view
        .volumes
        .iter()
        .filter_map(|it| Some((&it.this, it.usage.as_deref()?)))
        .chain(one_for_each_figure(view, |it| it.usage.as_ref()))
        .collect();
    measured.sort_by_key(|(_, usage)| Reverse(usage.percent()));
    measured.truncate(limit);
    measured.into_iter().map(|(volume, _)| volume).collect()
}

/// The volumes of either kind for which `metric` is above zero, highest first.
pub fn top_by_io(view: &View, limit: usize, metric: fn(&Io) -> f64) -> Vec<(&Ref, &Io)> {
    let mut active: Vec<_> = view
        .volumes
        .iter()
        .filter_map(|it| Some((&it.this, it.io.as_deref()?)))
        .chain(one_for_each_figure(view, |it| it.io.as_ref()))
        .filter(|(_, io)| metric(io) > 0.0)
        .collect();
    active.sort_by(|(_, a), (_, b)| metric(b).total_cmp(&metric(a)));
    active.truncate(limit);
    active
}

/// The host volumes on one file system share their figures, and would crowd all others out of a
/// ranking. So the worst of them stands for the rest, and among equals one that is written to.
fn one_for_each_figure<T>(
    view: &View,
    figure_of: fn(&HostVolumeReport) -> Option<&Arc<T>>,
) -> Vec<(&Ref, &T)> {
    let mut seen = HashSet::default();
    let mut figures = Vec::new();
    let mut volumes = counted_host_volumes(view);
    volumes.sort_by_key(|it| (it.health, it.disk.writers.is_empty()));
    for volume in volumes {
        if let Some(figure) = figure_of(volume)
            && seen.insert(Arc::as_ptr(figure))
        {
            figures.push((&volume.this, &**figure));
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::{WithNode, has_host_volumes, has_only_host_volumes};
    use crate::history::SpanRecorder;
    use crate::testing::*;
    use crate::view::list::Query;
    use crate::view::{Focus, Hits, StatusPage, problem_chain, resolve_filters};

    #[test]
    fn the_verdict_takes_the_host_volumes_that_a_job_needs() {
        let outline = |s: &Scene| {
            let summary = s.view(&Access::Everything).summary;
            format!("{} {}", summary.health, summary.counted_host_volumes.total)
        };
        cases!(s = Scene::with_host_volumes(), outline(&s);
            "all is well": () => "healthy 1",
            "an idle static one on a dead node": s.node_down("n1", 99) => "healthy 1",
            "not yet for the grace period": s.dynamic("n1", "data").record("n1").state = DynamicState::Pending => "degraded 2",
            "its node is dead": s.node_down("n0", 99) => "down 1",
            "a state of a later Nomad": s.dynamic("n1", "data").record("n1").state = DynamicState::Unknown => "unknown 2",
            "a gap": s.hide(Source::HostVolumes) => "unknown 1",
        );
    }

    #[test]
    fn a_viewer_of_nodes_has_a_verdict_only_with_a_volume_that_counts() {
        let nodes_only = Access::Only(Rights {
            nodes: true,
            ..Rights::default()
        });
        cases!(s = Scene::usual().offer("n0", "data"), s.view(&nodes_only).summary.health.to_string();
            "nobody needs it": () => "unknown",
            "a job has it": s.host_job("pg", "data").and_place("pg", "n0") => "healthy",
        );
    }

    #[test]
    fn pages_show_the_kinds_of_storage_that_the_cluster_may_have() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            format!(
                "{} {}",
                has_host_volumes(&view),
                has_only_host_volumes(&view)
            )
        };
        cases!(s = Scene::usual(), outline(&s);
            "CSI": () => "false false",
            "both": s.offer("n0", "data") => "true false",
            "behind a gap": s.hide(Source::HostVolumes) => "true false",
            "no CSI": s = Scene::with_host_volumes() => "true true",
            "CSI cannot be read": s = Scene::with_host_volumes().hide(Source::Volumes).clone() => "true false",
        );
    }

    #[test]
    fn a_gap_in_host_volumes_says_nothing_against_a_plugin() {
        let mut scene = Scene::usual();
        scene.hide(Source::HostVolumes);
        let view = scene.view(&Access::Everything);
        assert_eq!(StatusPage::of(&view, &[]).verdict, Health::Unknown);
        assert_eq!(
            StatusPage::of(&view, &[PLUGIN.into()]).verdict,
            Health::Healthy
        );
        let focus = Focus {
            plugin: Some(PLUGIN.into()),
            ..Focus::default()
        };
        assert_eq!(focus.narrow(scene.report()).unwrap().facts.gaps, []);
    }

    #[test]
    fn a_check_keeps_the_host_volumes_of_its_node_or_its_jobs() {
        let report = Scene::with_host_volumes().report();
        let outline = |focus: Focus| {
            let narrowed = focus.narrow(report.clone()).unwrap();
            joined(narrowed.host_volumes.iter().map(|it| it.describe()))
        };
        cases!(focus = Focus::default(), outline(focus);
            "a node": focus.node = Some("n1".into()) => "data on n1",
            "a namespace": focus.namespace = Some("default".into()) => "data on n0",
        );
    }

    #[test]
    fn host_volumes_are_filtered_sorted_and_found() {
        let mut scene = Scene::with_host_volumes();
        scene.dynamic("n2", "cache").node_down("n1", 99);
        let view = scene.view(&Access::Everything);
        let listed = |url: &str| {
            let pair = url
                .split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
            let query = Query::parse(pair, ago(0)).map(|it| resolve_filters(&view, it));
            match query.and_then(|it| view.host_volumes.page(&it)) {
                Ok(page) => joined(page.items.iter().map(|it| it.describe())),
                Err(error) => format!("refused | {error}"),
            }
        };
        cases!(url = "", listed(url);
            "worst first, then those in use": () => "data on n1, data on n0, cache on n2",
            "by kind": url = "kind=dynamic" => "cache on n2",
            "by health": url = "health=down" => "data on n1",
            "by node": url = "node=n0" => "data on n0",
            "by job": url = "job=pg" => "data on n0",
            "static ones are of every namespace": url = "namespace=other" => "data on n1, data on n0",
            "by path": url = "q=/nomad/" => "cache on n2",
            "sorted": url = "sort=-node" => "cache on n2, data on n1, data on n0",
            "another kind": url = "kind=csi" => "refused | static or dynamic",
            "a filter of CSI volumes": url = "min_unclaimed=1h" => "refused | min_unclaimed",
        );
        let found = |term| {
            let hits = Hits::search(&view, term, &[]).items;
            joined(
                hits.iter()
                    .map(|it| Sentence::from(WithNode(&view, &it.object))),
            )
        };
        cases!(term = "", found(term);
            "a name": term = "data" => "data on n1, data on n0",
            "with its namespace": term = "default/cache" => "cache on n2",
            "a path": term = "/nomad/dyn" => "cache on n2",
            "an ID": term = "n0:data" => "data on n0",
            "a node alone": term = "n0" => "n0",
        );
    }

    #[test]
    fn a_chain_shows_the_copy_that_a_job_has_left_with_its_node() {
        let mut scene = Scene::with_host_volumes();
        scene.seen(300).move_to("a0", "n1");
        let view = scene.view(&Access::Everything);
        let links = problem_chain(&view, &view.causes()[0]);
        assert_eq!(joined(links.iter().map(|it| &it.object)), "n0, data, pg");
        assert_eq!(links[1].state, "idle on n0");
    }

    #[test]
    fn a_timeline_has_health_and_users_and_a_gap_ends_neither() {
        let mut scene = Scene::with_host_volumes();
        let mut recorder = SpanRecorder::new(Vec::new(), jiff::SignedDuration::from_hours(1));
        let mut spans = recorder.record(&scene.report(), ago(9));
        let hidden = scene.clone().hide(Source::Allocations).report();
        spans.extend(recorder.record(&hidden, ago(8)));
        spans.extend(recorder.record(&scene.exit("a0", 7).report(), ago(7)));
        spans.extend(recorder.record(&scene.node_down("n0", 6).report(), ago(6)));
        let volume = folder("n0", "data");
        let latest: std::collections::BTreeMap<_, _> = spans
            .into_iter()
            .filter(|it| it.concerns(&volume))
            .map(|it| (it.identity(), it))
            .collect();
        let view = scene.view(&Access::Everything);
        let timeline = view.timeline(&volume, latest.into_values().collect(), &[], ago(0));
        let entries: Vec<_> = timeline.iter().map(|it| (it.at, it.text.text())).collect();
        assert_eq!(
            entries,
            [
                (ago(6), "node-down: Node n0 is down."),
                (ago(6), "Changed to down."),
                (ago(7), "It is no longer used by allocation a0 of pg on n0."),
                (ago(9), "First seen as healthy."),
                (
                    ago(9),
                    "It was given to allocation a0 of pg on n0, to write."
                ),
            ]
        );
    }
}

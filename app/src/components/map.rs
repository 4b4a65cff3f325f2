//! A plugin's instances as squares, trouble first. Past the most that fit, the rest are counted.

use std::collections::BTreeMap;

use domain::state::{Instance, InstanceState, RoleReport};
use domain::{HasPage, Health, Ref, escape};
use leptos::prelude::*;

use crate::frame::{frame, href};

#[component]
pub fn InstanceMap<'a>(
    plugin: &'a Ref,
    of: &'a RoleReport,
    label: &'static str,
    most: usize,
    /// Up to so many carry their node's name.
    most_named: usize,
) -> AnyView {
    let (frame, versions) = (frame(), Versions::of(of));
    // One on standby shares its node with the one that serves, and would read as a node that lacks the plugin.
    let all: Vec<_> = of
        .instances
        .iter()
        .filter(|it| it.state != InstanceState::Standby)
        .collect();
    let (shown, rest) = all.split_at(all.len().min(most));
    let mark = |it: &&Instance| {
        let version = versions.label(it);
        let words = [
            (all.len() <= most_named).then(|| it.node().to_string()),
            version.clone(),
        ];
        let text = words.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let title = format!(
            "{}: {}{}",
            it.node(),
            it.state,
            version.map(|it| format!(", {it}")).unwrap_or_default()
        );
        let to = if frame.view.find(it.node()).is_some() {
            it.node()
        } else {
            plugin
        };
        let name = (!text.is_empty()).then(|| view! { <span>{text}</span> });
        view! { <a href=href(to.path()) data-health=it.health.to_string() title=title>{name}</a> }
    };
    let count = |alike: &[&Instance]| {
        let (health, route) = (
            alike[0].health,
            format!("/nodes?plugin={}", escape(&plugin.id)),
        );
        view! { <a href=href(route) data-health=health.to_string()><span>{format!("{} more ", alike.len())}<span class="verified"><span>{health.to_string()}</span></span></span></a> }
    };
    let rest = rest
        .chunk_by(|a, b| a.health == b.health)
        .map(count)
        .collect_view();
    let map = view! {
        <div class="map" role="group" aria-label=format!("{label} of {plugin}") data-key=label>{shown.iter().map(mark).collect_view()}{rest}</div>
        {versions.legend(of).map(|text| view! { <p class="muted">{text}</p> })}
    };
    (!shown.is_empty()).then_some(map).into_any()
}

/// What tells instances apart during an upgrade.
#[derive(Clone, Copy)]
enum Versions {
    Alike,
    OfDriver,
    OfJob,
}

impl Versions {
    fn of(role: &RoleReport) -> Self {
        let current = || role.instances.iter().filter(|it| it.running || it.expected);
        let first = current().find_map(|it| it.version.as_ref());
        let mut by_job = BTreeMap::new();
        let mut job_versions = current().filter_map(|it| it.job.as_ref().zip(it.job_version));
        match () {
            () if current()
                .filter_map(|it| it.version.as_ref())
                .any(|it| Some(it) != first) =>
            {
                Self::OfDriver
            }
            () if job_versions
                .any(|(job, version)| *by_job.entry(job).or_insert(version) != version) =>
            {
                Self::OfJob
            }
            () => Self::Alike,
        }
    }

    fn label(self, instance: &Instance) -> Option<String> {
        let of_job = || instance.job_version.map(|it| format!("job v{it}"));
        match self {
            Self::Alike => None,
            Self::OfDriver => instance
                .version
                .as_ref()
                .map(ToString::to_string)
                .or_else(of_job),
            Self::OfJob => of_job(),
        }
    }

    fn legend(self, role: &RoleReport) -> Option<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        let labels = role
            .instances
            .iter()
            .filter(|it| it.health != Health::Stopped)
            .filter_map(|it| self.label(it));
        labels.for_each(|label| *counts.entry(label).or_default() += 1);
        let each = counts
            .into_iter()
            .map(|(label, number)| format!("{label} on {number}"));
        Some(domain::Sentence::list(each).to_string())
            .filter(|it| !it.is_empty())
            .map(|it| format!("Versions differ: {it}."))
    }
}

//! A plugin's instances as squares, with those in trouble first. Those that do not fit are counted.

use std::collections::{BTreeMap, BTreeSet};

use domain::state::{Instance, InstanceState, RoleReport};
use domain::{HasPage, Health, Ref, Sentence, escape};
use leptos::prelude::*;

use crate::frame::{frame, href};

#[component]
pub fn InstanceMap<'a>(
    plugin: &'a Ref,
    of: &'a RoleReport,
    label: &'static str,
    max_shown: usize,
    /// The squares carry their nodes' names if there are no more than this many.
    max_named: usize,
) -> AnyView {
    // An instance on standby shares its node with the one that serves. Its square would look like a
    // node that lacks the plugin.
    let all: Vec<_> = of
        .instances
        .iter()
        .filter(|it| it.state != InstanceState::Standby)
        .collect();
    if all.is_empty() {
        return ().into_any();
    }
    let versions = Versions::of(of);
    let has_names = all.len() <= max_named;
    let (shown, rest) = all.split_at(all.len().min(max_shown));
    let squares = shown
        .iter()
        .map(|it| square(plugin, it, versions, has_names))
        .collect_view();
    let rest = rest
        .chunk_by(|a, b| a.health == b.health)
        .map(|same| count_of_rest(plugin, same[0].health, same.len()))
        .collect_view();
    view! {
        <div class="map" role="group" aria-label=format!("{label} of {plugin}") data-key=label>{squares}{rest}</div>
        {versions.legend(of).map(|text| view! { <p class="muted">{text}</p> })}
    }
    .into_any()
}

fn square(plugin: &Ref, instance: &Instance, versions: Versions, has_name: bool) -> AnyView {
    let node = instance.node();
    let mut title = format!("{node}: {}", instance.state);
    let mut words = Vec::new();
    if has_name {
        words.push(node.to_string());
    }
    if let Some(version) = versions.label(instance) {
        title += &format!(", {version}");
        words.push(version);
    }
    let text = words.join(" · ");
    let name = (!text.is_empty()).then(|| view! { <span>{text}</span> });
    let has_page = frame().view.find(node).is_some();
    let to = if has_page { node } else { plugin };
    view! { <a href=href(to.path()) data-health=instance.health.to_string() title=title>{name}</a> }
        .into_any()
}

fn count_of_rest(plugin: &Ref, health: Health, number: usize) -> AnyView {
    let route = format!("/nodes?plugin={}", escape(&plugin.id));
    view! {
        <a href=href(route) data-health=health.to_string()>
            <span>{format!("{number} more ")}<span class="verified"><span>{health.to_string()}</span></span></span>
        </a>
    }
    .into_any()
}

/// Which version differs between the instances, as it does during an upgrade.
#[derive(Clone, Copy)]
enum Versions {
    Alike,
    OfDriver,
    OfJob,
}

impl Versions {
    fn of(role: &RoleReport) -> Self {
        let mut driver_versions = BTreeSet::new();
        let mut job_versions = BTreeMap::<_, BTreeSet<_>>::new();
        for instance in role.instances.iter().filter(|it| it.running || it.expected) {
            if let Some(version) = &instance.version {
                driver_versions.insert(version);
            }
            if let (Some(job), Some(version)) = (&instance.job, instance.job_version) {
                job_versions.entry(job).or_default().insert(version);
            }
        }
        if driver_versions.len() > 1 {
            Self::OfDriver
        } else if job_versions.values().any(|versions| versions.len() > 1) {
            Self::OfJob
        } else {
            Self::Alike
        }
    }

    fn label(self, instance: &Instance) -> Option<String> {
        match (self, &instance.version) {
            (Self::Alike, _) => None,
            (Self::OfDriver, Some(version)) => Some(version.to_string()),
            _ => instance.job_version.map(|it| format!("job v{it}")),
        }
    }

    fn legend(self, role: &RoleReport) -> Option<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for instance in role
            .instances
            .iter()
            .filter(|it| it.health != Health::Stopped)
        {
            if let Some(label) = self.label(instance) {
                *counts.entry(label).or_default() += 1;
            }
        }
        if counts.is_empty() {
            return None;
        }
        let each = counts
            .iter()
            .map(|(label, number)| format!("{label} on {number}"));
        Some(format!("Versions differ: {}.", Sentence::list(each)))
    }
}

//! The list of plugins, and a plugin's page.

use domain::Ref;
use domain::facts::Mode;
use domain::state::{PluginReport, RoleReport};
use leptos::prelude::*;

use crate::components::badge::Counts;
use crate::components::detail::{Detail, Fact, Facts, MainColumn, Related, Rows};
use crate::components::layout::{Card, Empty, Section};
use crate::components::list::List;
use crate::components::map::InstanceMap;
use crate::components::text::{Links, or_muted};
use crate::frame::frame;
use crate::page::Past;

pub const LIST: List = List {
    title: "Plugins",
    path: "/plugins",
    about: "Healthy/Expected, counted from allocations, nodes and probes. Nomad's own figure is shown where it differs.",
    when_empty: (
        "No CSI plugins",
        "Run a job with a csi_plugin block, and it appears here.",
    ),
    has_namespaces: false,
    states: None,
};

#[component]
pub fn PluginDetail<'a>(plugin: &'a PluginReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let driver = plugin
        .provider
        .as_ref()
        .map(|name| format!("{name} {}", plugin.version.as_deref().unwrap_or_default()));
    let has_controllers = plugin.mode != Mode::NodeOnly || !plugin.controllers.instances.is_empty();
    let volumes = view.volumes_of(&plugin.this);
    view! {
        <Detail this=&plugin.this health=plugin.health past>
            <Facts slot>
                <Fact name="Mode">{plugin.mode.to_string()}</Fact>
                <Fact name="Driver">{or_muted(driver, if plugin.listed { "has not registered" } else { "not listed by Nomad" })}</Fact>
                <Fact name="Jobs"><Links to=&plugin.jobs /></Fact>
            </Facts>
            <MainColumn slot>
                <Card title="Map">
                    <Role plugin=&plugin.this label="Controllers" of=&plugin.controllers />
                    <Role plugin=&plugin.this label="Nodes" of=&plugin.nodes />
                </Card>
            </MainColumn>
            {has_controllers.then(|| view! { <Instances title="Controller instances" of=&plugin.controllers /> })}
            <Instances title="Node instances" of=&plugin.nodes />
            <Related title="Volumes" rows=volumes to=&plugin.this />
        </Detail>
    }
    .into_any()
}

#[component]
fn Role<'a>(plugin: &'a Ref, label: &'static str, of: &'a RoleReport) -> AnyView {
    view! {
        <div class="grid gap-1.5" data-key=label>
            <p><span class="muted">{label}" "</span><Counts of /></p>
            <InstanceMap plugin of label max_shown=200 max_named=30 />
        </div>
    }
    .into_any()
}

#[component]
fn Instances<'a>(title: &'a str, of: &'a RoleReport) -> AnyView {
    if of.instances.is_empty() {
        return view! { <Section title><Empty title="None">"No allocation runs one."</Empty></Section> }.into_any();
    }
    view! { <Rows title rows=of.instances.iter().collect() /> }.into_any()
}

use domain::report::{Instance, Mode, PluginReport, RoleReport};
use leptos::prelude::AnyView;

use super::{Page, Past, volumes};
use crate::components::detail::{Detail, related, section};
use crate::components::list::{List, empty};
use crate::components::table::{Table, column};
use crate::components::text::{link, links, muted, plain};
use crate::components::{badge, instances};
use crate::frame::frame;

pub fn list() -> List<'static, PluginReport> {
    List {
        title: "Plugins",
        path: "/plugins",
        about: "Healthy/Expected, counted from allocations, nodes and probes. Nomad's own figure is shown where it differs.",
        when_empty: ("No CSI plugins", "Run a job with a csi_plugin block, and it appears here."),
        has_namespaces: false,
        states: None,
        table: Table {
            identify: |it| (it.this.path(), it.health),
            columns: vec![
                column("Health", |it: &PluginReport| badge::health(it.health)).sorts("health"),
                column("Plugin", |it: &PluginReport| link(&it.this)).sorts("id"),
                column("Mode", |it: &PluginReport| plain(it.mode)).sorts("mode").wide_only(),
                column("Controllers", |it| badge::counts(&it.controllers)),
                column("Nodes", |it| badge::counts(&it.nodes)),
                column("Volumes", |it: &PluginReport| plain(it.volumes)).sorts("volumes").wide_only(),
                column("Jobs", |it: &PluginReport| links(&it.jobs)).wide_only(),
            ],
        },
    }
}

pub fn detail(plugin: &PluginReport, past: &Past) -> Page {
    let view = &frame().view;
    let driver = match (&plugin.provider, plugin.listed) {
        (Some(provider), _) => plain(format!("{provider} {}", plugin.version.as_deref().unwrap_or_default())),
        (None, true) => muted("has not registered"),
        (None, false) => muted("not listed by Nomad"),
    };
    let has_controllers = plugin.mode != Mode::NodeOnly || !plugin.controllers.instances.is_empty();
    let its_volumes = view.volumes.worst_first().filter(|volume| volume.plugin == plugin.this).collect();
    Detail {
        this: &plugin.this,
        health: plugin.health,
        facts: vec![
            ("Mode", plain(plugin.mode)),
            ("Controllers", badge::counts(&plugin.controllers)),
            ("Nodes", badge::counts(&plugin.nodes)),
            ("Driver", driver),
            ("Jobs", links(&plugin.jobs)),
        ],
        question: "Findings",
        sections: vec![
            has_controllers.then(|| role("Controller instances", &plugin.controllers)),
            Some(role("Node instances", &plugin.nodes)),
            related("Volumes", volumes::list().table, its_volumes, &plugin.this),
        ],
        actions: &[],
        past,
    }
    .page()
}

fn role(title: &str, role: &RoleReport) -> AnyView {
    let table = Table {
        identify: |it: &Instance| (instances::key(it), it.health),
        columns: vec![
            column("Health", instances::health),
            column("Node", |it| link(it.node())),
            column("State", instances::state),
            column("Allocation", instances::allocation).wide_only(),
            column("Job", instances::job).wide_only(),
            column("Since", instances::since).wide_only(),
        ],
    };
    let rows: Vec<_> = role.instances.iter().collect();
    section(
        title,
        if rows.is_empty() { empty("None", "No allocation runs one.") } else { table.draw(title, &rows, None) },
    )
}

//! A saved spec as a file for `nomad volume register`.

use std::collections::BTreeMap;

use domain::facts::Topology;
use domain::plans::SavedVolume;
use domain::shell;

pub fn volume_file(
    SavedVolume {
        spec,
        region,
        incomplete,
        ..
    }: &SavedVolume,
) -> String {
    let mut file = String::from(
        "# Nomad never returns secrets or mount flags. Add them here if the volume had any.\n",
    );
    file.extend(
        incomplete.then_some(
            "# This is not all of its spec. Fill in each [masked] value, and anything else that is missing.\n",
        ),
    );
    file.extend(
        region
            .iter()
            .map(|region| format!("# Register it with -region {}\n", shell::quote(region))),
    );
    let names = [
        ("type", "csi"),
        ("id", &spec.key.id),
        ("namespace", &spec.key.namespace),
        ("name", &spec.name),
    ];
    let disk = [
        ("plugin_id", spec.plugin.as_str()),
        ("external_id", &spec.external_id),
    ];
    let sources = [
        ("snapshot_id", &*spec.snapshot_id),
        ("clone_id", &spec.clone_id),
    ];
    for (name, value) in names
        .into_iter()
        .chain(disk)
        .chain(sources.into_iter().filter(|(_, id)| !id.is_empty()))
    {
        file += &format!("{name} = {}\n", quote(value));
    }
    for (name, bytes) in [
        ("capacity_min", spec.capacity_min),
        ("capacity_max", spec.capacity_max),
    ]
    .into_iter()
    .filter(|(_, bytes)| *bytes > 0)
    {
        file += &format!("{name} = \"{bytes}\"\n");
    }
    for capability in &spec.capabilities {
        let (access, attachment) = (
            quote(&capability.access_mode.to_string()),
            quote(&capability.attachment_mode),
        );
        file += &block(
            "capability",
            format!("access_mode = {access}\nattachment_mode = {attachment}\n"),
        );
    }
    if !spec.fs_type.is_empty() {
        file += &block(
            "mount_options",
            format!("fs_type = {}\n", quote(&spec.fs_type)),
        );
    }
    // A file cannot set the topologies themselves. Nomad takes them from the required ones.
    let required = if spec.topologies.is_empty() {
        &spec.required_topologies
    } else {
        &spec.topologies
    };
    let topologies = |list: &[Topology]| {
        list.iter()
            .map(|it| block("topology", block("segments", pairs(it))))
            .collect::<String>()
    };
    file += &block(
        "topology_request",
        block("required", topologies(required))
            + &block("preferred", topologies(&spec.preferred_topologies)),
    );
    file + &block("parameters", pairs(&spec.parameters)) + &block("context", pairs(&spec.context))
}

/// Nothing, when the body is empty.
fn block(name: &str, body: String) -> String {
    let indented: String = body.lines().map(|line| format!("  {line}\n")).collect();
    if body.is_empty() {
        body
    } else {
        format!("{name} {{\n{indented}}}\n")
    }
}

fn pairs(map: &BTreeMap<String, String>) -> String {
    map.iter()
        .map(|(key, value)| format!("{} = {}\n", quote(key), quote(value)))
        .collect()
}

/// HCL reads JSON's escapes, but takes `${` as the start of an expression.
fn quote(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace("${", "\\u0024{")
}

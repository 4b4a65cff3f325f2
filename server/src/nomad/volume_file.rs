//! Writes a saved volume's spec as an HCL file for `nomad volume register`.

use std::collections::BTreeMap;

use domain::facts::{Topology, VolumeSpec};
use domain::plans::SavedVolume;
use domain::shell;

pub fn volume_file(saved: &SavedVolume) -> String {
    let spec = &saved.spec;
    let mut file = String::from(
        "# Nomad never returns secrets or mount flags. Add them here if the volume had any.\n",
    );
    if saved.incomplete {
        file += "# This is not all of its spec. Fill in each [masked] value, and anything else that is missing.\n";
    }
    if let Some(region) = &saved.region {
        file += &format!("# Register it with -region {}\n", shell::quote(region));
    }
    file += &attribute("type", "csi");
    file += &attribute("id", &spec.key.id);
    file += &attribute("namespace", &spec.key.namespace);
    file += &attribute("name", &spec.name);
    file += &attribute("plugin_id", spec.plugin.as_str());
    file += &attribute("external_id", &spec.external_id);
    for (name, id) in [
        ("snapshot_id", &spec.snapshot_id),
        ("clone_id", &spec.clone_id),
    ] {
        if !id.is_empty() {
            file += &attribute(name, id);
        }
    }
    for (name, bytes) in [
        ("capacity_min", spec.capacity_min),
        ("capacity_max", spec.capacity_max),
    ] {
        if bytes > 0 {
            file += &attribute(name, &bytes.to_string());
        }
    }
    for capability in &spec.capabilities {
        let access = attribute("access_mode", &capability.access_mode.to_string());
        let attachment = attribute("attachment_mode", &capability.attachment_mode);
        file += &block("capability", access + &attachment);
    }
    if !spec.fs_type.is_empty() {
        file += &block("mount_options", attribute("fs_type", &spec.fs_type));
    }
    file += &topology_request(spec);
    file += &block("parameters", pairs(&spec.parameters));
    file += &block("context", pairs(&spec.context));
    file
}

fn topology_request(spec: &VolumeSpec) -> String {
    // A file cannot set the topologies themselves. Nomad takes them from the required ones.
    let required = if spec.topologies.is_empty() {
        &spec.required_topologies
    } else {
        &spec.topologies
    };
    let required = block("required", topologies(required));
    let preferred = block("preferred", topologies(&spec.preferred_topologies));
    block("topology_request", required + &preferred)
}

fn topologies(list: &[Topology]) -> String {
    list.iter()
        .map(|it| block("topology", block("segments", pairs(it))))
        .collect()
}

fn attribute(name: &str, value: &str) -> String {
    format!("{name} = {}\n", quote(value))
}

/// A block with an empty body is left out.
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
        .map(|(key, value)| attribute(&quote(key), value))
        .collect()
}

/// HCL reads JSON's escapes, but takes `${` as the start of an expression.
fn quote(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace("${", "\\u0024{")
}

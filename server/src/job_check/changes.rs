//! Tells whether Nomad would replace a group's allocations, by comparing the fields that its
//! scheduler compares. Nomad's own plan would tell, and needs the right to submit the job.

use domain::facts::Cluster;
use serde_json::{Value, json};

const OF_JOB: [&str; 1] = ["Meta"];
const OF_GROUP: [&str; 5] = ["Meta", "Consul", "EphemeralDisk", "Networks", "Volumes"];
const OF_TASK: [&str; 14] = [
    "Driver",
    "User",
    "Config",
    "Env",
    "Meta",
    "Artifacts",
    "Vault",
    "Consul",
    "Secrets",
    "Templates",
    "CSIPluginConfig",
    "VolumeMounts",
    "Resources",
    "Identities",
];

/// Before 1.10, Nomad also replaces allocations when one of these changes, at any level of the job.
const PREFERENCES: [&str; 2] = ["Affinities", "Spreads"];

/// `running` is the job that Nomad has, or `null`.
pub fn replaces_allocations(
    job: &Value,
    group: &Value,
    running: &Value,
    cluster: &Cluster,
) -> bool {
    let Some(old_group) = namesake(group, &running["TaskGroups"]) else {
        return true;
    };
    let old_group = &without_additions(old_group.clone(), group);
    let tasks = items(&group["Tasks"]);
    let has_same_preferences = |new: &Value, old: &Value| {
        !cluster.is_before([1, 10, 0]) || agree_in(&PREFERENCES, new, old)
    };
    let is_task_kept = |task: &Value| {
        namesake(task, &old_group["Tasks"]).is_some_and(|old| {
            agree_in(&OF_TASK, task, old)
                && has_same_preferences(task, old)
                && agree_in(&["Env", "File"], &task["Identity"], &old["Identity"])
                && agree_in(&["Disabled"], &task["LogConfig"], &old["LogConfig"])
                && renders_templates(task, group) == renders_templates(old, old_group)
        })
    };
    let is_kept = agree_in(&OF_JOB, job, running)
        && agree_in(&OF_GROUP, group, old_group)
        && has_same_preferences(job, running)
        && has_same_preferences(group, old_group)
        && agree("", &connect_of(group), &connect_of(old_group))
        && tasks.len() == items(&old_group["Tasks"]).len()
        && tasks.iter().all(is_task_kept);
    !is_kept
}

/// The services' settings for Consul Connect. Nomad changes the rest of a service in place.
fn connect_of(group: &Value) -> Value {
    let services = items(&group["Services"]).iter();
    services
        .filter(|it| !it["Connect"].is_null())
        .map(|it| json!([it["PortLabel"], it["Connect"]]))
        .collect()
}

/// Takes out what Nomad adds to a job when it is submitted: the tasks and ports of Consul Connect,
/// and the identities for Vault and Consul.
fn without_additions(mut running: Value, written: &Value) -> Value {
    drop_added(
        running.get_mut("Tasks"),
        &written["Tasks"],
        "Name",
        &["connect-"],
    );
    if let Some(Value::Array(networks)) = running.get_mut("Networks") {
        for (position, network) in networks.iter_mut().enumerate() {
            let own = &written["Networks"][position]["DynamicPorts"];
            drop_added(network.get_mut("DynamicPorts"), own, "Label", &["connect-"]);
        }
    }
    if let Some(Value::Array(tasks)) = running.get_mut("Tasks") {
        for task in tasks {
            let own =
                namesake(task, &written["Tasks"]).map_or(&Value::Null, |it| &it["Identities"]);
            drop_added(
                task.get_mut("Identities"),
                own,
                "Name",
                &["vault_", "consul_"],
            );
        }
    }
    running
}

/// Removes the items whose `key` starts with one of the prefixes, unless the file has them too.
fn drop_added(list: Option<&mut Value>, written: &Value, key: &str, prefixes: &[&str]) {
    if let Some(Value::Array(list)) = list {
        list.retain(|item| {
            let name = item[key].as_str().unwrap_or_default();
            !prefixes.iter().any(|it| name.starts_with(it))
                || items(written).iter().any(|it| it[key] == name)
        });
    }
}

/// A task without a restart policy of its own has its group's.
fn renders_templates(task: &Value, group: &Value) -> bool {
    let [own, inherited] = [task, group].map(|it| it["RestartPolicy"]["RenderTemplates"].as_bool());
    own.or(inherited).unwrap_or(false)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether it is one of the ways in which Nomad's JSON says that nothing is set.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(_) => *value == 0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

fn namesake<'a>(of: &Value, among: &'a Value) -> Option<&'a Value> {
    items(among).iter().find(|it| it["Name"] == of["Name"])
}

fn agree_in(fields: &[&str], new: &Value, old: &Value) -> bool {
    fields
        .iter()
        .all(|field| agree(field, &new[*field], &old[*field]))
}

fn agree(field: &str, new: &Value, old: &Value) -> bool {
    match old {
        _ if new == old || is_blank(new) && is_blank(old) => true,
        // Their keys are the job's own, so Nomad fills in nothing.
        _ if ["Config", "Env", "Meta"].contains(&field) => false,
        Value::Object(old_fields) => {
            let new_keys = new.as_object().into_iter().flat_map(|it| it.keys());
            let mut keys = old_fields.keys().chain(new_keys);
            keys.all(|key| agree(key, &new[key], &old[key]))
        }
        Value::Array(old_items) => {
            items(new).len() == old_items.len()
                && items(new)
                    .iter()
                    .zip(old_items)
                    .all(|(new, old)| agree("", new, old))
        }
        _ => (new.is_null() || *new == "" || *new == 0) && *old == default_of(field),
    }
}

/// What Nomad puts into a field that a file leaves out. A default that is missing here makes an
/// unchanged job look changed, and never the other way round.
fn default_of(field: &str) -> Value {
    const SECOND: u64 = 1_000_000_000;
    match field {
        "CPU" => json!(100),
        "MemoryMB" | "SizeMB" => json!(300),
        "MountDir" => json!("/csi"),
        "StagePublishBaseDir" => json!("/local/csi"),
        "HealthTimeout" => json!(30 * SECOND),
        "PropagationMode" => json!("private"),
        "HostNetwork" | "Cluster" => json!("default"),
        "ChangeMode" => json!("restart"),
        "ChangeSignal" => json!("SIGHUP"),
        "Splay" => json!(5 * SECOND),
        "Perms" => json!("0644"),
        "LeftDelim" => json!("{{"),
        "RightDelim" => json!("}}"),
        "Weight" => json!(50),
        "GetterMode" => json!("any"),
        "RelativeDest" => json!("local/"),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connect_replaces_allocations_and_so_did_an_affinity() {
        let replaces = |version: &str, new: Value, old: Value| {
            let cluster = Cluster {
                version: Some(version.into()),
                ..Cluster::default()
            };
            replaces_allocations(&json!({}), &new, &json!({"TaskGroups": [old]}), &cluster)
        };
        let affinity = || json!({"Affinities": [{"LTarget": "${meta.rack}"}]});
        assert!(replaces("1.9.7", affinity(), json!({})));
        assert!(!replaces("1.9.7", affinity(), affinity()));
        assert!(!replaces("1.10.0", affinity(), json!({})));

        let service = |connect: Value| json!({"Services": [{"Connect": connect}]});
        let sidecar = || service(json!({"SidecarService": {"Port": "db"}}));
        assert!(!replaces("1.10.0", service(Value::Null), json!({})));
        assert!(!replaces("1.10.0", sidecar(), sidecar()));
        assert!(replaces("1.10.0", service(Value::Null), sidecar()));
        assert!(replaces(
            "1.10.0",
            service(json!({"Native": true})),
            sidecar()
        ));
    }

    #[test]
    fn a_default_is_no_change_and_a_removed_setting_is_one() {
        for (new, old, expected) in [
            (
                json!({}),
                json!({"Resources": {"CPU": 100, "MemoryMB": 300, "Cores": 0}, "Env": null}),
                false,
            ),
            (json!({"KillTimeout": 1}), json!({"KillTimeout": 2}), false),
            (json!({}), json!({"Resources": {"CPU": 500}}), true),
            (
                json!({"Config": {"image": "b"}}),
                json!({"Config": {"image": "a"}}),
                true,
            ),
            (json!({"Env": {}}), json!({"Env": {"A": "1"}}), true),
            (
                json!({"Templates": [{"Perms": null}]}),
                json!({"Templates": [{"Perms": "0644"}]}),
                false,
            ),
            (
                json!({"Identity": {"Env": true}}),
                json!({"Identity": {"Name": "default"}}),
                true,
            ),
            (
                json!({}),
                json!({"Identity": {"Name": "default", "Env": false}}),
                false,
            ),
            (json!({"Templates": [{}]}), json!({"Templates": null}), true),
            (json!({"Name": "b"}), json!({"Name": "a"}), true),
            (
                json!({"RestartPolicy": {"RenderTemplates": true}}),
                json!({}),
                true,
            ),
            (
                json!({"Consul": {"Cluster": "b"}}),
                json!({"Consul": {"Cluster": "default"}}),
                true,
            ),
            (
                json!({}),
                json!({"Identities": [{"Name": "vault_default"}]}),
                false,
            ),
            (json!({}), json!({"Identities": [{"Name": "aws"}]}), true),
        ] {
            let running = json!({"TaskGroups": [{"Tasks": [old]}]});
            let group = json!({"Tasks": [new]});
            assert_eq!(
                replaces_allocations(&json!({}), &group, &running, &Cluster::default()),
                expected,
                "{group}"
            );
        }
    }
}

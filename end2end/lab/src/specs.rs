//! The jobs and volumes that scenarios are made of.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::install;
use crate::plugin::{FileSystem, mounts};
use crate::processes::MARKER;

const SECOND: u64 = 1_000_000_000;
const NODE: &str = "${node.unique.name}";
const SINGLE_WRITER: &str = "single-node-writer";

/// A job of one group: a plugin, a consumer of a volume, or neither.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    pub id: String,
    pub namespace: Option<String>,
    /// A regular expression of node names.
    pub on: Option<String>,
    pub plugin: Option<String>,
    /// `node`, `controller` or `monolith`.
    pub role: Option<String>,
    /// The plugin's binary offers no controller service.
    pub node_only: bool,
    /// The plugin really mounts.
    pub mounts: Option<FileSystem>,
    pub crash: bool,
    pub volume: Option<String>,
    pub mode: Option<String>,
    pub per_alloc: bool,
    /// The consumer appends its node's name to a file on the volume, five times a second.
    pub writes: bool,
    /// How long a consumer takes to end after its signal.
    pub stop_seconds: u64,
    /// A second task, like the first, runs once that has ended.
    pub poststop: bool,
    /// Merged over the job, the group and the task as Nomad's API spells them.
    pub job: Value,
    pub group: Value,
    pub task: Value,
}

impl Job {
    pub fn plugin(id: &str, plugin: &str, role: &str) -> Self {
        Self {
            id: id.into(),
            plugin: Some(plugin.into()),
            role: Some(role.into()),
            ..Self::default()
        }
    }

    pub fn consumer(id: &str, volume: &str) -> Self {
        Self {
            id: id.into(),
            volume: Some(volume.into()),
            ..Self::default()
        }
    }

    pub fn on(self, nodes: &str) -> Self {
        Self {
            on: Some(nodes.into()),
            ..self
        }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    pub fn mode(self, mode: &str) -> Self {
        Self {
            mode: Some(mode.into()),
            ..self
        }
    }

    pub fn count(mut self, count: u32) -> Self {
        merge(&mut self.group, &json!({"Count": count}));
        self
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub(crate) fn to_json(&self, lab: &Path) -> Result<Value> {
        let mut task = json!({
            "Name": "app",
            // Nomad claims a volume only for a driver that can mount. That is exec, which needs root.
            "Driver": "exec",
            "Config": {"command": "/bin/sleep", "args": ["86400"]},
            "Resources": {"CPU": 20, "MemoryMB": 128},
            "Env": {MARKER: format!("{}/{NODE}", lab.display())},
        });
        let mut group = json!({"Name": "main", "EphemeralDisk": {"SizeMB": 110}});
        // No deployment unless a test asks for one: Nomad can undo a stop that races with a deployment's success.
        if !self.job["Type"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("batch"))
        {
            group["Update"] = json!({"MaxParallel": 0});
        }
        let mut kind = "service";
        if let Some(plugin) = &self.plugin {
            let role = self.role.as_deref().unwrap_or("node");
            kind = if role == "controller" {
                "service"
            } else {
                "system"
            };
            let services = if self.node_only {
                "node-only"
            } else {
                "controller"
            };
            let command = if self.crash {
                "/bin/false".into()
            } else {
                install::sibling("lab")?
            };
            let mut arguments = json!(["plugin", lab.join("plugins"), plugin, NODE, services]);
            if let Some((file_system, arguments)) = self.mounts.zip(arguments.as_array_mut()) {
                let folder = lab.join(format!("{NODE}/client/csi/{role}/{plugin}"));
                arguments.extend([
                    json!(format!("--mounts={file_system}")),
                    json!("--client-folder"),
                    json!(folder),
                ]);
                task["CSIPluginConfig"] = json!({"StagePublishBaseDir": mounts::BASE});
            }
            merge(
                &mut task,
                &json!({
                    "Name": "plugin",
                    "Driver": "raw_exec",
                    "Config": {"command": command, "args": arguments},
                    "CSIPluginConfig": {"ID": plugin, "Type": role, "MountDir": "/csi"},
                }),
            );
            group["RestartPolicy"] =
                json!({"Attempts": 0, "Interval": 600 * SECOND, "Delay": SECOND, "Mode": "fail"});
        }
        if let Some(volume) = &self.volume {
            let mode = self.mode.as_deref().unwrap_or(SINGLE_WRITER);
            group["Volumes"] = json!({"data": {
                "Name": "data", "Type": "csi", "Source": volume, "PerAlloc": self.per_alloc,
                "ReadOnly": mode.contains("reader-only"), "AccessMode": mode, "AttachmentMode": "file-system",
            }});
        }
        if self.writes {
            let script = format!("while :; do echo {NODE} >> /data/log; /bin/sleep 0.2; done");
            task["Config"] = json!({"command": "/bin/sh", "args": ["-c", script]});
            task["VolumeMounts"] = json!([{"Volume": "data", "Destination": "/data"}]);
        }
        if self.stop_seconds > 0 {
            let script = format!(
                "trap '/bin/sleep {}; exit 0' INT TERM; /bin/sleep 86400 & wait",
                self.stop_seconds
            );
            task["Config"] = json!({"command": "/bin/sh", "args": ["-c", script]});
            task["KillTimeout"] = json!(30 * SECOND);
        }
        merge(&mut task, &self.task);
        let mut poststop = task.clone();
        merge(
            &mut poststop,
            &json!({"Name": "after", "Lifecycle": {"Hook": "poststop"}}),
        );
        group["Tasks"] = if self.poststop {
            json!([task, poststop])
        } else {
            json!([task])
        };
        merge(&mut group, &self.group);
        let constraints = self
            .on
            .iter()
            .map(|on| json!({"LTarget": NODE, "Operand": "regexp", "RTarget": on}));
        let mut job = json!({
            "ID": self.id, "Name": self.id, "Type": kind, "Namespace": self.namespace(), "Datacenters": ["dc1"],
            "Constraints": constraints.collect::<Vec<_>>(), "TaskGroups": [group],
        });
        merge(&mut job, &self.job);
        Ok(job)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Volume {
    pub id: String,
    pub plugin: String,
    pub namespace: Option<String>,
    pub mode: Option<String>,
    /// Merged over the volume as Nomad's API spells it.
    pub fields: Value,
}

impl Volume {
    pub fn new(id: &str, plugin: &str) -> Self {
        Self {
            id: id.into(),
            plugin: plugin.into(),
            ..Self::default()
        }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    pub fn mode(self, mode: &str) -> Self {
        Self {
            mode: Some(mode.into()),
            ..self
        }
    }

    pub fn with(self, fields: Value) -> Self {
        Self { fields, ..self }
    }

    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub(crate) fn to_json(&self) -> Value {
        let mode = self.mode.as_deref().unwrap_or(SINGLE_WRITER);
        let mut volume = json!({
            "ID": self.id, "Name": self.id, "Namespace": self.namespace(), "PluginID": self.plugin,
            "ExternalID": format!("ext-{}-{}", self.namespace(), self.id),
            "RequestedCapabilities": [{"AccessMode": mode, "AttachmentMode": "file-system"}],
        });
        merge(&mut volume, &self.fields);
        volume
    }
}

pub(crate) fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, patch) => *base = patch.clone(),
    }
}

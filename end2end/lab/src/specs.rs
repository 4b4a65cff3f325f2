//! The jobs and volumes that scenarios are made of.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::plugin::{FileSystem, mounts};
use crate::processes::MARKER;
use crate::{install, text};

const SECOND: u64 = 1_000_000_000;
/// Nomad replaces this with the name of the node that runs the task.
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
    /// The plugin's task exits at once.
    pub crash: bool,
    pub volume: Option<String>,
    pub mode: Option<String>,
    pub per_alloc: bool,
    /// The name of a host volume that the group asks for, beside any CSI volume.
    pub host_volume: Option<String>,
    /// These three are of the request for the host volume.
    pub host_mode: Option<String>,
    pub read_only: bool,
    pub sticky: bool,
    /// The consumer appends its node's name to the file `log` on its volume, five times a second.
    /// If it has both kinds, it writes to the CSI volume.
    pub writes: bool,
    /// How long a consumer takes to end after its signal.
    pub stop_seconds: u64,
    /// A copy of the task runs as a `poststop` task.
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

    /// The node plugin of `disk` on every node, which most tests start with.
    pub fn disk_nodes() -> Self {
        Self::plugin("disk-nodes", "disk", "node")
    }

    pub fn disk_controller() -> Self {
        Self::plugin("disk-controller", "disk", "controller")
    }

    pub fn consumer(id: &str, volume: &str) -> Self {
        Self {
            id: id.into(),
            volume: Some(volume.into()),
            ..Self::default()
        }
    }

    /// A job whose task mounts the host volume with that name.
    pub fn host_user(id: &str, host_volume: &str) -> Self {
        let job = Self {
            id: id.into(),
            ..Self::default()
        };
        job.with_host_volume(host_volume)
    }

    pub fn with_host_volume(self, name: &str) -> Self {
        Self {
            host_volume: Some(name.into()),
            ..self
        }
    }

    pub fn host_mode(self, mode: &str) -> Self {
        Self {
            host_mode: Some(mode.into()),
            ..self
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }

    pub fn sticky(self) -> Self {
        Self {
            sticky: true,
            ..self
        }
    }

    pub fn per_alloc(self) -> Self {
        Self {
            per_alloc: true,
            ..self
        }
    }

    /// `kind` is `system`, `batch` or `sysbatch`.
    pub fn of_type(mut self, kind: &str) -> Self {
        merge(&mut self.job, &json!({"Type": kind}));
        self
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

    pub fn node_only(self) -> Self {
        Self {
            node_only: true,
            ..self
        }
    }

    pub fn mounting(self, file_system: FileSystem) -> Self {
        Self {
            mounts: Some(file_system),
            ..self
        }
    }

    pub fn writing(self) -> Self {
        Self {
            writes: true,
            ..self
        }
    }

    /// Nomad then replaces a failed allocation only when it is asked to.
    pub fn slow_to_reschedule(mut self) -> Self {
        let policy =
            json!({"Unlimited": true, "Delay": 3_600 * SECOND, "DelayFunction": "constant"});
        merge(&mut self.group, &json!({"ReschedulePolicy": policy}));
        self
    }

    pub fn count(mut self, count: u32) -> Self {
        merge(&mut self.group, &json!({"Count": count}));
        self
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// The job as Nomad's API takes it. `lab` is the cluster's folder.
    pub(crate) fn to_json(&self, lab: &Path) -> Result<Value> {
        let is_system = self.plugin.is_some() && self.role() != "controller";
        let mut constraints = Vec::new();
        if let Some(nodes) = &self.on {
            constraints.push(json!({"LTarget": NODE, "Operand": "regexp", "RTarget": nodes}));
        }
        let mut job = json!({
            "ID": self.id,
            "Name": self.id,
            "Type": if is_system { "system" } else { "service" },
            "Namespace": self.namespace(),
            "Datacenters": ["dc1"],
            "Constraints": constraints,
            "TaskGroups": [self.group_json(lab)?],
        });
        merge(&mut job, &self.job);
        Ok(job)
    }

    fn role(&self) -> &str {
        self.role.as_deref().unwrap_or("node")
    }

    fn group_json(&self, lab: &Path) -> Result<Value> {
        let mut tasks = vec![self.task_json(lab)?];
        if self.poststop {
            let mut poststop = tasks[0].clone();
            poststop["Name"] = json!("after");
            poststop["Lifecycle"] = json!({"Hook": "poststop"});
            tasks.push(poststop);
        }
        let mut group = json!({"Name": "main", "EphemeralDisk": {"SizeMB": 110}, "Tasks": tasks});
        // A job has no deployment unless a test asks for one, because Nomad can undo a stop that
        // races with a deployment's success.
        if !text(&self.job["Type"]).ends_with("batch") {
            group["Update"] = json!({"MaxParallel": 0});
        }
        if self.plugin.is_some() {
            group["RestartPolicy"] =
                json!({"Attempts": 0, "Interval": 600 * SECOND, "Delay": SECOND, "Mode": "fail"});
        }
        if let Some(volume) = &self.volume {
            let mode = self.mode.as_deref().unwrap_or(SINGLE_WRITER);
            group["Volumes"] = json!({"data": {
                "Name": "data",
                "Type": "csi",
                "Source": volume,
                "PerAlloc": self.per_alloc,
                "ReadOnly": mode.contains("reader-only"),
                "AccessMode": mode,
                "AttachmentMode": "file-system",
            }});
        }
        if let Some(name) = &self.host_volume {
            group["Volumes"]["host"] = json!({
                "Name": "host",
                "Type": "host",
                "Source": name,
                "PerAlloc": self.per_alloc,
                "ReadOnly": self.read_only,
                "Sticky": self.sticky,
                "AccessMode": self.host_mode,
                "AttachmentMode": self.host_mode.as_ref().map(|_| "file-system"),
            });
        }
        merge(&mut group, &self.group);
        Ok(group)
    }

    fn task_json(&self, lab: &Path) -> Result<Value> {
        let mut task = json!({
            "Name": "app",
            // Nomad claims a volume only for a driver that can mount. That is exec, which needs
            // root.
            "Driver": "exec",
            "Config": {"command": "/bin/sleep", "args": ["86400"]},
            "Resources": {"CPU": 20, "MemoryMB": 128},
            "Env": {MARKER: format!("{}/{NODE}", lab.display())},
        });
        if let Some(plugin) = &self.plugin {
            merge(&mut task, &self.plugin_task_json(plugin, lab)?);
        }
        let mut mounts = Vec::new();
        if self.host_volume.is_some() {
            mounts.push(json!({"Volume": "host", "Destination": "/host"}));
        }
        if self.writes {
            let mut folder = "/host";
            if self.volume.is_some() {
                folder = "/data";
                mounts.push(json!({"Volume": "data", "Destination": folder}));
            }
            let script = format!("while :; do echo {NODE} >> {folder}/log; /bin/sleep 0.2; done");
            task["Config"] = json!({"command": "/bin/sh", "args": ["-c", script]});
        }
        if !mounts.is_empty() {
            task["VolumeMounts"] = json!(mounts);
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
        Ok(task)
    }

    /// The fields that make a task run the test plugin.
    fn plugin_task_json(&self, plugin: &str, lab: &Path) -> Result<Value> {
        let role = self.role();
        let command = if self.crash {
            "/bin/false".into()
        } else {
            install::sibling("lab")?
        };
        let services = if self.node_only {
            "node-only"
        } else {
            "controller"
        };
        let folder = lab.join("plugins").display().to_string();
        let mut arguments = ["plugin", &folder, plugin, NODE, services]
            .map(String::from)
            .to_vec();
        let mut config = json!({"ID": plugin, "Type": role, "MountDir": "/csi"});
        if let Some(file_system) = self.mounts {
            let client_folder = lab.join(format!("{NODE}/client/csi/{role}/{plugin}"));
            arguments.push(format!("--mounts={file_system}"));
            arguments.push(format!("--client-folder={}", client_folder.display()));
            config["StagePublishBaseDir"] = json!(mounts::BASE);
        }
        Ok(json!({
            "Name": "plugin",
            "Driver": "raw_exec",
            "Config": {"command": command, "args": arguments},
            "CSIPluginConfig": config,
        }))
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

/// Merges objects key by key, and replaces any other value. A `null` in the patch changes nothing.
pub fn merge(base: &mut Value, patch: &Value) {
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

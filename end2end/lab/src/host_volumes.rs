//! Host volumes, static and dynamic, on real clients and on synthetic nodes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wait::wait_while_refused;
use crate::{Cluster, Machine, text, wait_until};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostVolume {
    pub name: String,
    /// The name of a real client or of a synthetic node.
    pub node: String,
    /// Nomad creates it with the `mkdir` plugin. Otherwise it is in the node's configuration.
    pub dynamic: bool,
    /// By default a new folder in the cluster's. On a real client, `mkdir` picks its own.
    pub path: Option<PathBuf>,
    /// Only for a static one.
    pub read_only: bool,
    /// Only for a dynamic one.
    pub namespace: Option<String>,
    /// The one access mode of a dynamic one. By default it has `single-node-writer` and
    /// `single-node-reader-only`, which a job asks for when it names no mode.
    pub mode: Option<String>,
}

impl HostVolume {
    pub fn static_on(node: &str, name: &str) -> Self {
        Self {
            name: name.into(),
            node: node.into(),
            ..Self::default()
        }
    }

    pub fn dynamic_on(node: &str, name: &str) -> Self {
        Self {
            dynamic: true,
            ..Self::static_on(node, name)
        }
    }

    pub fn at(self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: Some(path.into()),
            ..self
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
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

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// The request that creates a dynamic one on the node with that ID.
    fn create_request(&self, node_id: &str) -> Value {
        let modes = match &self.mode {
            Some(mode) => vec![mode.as_str()],
            None => vec!["single-node-writer", "single-node-reader-only"],
        };
        let capability = |mode| json!({"AccessMode": mode, "AttachmentMode": "file-system"});
        json!({"Volume": {
            "Name": self.name,
            "Namespace": self.namespace(),
            "PluginID": "mkdir",
            "NodeID": node_id,
            "RequestedCapabilities": modes.into_iter().map(capability).collect::<Vec<_>>(),
        }})
    }
}

impl Cluster {
    /// Returns the ID that csiwatch gives the volume.
    pub fn add_host_volume(&self, volume: HostVolume) -> Result<String> {
        Ok(self.add_host_volumes(&[volume])?.remove(0))
    }

    /// Waits until the scheduler can use them, and returns the IDs that csiwatch gives them. The
    /// agent of a real client restarts if its configuration must change, and its tasks run on.
    pub fn add_host_volumes(&self, volumes: &[HostVolume]) -> Result<Vec<String>> {
        let mut on_real_clients: BTreeMap<&str, Vec<&HostVolume>> = BTreeMap::new();
        for volume in volumes {
            self.ensure_namespace(volume.namespace())?;
            if !volume.dynamic && self.synthetic.id_of(&volume.node).is_none() {
                on_real_clients
                    .entry(&volume.node)
                    .or_default()
                    .push(volume);
            }
        }
        for (node, volumes) in on_real_clients {
            self.configure_host_volumes(node, &volumes)?;
        }
        let add = |volume: &HostVolume| match self.synthetic.id_of(&volume.node) {
            Some(node_id) => self.add_to_synthetic_node(volume, &node_id),
            None => self.add_to_real_client(volume),
        };
        volumes.iter().map(add).collect()
    }

    /// Mounts one small ext4 for the node's static volumes and one for its dynamic ones, which are
    /// otherwise as full as the machine's own disk. Call it before adding any. It needs root.
    pub fn mount_host_volume_disks(&self, node: &str) -> Result<()> {
        let machine = Machine::new(self, &format!("{node}-disks"), "")?;
        let folders = [
            ("static", self.folder().join("hosts").join(node)),
            ("dynamic", self.folder().join(node).join("host_volumes")),
        ];
        for (kind, folder) in folders {
            let image = machine.image(kind, "ext4")?;
            machine.run("mkdir -p $2; mount -o loop $1 $2", &[&image, &folder])?;
        }
        Ok(())
    }

    /// Deletes a dynamic volume and its data.
    pub fn delete_host_volume(&self, node: &str, name: &str) -> Result<()> {
        let mut all = self.nomad.list("/v1/volumes?type=host&namespace=*")?;
        let node_id = self.node_id(node)?;
        all.retain(|it| it["Name"] == name && it["NodeID"] == node_id);
        let volume = all.first().context("there is no such dynamic volume")?;
        let (id, namespace) = (text(&volume["ID"]), text(&volume["Namespace"]));
        let path = format!("/v1/volume/host/{id}?namespace={namespace}");
        if self.synthetic.id_of(node).is_none() {
            self.nomad.delete(&path)?;
            return Ok(());
        }
        let callback = self.synthetic.callback(&node_id)?;
        callback.answer_during("HostVolume.Delete", &json!({}), || self.nomad.delete(&path))?;
        self.synthetic.withdraw_host_volume(&node_id, name)
    }

    /// The folder of a host volume, as its node reports it.
    pub fn host_volume_path(&self, node: &str, name: &str) -> Result<PathBuf> {
        let record = self
            .nomad
            .get(&format!("/v1/node/{}", self.node_id(node)?))?;
        let path = record["HostVolumes"][name]["Path"].as_str();
        Ok(path
            .with_context(|| format!("{node} has no {name}"))?
            .into())
    }

    /// The lines that [writing](crate::Job::writing) jobs have put on a real client's host volume.
    /// Each is the name of a node.
    pub fn written_to_host_volume(&self, node: &str, name: &str) -> Result<Vec<String>> {
        let log = self.host_volume_path(node, name)?.join("log");
        let lines = fs::read_to_string(log).unwrap_or_default();
        Ok(lines.lines().map(String::from).collect())
    }

    /// Nomad's sticky claims, in every namespace.
    pub fn sticky_claims(&self) -> Result<Vec<Value>> {
        self.nomad.list("/v1/volumes/claims?namespace=*")
    }

    /// An older scheduler takes nodes that differ only in their host volumes for one class. If the
    /// first that it tries lacks a volume, it passes over them all.
    fn needs_class_per_node(&self) -> bool {
        !self.options.has_dynamic_host_volumes()
    }

    fn configure_host_volumes(&self, node: &str, volumes: &[&HostVolume]) -> Result<()> {
        let mut patch = json!({"client": {}});
        if self.needs_class_per_node() {
            patch["client"]["node_class"] = json!(node);
        }
        for volume in volumes {
            patch["client"]["host_volume"][&volume.name] =
                json!({"path": self.folder_for(volume)?, "read_only": volume.read_only});
        }
        self.restart_agent_with(node, &patch)
    }

    fn add_to_real_client(&self, volume: &HostVolume) -> Result<String> {
        let node_id = self.node_id(&volume.node)?;
        let mut id = format!("{node_id}:{}", volume.name);
        if volume.dynamic {
            // An agent that has just restarted has yet to connect.
            let not_ready = ["No path to node"];
            let created = wait_while_refused("the client", &not_ready, || {
                self.create_host_volume(volume, &node_id)
            })?;
            open_to_all(Path::new(text(&created["HostPath"])))?;
            id = text(&created["ID"]).into();
        }
        wait_until(
            &format!("{} to report {}", volume.node, volume.name),
            || {
                let node = self.nomad.get(&format!("/v1/node/{node_id}"))?;
                Ok(node["Status"] == "ready" && node["HostVolumes"][&volume.name].is_object())
            },
        )?;
        Ok(id)
    }

    fn add_to_synthetic_node(&self, volume: &HostVolume, node_id: &str) -> Result<String> {
        let path = self.folder_for(volume)?;
        let mut id = format!("{node_id}:{}", volume.name);
        let mut reported = json!({"Name": volume.name, "Path": path, "ReadOnly": volume.read_only});
        if volume.dynamic {
            let reply = json!({"VolumeName": volume.name, "HostPath": path});
            let callback = self.synthetic.callback(node_id)?;
            let created = callback.answer_during("HostVolume.Create", &reply, || {
                self.create_host_volume(volume, node_id)
            })?;
            id = text(&created["ID"]).into();
            reported["ID"] = json!(id);
        }
        let mut patch = json!({"HostVolumes": {&volume.name: reported}});
        if self.needs_class_per_node() {
            patch["NodeClass"] = json!(volume.node);
        }
        self.synthetic.update_node(node_id, &patch)?;
        Ok(id)
    }

    fn create_host_volume(&self, volume: &HostVolume, node_id: &str) -> Result<Value> {
        let path = format!("/v1/volume/host/create?namespace={}", volume.namespace());
        Ok(self.nomad.put(&path, volume.create_request(node_id))?["Volume"].take())
    }

    /// The volume's own path, which is left as it is, or else a new folder.
    fn folder_for(&self, volume: &HostVolume) -> Result<PathBuf> {
        if let Some(path) = &volume.path {
            return Ok(path.clone());
        }
        let folder = self
            .folder()
            .join("hosts")
            .join(&volume.node)
            .join(&volume.name);
        fs::create_dir_all(&folder)?;
        open_to_all(&folder)?;
        Ok(folder)
    }
}

/// The `exec` driver runs its tasks as `nobody`.
fn open_to_all(folder: &Path) -> Result<()> {
    Ok(fs::set_permissions(
        folder,
        PermissionsExt::from_mode(0o777),
    )?)
}

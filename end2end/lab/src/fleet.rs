//! Synthetic nodes: records in a real server, driven by the RPC calls that a client would make.
//!
//! They run nothing and do nothing unasked, which is also how an allocation gets stuck.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::agent::LOOPBACK;
use crate::api::text;
use crate::specs::merge;
use crate::{Api, Options, rpc, wait_for};

pub(crate) const STARTED: [(&str, &str); 2] = [
    ("Received", "Task received by client"),
    ("Started", "Task started by client"),
];
pub(crate) const KILLED: [(&str, &str); 2] = [
    ("Killing", "Sent interrupt"),
    ("Killed", "Task successfully killed"),
];

pub struct Fleet {
    nomad: Api,
    rpc_port: u16,
    version: String,
    nodes: Mutex<BTreeMap<String, Value>>,
    reaper_rests_at: Mutex<Instant>,
}

impl Fleet {
    pub(crate) fn new(nomad: Api, rpc_port: u16, options: &Options) -> Self {
        Self {
            nomad,
            rpc_port,
            version: options.version.clone(),
            nodes: Mutex::default(),
            reaper_rests_at: Mutex::new(Instant::now()),
        }
    }

    /// Nomad's reaper is rate-limited, so it still looks at a volume for a few seconds after a write to any.
    pub(crate) fn note_volume_write(&self) {
        *self.reaper_rests_at.lock().unwrap() = Instant::now() + Duration::from_millis(3_200);
    }

    /// A claim that dies before this returns would be freed at once.
    pub fn let_reaper_rest(&self) {
        let rests_at = *self.reaper_rests_at.lock().unwrap();
        std::thread::sleep(rests_at.saturating_duration_since(Instant::now()));
    }

    pub(crate) fn call(&self, method: &str, node: &Value, arguments: Value) -> Result<()> {
        if method.starts_with("CSIVolume.") {
            self.note_volume_write();
        }
        let secret = self
            .nodes
            .lock()
            .unwrap()
            .get(text(node))
            .context("not a synthetic node")?["SecretID"]
            .clone();
        rpc::call(self.rpc_port, method, text(&secret), arguments)
    }

    pub fn add_nodes(&self, names: &[impl AsRef<str>]) -> Result<()> {
        for name in names {
            let id = Uuid::new_v4().to_string();
            let driver = json!({"Detected": true, "Healthy": true});
            let node = json!({
                "ID": id, "SecretID": Uuid::new_v4().to_string(), "Name": name.as_ref(), "Datacenter": "dc1",
                "Status": "ready", "HTTPAddr": self.nomad.url.trim_start_matches("http://"),
                "Attributes": {"kernel.name": "linux", "nomad.version": self.version},
                "Drivers": {"exec": driver, "raw_exec": driver},
                "NodeResources": {
                    "Cpu": {"CpuShares": 200_000, "TotalCpuCores": 1, "ReservableCpuCores": [0]},
                    "Memory": {"MemoryMB": 65_536},
                    "Disk": {"DiskMB": 1_000_000},
                    "Networks": [{"Mode": "host", "Device": "lo", "IP": LOOPBACK, "CIDR": "127.0.0.1/32", "MBits": 1000}],
                },
            });
            // The server signs an identity for each node, and refuses until its keyring is ready.
            wait_for("a node to register", || {
                rpc::call(self.rpc_port, "Node.Register", "", json!({"Node": node}))
            })?;
            self.nodes.lock().unwrap().insert(id, node);
        }
        Ok(())
    }

    /// Registers a node again, with `patch` over it.
    pub fn describe(&self, id: &str, patch: &Value) -> Result<()> {
        let mut nodes = self.nodes.lock().unwrap();
        let node = nodes.get_mut(id).context("not a synthetic node")?;
        merge(node, patch);
        let node = node.clone();
        drop(nodes);
        self.call("Node.Register", &json!(id), json!({"Node": node}))
    }

    /// As an agent does when it starts, also if Nomad has forgotten its node.
    pub(crate) fn rejoin(&self, id: &str) -> Result<()> {
        let node = self
            .nodes
            .lock()
            .unwrap()
            .get(id)
            .context("not a synthetic node")?
            .clone();
        let register =
            |token| rpc::call(self.rpc_port, "Node.Register", token, json!({"Node": node}));
        register(text(&node["SecretID"])).or_else(|_| register(""))?;
        self.call(
            "Node.UpdateStatus",
            &json!(id),
            json!({"NodeID": id, "Status": "ready"}),
        )
    }

    /// `ready`, `down` or `disconnected`.
    pub fn set_status(&self, node: &str, status: &str) -> Result<()> {
        self.let_reaper_rest();
        self.call(
            "Node.UpdateStatus",
            &json!(node),
            json!({"NodeID": node, "Status": status}),
        )
    }

    /// Does for one job what healthy clients would: starts what is placed and ends what is told to stop.
    pub fn tend(&self, job: &str) -> Result<()> {
        let mut allocs = self.nomad.list("/v1/allocations?namespace=*")?;
        allocs.retain(|alloc| {
            alloc["JobID"] == job
                && self
                    .nodes
                    .lock()
                    .unwrap()
                    .contains_key(text(&alloc["NodeID"]))
        });
        allocs.sort_by_key(|alloc| alloc["DesiredStatus"] == "run");
        for alloc in &allocs {
            match (text(&alloc["DesiredStatus"]), text(&alloc["ClientStatus"])) {
                ("run", "pending") => self.start(alloc)?,
                ("stop", "pending" | "running") => self.finish(alloc)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn start(&self, alloc: &Value) -> Result<()> {
        for claim in self.claims(alloc)? {
            self.call("CSIVolume.Claim", &alloc["NodeID"], claim)?;
        }
        self.report(alloc, "running", &STARTED)?;
        self.fingerprint(alloc, &json!({}))
    }

    /// Starts, in one call, allocations of one node that have neither a plugin nor a volume.
    pub(crate) fn start_plain(&self, allocs: &[Value]) -> Result<()> {
        let now = i64::try_from(jiff::Timestamp::now().as_nanosecond())?;
        let events = STARTED
            .map(|(kind, message)| json!({"Type": kind, "DisplayMessage": message, "Time": now}));
        let states = json!({"app": {"State": "running", "Events": events}});
        let update = |it: &Value| json!({"ID": it["ID"], "NodeID": it["NodeID"], "ClientStatus": "running", "TaskStates": states});
        self.call(
            "Node.UpdateAlloc",
            &allocs[0]["NodeID"],
            json!({"Alloc": allocs.iter().map(update).collect::<Vec<_>>()}),
        )
    }

    /// A clean end: the task exits, and the client unmounts and releases its claims.
    pub fn finish(&self, alloc: &Value) -> Result<()> {
        self.report(alloc, "complete", &KILLED)?;
        for claim in self.claims(alloc)? {
            self.release(&claim)?;
            self.report_unmount(alloc, &claim["VolumeID"], None)?;
        }
        self.fingerprint(alloc, &Value::Null)
    }

    /// `claim` is the request by which it was taken.
    pub(crate) fn release(&self, claim: &Value) -> Result<()> {
        const NODE_DETACHED: u8 = 1;
        let held = json!({
            "AllocationID": claim["AllocationID"], "NodeID": claim["NodeID"], "Mode": claim["Claim"], "State": NODE_DETACHED,
        });
        let release =
            json!({"VolumeID": claim["VolumeID"], "Namespace": claim["Namespace"], "Claim": held});
        self.call("CSIVolume.Unpublish", &claim["NodeID"], release)
    }

    pub fn report_unmount(&self, alloc: &Value, volume: &Value, error: Option<&str>) -> Result<()> {
        self.report_storage_event("Unmount volume", alloc, volume, error)
    }

    pub(crate) fn report_storage_event(
        &self,
        what: &str,
        alloc: &Value,
        volume: &Value,
        error: Option<&str>,
    ) -> Result<()> {
        let mut details = json!({"volume_id": volume, "success": error.is_none().to_string()});
        merge(
            &mut details,
            &json!(error.map(|error| json!({"error": error}))),
        );
        let event = json!({"Message": what, "Subsystem": "Storage", "Timestamp": rpc::NOW, "Details": details});
        self.call(
            "Node.EmitEvents",
            &alloc["NodeID"],
            json!({"NodeEvents": {text(&alloc["NodeID"]): [event]}}),
        )
    }

    /// The task dies, and any claim stays behind.
    pub fn fail(&self, alloc: &Value, message: &str) -> Result<()> {
        if !self.claims(alloc)?.is_empty() {
            self.let_reaper_rest();
        }
        self.report(
            alloc,
            "failed",
            &[
                ("Terminated", message),
                ("Not Restarting", "Policy allows no restarts"),
            ],
        )?;
        self.fingerprint(alloc, &Value::Null)
    }

    /// The task is signalled and never ends.
    pub fn hang(&self, alloc: &Value) -> Result<()> {
        self.report(
            alloc,
            "running",
            &[("Killing", "Sent interrupt. Waiting 5s before force killing")],
        )
    }

    /// Sets the client status and appends task events.
    pub fn report(&self, alloc: &Value, status: &str, events: &[(&str, &str)]) -> Result<()> {
        let (current, group) = self.read(alloc)?;
        let task = text(&group["Tasks"][0]["Name"]);
        let earlier = current["TaskStates"][task]["Events"]
            .as_array()
            .into_iter()
            .flatten();
        let earlier = earlier.map(|event| {
            (
                text(&event["Type"]),
                text(&event["DisplayMessage"]),
                event["Time"].as_i64(),
            )
        });
        let now = i64::try_from(jiff::Timestamp::now().as_nanosecond()).ok();
        let events: Vec<_> = earlier
            .chain(events.iter().map(|(kind, message)| (*kind, *message, now)))
            .map(|(kind, message, time)| json!({"Type": kind, "DisplayMessage": message, "Time": time}))
            .collect();
        let state = if ["running", "pending"].contains(&status) {
            status
        } else {
            "dead"
        };
        let update = json!({
            "ID": alloc["ID"], "NodeID": alloc["NodeID"], "ClientStatus": status,
            "TaskStates": {task: {"State": state, "Failed": status == "failed", "Events": events}},
            "DeploymentStatus": {"Healthy": status != "failed"},
        });
        self.call(
            "Node.UpdateAlloc",
            &alloc["NodeID"],
            json!({"Alloc": [update]}),
        )
    }

    /// Registers the plugin that an allocation runs, with `patch` over a healthy fingerprint. `null` withdraws it.
    ///
    /// Nomad cannot call a synthetic controller, so register a plugin's volumes before its controller starts.
    pub fn fingerprint(&self, alloc: &Value, patch: &Value) -> Result<()> {
        self.fingerprint_as(
            alloc,
            &self.read(alloc)?.1["Tasks"][0]["CSIPluginConfig"],
            patch,
        )
    }

    /// For an allocation that Nomad may no longer have.
    pub(crate) fn fingerprint_as(
        &self,
        alloc: &Value,
        config: &Value,
        patch: &Value,
    ) -> Result<()> {
        let (plugin, role) = (text(&config["ID"]), text(&config["Type"]));
        if plugin.is_empty() {
            return Ok(());
        }
        let mut nodes = self.nodes.lock().unwrap();
        let node = nodes
            .get_mut(text(&alloc["NodeID"]))
            .context("not a synthetic node")?;
        let as_node = json!({"NodeInfo": {"ID": node["Name"], "MaxVolumes": i64::MAX}});
        let as_controller = json!({"ControllerInfo": {"SupportsGet": true}});
        for (table, other_role, mut info) in [
            ("CSINodePlugins", "controller", as_node),
            ("CSIControllerPlugins", "node", as_controller),
        ] {
            if role == other_role {
                continue;
            }
            merge(
                &mut info,
                &json!({
                    "PluginID": plugin, "AllocID": alloc["ID"], "Healthy": true, "HealthDescription": "healthy",
                    "Provider": format!("{plugin}.csi.example"), "ProviderVersion": "1.0.0", "RequiresControllerPlugin": true,
                }),
            );
            merge(&mut info, patch);
            if !patch.is_null() {
                node[table][plugin] = info;
            } else if node[table][plugin]["AllocID"] == alloc["ID"] {
                node[table]
                    .as_object_mut()
                    .map(|plugins| plugins.remove(plugin));
            }
        }
        let node = node.clone();
        drop(nodes);
        self.call("Node.Register", &alloc["NodeID"], json!({"Node": node}))
    }

    /// Deletes allocations by the call that Nomad's garbage collector makes, without its other effects.
    pub fn collect(&self, allocs: &[Value]) -> Result<()> {
        self.let_reaper_rest();
        let ids: Vec<_> = allocs.iter().map(|alloc| &alloc["ID"]).collect();
        rpc::call(self.rpc_port, "Eval.Reap", "", json!({"Allocs": ids}))
    }

    /// The allocation as it is now, and its group.
    fn read(&self, alloc: &Value) -> Result<(Value, Value)> {
        let current = self.nomad.get(&format!(
            "/v1/allocation/{}?namespace={}",
            text(&alloc["ID"]),
            text(&alloc["Namespace"])
        ))?;
        let group = current["Job"]["TaskGroups"][0].clone();
        Ok((current, group))
    }

    pub(crate) fn claims(&self, alloc: &Value) -> Result<Vec<Value>> {
        let group = self.read(alloc)?.1;
        let name = text(&alloc["Name"]);
        let claim = |request: &Value| {
            let index = if request["PerAlloc"] == true {
                &name[name.rfind('[').unwrap_or(0)..]
            } else {
                ""
            };
            json!({
                "VolumeID": format!("{}{index}", text(&request["Source"])), "Namespace": alloc["Namespace"],
                "AllocationID": alloc["ID"], "NodeID": alloc["NodeID"], "Claim": u8::from(request["ReadOnly"] != true),
                "AccessMode": request["AccessMode"], "AttachmentMode": request["AttachmentMode"],
            })
        };
        Ok(group["Volumes"]
            .as_object()
            .into_iter()
            .flat_map(|volumes| volumes.values())
            .map(claim)
            .collect())
    }
}

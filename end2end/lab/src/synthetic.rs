//! Synthetic nodes: records in a real server, driven by the RPC calls that a client would make.
//!
//! They run no task, and report nothing unless a test calls for it. A test makes an allocation get
//! stuck by not reporting its end.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::agent::LOOPBACK;
use crate::api::text;
use crate::callback::Callback;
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

pub struct SyntheticNodes {
    nomad: Api,
    rpc_port: u16,
    options: Options,
    /// By ID, each node's record as it was last registered.
    nodes: Mutex<BTreeMap<String, Value>>,
    reaper_idle_at: Mutex<Instant>,
}

impl SyntheticNodes {
    pub(crate) fn new(nomad: Api, rpc_port: u16, options: &Options) -> Self {
        Self {
            nomad,
            rpc_port,
            options: options.clone(),
            nodes: Mutex::default(),
            reaper_idle_at: Mutex::new(Instant::now()),
        }
    }

    /// Nomad's reaper frees dead claims. It wakes at a write to any volume and is rate-limited, so
    /// it keeps looking at volumes for a few seconds. Those count from the end of the write.
    pub fn note_volume_write(&self) {
        *self.reaper_idle_at.lock().unwrap() = Instant::now() + Duration::from_millis(3_200);
    }

    /// Waits until the reaper has finished, since it would at once free a claim that dies before
    /// then. Nomad gives no sign of that, so this goes by the clock.
    pub fn await_idle_reaper(&self) {
        let idle_at = *self.reaper_idle_at.lock().unwrap();
        std::thread::sleep(idle_at.saturating_duration_since(Instant::now()));
    }

    /// Makes an RPC call as the node with that ID.
    pub(crate) fn call(&self, method: &str, node: &Value, arguments: Value) -> Result<()> {
        let record = self.record(text(node))?;
        let result = rpc::call(self.rpc_port, method, text(&record["SecretID"]), arguments);
        if method.starts_with("CSIVolume.") {
            self.note_volume_write();
        }
        result
    }

    fn record(&self, id: &str) -> Result<Value> {
        let nodes = self.nodes.lock().unwrap();
        nodes.get(id).cloned().context("not a synthetic node")
    }

    /// The ID of the synthetic node with that name.
    pub(crate) fn id_of(&self, name: &str) -> Option<String> {
        let nodes = self.nodes.lock().unwrap();
        let (id, _) = nodes.iter().find(|(_, node)| node["Name"] == name)?;
        Some(id.clone())
    }

    /// A connection over which the server can call the node with that ID.
    pub(crate) fn callback(&self, id: &str) -> Result<Callback> {
        Callback::connect(self.rpc_port, &self.record(id)?)
    }

    /// Changes a node's record, and registers the node again.
    fn register_changed(&self, id: &str, change: impl FnOnce(&mut Value)) -> Result<()> {
        let record = {
            let mut nodes = self.nodes.lock().unwrap();
            let record = nodes.get_mut(id).context("not a synthetic node")?;
            change(record);
            record.clone()
        };
        self.call("Node.Register", &json!(id), json!({"Node": record}))
    }

    pub fn add_nodes(&self, names: &[impl AsRef<str>]) -> Result<()> {
        for name in names {
            ensure!(
                !self.options.expects_heartbeats(),
                "a synthetic node would soon go down in this cluster; set `Options::is_mixed`"
            );
            let id = Uuid::new_v4().to_string();
            let driver = json!({"Detected": true, "Healthy": true});
            let node = json!({
                "ID": id,
                "SecretID": Uuid::new_v4().to_string(),
                "Name": name.as_ref(),
                "Datacenter": "dc1",
                "Status": "ready",
                "HTTPAddr": self.nomad.url.trim_start_matches("http://"),
                "Attributes": {
                    "kernel.name": "linux",
                    "nomad.version": self.options.version,
                    "plugins.host_volume.mkdir.version": "0.0.1",
                },
                "Drivers": {"exec": driver, "raw_exec": driver},
                "NodeResources": {
                    "Cpu": {"CpuShares": 200_000, "TotalCpuCores": 1, "ReservableCpuCores": [0]},
                    "Memory": {"MemoryMB": 65_536},
                    "Disk": {"DiskMB": 1_000_000},
                    "Networks": [
                        {
                            "Mode": "host",
                            "Device": "lo",
                            "IP": LOOPBACK,
                            "CIDR": "127.0.0.1/32",
                            "MBits": 1000,
                        },
                    ],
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

    /// Registers a node again, with `patch` merged over its record.
    pub fn update_node(&self, id: &str, patch: &Value) -> Result<()> {
        self.register_changed(id, |record| merge(record, patch))
    }

    /// Registers a node again without that host volume. Nomad keeps the record of a dynamic one.
    pub fn withdraw_host_volume(&self, id: &str, name: &str) -> Result<()> {
        self.register_changed(id, |record| {
            if let Some(volumes) = record["HostVolumes"].as_object_mut() {
                volumes.remove(name);
            }
        })
    }

    /// Registers a node and marks it ready, as an agent does when it starts. This also works if
    /// Nomad has forgotten the node.
    pub fn rejoin(&self, id: &str) -> Result<()> {
        let node = self.record(id)?;
        let register =
            |token| rpc::call(self.rpc_port, "Node.Register", token, json!({"Node": node}));
        register(text(&node["SecretID"])).or_else(|_| register(""))?;
        self.call(
            "Node.UpdateStatus",
            &json!(id),
            json!({"NodeID": id, "Status": "ready"}),
        )
    }

    /// `node` is an ID, and `status` is `ready`, `down` or `disconnected`.
    pub fn set_status(&self, node: &str, status: &str) -> Result<()> {
        self.await_idle_reaper();
        self.call(
            "Node.UpdateStatus",
            &json!(node),
            json!({"NodeID": node, "Status": status}),
        )
    }

    /// Does for one job what healthy clients would: starts what is placed and ends what is told to
    /// stop.
    pub fn sync_allocs(&self, job: &str) -> Result<()> {
        let mut allocs = self.nomad.list("/v1/allocations?namespace=*")?;
        allocs.retain(|alloc| alloc["JobID"] == job && self.record(text(&alloc["NodeID"])).is_ok());
        // Stops go first, because they free the claims that the starts need.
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

    /// Takes the claims of an allocation, reports it as running, and registers its plugin if it has
    /// one.
    pub fn start(&self, alloc: &Value) -> Result<()> {
        for claim in self.claim_requests(alloc)? {
            self.call("CSIVolume.Claim", &alloc["NodeID"], claim)?;
        }
        self.report(alloc, "running", &STARTED)?;
        self.fingerprint(alloc, &json!({}))
    }

    /// Starts, in one call, allocations of one node that have neither a plugin nor a CSI volume.
    pub(crate) fn start_plain(&self, allocs: &[Value]) -> Result<()> {
        let events = STARTED.map(task_event);
        let states = json!({"app": {"State": "running", "Events": events}});
        let update = |it: &Value| {
            json!({
                "ID": it["ID"],
                "NodeID": it["NodeID"],
                "ClientStatus": "running",
                "TaskStates": states,
            })
        };
        self.call(
            "Node.UpdateAlloc",
            &allocs[0]["NodeID"],
            json!({"Alloc": allocs.iter().map(update).collect::<Vec<_>>()}),
        )
    }

    /// Ends an allocation cleanly: its task exits, and the client unmounts its volumes and releases
    /// its claims.
    pub fn finish(&self, alloc: &Value) -> Result<()> {
        self.report(alloc, "complete", &KILLED)?;
        for claim in self.claim_requests(alloc)? {
            self.release(&claim)?;
            self.report_unmount(alloc, &claim["VolumeID"], None)?;
        }
        self.fingerprint(alloc, &Value::Null)
    }

    /// Releases a claim. `claim` is the request by which it was taken.
    pub(crate) fn release(&self, claim: &Value) -> Result<()> {
        const NODE_DETACHED: u8 = 1;
        let held = json!({
            "AllocationID": claim["AllocationID"],
            "NodeID": claim["NodeID"],
            "Mode": claim["Claim"],
            "State": NODE_DETACHED,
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
        if let Some(error) = error {
            details["error"] = json!(error);
        }
        let event = json!({
            "Message": what,
            "Subsystem": "Storage",
            "Timestamp": rpc::NOW,
            "Details": details,
        });
        self.call(
            "Node.EmitEvents",
            &alloc["NodeID"],
            json!({"NodeEvents": {text(&alloc["NodeID"]): [event]}}),
        )
    }

    /// Reports that the task has died. Any claim stays behind.
    pub fn fail(&self, alloc: &Value, message: &str) -> Result<()> {
        if !self.claim_requests(alloc)?.is_empty() {
            self.await_idle_reaper();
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

    /// Reports that the task was signalled, and leaves it running.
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
        let mut all_events = Vec::new();
        if let Some(earlier) = current["TaskStates"][task]["Events"].as_array() {
            for event in earlier {
                all_events.push(json!({
                    "Type": event["Type"],
                    "DisplayMessage": event["DisplayMessage"],
                    "Time": event["Time"],
                }));
            }
        }
        all_events.extend(events.iter().copied().map(task_event));
        // A real client keeps only a task's last ten events.
        all_events.drain(..all_events.len().saturating_sub(10));
        let state = if ["running", "pending"].contains(&status) {
            status
        } else {
            "dead"
        };
        let update = json!({
            "ID": alloc["ID"],
            "NodeID": alloc["NodeID"],
            "ClientStatus": status,
            "TaskStates": {
                task: {"State": state, "Failed": status == "failed", "Events": all_events},
            },
            "DeploymentStatus": {"Healthy": status != "failed"},
        });
        self.call(
            "Node.UpdateAlloc",
            &alloc["NodeID"],
            json!({"Alloc": [update]}),
        )
    }

    /// Registers the plugin that an allocation runs, with `patch` merged over a healthy
    /// fingerprint. A `null` patch withdraws the plugin.
    ///
    /// Nomad cannot call a synthetic controller, so register a plugin's volumes before its
    /// controller starts.
    pub fn fingerprint(&self, alloc: &Value, patch: &Value) -> Result<()> {
        let (_, group) = self.read(alloc)?;
        self.fingerprint_as(alloc, &group["Tasks"][0]["CSIPluginConfig"], patch)
    }

    /// Like [`Self::fingerprint`], but the caller gives the task's `CSIPluginConfig`, because Nomad
    /// may no longer have the allocation.
    pub(crate) fn fingerprint_as(
        &self,
        alloc: &Value,
        config: &Value,
        patch: &Value,
    ) -> Result<()> {
        let plugin = text(&config["ID"]);
        let role = text(&config["Type"]);
        if plugin.is_empty() {
            return Ok(());
        }
        self.register_changed(text(&alloc["NodeID"]), |node| {
            if role != "controller" {
                let info = json!({"NodeInfo": {"ID": node["Name"], "MaxVolumes": i64::MAX}});
                set_fingerprint(&mut node["CSINodePlugins"], plugin, alloc, info, patch);
            }
            if role != "node" {
                let info = json!({"ControllerInfo": {"SupportsGet": true}});
                set_fingerprint(
                    &mut node["CSIControllerPlugins"],
                    plugin,
                    alloc,
                    info,
                    patch,
                );
            }
        })
    }

    /// Deletes allocations by the call that Nomad's garbage collector makes, without its other
    /// effects.
    pub fn collect(&self, allocs: &[Value]) -> Result<()> {
        self.await_idle_reaper();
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

    /// The request that a client would send to claim each CSI volume of the allocation.
    pub(crate) fn claim_requests(&self, alloc: &Value) -> Result<Vec<Value>> {
        let (_, group) = self.read(alloc)?;
        let Some(volumes) = group["Volumes"].as_object() else {
            return Ok(Vec::new());
        };
        Ok(volumes
            .values()
            .filter(|volume| volume["Type"] == "csi")
            .map(|volume| claim_request(alloc, volume))
            .collect())
    }
}

fn task_event((kind, message): (&str, &str)) -> Value {
    let now = jiff::Timestamp::now().as_nanosecond() as i64;
    json!({"Type": kind, "DisplayMessage": message, "Time": now})
}

/// `plugins` is a node's table of node plugins or of controllers, and `fingerprint` has the part
/// that is particular to that table.
fn set_fingerprint(
    plugins: &mut Value,
    plugin: &str,
    alloc: &Value,
    mut fingerprint: Value,
    patch: &Value,
) {
    if patch.is_null() {
        // A successor may have registered already, and its fingerprint must stay.
        if plugins[plugin]["AllocID"] == alloc["ID"]
            && let Some(plugins) = plugins.as_object_mut()
        {
            plugins.remove(plugin);
        }
        return;
    }
    let healthy = json!({
        "PluginID": plugin,
        "AllocID": alloc["ID"],
        "Healthy": true,
        "HealthDescription": "healthy",
        "Provider": format!("{plugin}.csi.example"),
        "ProviderVersion": "1.0.0",
        "RequiresControllerPlugin": true,
    });
    merge(&mut fingerprint, &healthy);
    merge(&mut fingerprint, patch);
    plugins[plugin] = fingerprint;
}

/// `volume` is a `volume` block of the allocation's group.
fn claim_request(alloc: &Value, volume: &Value) -> Value {
    let mut id = text(&volume["Source"]).to_owned();
    if volume["PerAlloc"] == true {
        // The name ends in the allocation's index, as in `db.main[2]`.
        let name = text(&alloc["Name"]);
        id += &name[name.rfind('[').unwrap_or(0)..];
    }
    json!({
        "VolumeID": id,
        "Namespace": alloc["Namespace"],
        "AllocationID": alloc["ID"],
        "NodeID": alloc["NodeID"],
        "Claim": u8::from(volume["ReadOnly"] != true),
        "AccessMode": volume["AccessMode"],
        "AttachmentMode": volume["AttachmentMode"],
    })
}

//! A Nomad cluster: its agents, and the calls that an operator makes to it. Dropping it ends every
//! process and removes every file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{self, LOOPBACK, Ports};
use crate::processes::{self, MARKER};
use crate::specs::merge;
use crate::wait::wait_while_refused;
use crate::{
    Api, ClientHost, Job, Options, Provider, SyntheticNodes, Volume, escape, install, plugin, text,
    wait_for, wait_until,
};

pub struct Cluster {
    pub nomad: Api,
    pub synthetic: SyntheticNodes,
    pub options: Options,
    /// The management token, when ACLs are on.
    pub token: Option<String>,
    binary: PathBuf,
    servers: Vec<Ports>,
    agents: Mutex<BTreeMap<String, Child>>,
    folder: TempDir,
}

impl Cluster {
    pub fn start(options: Options) -> Result<Self> {
        // The path is short, because the paths of the plugins' Unix sockets must stay under 108
        // bytes.
        let folder = tempfile::Builder::new()
            .prefix("nl")
            .rand_bytes(5)
            .tempdir_in("/tmp")?;
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755))?;
        fs::create_dir(folder.path().join("plugins"))?;
        let servers: Vec<_> = (0..options.servers).map(|_| Ports::free()).collect();
        let first_server = *servers.first().context("a cluster needs a server")?;
        let nomad = Api::new(format!("http://{LOOPBACK}:{}", first_server.http));
        let mut cluster = Self {
            synthetic: SyntheticNodes::new(nomad.clone(), first_server.rpc, &options),
            binary: install::nomad(&options.version)?,
            agents: Mutex::default(),
            token: None,
            nomad,
            options,
            servers,
            folder,
        };
        for (name, ports) in cluster.server_names().zip(&cluster.servers) {
            let config = agent::server(
                cluster.folder(),
                &name,
                &cluster.options,
                *ports,
                &cluster.servers,
            );
            cluster.configure_and_start(&name, config)?;
        }
        cluster.await_leader()?;
        if cluster.options.acl {
            let root = wait_for("ACLs", || cluster.nomad.put("/v1/acl/bootstrap", json!({})))?;
            cluster.nomad = cluster
                .nomad
                .with_header("X-Nomad-Token", text(&root["SecretID"]));
            cluster.synthetic =
                SyntheticNodes::new(cluster.nomad.clone(), first_server.rpc, &cluster.options);
            cluster.token = Some(text(&root["SecretID"]).into());
        }
        cluster.add_clients(&cluster.options.clients)?;
        Ok(cluster)
    }

    /// Starts one server with these synthetic nodes.
    pub fn synthetic(nodes: &[&str]) -> Result<Self> {
        let cluster = Self::start(Options::default())?;
        cluster.synthetic.add_nodes(nodes)?;
        Ok(cluster)
    }

    /// Starts one server with these real clients.
    pub fn real(clients: &[&str]) -> Result<Self> {
        Self::start(Options {
            clients: clients.iter().map(|name| name.to_string()).collect(),
            ..Options::default()
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The host of the real client with that name.
    pub fn host(&self, node: &str) -> ClientHost {
        ClientHost::new(self.folder().join(node))
    }

    fn log(&self, agent: &str) -> String {
        fs::read_to_string(self.folder().join(format!("{agent}.log"))).unwrap_or_default()
    }

    fn configure_and_start(&self, name: &str, config: Value) -> Result<()> {
        fs::write(
            self.folder().join(format!("{name}.json")),
            config.to_string(),
        )?;
        self.start_agent(name)
    }

    pub fn start_agent(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        let log = File::options()
            .create(true)
            .append(true)
            .open(path.with_extension("log"))?;
        let mut agent = Command::new(&self.binary);
        agent
            .args(["agent", "-config"])
            .arg(path.with_extension("json"))
            .env(MARKER, &path);
        let child = agent
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        self.agents.lock().unwrap().insert(name.into(), child);
        Ok(())
    }

    /// Restarts the first server with `patch` merged over its configuration. This does not wait
    /// until the server answers.
    pub fn restart_server_with(&self, patch: &Value) -> Result<()> {
        self.power_off("server")?;
        let mut config = self.config("server")?;
        merge(&mut config, patch);
        self.configure_and_start("server", config)
    }

    /// Restarts an agent if `patch` changes its configuration. Its tasks run on.
    pub(crate) fn restart_agent_with(&self, name: &str, patch: &Value) -> Result<()> {
        let before = self.config(name)?;
        let mut config = before.clone();
        merge(&mut config, patch);
        if config == before {
            return Ok(());
        }
        self.kill_agent(name)?;
        self.configure_and_start(name, config)
    }

    fn config(&self, agent: &str) -> Result<Value> {
        let file = fs::read(self.folder().join(format!("{agent}.json")))
            .with_context(|| format!("no agent {agent}"))?;
        Ok(serde_json::from_slice(&file)?)
    }

    /// Starts real clients, and waits until their nodes are ready.
    pub fn add_clients(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.configure_and_start(
                name,
                agent::client(self.folder(), name, &self.options, &self.servers)?,
            )?;
        }
        for name in names {
            wait_for(name, || {
                ensure!(self.node(name)?["Status"] == "ready", "{}", self.log(name));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// `kill -9` of the agent alone. Its tasks run on, and keep their mounts.
    pub fn kill_agent(&self, name: &str) -> Result<()> {
        let mut agent = self
            .agents
            .lock()
            .unwrap()
            .remove(name)
            .with_context(|| format!("no agent {name}"))?;
        agent.kill()?;
        agent.wait()?;
        Ok(())
    }

    /// Ends an agent and its tasks at once, as a power cut does.
    pub fn power_off(&self, name: &str) -> Result<()> {
        self.kill_agent(name)?;
        processes::kill_marked(&[format!("{MARKER}={}", self.folder().join(name).display())]);
        Ok(())
    }

    pub fn pid(&self, agent: &str) -> Option<u32> {
        self.agents.lock().unwrap().get(agent).map(Child::id)
    }

    /// `kill -9` of the job's processes on that real client.
    pub fn kill_task(&self, job: &str, node: &str) -> Result<()> {
        let entries = [
            format!("{MARKER}={}", self.folder().join(node).display()),
            format!("NOMAD_JOB_ID={job}"),
        ];
        // Nomad can report a task as running before its process has the environment by which it is
        // found.
        wait_until(&format!("a process of {job} on {node}"), || {
            Ok(!processes::marked(&entries).is_empty())
        })?;
        processes::kill_marked(&entries);
        Ok(())
    }

    /// Gives `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` of the [test plugin](crate::plugin) a fault.
    /// `None` removes the fault.
    pub fn fault(&self, call: &str, fault: Option<&str>) -> Result<()> {
        match fault {
            Some(fault) => fs::write(self.plugin_file(call), fault)?,
            None => fs::remove_file(self.plugin_file(call))?,
        }
        Ok(())
    }

    /// The storage provider behind the test plugin with that ID.
    pub fn provider(&self, plugin: &str) -> Provider {
        Provider::new(&self.folder().join("plugins"), plugin)
    }

    /// A file in the folder through which the test plugin is steered and observed.
    pub fn plugin_file(&self, name: &str) -> PathBuf {
        self.folder().join("plugins").join(name)
    }

    /// The lines that consumers have written to a volume with real mounts. Each is the name of a
    /// node.
    pub fn written(&self, volume: &str) -> Result<Vec<String>> {
        let is_staged = |path: &PathBuf| {
            ["staging", volume]
                .iter()
                .all(|name| path.iter().any(|part| part == *name))
        };
        let mount = processes::mounts_below(self.folder())
            .into_iter()
            .rfind(is_staged)
            .context("it is not mounted")?;
        Ok(fs::read_to_string(mount.join("log"))?
            .lines()
            .map(String::from)
            .collect())
    }

    /// Each disk that a controller took from a host, with that host, in order.
    pub fn detachments(&self) -> Vec<(String, String)> {
        let log = fs::read_to_string(self.plugin_file(plugin::DETACHMENTS)).unwrap_or_default();
        log.lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(disk, host)| (disk.into(), host.into()))
            .collect()
    }

    /// What the test plugins were asked, in order, as `PLUGIN NODE METHOD [DISK] OUTCOME`.
    pub fn plugin_calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.plugin_file(plugin::CALL_LOG));
        log.unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn server_names(&self) -> impl Iterator<Item = String> + use<> {
        (1..=self.servers.len()).map(|number| {
            if number == 1 {
                "server".into()
            } else {
                format!("server{number}")
            }
        })
    }

    pub fn server_urls(&self) -> Vec<String> {
        self.servers
            .iter()
            .map(|ports| format!("http://{LOOPBACK}:{}", ports.http))
            .collect()
    }

    /// Waits until every server answers a read, which a server does only once it knows a leader.
    pub fn await_leader(&self) -> Result<()> {
        for (name, url) in self.server_names().zip(self.server_urls()) {
            wait_for("a leader", || {
                let status = Api::new(&url).fetch("/v1/nodes")?.status;
                ensure!([200, 403].contains(&status), "{}", self.log(&name));
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn leader(&self) -> Result<String> {
        wait_for("the leader's name", || {
            let address = self.nomad.get("/v1/status/leader")?;
            let mut servers = self.server_names().zip(&self.servers);
            let leader =
                servers.find(|(_, ports)| text(&address) == format!("{LOOPBACK}:{}", ports.rpc));
            leader.map(|(name, _)| name).context("there is none")
        })
    }

    /// `kill -9` of a server, which then starts again. Restarting the leader causes an election.
    pub fn restart_server(&self, name: &str) -> Result<()> {
        self.kill_agent(name)?;
        self.start_agent(name)?;
        self.await_leader()
    }

    /// The `nomad` command, aimed at this cluster.
    pub fn command(&self) -> Command {
        let mut nomad = Command::new(&self.binary);
        nomad.env_clear().env("NOMAD_ADDR", &self.nomad.url);
        if let Some(token) = &self.token {
            nomad.env("NOMAD_TOKEN", token);
        }
        nomad
    }

    /// Runs `nomad operator debug` for three intervals, and returns its archive.
    pub fn debug_archive(&self, namespace: &str) -> Result<PathBuf> {
        let folder = tempfile::tempdir_in(self.folder())?.keep();
        let mut debug = self.command();
        debug.args([
            "operator",
            "debug",
            "-duration=5s",
            "-interval=2s",
            "-pprof-duration=0s",
            "-node-id=",
        ]);
        // Without these flags, the command would call the default addresses of Consul and Vault.
        debug.args([
            "-consul-http-addr",
            &self.nomad.url,
            "-vault-address",
            &self.nomad.url,
            "-namespace",
            namespace,
        ]);
        let output = debug.current_dir(&folder).output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(fs::read_dir(folder)?
            .next()
            .context("it wrote no archive")??
            .path())
    }

    pub fn node(&self, name: &str) -> Result<Value> {
        self.nomad
            .list("/v1/nodes")?
            .into_iter()
            .find(|node| node["Name"] == name)
            .with_context(|| format!("no node {name}"))
    }

    pub fn node_id(&self, name: &str) -> Result<String> {
        Ok(text(&self.node(name)?["ID"]).into())
    }

    /// Starts Nomad's own drain. A negative deadline forces it, and a `null` spec ends it.
    pub fn drain(&self, node: &str, spec: Value) -> Result<()> {
        let path = format!("/v1/node/{}/drain", self.node_id(node)?);
        self.nomad.put(&path, json!({"DrainSpec": spec}))?;
        Ok(())
    }

    /// `eligibility` is `eligible` or `ineligible`.
    pub fn set_eligibility(&self, node: &str, eligibility: &str) -> Result<()> {
        let path = format!("/v1/node/{}/eligibility", self.node_id(node)?);
        self.nomad.put(&path, json!({"Eligibility": eligibility}))?;
        Ok(())
    }

    pub fn pause_scheduler(&self, paused: bool) -> Result<()> {
        let path = "/v1/operator/scheduler/configuration";
        self.nomad.put(path, json!({"PauseEvalBroker": paused}))?;
        Ok(())
    }

    /// A new ACL token whose one policy has these rules.
    pub fn token_with(&self, rules: &str) -> Result<String> {
        let name = uuid::Uuid::new_v4().to_string();
        self.nomad.put(
            &format!("/v1/acl/policy/{name}"),
            json!({"Name": name, "Rules": rules}),
        )?;
        let token = self.nomad.put(
            "/v1/acl/token",
            json!({"Type": "client", "Policies": [name]}),
        )?;
        Ok(text(&token["SecretID"]).into())
    }

    pub(crate) fn ensure_namespace(&self, name: &str) -> Result<()> {
        if name != "default" {
            self.nomad.put("/v1/namespace", json!({"Name": name}))?;
        }
        Ok(())
    }

    /// Submits a job, and waits until the scheduler has processed its evaluation.
    pub fn submit(&self, job: &Job) -> Result<()> {
        let submitted = self.submit_without_waiting(job)?;
        self.await_evaluation(&submitted, job.namespace())
    }

    /// Returns Nomad's reply.
    pub fn submit_without_waiting(&self, job: &Job) -> Result<Value> {
        self.ensure_namespace(job.namespace())?;
        let path = format!("/v1/jobs?namespace={}", job.namespace());
        self.nomad
            .put(&path, json!({"Job": job.to_json(self.folder())?}))
    }

    fn await_evaluation(&self, reply: &Value, namespace: &str) -> Result<()> {
        wait_for("the scheduler", || {
            let evaluation = self.nomad.get(&format!(
                "/v1/evaluation/{}?namespace={namespace}",
                text(&reply["EvalID"])
            ))?;
            ensure!(evaluation["Status"] != "pending", "still pending");
            Ok(())
        })
    }

    /// Submits a job, waits until it is healthy, and returns its running allocations.
    pub fn run(&self, job: &Job) -> Result<Vec<Value>> {
        self.submit(job)?;
        self.await_healthy(job)
    }

    /// Waits until a job runs, and for a plugin until every instance has a healthy fingerprint.
    pub fn await_healthy(&self, job: &Job) -> Result<Vec<Value>> {
        let running = self.running(&job.id)?;
        if let Some(plugin) = &job.plugin {
            wait_for("healthy fingerprints", || {
                let listed = self
                    .nomad
                    .get(&format!("/v1/plugin/csi/{}", escape(plugin)))?;
                let role = if job.role.as_deref() == Some("controller") {
                    "Controllers"
                } else {
                    "Nodes"
                };
                let healthy =
                    |alloc: &Value| listed[role][text(&alloc["NodeID"])]["Healthy"] == true;
                ensure!(running.iter().all(healthy), "{}", listed[role]);
                Ok(())
            })?;
        }
        Ok(running)
    }

    /// Waits until the job has running allocations and no pending one, and returns them. Meanwhile
    /// the synthetic nodes start and stop what Nomad asks of them.
    pub fn running(&self, job: &str) -> Result<Vec<Value>> {
        wait_for(&format!("{job} to run"), || {
            self.synthetic.sync_allocs(job)?;
            let mut wanted = self.allocations(job)?;
            wanted.retain(|alloc| {
                alloc["DesiredStatus"] == "run" && alloc["ClientStatus"] != "failed"
            });
            let all_run = wanted
                .iter()
                .all(|alloc| alloc["ClientStatus"] == "running");
            ensure!(
                all_run && !wanted.is_empty(),
                "{}",
                json!(self.allocations(job)?)
            );
            Ok(wanted)
        })
    }

    /// The job's allocations in any namespace, oldest first.
    pub fn allocations(&self, job: &str) -> Result<Vec<Value>> {
        let mut all = self.nomad.list("/v1/allocations?namespace=*")?;
        all.retain(|alloc| alloc["JobID"] == job);
        all.sort_by_key(|alloc| {
            (
                alloc["CreateIndex"].as_u64(),
                text(&alloc["NodeName"]).to_owned(),
            )
        });
        Ok(all)
    }

    pub fn stop(&self, job: &str, purge: bool) -> Result<()> {
        self.synthetic.await_idle_reaper();
        let stopped = self
            .nomad
            .delete(&format!("/v1/job/{}?purge={purge}", escape(job)))?;
        if !purge {
            self.await_evaluation(&stopped, "default")?;
        }
        Ok(())
    }

    /// Stops an allocation on a synthetic node cleanly, and returns its successor, running.
    pub fn replace(&self, alloc: &Value) -> Result<Value> {
        self.synthetic.finish(alloc)?;
        let path = format!("/v1/allocation/{}/stop", text(&alloc["ID"]));
        let stopped = self.nomad.put(&path, json!({}))?;
        self.await_evaluation(&stopped, "default")?;
        let successor = wait_for("a successor", || {
            let all = self.nomad.list(&format!(
                "/v1/job/{}/allocations",
                escape(text(&alloc["JobID"]))
            ))?;
            all.into_iter()
                .find(|it| it["Name"] == alloc["Name"] && it["ClientStatus"] == "pending")
                .context("none")
        })?;
        self.synthetic.start(&successor)?;
        Ok(successor)
    }

    /// Has the scheduler look at a job again, and reschedule its failed allocations.
    pub fn evaluate(&self, job: &str) -> Result<()> {
        let path = format!("/v1/job/{}/evaluate", escape(job));
        let request = json!({"JobID": job, "EvalOptions": {"ForceReschedule": true}});
        self.await_evaluation(&self.nomad.put(&path, request)?, "default")
    }

    /// Like any write to a volume, this makes Nomad free every dead claim in the cluster.
    pub fn register(&self, volume: &Volume) -> Result<()> {
        self.ensure_namespace(volume.namespace())?;
        let path = format!("/v1/volumes?namespace={}", volume.namespace());
        self.nomad
            .put(&path, json!({"Volumes": [volume.to_json()]}))?;
        self.synthetic.note_volume_write();
        Ok(())
    }

    /// Has Nomad create a volume with a disk of that size, and returns the disk's ID.
    pub fn create(&self, volume: &Volume, bytes: u64) -> Result<String> {
        self.ensure_namespace(volume.namespace())?;
        let mut spec = volume.to_json();
        spec["ExternalID"] = json!("");
        spec["RequestedCapacityMin"] = json!(bytes);
        // Older versions refuse a minimum that has no maximum.
        if self.options.minor_version() < 6 && spec["RequestedCapacityMax"].is_null() {
            spec["RequestedCapacityMax"] = json!(bytes);
        }
        let path = format!(
            "/v1/volume/csi/{}/create?namespace={}",
            escape(&volume.id),
            volume.namespace()
        );
        // Nomad lists a controller as healthy a moment before it can call it.
        let too_early = ["No path to node", "could not find plugin"];
        let created = wait_while_refused("the controller to answer", &too_early, || {
            self.nomad.put(&path, json!({"Volumes": [spec]}))
        })?;
        self.synthetic.note_volume_write();
        Ok(text(&created["Volumes"][0]["ExternalID"]).into())
    }

    /// The IDs of the allocations that hold claims on a volume of the default namespace.
    pub fn claims(&self, volume: &str) -> Result<Vec<String>> {
        let volume = self
            .nomad
            .get(&format!("/v1/volume/csi/{}", escape(volume)))?;
        let maps = ["WriteAllocs", "ReadAllocs"]
            .into_iter()
            .filter_map(|mode| volume[mode].as_object());
        Ok(maps.flat_map(|claims| claims.keys().cloned()).collect())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Ok(agents) = self.agents.get_mut() {
            agents.values_mut().for_each(processes::kill_and_wait);
        }
        processes::kill_marked(&[format!("{MARKER}={}/", self.folder().display())]);
        processes::unmount_below(self.folder());
    }
}

//! One server and any number of real clients, ended and removed on drop.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{self, LOOPBACK};
use crate::api::text;
use crate::processes::{self, MARKER, free_port};
use crate::specs::merge;
use crate::{Api, Fleet, Job, Volume, escape, install, wait_for};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub version: String,
    pub acl: bool,
    /// Names of real clients. A cluster without any can have synthetic nodes.
    pub clients: Vec<String>,
    /// Merged over the server's configuration.
    pub server: Value,
    /// And over each client's.
    pub client: Value,
}

impl Default for Options {
    fn default() -> Self {
        let version = std::env::var("LAB_NOMAD").unwrap_or_else(|_| Self::NEWEST.into());
        Self { version, acl: false, clients: Vec::new(), server: Value::Null, client: Value::Null }
    }
}

impl Options {
    pub const NEWEST: &str = "1.11.3";

    pub fn minor_version(&self) -> u32 {
        self.version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0)
    }
}

pub struct Cluster {
    pub nomad: Api,
    pub fleet: Fleet,
    pub options: Options,
    /// The management token, when ACLs are on.
    pub token: Option<String>,
    binary: PathBuf,
    rpc_port: u16,
    agents: Mutex<BTreeMap<String, Child>>,
    folder: TempDir,
}

impl Cluster {
    pub fn start(options: Options) -> Result<Self> {
        // A short path: the plugins' Unix socket paths must stay under 108 bytes.
        let folder = tempfile::Builder::new().prefix("nl").rand_bytes(5).tempdir_in("/tmp")?;
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        fs::create_dir(folder.path().join("plugins"))?;
        let (http_port, rpc_port) = (free_port(), free_port());
        let nomad = Api::new(format!("http://{LOOPBACK}:{http_port}"));
        let mut cluster = Self {
            fleet: Fleet::new(nomad.clone(), rpc_port, &options),
            binary: install::nomad(&options.version)?,
            agents: Mutex::default(),
            token: None,
            nomad,
            options,
            rpc_port,
            folder,
        };
        cluster.configure("server", agent::server(cluster.folder(), &cluster.options, http_port, rpc_port))?;
        wait_for("a leader", || {
            let status = cluster.nomad.fetch("/v1/nodes")?.status;
            ensure!([200, 403].contains(&status), "{}", cluster.log("server"));
            Ok(())
        })?;
        if cluster.options.acl {
            let root = wait_for("ACLs", || cluster.nomad.put("/v1/acl/bootstrap", json!({})))?;
            cluster.nomad = cluster.nomad.with_header("X-Nomad-Token", text(&root["SecretID"]));
            cluster.fleet = Fleet::new(cluster.nomad.clone(), rpc_port, &cluster.options);
            cluster.token = Some(text(&root["SecretID"]).into());
        }
        cluster.add_clients(&cluster.options.clients)?;
        Ok(cluster)
    }

    /// A server with these synthetic nodes.
    pub fn synthetic(nodes: &[&str]) -> Result<Self> {
        let cluster = Self::start(Options::default())?;
        cluster.fleet.add_nodes(nodes)?;
        Ok(cluster)
    }

    pub fn real(clients: &[&str]) -> Result<Self> {
        Self::start(Options { clients: clients.iter().map(|name| name.to_string()).collect(), ..Options::default() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn log(&self, agent: &str) -> String {
        fs::read_to_string(self.folder().join(format!("{agent}.log"))).unwrap_or_default()
    }

    fn configure(&self, name: &str, config: Value) -> Result<()> {
        fs::write(self.folder().join(format!("{name}.json")), config.to_string())?;
        self.start_agent(name)
    }

    pub fn start_agent(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        let log = File::options().create(true).append(true).open(path.with_extension("log"))?;
        let mut agent = Command::new(&self.binary);
        agent.args(["agent", "-config"]).arg(path.with_extension("json")).env(MARKER, &path);
        let child = agent.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        self.agents.lock().unwrap().insert(name.into(), child);
        Ok(())
    }

    /// `patch` is merged over its configuration. This does not wait for it.
    pub fn restart_server_with(&self, patch: &Value) -> Result<()> {
        self.power_off("server")?;
        let mut config = serde_json::from_slice(&fs::read(self.folder().join("server.json"))?)?;
        merge(&mut config, patch);
        self.configure("server", config)
    }

    pub fn add_clients(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.configure(name, agent::client(self.folder(), name, &self.options, self.rpc_port)?)?;
        }
        for name in names {
            wait_for(name, || {
                ensure!(self.node(name)?["Status"] == "ready", "{}", self.log(name));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Ends an agent and its tasks at once, as a power cut does.
    pub fn power_off(&self, name: &str) -> Result<()> {
        let mut agent = self.agents.lock().unwrap().remove(name).with_context(|| format!("no agent {name}"))?;
        agent.kill()?;
        agent.wait()?;
        processes::kill_marked(&[format!("{MARKER}={}", self.folder().join(name).display())]);
        Ok(())
    }

    pub fn pid(&self, agent: &str) -> Option<u32> {
        self.agents.lock().unwrap().get(agent).map(Child::id)
    }

    pub fn kill_task(&self, job: &str, node: &str) {
        let marker = format!("{MARKER}={}", self.folder().join(node).display());
        processes::kill_marked(&[marker, format!("NOMAD_JOB_ID={job}")]);
    }

    /// The `nomad` command, aimed at this cluster.
    pub fn command(&self) -> Command {
        let mut nomad = Command::new(&self.binary);
        nomad
            .env_clear()
            .env("NOMAD_ADDR", &self.nomad.url)
            .envs(self.token.iter().map(|token| ("NOMAD_TOKEN", token)));
        nomad
    }

    /// Runs `nomad operator debug` for three intervals, and returns its archive.
    pub fn capture(&self, namespace: &str) -> Result<PathBuf> {
        let folder = tempfile::tempdir_in(self.folder())?.keep();
        let mut debug = self.command();
        debug.args(["operator", "debug", "-duration=5s", "-interval=2s", "-pprof-duration=0s", "-node-id="]);
        // It would otherwise call the default addresses of Consul and Vault.
        debug.args(["-consul-http-addr", &self.nomad.url, "-vault-address", &self.nomad.url, "-namespace", namespace]);
        let output = debug.current_dir(&folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(fs::read_dir(folder)?.next().context("it wrote no archive")??.path())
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

    /// Nomad's own drain. A negative deadline forces it.
    pub fn drain(&self, node: &str, spec: Value) -> Result<()> {
        self.nomad.put(&format!("/v1/node/{}/drain", self.node_id(node)?), json!({"DrainSpec": spec})).map(drop)
    }

    pub fn pause_scheduler(&self, paused: bool) -> Result<()> {
        self.nomad.put("/v1/operator/scheduler/configuration", json!({"PauseEvalBroker": paused})).map(drop)
    }

    /// A new ACL token whose one policy has these rules.
    pub fn token_with(&self, rules: &str) -> Result<String> {
        let name = uuid::Uuid::new_v4().to_string();
        self.nomad.put(&format!("/v1/acl/policy/{name}"), json!({"Name": name, "Rules": rules}))?;
        Ok(text(&self.nomad.put("/v1/acl/token", json!({"Type": "client", "Policies": [name]}))?["SecretID"]).into())
    }

    fn ensure_namespace(&self, name: &str) -> Result<()> {
        if name != "default" {
            self.nomad.put("/v1/namespace", json!({"Name": name}))?;
        }
        Ok(())
    }

    /// Submits a job and waits until the scheduler has had its say.
    pub fn submit(&self, job: &Job) -> Result<()> {
        self.ensure_namespace(job.namespace())?;
        let path = format!("/v1/jobs?namespace={}", job.namespace());
        let submitted = self.nomad.put(&path, json!({"Job": job.to_json(self.folder())?}))?;
        self.scheduled(&submitted, job.namespace())
    }

    fn scheduled(&self, reply: &Value, namespace: &str) -> Result<()> {
        wait_for("the scheduler", || {
            let evaluation =
                self.nomad.get(&format!("/v1/evaluation/{}?namespace={namespace}", text(&reply["EvalID"])))?;
            ensure!(evaluation["Status"] != "pending", "still pending");
            Ok(())
        })
    }

    pub fn run(&self, job: &Job) -> Result<Vec<Value>> {
        self.submit(job)?;
        self.await_healthy(job)
    }

    /// Waits until a job runs, and for a plugin until every instance has a healthy fingerprint.
    pub fn await_healthy(&self, job: &Job) -> Result<Vec<Value>> {
        let running = self.running(&job.id)?;
        if let Some(plugin) = &job.plugin {
            wait_for("healthy fingerprints", || {
                let listed = self.nomad.get(&format!("/v1/plugin/csi/{}", escape(plugin)))?;
                let role = if job.role.as_deref() == Some("controller") { "Controllers" } else { "Nodes" };
                let healthy = |alloc: &Value| listed[role][text(&alloc["NodeID"])]["Healthy"] == true;
                ensure!(running.iter().all(healthy), "{}", listed[role]);
                Ok(())
            })?;
        }
        Ok(running)
    }

    /// Waits until the job has running allocations and no pending one.
    pub fn running(&self, job: &str) -> Result<Vec<Value>> {
        wait_for(&format!("{job} to run"), || {
            self.fleet.tend(job)?;
            let mut wanted = self.allocations(job)?;
            wanted.retain(|alloc| alloc["DesiredStatus"] == "run" && alloc["ClientStatus"] != "failed");
            let all_run = wanted.iter().all(|alloc| alloc["ClientStatus"] == "running");
            ensure!(all_run && !wanted.is_empty(), "{}", json!(self.allocations(job)?));
            Ok(wanted)
        })
    }

    /// In any namespace, oldest first.
    pub fn allocations(&self, job: &str) -> Result<Vec<Value>> {
        let mut all = self.nomad.list("/v1/allocations?namespace=*")?;
        all.retain(|alloc| alloc["JobID"] == job);
        all.sort_by_key(|alloc| (alloc["CreateIndex"].as_u64(), text(&alloc["NodeName"]).to_owned()));
        Ok(all)
    }

    pub fn stop(&self, job: &str, purge: bool) -> Result<()> {
        self.fleet.let_reaper_rest();
        let stopped = self.nomad.delete(&format!("/v1/job/{}?purge={purge}", escape(job)))?;
        if purge { Ok(()) } else { self.scheduled(&stopped, "default") }
    }

    /// Stops an allocation on a synthetic node cleanly, and returns its successor, running.
    pub fn replace(&self, alloc: &Value) -> Result<Value> {
        self.fleet.finish(alloc)?;
        self.scheduled(&self.nomad.put(&format!("/v1/allocation/{}/stop", text(&alloc["ID"])), json!({}))?, "default")?;
        let successor = wait_for("a successor", || {
            let all = self.nomad.list(&format!("/v1/job/{}/allocations", escape(text(&alloc["JobID"]))))?;
            all.into_iter().find(|it| it["Name"] == alloc["Name"] && it["ClientStatus"] == "pending").context("none")
        })?;
        self.fleet.start(&successor).map(|()| successor)
    }

    pub fn evaluate(&self, job: &str) -> Result<()> {
        let path = format!("/v1/job/{}/evaluate", escape(job));
        self.scheduled(
            &self.nomad.put(&path, json!({"JobID": job, "EvalOptions": {"ForceReschedule": true}}))?,
            "default",
        )
    }

    /// Like any write to a volume, this makes Nomad free every dead claim in the cluster.
    pub fn register(&self, volume: &Volume) -> Result<()> {
        self.ensure_namespace(volume.namespace())?;
        self.fleet.note_volume_write();
        let path = format!("/v1/volumes?namespace={}", volume.namespace());
        self.nomad.put(&path, json!({"Volumes": [volume.to_json()]})).map(drop)
    }

    /// The IDs of the allocations that hold claims on a volume of the default namespace.
    pub fn claims(&self, volume: &str) -> Result<Vec<String>> {
        let volume = self.nomad.get(&format!("/v1/volume/csi/{}", escape(volume)))?;
        let maps = ["WriteAllocs", "ReadAllocs"].into_iter().filter_map(|mode| volume[mode].as_object());
        Ok(maps.flat_map(|claims| claims.keys().cloned()).collect())
    }

    /// Sets `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` of the test plugin to `fail` or `hang`, or heals it.
    pub fn fault(&self, call: &str, fault: Option<&str>) -> Result<()> {
        let path = self.folder().join("plugins").join(call);
        Ok(fault.map_or_else(|| fs::remove_file(&path), |fault| fs::write(&path, fault))?)
    }

    /// What the test plugins were asked, in order, as `PLUGIN NODE METHOD [DISK] OUTCOME`.
    pub fn plugin_calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder().join("plugins").join(crate::plugin::CALL_LOG));
        log.unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for agent in self.agents.get_mut().into_iter().flat_map(|agents| agents.values_mut()) {
            let _ = agent.kill().and_then(|()| agent.wait());
        }
        processes::kill_marked(&[format!("{MARKER}={}/", self.folder().display())]);
        processes::unmount_below(self.folder());
    }
}

//! Servers and any number of real clients, ended and removed on drop.

mod hosts;
mod operating;
mod servers;
mod workloads;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
pub use hosts::{PROBE_SECRET, Probe};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{self, LOOPBACK, Ports};
use crate::api::text;
use crate::processes::{self, MARKER};
use crate::specs::merge;
use crate::{Api, Fleet, install, wait_for};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub version: String,
    pub acl: bool,
    /// They are called `server`, `server2` and so on. The lab itself talks to the first.
    pub servers: usize,
    /// Names of real clients. A cluster without any can have synthetic nodes.
    pub clients: Vec<String>,
    /// Turns off the sweep by which Nomad frees every dead claim within ten minutes.
    pub keeps_dead_claims: bool,
    /// Merged over the server's configuration.
    pub server: Value,
    /// And over each client's.
    pub client: Value,
}

impl Default for Options {
    fn default() -> Self {
        let version = std::env::var("LAB_NOMAD").unwrap_or_else(|_| Self::NEWEST.into());
        let (acl, clients, keeps_dead_claims, server, client) = Default::default();
        Self {
            version,
            servers: 1,
            acl,
            clients,
            keeps_dead_claims,
            server,
            client,
        }
    }
}

impl Options {
    pub const NEWEST: &str = "1.11.3";

    pub fn minor_version(&self) -> u32 {
        self.version
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .unwrap_or(0)
    }
}

pub struct Cluster {
    pub nomad: Api,
    pub fleet: Fleet,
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
        // A short path: the plugins' Unix socket paths must stay under 108 bytes.
        let folder = tempfile::Builder::new()
            .prefix("nl")
            .rand_bytes(5)
            .tempdir_in("/tmp")?;
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        fs::create_dir_all(folder.path().join("plugins").join(crate::plugin::DISKS))?;
        let servers: Vec<_> = (0..options.servers).map(|_| Ports::free()).collect();
        let Ports {
            http: http_port,
            rpc: rpc_port,
            ..
        } = *servers.first().context("it needs a server")?;
        let nomad = Api::new(format!("http://{LOOPBACK}:{http_port}"));
        let mut cluster = Self {
            fleet: Fleet::new(nomad.clone(), rpc_port, &options),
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
            cluster.configure(&name, config)?;
        }
        cluster.await_leader()?;
        if cluster.options.acl {
            let root = wait_for("ACLs", || cluster.nomad.put("/v1/acl/bootstrap", json!({})))?;
            cluster.nomad = cluster
                .nomad
                .with_header("X-Nomad-Token", text(&root["SecretID"]));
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
        Self::start(Options {
            clients: clients.iter().map(|name| name.to_string()).collect(),
            ..Options::default()
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn log(&self, agent: &str) -> String {
        fs::read_to_string(self.folder().join(format!("{agent}.log"))).unwrap_or_default()
    }

    fn configure(&self, name: &str, config: Value) -> Result<()> {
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

    /// `patch` is merged over its configuration. This does not wait for it.
    pub fn restart_server_with(&self, patch: &Value) -> Result<()> {
        self.power_off("server")?;
        let mut config = serde_json::from_slice(&fs::read(self.folder().join("server.json"))?)?;
        merge(&mut config, patch);
        self.configure("server", config)
    }

    pub fn add_clients(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.configure(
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
        Ok(agent.wait().map(drop)?)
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

    pub fn kill_task(&self, job: &str, node: &str) -> Result<()> {
        let entries = [
            format!("{MARKER}={}", self.folder().join(node).display()),
            format!("NOMAD_JOB_ID={job}"),
        ];
        // Nomad can report a task as running before its process has the environment by which it is found.
        crate::wait_until(&format!("a process of {job} on {node}"), || {
            Ok(!processes::marked(&entries).is_empty())
        })?;
        processes::kill_marked(&entries);
        Ok(())
    }

    /// Gives `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` of the [test plugin](crate::plugin) a fault, or heals it.
    pub fn fault(&self, call: &str, fault: Option<&str>) -> Result<()> {
        let path = self.folder().join("plugins").join(call);
        Ok(fault.map_or_else(|| fs::remove_file(&path), |fault| fs::write(&path, fault))?)
    }

    /// The lines that consumers have written to a volume with real mounts. Each is the name of a node.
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
        let log = fs::read_to_string(
            self.folder()
                .join("plugins")
                .join(crate::plugin::DETACHMENTS),
        )
        .unwrap_or_default();
        log.lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(disk, host)| (disk.into(), host.into()))
            .collect()
    }

    /// What the test plugins were asked, in order, as `PLUGIN NODE METHOD [DISK] OUTCOME`.
    pub fn plugin_calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder().join("plugins").join(crate::plugin::CALL_LOG));
        log.unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for agent in self
            .agents
            .get_mut()
            .into_iter()
            .flat_map(|agents| agents.values_mut())
        {
            let _ = agent.kill().and_then(|()| agent.wait());
        }
        processes::kill_marked(&[format!("{MARKER}={}/", self.folder().display())]);
        processes::unmount_below(self.folder());
    }
}

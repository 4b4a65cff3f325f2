//! Lets Playwright drive the lab: one JSON command a line on standard input, one JSON reply a line
//! on standard output. When the input ends, so does everything that was started.

use std::io::{self, BufRead};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Capability, Cluster, Csiwatch, HostVolume, Job, Options, Probe, Proxy, Rule, Signal, Volume,
    host_incidents, incidents, large_cluster,
};

/// `end2end/support/lab.ts` sends these by their names in camel case. Most call the function of the
/// same name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Command {
    Start(Options),
    /// Starts csiwatch with these arguments, behind the proxy when there is a cluster.
    Csiwatch(Vec<String>),
    CsiwatchLog,
    KillCsiwatch,
    RestartCsiwatch,
    Proxy(Vec<Rule>),
    Writes,
    /// What the benchmark measures with: counts of calls and connections, process IDs and paths.
    Gauges,
    /// Builds a large cluster with that many nodes.
    Fill(usize),
    /// Adds that many allocations that do not use CSI.
    Bystanders(u32),
    SetPluginHealth(bool),
    CrashPlugin,
    Incidents,
    TendIncidents,
    KillStuckTasks,
    /// Stages the working storage of `host_incidents`. The next three break it.
    HostStorage,
    LeaveDataBehind,
    StrandStickyJob,
    MisspellVolume,
    AddHostVolumes(Vec<HostVolume>),
    DeleteHostVolume(String, String),
    HostVolumePath(String, String),
    /// Gives each node of a large cluster ten host volumes.
    FillHostVolumes(usize),
    AddNodes(Vec<String>),
    Submit(Job),
    AwaitHealthy(Job),
    Register(Volume),
    /// Gives that plugin's controller every capability.
    Offer(String),
    Create(Volume, u64),
    /// Takes a node, a volume, a file's name and its content.
    WriteFile(String, String, String, String),
    ReadFile(String, String, String),
    Allocations(String),
    Claims(String),
    NodeId(String),
    TokenWith(String),
    PowerOff(String),
    KillTask(String, String),
    Fault(String, Option<String>),
    /// Starts a probe for that client.
    Probe(String),
    FillVolume(String, String, u64),
    Damage(String, String),
    SignalFuse(String, String, FuseSignal),
    KillAgent(String),
    PluginCalls,
    /// Sends a request with this method, path and body straight to Nomad.
    Nomad(String, String, Value),
    /// Has the synthetic nodes start and stop what Nomad asks of them for that job.
    Tend(String),
    Fail(Value),
    /// Adds a task event to an allocation, which keeps running.
    Signal(Value),
    Replace(Value),
    Hang(Value),
    Collect(Vec<Value>),
    SetNodeStatus(String, String),
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum FuseSignal {
    Stop,
    Cont,
    Kill,
}

/// The fields drop in this order, so csiwatch ends before the cluster that it watches.
#[derive(Default)]
struct Session {
    probes: Vec<Probe>,
    csiwatch: Option<Csiwatch>,
    lab: Option<(Proxy, Cluster)>,
}

pub fn serve() -> Result<()> {
    let mut session = Session::default();
    for line in io::stdin().lock().lines() {
        let outcome = serde_json::from_str(&line?)
            .context("unknown command")
            .and_then(|command| session.execute(command));
        match outcome {
            Ok(value) => println!("{}", json!({"value": value})),
            Err(error) => println!("{}", json!({"error": format!("{error:#}")})),
        }
    }
    Ok(())
}

impl Session {
    fn execute(&mut self, command: Command) -> Result<Value> {
        match command {
            Command::Start(options) => {
                let cluster = Cluster::start(options)?;
                let proxy = Proxy::start(&cluster.nomad.url)?;
                let url = json!(proxy.url);
                self.lab = Some((proxy, cluster));
                Ok(url)
            }
            Command::Csiwatch(arguments) => reply(self.start_csiwatch(&arguments)),
            Command::CsiwatchLog => Ok(json!(self.csiwatch()?.log())),
            Command::KillCsiwatch => {
                self.csiwatch()?.kill();
                Ok(Value::Null)
            }
            Command::RestartCsiwatch => reply(self.csiwatch()?.restart()),
            Command::Probe(node) => {
                let dashboard = self.csiwatch()?.api.url.clone();
                let (_, cluster) = self.lab()?;
                let probe = Probe::start(cluster, &node, &dashboard, &[])?;
                self.probes.push(probe);
                Ok(Value::Null)
            }
            Command::Incidents => {
                let (_, cluster) = self.lab()?;
                reply(incidents::stage(
                    cluster,
                    self.csiwatch.as_ref().map(|it| &it.api),
                ))
            }
            Command::LeaveDataBehind => {
                let (_, cluster) = self.lab()?;
                let watcher = self.csiwatch.as_ref().map(|it| &it.api);
                reply(host_incidents::leave_data_behind(cluster, watcher))
            }
            Command::Gauges => {
                let (proxy, cluster) = self.lab()?;
                let csiwatch = self.csiwatch.as_ref();
                Ok(json!({
                    "calls": proxy.calls().len(),
                    "mostConnections": proxy.most_connections(),
                    "nomadUrl": cluster.nomad.url,
                    "nomadPid": cluster.pid("server"),
                    "pid": csiwatch.and_then(Csiwatch::pid),
                    "dataDir": csiwatch.map(Csiwatch::data_dir),
                }))
            }
            other => {
                let (proxy, cluster) = self.lab()?;
                on_cluster(other, proxy, cluster)
            }
        }
    }

    /// Returns the dashboard's URL.
    fn start_csiwatch(&mut self, arguments: &[String]) -> Result<String> {
        let mut environment = Vec::new();
        if let Some((proxy, cluster)) = &self.lab {
            environment.push(("NOMAD_ADDR", proxy.url.as_str()));
            environment.push(("NOMAD_TOKEN", cluster.token.as_deref().unwrap_or_default()));
        }
        let csiwatch = Csiwatch::start(arguments, &environment)?;
        let url = csiwatch.api.url.clone();
        self.csiwatch = Some(csiwatch);
        Ok(url)
    }

    fn csiwatch(&mut self) -> Result<&mut Csiwatch> {
        self.csiwatch.as_mut().context("csiwatch is not started")
    }

    fn lab(&self) -> Result<&(Proxy, Cluster)> {
        self.lab.as_ref().context("no cluster is started")
    }
}

fn on_cluster(command: Command, proxy: &Proxy, lab: &Cluster) -> Result<Value> {
    match command {
        Command::Proxy(rules) => reply(proxy.set(rules)),
        Command::Writes => Ok(json!(proxy.writes())),
        Command::Fill(nodes) => reply(large_cluster::fill(lab, nodes)),
        Command::Bystanders(allocations) => reply(large_cluster::add_bystanders(lab, allocations)),
        Command::SetPluginHealth(is_healthy) => {
            reply(large_cluster::set_plugin_health(lab, is_healthy))
        }
        Command::CrashPlugin => reply(large_cluster::crash_plugin(lab)),
        Command::TendIncidents => {
            incidents::sync_allocs(lab);
            Ok(Value::Null)
        }
        Command::KillStuckTasks => reply(incidents::kill_stuck_tasks(lab)),
        Command::HostStorage => reply(host_incidents::start_working_storage(lab)),
        Command::StrandStickyJob => reply(host_incidents::strand_sticky_job(lab)),
        Command::MisspellVolume => reply(host_incidents::misspell_volume(lab)),
        Command::AddHostVolumes(volumes) => reply(lab.add_host_volumes(&volumes)),
        Command::DeleteHostVolume(node, name) => reply(lab.delete_host_volume(&node, &name)),
        Command::HostVolumePath(node, name) => reply(lab.host_volume_path(&node, &name)),
        Command::FillHostVolumes(nodes) => reply(large_cluster::add_host_volumes(lab, nodes)),
        Command::AddNodes(names) => reply(lab.synthetic.add_nodes(&names)),
        Command::Submit(job) => reply(lab.submit(&job)),
        Command::AwaitHealthy(job) => reply(lab.await_healthy(&job)),
        Command::Register(volume) => reply(lab.register(&volume)),
        Command::Offer(plugin) => reply(lab.provider(&plugin).offer(&Capability::ALL)),
        Command::Create(volume, bytes) => reply(lab.create(&volume, bytes)),
        Command::WriteFile(node, volume, name, content) => {
            reply(lab.host(&node).write(&volume, &name, &content))
        }
        Command::ReadFile(node, volume, name) => reply(lab.host(&node).read(&volume, &name)),
        Command::Allocations(job) => reply(lab.allocations(&job)),
        Command::Claims(volume) => reply(lab.claims(&volume)),
        Command::NodeId(name) => reply(lab.node_id(&name)),
        Command::TokenWith(rules) => reply(lab.token_with(&rules)),
        Command::PowerOff(name) => reply(lab.power_off(&name)),
        Command::KillTask(job, node) => reply(lab.kill_task(&job, &node)),
        Command::Fault(call, fault) => reply(lab.fault(&call, fault.as_deref())),
        Command::FillVolume(node, volume, percent) => reply(lab.host(&node).fill(&volume, percent)),
        Command::Damage(node, volume) => reply(lab.host(&node).damage(&volume)),
        Command::SignalFuse(node, volume, signal) => {
            let signal = match signal {
                FuseSignal::Stop => Signal::STOP,
                FuseSignal::Cont => Signal::CONT,
                FuseSignal::Kill => Signal::KILL,
            };
            reply(lab.host(&node).signal_fuse(&volume, signal))
        }
        Command::KillAgent(name) => reply(lab.kill_agent(&name)),
        Command::PluginCalls => Ok(json!(lab.plugin_calls())),
        Command::Nomad(method, path, body) => {
            let answer = lab.nomad.send(&method, &path, &body)?;
            Ok(json!({"status": answer.status, "body": answer.json()}))
        }
        Command::Tend(job) => reply(lab.synthetic.sync_allocs(&job)),
        Command::Fail(alloc) => reply(lab.synthetic.fail(&alloc, "Exit Code: 1")),
        Command::Signal(alloc) => reply(lab.synthetic.report(
            &alloc,
            "running",
            &[("Signaling", "Task being sent a signal")],
        )),
        Command::Replace(alloc) => reply(lab.replace(&alloc)),
        Command::Hang(alloc) => reply(lab.synthetic.hang(&alloc)),
        Command::Collect(allocs) => reply(lab.synthetic.collect(&allocs)),
        Command::SetNodeStatus(name, status) => {
            reply(lab.synthetic.set_status(&lab.node_id(&name)?, &status))
        }
        _ => bail!("not a command for a cluster"),
    }
}

fn reply(result: Result<impl serde::Serialize>) -> Result<Value> {
    Ok(json!(result?))
}

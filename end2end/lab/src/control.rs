//! Lets Playwright drive the lab: one JSON command a line on standard input, one JSON reply a line on
//! standard output. When the input ends, so does everything that was started.

use std::io::{self, BufRead};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Cluster, Csiwatch, Job, Options, Probe, Proxy, Rule, Signal, Volume, crowd, incidents,
};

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
    Gauges,
    Fill(usize),
    Bystanders(u32),
    SetPluginHealth(bool),
    CrashPlugin,
    Incidents,
    TendIncidents,
    KillStuckTasks,
    AddNodes(Vec<String>),
    Submit(Job),
    AwaitHealthy(Job),
    Register(Volume),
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
    Nomad(String, String, Value),
    Tend(String),
    Fail(Value),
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

/// Fields drop in this order: csiwatch ends before what it watches.
#[derive(Default)]
struct Session {
    probes: Vec<Probe>,
    csiwatch: Option<Csiwatch>,
    lab: Option<(Proxy, Cluster)>,
}

pub fn serve() -> Result<()> {
    let mut session = Session::default();
    for line in io::stdin().lock().lines() {
        let done = serde_json::from_str(&line?)
            .context("unknown command")
            .and_then(|command| session.obey(command));
        println!(
            "{}",
            done.map_or_else(
                |error| json!({"error": format!("{error:#}")}),
                |value| json!({"value": value})
            )
        );
    }
    Ok(())
}

impl Session {
    fn obey(&mut self, command: Command) -> Result<Value> {
        let csiwatch = self.csiwatch.as_mut().context("csiwatch is not started");
        match command {
            Command::Start(options) => {
                let cluster = Cluster::start(options)?;
                let proxy = Proxy::start(&cluster.nomad.url)?;
                Ok(json!(self.lab.insert((proxy, cluster)).0.url))
            }
            Command::Csiwatch(arguments) => {
                let nomad = self.lab.as_ref().map(|(proxy, lab)| {
                    [
                        ("NOMAD_ADDR", &*proxy.url),
                        ("NOMAD_TOKEN", lab.token.as_deref().unwrap_or_default()),
                    ]
                });
                Ok(json!(
                    self.csiwatch
                        .insert(Csiwatch::start(
                            &arguments,
                            nomad.as_slice().as_flattened()
                        )?)
                        .api
                        .url
                ))
            }
            Command::CsiwatchLog => Ok(json!(csiwatch?.log())),
            Command::KillCsiwatch => reply(csiwatch.map(Csiwatch::kill)),
            Command::RestartCsiwatch => reply(csiwatch?.restart()),
            Command::Probe(node) => {
                let (_, cluster) = self.lab.as_ref().context("no cluster is started")?;
                self.probes
                    .push(cluster.start_probe(&node, &csiwatch?.api.url, &[])?);
                Ok(Value::Null)
            }
            Command::Incidents => {
                let (_, cluster) = self.lab.as_ref().context("no cluster is started")?;
                reply(incidents::stage(cluster, csiwatch.ok().map(|it| &it.api)))
            }
            Command::Gauges => {
                let csiwatch = csiwatch.ok();
                let (proxy, cluster) = self.lab.as_ref().context("no cluster is started")?;
                Ok(json!({
                    "calls": proxy.calls().len(), "mostConnections": proxy.most_connections(),
                    "nomadUrl": cluster.nomad.url, "nomadPid": cluster.pid("server"), "pid": csiwatch.as_ref().and_then(|it| it.pid()),
                    "dataDir": csiwatch.map(|it| it.data_dir()),
                }))
            }
            other => {
                let (proxy, cluster) = self.lab.as_ref().context("no cluster is started")?;
                on_cluster(other, proxy, cluster)
            }
        }
    }
}

fn on_cluster(command: Command, proxy: &Proxy, lab: &Cluster) -> Result<Value> {
    match command {
        Command::Proxy(rules) => reply(proxy.set(rules)),
        Command::Writes => Ok(json!(proxy.writes())),
        Command::Fill(nodes) => reply(crowd::fill(lab, nodes)),
        Command::Bystanders(allocations) => reply(crowd::add_bystanders(lab, allocations)),
        Command::SetPluginHealth(is_healthy) => reply(crowd::set_plugin_health(lab, is_healthy)),
        Command::CrashPlugin => reply(crowd::crash_plugin(lab)),
        Command::TendIncidents => {
            incidents::tend(lab);
            Ok(Value::Null)
        }
        Command::KillStuckTasks => reply(incidents::kill_stuck_tasks(lab)),
        Command::AddNodes(names) => reply(lab.fleet.add_nodes(&names)),
        Command::Submit(job) => reply(lab.submit(&job)),
        Command::AwaitHealthy(job) => reply(lab.await_healthy(&job)),
        Command::Register(volume) => reply(lab.register(&volume)),
        Command::Allocations(job) => reply(lab.allocations(&job)),
        Command::Claims(volume) => reply(lab.claims(&volume)),
        Command::NodeId(name) => reply(lab.node_id(&name)),
        Command::TokenWith(rules) => reply(lab.token_with(&rules)),
        Command::PowerOff(name) => reply(lab.power_off(&name)),
        Command::KillTask(job, node) => reply(lab.kill_task(&job, &node)),
        Command::Fault(call, fault) => reply(lab.fault(&call, fault.as_deref())),
        Command::FillVolume(node, volume, percent) => reply(lab.fill(&node, &volume, percent)),
        Command::Damage(node, volume) => reply(lab.damage(&node, &volume)),
        Command::SignalFuse(node, volume, signal) => {
            let signal = match signal {
                FuseSignal::Stop => Signal::STOP,
                FuseSignal::Cont => Signal::CONT,
                FuseSignal::Kill => Signal::KILL,
            };
            reply(lab.signal_fuse(&node, &volume, signal))
        }
        Command::KillAgent(name) => reply(lab.kill_agent(&name)),
        Command::PluginCalls => Ok(json!(lab.plugin_calls())),
        Command::Nomad(method, path, body) => {
            let answer = lab.nomad.send(&method, &path, &body)?;
            Ok(json!({"status": answer.status, "body": answer.json()}))
        }
        Command::Tend(job) => reply(lab.fleet.tend(&job)),
        Command::Fail(alloc) => reply(lab.fleet.fail(&alloc, "Exit Code: 1")),
        Command::Signal(alloc) => reply(lab.fleet.report(
            &alloc,
            "running",
            &[("Signaling", "Task being sent a signal")],
        )),
        Command::Replace(alloc) => reply(lab.replace(&alloc)),
        Command::Hang(alloc) => reply(lab.fleet.hang(&alloc)),
        Command::Collect(allocs) => reply(lab.fleet.collect(&allocs)),
        Command::SetNodeStatus(name, status) => {
            reply(lab.fleet.set_status(&lab.node_id(&name)?, &status))
        }
        _ => bail!("not a command for a cluster"),
    }
}

fn reply(result: Result<impl serde::Serialize>) -> Result<Value> {
    Ok(json!(result?))
}

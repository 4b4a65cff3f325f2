//! The configuration of Nomad's agents. By default an agent probes cloud metadata addresses, looks
//! for Consul and checks for updates. With these settings it contacts nothing but loopback.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::Options;
use crate::processes::free_port;
use crate::specs::merge;

pub const LOOPBACK: &str = "127.0.0.1";

#[derive(Clone, Copy)]
pub struct Ports {
    pub http: u16,
    pub rpc: u16,
    serf: u16,
}

impl Ports {
    pub fn free() -> Self {
        Self {
            http: free_port(),
            rpc: free_port(),
            serf: free_port(),
        }
    }
}

/// `own` are the ports of this server. `all` are those of every server, this one included.
pub fn server(folder: &Path, name: &str, options: &Options, own: Ports, all: &[Ports]) -> Value {
    let mut config = common(folder, name, options, own);
    config["server"] = json!({"enabled": true, "bootstrap_expect": all.len()});
    if all.len() > 1 {
        let others = all
            .iter()
            .filter(|it| it.serf != own.serf)
            .map(|it| format!("{LOOPBACK}:{}", it.serf));
        config["server"]["server_join"] =
            json!({"retry_join": others.collect::<Vec<_>>(), "retry_interval": "1s"});
    }
    if !options.expects_heartbeats() {
        config["server"]["heartbeat_grace"] = json!("24h");
        config["server"]["failover_heartbeat_ttl"] = json!("24h");
    }
    if options.keeps_dead_claims && options.minor_version() >= 5 {
        config["server"]["csi_volume_claim_gc_interval"] = json!("24h");
    }
    merge(&mut config, &options.server);
    config
}

pub fn client(folder: &Path, name: &str, options: &Options, servers: &[Ports]) -> Result<Value> {
    let mut config = common(folder, name, options, Ports::free());
    config["plugin"] = json!({"raw_exec": {"config": {"enabled": true}}});
    config["client"] = json!({
        "enabled": true,
        "servers": servers.iter().map(|it| format!("{LOOPBACK}:{}", it.rpc)).collect::<Vec<_>>(),
        "network_interface": "lo",
        "cpu_total_compute": 20000,
        "gc_disk_usage_threshold": 99,
        "gc_inode_usage_threshold": 99,
        "chroot_env": chroot(&["/bin/sleep", "/bin/sh"])?,
        "options": {
            "fingerprint.allowlist": "arch,cgroup,cpu,host,memory,network,nomad,signal,storage",
            "driver.allowlist": "raw_exec,exec",
        },
    });
    merge(&mut config, &options.client);
    Ok(config)
}

fn common(folder: &Path, name: &str, options: &Options, Ports { http, rpc, serf }: Ports) -> Value {
    json!({
        "name": name,
        "data_dir": folder.join(name),
        "bind_addr": LOOPBACK,
        "ports": {"http": http, "rpc": rpc, "serf": serf},
        "advertise": {"http": LOOPBACK, "rpc": LOOPBACK, "serf": LOOPBACK},
        "disable_update_check": true,
        "acl": {"enabled": options.acl},
        "consul": {"auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
    })
}

/// A `chroot_env` with just these programs and their libraries. The default one copies gigabytes
/// for each task.
pub fn chroot(programs: &[&str]) -> Result<BTreeMap<String, String>> {
    let linked = String::from_utf8(Command::new("ldd").args(programs).output()?.stdout)?;
    let libraries = linked
        .split_whitespace()
        .filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let paths = programs
        .iter()
        .copied()
        .chain(libraries)
        .chain(["/etc/passwd", "/etc/group"])
        .map(Path::new);
    let mut chroot = BTreeMap::new();
    let mut add =
        |path: &Path| chroot.insert(path.display().to_string(), path.display().to_string());
    for path in paths {
        add(path);
        if let Ok(target) = path.read_link() {
            add(&path.with_file_name(target));
        }
    }
    Ok(chroot)
}

//! A cluster, a recording proxy in front of it, and csiwatch watching through that.

use std::io::Write;
use std::process::{Command, Output, Stdio};

pub use anyhow::{Result, ensure};
pub use lab::{
    Cluster, Csiwatch, Effect, Job, Options, Proxy, Reply, Volume, text, wait_for, wait_until,
};
pub use serde_json::{Value, json};

pub const MANY_WRITERS: &str = "multi-node-multi-writer";

/// For a group that Nomad replaces only when it is asked to.
pub fn slow_to_reschedule() -> Value {
    json!({"ReschedulePolicy": {"Unlimited": true, "Delay": 3_600_000_000_000_i64, "DelayFunction": "constant"}})
}

pub struct World {
    pub csiwatch: Csiwatch,
    pub proxy: Proxy,
    pub lab: Cluster,
}

/// One field of each item.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| text(&item[field]))
        .collect()
}

#[track_caller]
pub fn assert_mentions(value: impl ToString, words: &[&str]) {
    let value = value.to_string();
    for word in words {
        assert!(value.contains(word), "{word:?} is not in {value}");
    }
}

/// What `csiwatch policy` prints.
pub fn policy(flags: &[&str]) -> Result<String> {
    Ok(Ran::from(Csiwatch::bare()?.arg("policy").args(flags).output()?).out)
}

/// csiwatch's API, with a new token that has these rules.
pub fn viewer(world: &World, rules: &str) -> Result<lab::Api> {
    Ok(lab::Api::new(&world.csiwatch.api.url)
        .with_header("x-nomad-token", &world.lab.token_with(rules)?))
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|_| panic!("not JSON: {} {}", self.out, self.err))
    }
}

impl World {
    pub fn around(lab: Cluster, grace: &str) -> Result<Self> {
        Self::watching_as(lab, "", grace)
    }

    pub fn watching_as(lab: Cluster, token: &str, grace: &str) -> Result<Self> {
        let proxy = Proxy::start(&lab.nomad.url)?;
        let environment = [
            ("NOMAD_ADDR", &*proxy.url),
            ("NOMAD_TOKEN", token),
            ("CSIWATCH_GRACE", grace),
            ("CSIWATCH_PROBE_SECRET", lab::PROBE_SECRET),
        ];
        Ok(Self {
            csiwatch: Csiwatch::start(&["serve"], &environment)?,
            proxy,
            lab,
        })
    }

    /// Synthetic nodes, and a grace period of one second.
    pub fn with_nodes(nodes: &[&str]) -> Result<Self> {
        Self::around(Cluster::synthetic(nodes)?, "1s")
    }

    /// Nodes n1 and n2, plugin `disk`, and job `db` writing to volume `data` on n1. Returns that allocation too.
    pub fn with_database(controller: bool) -> Result<(Self, Value)> {
        let world = Self::with_nodes(&["n1"])?;
        let lab = &world.lab;
        lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
        lab.register(&Volume::new("data", "disk"))?;
        let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
        lab.fleet.add_nodes(&["n2"])?;
        world.place("disk-nodes", 2)?;
        if controller {
            lab.run(&Job::plugin("disk-controller", "disk", "controller").on("n2"))?;
        }
        world.until("volumes/default/data", |volume| {
            volume["health"] == "healthy" && volume["claims"][0]["state"] == "live"
        })?;
        Ok((world, holder))
    }

    /// Has Nomad place a job again, and waits until that many of its allocations run.
    pub fn place(&self, job: &str, count: usize) -> Result<Vec<Value>> {
        self.lab.evaluate(job)?;
        wait_for(job, || {
            let running = self.lab.running(job)?;
            ensure!(running.len() >= count, "{} run", running.len());
            Ok(running)
        })
    }

    /// Cuts n1 off, and waits until the claim of its holder is dead.
    pub fn lose_n1(&self) -> Result<()> {
        self.lab
            .fleet
            .set_status(&self.lab.node_id("n1")?, "down")?;
        self.finding("claim-stale", "data").map(drop)
    }

    /// Makes the controller one that must detach disks. Nomad cannot reach a synthetic one, so that always fails.
    pub fn break_detaching(&self, broken: bool) -> Result<()> {
        let controller = self.lab.running("disk-controller")?.remove(0);
        self.lab.fleet.fingerprint(
            &controller,
            &json!({"ControllerInfo": {"SupportsAttachDetach": broken}}),
        )
    }

    /// Starts a probe for that node, and waits until it is heard.
    pub fn probe(&self, node: &str) -> Result<lab::Probe> {
        let probe = self.lab.start_probe(node, &self.csiwatch.api.url, &[])?;
        wait_until("its first report", || {
            Ok(probe.log().contains("Reporting to"))
        })?;
        self.until(&format!("nodes/{}", self.lab.node_id(node)?), |it| {
            it["probe"]["reporting"] == true
        })
        .map(|_| probe)
    }

    pub fn blockers(&self, action: &str, id: &str) -> Result<String> {
        Ok(self.plan(action, id)?["blockers"].to_string())
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.csiwatch.api.get(&format!("/api/v1/{path}"))
    }

    pub fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        wait_for(path, || {
            let value = self.get(path)?;
            ensure!(holds(&value), "{value}");
            Ok(value)
        })
    }

    pub fn metrics(&self) -> Result<String> {
        Ok(self.csiwatch.api.fetch("/metrics")?.body)
    }

    pub fn findings(&self) -> Result<Vec<Value>> {
        Ok(self.get("findings?per_page=1000")?["items"]
            .as_array()
            .cloned()
            .unwrap_or_default())
    }

    pub fn finding(&self, code: &str, subject: &str) -> Result<Value> {
        self.finding_that(code, subject, |_| true)
    }

    pub fn finding_that(
        &self,
        code: &str,
        subject: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        wait_for(&format!("{code} on {subject}"), || {
            let all = self.findings()?;
            let found = all
                .iter()
                .find(|it| it["code"] == code && it["subject"]["id"] == subject && holds(it));
            found
                .cloned()
                .ok_or_else(|| anyhow::anyhow!("{}", json!(all)))
        })
    }

    /// Waits for the finding to have that cause.
    pub fn effect(&self, code: &str, subject: &str, cause: &Value) -> Result<Value> {
        self.finding_that(code, subject, |finding| finding["caused_by"] == cause["id"])
    }

    pub fn cleared(&self, code: &str) -> Result<()> {
        self.until("findings?per_page=1000", |page| {
            !each(&page["items"], "code").contains(&code)
        })
        .map(drop)
    }

    pub fn all_well(&self) -> Result<()> {
        self.until("findings", |page| {
            each(&page["items"], "severity")
                .iter()
                .all(|severity| *severity == "info")
        })?;
        self.until("summary", |summary| summary["health"] == "healthy")
            .map(drop)
    }

    pub fn post(&self, path: &str, body: Value) -> Result<Reply> {
        self.csiwatch
            .api
            .send("POST", &format!("/api/v1/{path}"), &body)
    }

    pub fn plan(&self, action: &str, id: &str) -> Result<Value> {
        self.csiwatch.api.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": action, "namespace": "default", "id": id}),
        )
    }

    /// With the right name and every acknowledgement.
    pub fn apply(&self, plan: &Value) -> Result<Reply> {
        let confirmation = json!({"confirm": plan["confirm"], "acknowledge": each(&plan["acknowledgements"], "code")});
        self.post(&format!("plans/{}/apply", text(&plan["id"])), confirmation)
    }

    /// A warning can come up between a plan and its apply. As an operator would, this then plans again.
    pub fn start(&self, action: &str, id: &str) -> Result<Value> {
        let plan = self.plan(action, id)?;
        let reply = self.apply(&plan)?;
        if reply.body.contains("It has a new warning.") {
            return self.start(action, id);
        }
        ensure!(reply.status == 202, "{}", reply.body);
        Ok(plan)
    }

    /// Waits for the end of an action, while the synthetic clients of these jobs do their part.
    pub fn outcome(&self, plan: &Value, tended: &[&str]) -> Result<Value> {
        self.until(&format!("plans/{}", text(&plan["id"])), |run| {
            tended.iter().for_each(|job| drop(self.lab.fleet.tend(job)));
            !["planned", "running"].contains(&text(&run["state"]))
        })
    }

    pub fn cancel(&self, plan: &Value) -> Result<()> {
        self.csiwatch
            .api
            .call(
                "POST",
                &format!("/api/v1/plans/{}/cancel", text(&plan["id"])),
                &json!({}),
            )
            .map(drop)
    }

    /// Waits until the action waits in the step that has these words.
    pub fn reach(&self, plan: &Value, words: &str, tended: &[&str]) -> Result<Value> {
        let step = each(&plan["steps"], "text")
            .iter()
            .position(|text| text.contains(words))
            .expect("such a step");
        self.until(&format!("plans/{}", text(&plan["id"])), |run| {
            let is_there = run["progress"][step]["detail"].is_object()
                && run["progress"][step]["state"] == "running";
            tended
                .iter()
                .filter(|_| !is_there)
                .for_each(|job| drop(self.lab.fleet.tend(job)));
            is_there
        })
    }

    pub fn succeed(&self, action: &str, id: &str, tended: &[&str]) -> Result<Value> {
        let run = self.outcome(&self.start(action, id)?, tended)?;
        ensure!(run["state"] == "succeeded", "{run}");
        Ok(run)
    }

    /// Does what a remedy says: its action, or else its `nomad` command.
    pub fn follow(&self, remedy: &Value, tended: &[&str]) -> Result<()> {
        if let Some(action) = remedy["action"].as_str() {
            return self
                .succeed(action, text(&remedy["target"]["id"]), tended)
                .map(drop);
        }
        self.nomad(text(&remedy["command"]))
    }

    /// Runs a remedy's command, with a file of that content in place of the one that it names.
    pub fn follow_with(&self, remedy: &Value, file: &str) -> Result<()> {
        let (command, path) = (
            text(&remedy["command"]),
            self.lab.folder().join("remedy.hcl"),
        );
        ensure!(command.ends_with("_FILE"), "{remedy}");
        std::fs::write(&path, file)?;
        self.nomad(&format!(
            "{} {}",
            command.rsplit_once(' ').unwrap_or_default().0,
            path.display()
        ))
    }

    pub fn nomad(&self, command: &str) -> Result<()> {
        let mut words = command.split(' ');
        ensure!(
            words.next() == Some("nomad"),
            "{command:?} is no command of Nomad's"
        );
        let ran = Ran::from(self.lab.command().args(words).output()?);
        ensure!(ran.code == 0, "{}{}", ran.out, ran.err);
        Ok(())
    }

    /// `check`, with nothing that the dashboard remembers.
    pub fn check_afresh(&self, flags: &[&str]) -> Result<Ran> {
        Ok(self
            .csiwatch
            .command()?
            .env_remove("CSIWATCH_DATA_DIR")
            .arg("check")
            .args(flags)
            .output()?
            .into())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Ran> {
        Ok(self.csiwatch.command()?.args(arguments).output()?.into())
    }

    /// Runs csiwatch on a pseudo-terminal, and types `keys`.
    pub fn in_terminal(
        &self,
        arguments: &str,
        keys: &str,
        environment: &[(&str, &str)],
    ) -> Result<Ran> {
        let csiwatch = self.csiwatch.command()?;
        let mut script = Command::new("/usr/bin/script");
        script
            .args([
                "-qec",
                &format!("'{}' {arguments}", csiwatch.get_program().display()),
                "/dev/null",
            ])
            .env_clear();
        script
            .envs(
                csiwatch
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            )
            .envs(environment.iter().copied());
        let mut child = script
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(keys.as_bytes())?;
        Ok(child.wait_with_output()?.into())
    }

    /// Waits until the dashboard has stored a memory, which it does within a second of its first read.
    pub fn await_stored(&self) -> Result<()> {
        wait_until("a stored memory", || {
            Ok(self.stored()?.contains(r#""has_looked":true"#))
        })
    }

    /// A command that knows only the dashboard's address, as on an operator's own machine.
    pub fn through_server(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Csiwatch::bare()?;
        command
            .env("CSIWATCH_SERVER", &self.csiwatch.api.url)
            .args(arguments);
        Ok(command)
    }

    /// Every byte in the database's files.
    pub fn stored(&self) -> Result<String> {
        let files = std::fs::read_dir(self.csiwatch.data_dir())?
            .flatten()
            .filter_map(|file| std::fs::read(file.path()).ok());
        Ok(files
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect())
    }
}

/// The first of a finding's remedies that has those words.
#[track_caller]
pub fn remedy<'a>(finding: &'a Value, words: &str) -> &'a Value {
    let found = finding["remedies"]
        .as_array()
        .and_then(|all| all.iter().find(|it| it.to_string().contains(words)));
    found.unwrap_or_else(|| panic!("no remedy has {words:?}: {finding}"))
}

/// As a person writes one, without a namespace.
pub fn volume_file(id: &str, more: &str) -> String {
    let capability =
        r#"capability { access_mode = "single-node-writer" attachment_mode = "file-system" }"#;
    format!(
        "type = \"csi\"\nid = \"{id}\"\nname = \"{id}\"\nplugin_id = \"disk\"\n{capability}\n{more}\n"
    )
}

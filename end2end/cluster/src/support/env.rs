//! The environment of one test: a cluster, a recording proxy in front of it, and csiwatch watching
//! through that proxy.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use lab::{Cluster, Csiwatch, Job, Probe, Proxy, Reply, Volume, pluck, text, wait_for, wait_until};
use serde_json::{Value, json};

use super::once_started;
use super::output::CommandOutput;

/// The fields drop in this order, so csiwatch ends before the cluster that it watches.
pub struct TestEnv {
    pub csiwatch: Csiwatch,
    pub proxy: Proxy,
    pub lab: Cluster,
}

impl TestEnv {
    /// Starts csiwatch on the cluster, with that grace period.
    pub fn watching(lab: Cluster, grace: &str) -> Result<Self> {
        Self::watching_as(lab, "", grace)
    }

    /// Likewise, and csiwatch has that ACL token.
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

    /// Starts csiwatch on the cluster with these flags, and otherwise with its defaults.
    pub fn with_flags(lab: Cluster, flags: &[&str]) -> Result<Self> {
        let proxy = Proxy::start(&lab.nomad.url)?;
        Ok(Self {
            csiwatch: Csiwatch::watch(&proxy.url, flags)?,
            proxy,
            lab,
        })
    }

    /// Synthetic nodes, and a grace period of one second.
    pub fn with_nodes(nodes: &[&str]) -> Result<Self> {
        Self::watching(Cluster::synthetic(nodes)?, "1s")
    }

    /// Nodes n1 and n2, plugin `disk`, and job `db` writing to volume `data` on n1. Also returns
    /// the allocation of `db`.
    pub fn with_database() -> Result<(Self, Value)> {
        Self::start_database(None)
    }

    /// Likewise, and the plugin has a controller on n2.
    pub fn with_database_and_controller() -> Result<(Self, Value)> {
        Self::start_database(Some(Job::disk_controller().on("n2")))
    }

    fn start_database(controller: Option<Job>) -> Result<(Self, Value)> {
        let env = Self::with_nodes(&["n1"])?;
        let lab = &env.lab;
        lab.run(&Job::disk_nodes())?;
        lab.register(&Volume::new("data", "disk"))?;
        let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
        lab.synthetic.add_nodes(&["n2"])?;
        env.evaluate_and_await("disk-nodes", 2)?;
        if let Some(controller) = controller {
            lab.run(&controller)?;
        }
        env.get_until("volumes/default/data", |volume| {
            volume["health"] == "healthy" && volume["claims"][0]["state"] == "live"
        })?;
        Ok((env, holder))
    }

    /// Has Nomad place a job again, and waits until that many of its allocations run.
    pub fn evaluate_and_await(&self, job: &str, count: usize) -> Result<Vec<Value>> {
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
            .synthetic
            .set_status(&self.lab.node_id("n1")?, "down")?;
        self.await_finding("claim-stale", "data")?;
        Ok(())
    }

    /// With `broken`, the controller says that it must detach disks. Nomad cannot reach a synthetic
    /// controller, so every detach then fails.
    pub fn break_detaching(&self, broken: bool) -> Result<()> {
        let controller = self.lab.running("disk-controller")?.remove(0);
        self.lab.synthetic.fingerprint(
            &controller,
            &json!({"ControllerInfo": {"SupportsAttachDetach": broken}}),
        )
    }

    /// Starts a probe for that node, and waits until the dashboard has its first report.
    pub fn start_probe(&self, node: &str) -> Result<Probe> {
        let probe = Probe::start(&self.lab, node, &self.csiwatch.api.url, &[])?;
        wait_until("its first report", || {
            Ok(probe.log().contains("Reporting to"))
        })?;
        self.get_until(&format!("nodes/{}", self.lab.node_id(node)?), |it| {
            it["probe"]["reporting"] == true
        })?;
        Ok(probe)
    }

    /// Plans an action, and returns its blockers as JSON text.
    pub fn blockers_text(&self, action: &str, id: &str) -> Result<String> {
        Ok(self.plan(action, id)?["blockers"].to_string())
    }

    /// Plans an action, and returns the codes of its blockers.
    pub fn blocker_codes(&self, action: &str, id: &str) -> Result<Vec<String>> {
        let plan = self.plan(action, id)?;
        Ok(pluck(&plan["blockers"], "code")
            .into_iter()
            .map(String::from)
            .collect())
    }

    /// The body at that path of the dashboard, whatever its status.
    pub fn page(&self, path: &str) -> Result<String> {
        Ok(self.csiwatch.api.fetch(path)?.body)
    }

    /// The JSON at that path below `/api/v1/`.
    pub fn get(&self, path: &str) -> Result<Value> {
        once_started(|| self.csiwatch.api.get(&format!("/api/v1/{path}")))
    }

    /// Waits until the JSON at that path below `/api/v1/` meets the condition, and returns it.
    pub fn get_until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        wait_for(path, || {
            let value = self.get(path)?;
            ensure!(holds(&value), "{value}");
            Ok(value)
        })
    }

    pub fn metrics(&self) -> Result<String> {
        self.page("/metrics")
    }

    pub fn findings(&self) -> Result<Vec<Value>> {
        Ok(self.get("findings?per_page=1000")?["items"]
            .as_array()
            .cloned()
            .unwrap_or_default())
    }

    pub fn await_finding(&self, code: &str, subject: &str) -> Result<Value> {
        self.await_finding_that(code, subject, |_| true)
    }

    pub fn await_finding_that(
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
            found.cloned().with_context(|| json!(all))
        })
    }

    /// Waits for the finding to have that cause.
    pub fn await_effect_of(&self, code: &str, subject: &str, cause: &Value) -> Result<Value> {
        self.await_finding_that(code, subject, |finding| finding["caused_by"] == cause["id"])
    }

    /// Waits until no finding has that code.
    pub fn await_cleared(&self, code: &str) -> Result<()> {
        self.get_until("findings?per_page=1000", |page| {
            !pluck(&page["items"], "code").contains(&code)
        })?;
        Ok(())
    }

    /// Waits until the cluster is healthy, and has no finding above `info`.
    pub fn await_healthy(&self) -> Result<()> {
        self.get_until("findings", |page| {
            pluck(&page["items"], "severity")
                .iter()
                .all(|severity| *severity == "info")
        })?;
        self.get_until("summary", |summary| summary["health"] == "healthy")?;
        Ok(())
    }

    pub fn post(&self, path: &str, body: Value) -> Result<Reply> {
        self.csiwatch
            .api
            .send("POST", &format!("/api/v1/{path}"), &body)
    }

    pub fn plan(&self, action: &str, id: &str) -> Result<Value> {
        self.plan_with(action, id, &json!({}))
    }

    /// `options` are further fields of the request.
    pub fn plan_with(&self, action: &str, id: &str, options: &Value) -> Result<Value> {
        let mut request = json!({"action": action, "namespace": "default", "id": id});
        lab::merge(&mut request, options);
        once_started(|| self.csiwatch.api.call("POST", "/api/v1/plans", &request))
    }

    /// Applies a plan, with the name that it wants typed and with every acknowledgement.
    pub fn apply(&self, plan: &Value) -> Result<Reply> {
        let confirmation = json!({
            "confirm": plan["confirm"],
            "acknowledge": pluck(&plan["acknowledgements"], "code"),
        });
        self.post(&format!("plans/{}/apply", text(&plan["id"])), confirmation)
    }

    /// Plans and applies an action, and returns the plan.
    ///
    /// csiwatch refuses a plan that has gained a warning since it was made. As an operator would,
    /// this then plans once more.
    pub fn start_action(&self, action: &str, id: &str) -> Result<Value> {
        self.start_action_with(action, id, &json!({}))
    }

    pub fn start_action_with(&self, action: &str, id: &str, options: &Value) -> Result<Value> {
        let mut plan = self.plan_with(action, id, options)?;
        let mut reply = self.apply(&plan)?;
        if reply.body.contains("It has a new warning.") {
            plan = self.plan_with(action, id, options)?;
            reply = self.apply(&plan)?;
        }
        ensure!(reply.status == 202, "{}", reply.body);
        Ok(plan)
    }

    /// Has the synthetic nodes start and stop the allocations of these jobs. If Nomad refuses a
    /// claim, its allocation stays pending, as on a real client.
    pub fn sync_allocs(&self, jobs: &[&str]) {
        for job in jobs {
            let _ = self.lab.synthetic.sync_allocs(job);
        }
    }

    /// Waits for the end of an action, and returns its run. Meanwhile the allocations of
    /// `responsive_jobs` start and stop when Nomad asks.
    pub fn await_outcome(&self, plan: &Value, responsive_jobs: &[&str]) -> Result<Value> {
        self.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
            self.sync_allocs(responsive_jobs);
            !["planned", "running"].contains(&text(&run["state"]))
        })
    }

    pub fn cancel(&self, plan: &Value) -> Result<()> {
        let path = format!("/api/v1/plans/{}/cancel", text(&plan["id"]));
        self.csiwatch.api.call("POST", &path, &json!({}))?;
        Ok(())
    }

    /// Waits until the action is waiting in the step that has these words.
    pub fn await_step(&self, plan: &Value, words: &str, responsive_jobs: &[&str]) -> Result<Value> {
        let step = pluck(&plan["steps"], "text")
            .iter()
            .position(|text| text.contains(words))
            .expect("such a step");
        self.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
            let is_there = run["progress"][step]["detail"].is_object()
                && run["progress"][step]["state"] == "running";
            if !is_there {
                self.sync_allocs(responsive_jobs);
            }
            is_there
        })
    }

    /// Starts an action, and fails unless it succeeds. Returns its run.
    pub fn run_action(&self, action: &str, id: &str, responsive_jobs: &[&str]) -> Result<Value> {
        let run = self.await_outcome(&self.start_action(action, id)?, responsive_jobs)?;
        ensure!(run["state"] == "succeeded", "{run}");
        Ok(run)
    }

    /// Does what a remedy says: its action, or else its `nomad` command.
    pub fn follow_remedy(&self, remedy: &Value, responsive_jobs: &[&str]) -> Result<()> {
        if let Some(action) = remedy["action"].as_str() {
            self.run_action(action, text(&remedy["target"]["id"]), responsive_jobs)?;
            return Ok(());
        }
        self.run_nomad(text(&remedy["command"]))
    }

    /// Runs a remedy's command, with a file of that content in place of the one that it names.
    pub fn follow_remedy_with_file(&self, remedy: &Value, file: &str) -> Result<()> {
        let command = text(&remedy["command"]);
        let path = self.lab.folder().join("remedy.hcl");
        ensure!(command.ends_with("_FILE"), "{remedy}");
        std::fs::write(&path, file)?;
        let (without_file, _) = command.rsplit_once(' ').unwrap_or_default();
        self.run_nomad(&format!("{without_file} {}", path.display()))
    }

    /// Runs a command line that starts with `nomad` on this cluster. It must succeed.
    pub fn run_nomad(&self, command: &str) -> Result<()> {
        let mut words = command.split(' ');
        ensure!(
            words.next() == Some("nomad"),
            "{command:?} is no command of Nomad's"
        );
        let output = CommandOutput::from(self.lab.command().args(words).output()?);
        ensure!(output.code == 0, "{}{}", output.out, output.err);
        Ok(())
    }

    /// Runs csiwatch without the dashboard's data folder, so it knows only what Nomad says now.
    pub fn run_without_memory(&self, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = self.csiwatch.command()?;
        command.env_remove("CSIWATCH_DATA_DIR").args(arguments);
        Ok(command.output()?.into())
    }

    pub fn check_without_memory(&self, flags: &[&str]) -> Result<CommandOutput> {
        self.run_without_memory(&[&["check"], flags].concat())
    }

    /// Runs csiwatch with the dashboard's settings and data folder.
    pub fn run_csiwatch(&self, arguments: &[&str]) -> Result<CommandOutput> {
        Ok(self.csiwatch.command()?.args(arguments).output()?.into())
    }

    /// Runs csiwatch on a pseudo-terminal, and types `keys`.
    pub fn in_terminal(
        &self,
        arguments: &str,
        keys: &str,
        environment: &[(&str, &str)],
    ) -> Result<CommandOutput> {
        let csiwatch = self.csiwatch.command()?;
        let mut script = Command::new("/usr/bin/script");
        script
            .args([
                "-qec",
                &format!("'{}' {arguments}", csiwatch.get_program().display()),
                "/dev/null",
            ])
            .env_clear();
        for (name, value) in csiwatch.get_envs() {
            if let Some(value) = value {
                script.env(name, value);
            }
        }
        script.envs(environment.iter().copied());
        let mut child = script
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(keys.as_bytes())?;
        Ok(child.wait_with_output()?.into())
    }

    /// Waits until the dashboard has stored a memory, which it does within a second of its first
    /// read.
    pub fn await_stored(&self) -> Result<()> {
        wait_until("a stored memory", || {
            Ok(self.stored_text()?.contains(r#""has_looked":true"#))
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

    /// Every byte in the data folder's files, as text.
    pub fn stored_text(&self) -> Result<String> {
        let files = std::fs::read_dir(self.csiwatch.data_dir())?
            .flatten()
            .filter_map(|file| std::fs::read(file.path()).ok());
        Ok(files
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect())
    }
}

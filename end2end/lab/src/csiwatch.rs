//! The program under test, as a process with a data folder of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::processes::{free_port, kill_and_wait};
use crate::{Api, install, wait_for};

pub struct Csiwatch {
    pub api: Api,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    process: Option<Child>,
    folder: TempDir,
}

impl Csiwatch {
    /// The binary, cut off from the caller's `NOMAD_*` variables so that it can reach no other
    /// cluster.
    pub fn bare() -> Result<Command> {
        let mut command = Command::new(install::csiwatch()?);
        command.env_clear().stdin(Stdio::null());
        Ok(command)
    }

    /// Starts csiwatch on the Nomad at that address.
    pub fn watch(nomad: &str, arguments: &[impl AsRef<str>]) -> Result<Self> {
        Self::start(arguments, &[("NOMAD_ADDR", nomad)])
    }

    /// Starts csiwatch on a free port, and waits until it listens.
    pub fn start(arguments: &[impl AsRef<str>], environment: &[(&str, &str)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let listen = format!("127.0.0.1:{}", free_port());
        let data = folder.path().join("data").display().to_string();
        let own = [("CSIWATCH_LISTEN", &*listen), ("CSIWATCH_DATA_DIR", &*data)];
        let mut csiwatch = Self {
            api: Api::new(format!("http://{listen}")),
            arguments: arguments
                .iter()
                .map(|argument| argument.as_ref().into())
                .collect(),
            environment: own
                .iter()
                .chain(environment)
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            process: None,
            folder,
        };
        csiwatch.restart()?;
        Ok(csiwatch)
    }

    /// Another csiwatch command on the same Nomad and data folder.
    pub fn command(&self) -> Result<Command> {
        let mut command = Self::bare()?;
        command.envs(self.environment.iter().cloned());
        Ok(command)
    }

    /// Kills csiwatch if it runs, and starts it again on the same port and data folder.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.path().join("log"))?;
        self.process = Some(
            self.command()?
                .args(&self.arguments)
                .current_dir(&self.folder)
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()?,
        );
        wait_for("csiwatch to listen", || {
            self.api.fetch("/healthz").with_context(|| self.log())
        })?;
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_and_wait(&mut process);
        }
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn terminate(&mut self) -> Result<Option<i32>> {
        let mut process = self.process.take().context("it is not running")?;
        kill_process(Pid::from_child(&process), Signal::TERM)?;
        Ok(process.wait()?.code())
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// What csiwatch has printed, in all of its runs.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Csiwatch {
    fn drop(&mut self) {
        self.kill();
    }
}

//! The flags of `csiwatch check --job`, and the reading of the files that they name.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::job_check::variables::Variables;
use crate::job_check::{JobRequest, MAX_BYTES};

#[derive(clap::Args)]
pub struct JobFile {
    /// Judge this job file, in HCL or JSON, as if it were submitted. With -, read standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["plugin", "node", "from"])]
    job: Option<PathBuf>,
    /// A value for one of the job's variables. May be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "job")]
    var: Vec<String>,
    /// A file with values for the job's variables. May be repeated
    #[arg(long, value_name = "FILE", requires = "job")]
    var_file: Vec<PathBuf>,
}

impl JobFile {
    /// `None` unless `--job` is given. A job that names no namespace goes where `nomad job run`
    /// would put it.
    pub fn request(&self, namespace: Option<&str>) -> anyhow::Result<Option<JobRequest>> {
        let Some(path) = &self.job else {
            return Ok(None);
        };
        let job = read(path)?;
        let variables = self.variables(&job)?;
        let namespace = match namespace {
            Some(name) => name.into(),
            None => std::env::var("NOMAD_NAMESPACE").unwrap_or_default(),
        };
        Ok(Some(JobRequest {
            job,
            variables,
            namespace,
        }))
    }

    /// Puts the file's name in place of the one that Nomad's parser gives every job.
    pub fn name_in(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.job {
            Some(path) if path != Path::new("-") => anyhow::Error::msg(
                format!("{error:#}").replace("input.hcl", &path.display().to_string()),
            ),
            _ => error,
        }
    }

    /// As in Nomad, a flag wins over a file, and a file over the environment.
    fn variables(&self, job: &str) -> anyhow::Result<String> {
        let mut variables = Variables::of(job);
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str().and_then(|it| it.strip_prefix("NOMAD_VAR_"))
                && variables.is_declared(name)
            {
                variables.set(name, &value.to_string_lossy())?;
            }
        }
        for path in &self.var_file {
            variables
                .add_file(&read(path)?)
                .with_context(|| format!("cannot use {}", path.display()))?;
        }
        for pair in &self.var {
            let (name, value) = pair.split_once('=').context("--var takes NAME=VALUE")?;
            variables.set(name, value)?;
        }
        Ok(variables.into_text())
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let limit = MAX_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let (name, result) = if path == Path::new("-") {
        (
            "standard input".into(),
            io::stdin().take(limit).read_to_end(&mut bytes),
        )
    } else {
        (
            path.display().to_string(),
            File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
        )
    };
    result.with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than 1 MiB");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} is not UTF-8 text");
    Ok(text.into_owned())
}

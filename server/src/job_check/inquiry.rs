//! Gathers what the check of one job needs beyond the facts that csiwatch always has.

use std::collections::BTreeSet;
use std::sync::Arc;

use domain::facts::{Constraint, Job, JobFile};
use domain::view::JobCheck;
use domain::{Access, Facts, Memory, Ref, Report};
use futures::future::try_join_all;
use serde_json::Value;

use super::error::Error;
use super::request::JobRequest;
use crate::nomad::{self, Client, detail_path, wire};
use crate::watch::Watcher;

/// A job, and all the facts that it takes to judge it.
pub struct Inquiry {
    file: JobFile,
    facts: Facts,
}

impl Inquiry {
    /// `asker` has the token of whoever asks, and `access` is what that may read.
    pub async fn gather(
        request: &JobRequest,
        mut facts: Facts,
        watcher: &Watcher,
        asker: &Client,
        access: &Access,
    ) -> Result<Self, Error> {
        let parsed = request.parse(asker, &facts).await?;
        JobCheck::check_access(&parsed.fact, access).map_err(Error::Forbidden)?;
        add_attributes(&mut facts, &parsed.fact, watcher).await?;
        add_capabilities(&mut facts, &parsed.fact, &watcher.nomad).await?;
        let running = if facts.jobs.contains_key(&parsed.fact.key) {
            running_job(&parsed.fact, &watcher.nomad).await?
        } else {
            Value::Null
        };
        Ok(Self {
            file: parsed.into_file(&running, &facts.cluster),
            facts,
        })
    }

    /// This derives a whole report, so keep it off the async threads of a server.
    pub fn judge(self, present: &Report, memory: &Memory, access: &Access) -> JobCheck {
        JobCheck::of(self.file, present, self.facts, memory, access)
    }
}

/// The facts have only the node attributes that the constraints of submitted jobs mention.
async fn add_attributes(
    facts: &mut Facts,
    job: &Job,
    watcher: &Watcher,
) -> Result<(), nomad::Error> {
    let constraints = job.groups().iter().flat_map(|group| &group.constraints);
    let variables = constraints.flat_map(Constraint::variables).collect();
    let mut values = watcher.node_attributes(&variables).await?;
    facts
        .attributes
        .retain(|node, known| match values.remove(node) {
            Some(more) => {
                known.extend(more);
                true
            }
            None => false,
        });
    Ok(())
}

/// The facts have a dynamic host volume's capabilities only once a job was refused it.
async fn add_capabilities(
    facts: &mut Facts,
    job: &Job,
    nomad: &Client,
) -> Result<(), nomad::Error> {
    let mut names = BTreeSet::new();
    for group in job.groups() {
        names.extend(group.host_volumes.iter().flat_map(|it| it.ids(group.count)));
    }
    let mut paths = Vec::new();
    for volume in facts.dynamic_volumes.values() {
        if volume.capabilities.is_none()
            && volume.namespace == job.key.namespace
            && names.contains(&volume.name)
        {
            paths.push(detail_path(&Ref::dynamic_volume(
                &volume.id,
                &volume.name,
                Some(&volume.namespace),
            )));
        }
    }
    let mut reads = Vec::new();
    for path in &paths {
        reads.push(nomad.detail::<wire::DynamicVolume>(path));
    }
    for read in try_join_all(reads).await?.into_iter().flatten() {
        let fact = read.to_fact();
        facts
            .dynamic_volumes
            .insert(fact.id.clone(), Arc::new(fact));
    }
    Ok(())
}

/// The whole job as Nomad has it, or `null`. Nomad could take an ID with a slash for another route,
/// and then the job counts as changed.
async fn running_job(job: &Job, nomad: &Client) -> Result<Value, nomad::Error> {
    let read: Option<Value> = nomad.detail(&detail_path(&Ref::job(&job.key))).await?;
    Ok(read
        .filter(|it| it["ID"] == job.key.id.as_str())
        .unwrap_or_default())
}

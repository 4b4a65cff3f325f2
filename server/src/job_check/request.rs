//! A job's file as someone hands it in, and its way to Nomad's JSON.

use domain::Facts;
use domain::facts::Cluster;
use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::error::Error;
use super::parsed::ParsedJob;
use super::variables;
use crate::nomad::{self, Client};

/// The most text that a job and its variables may have together.
pub const MAX_BYTES: usize = 1 << 20;
/// An older Nomad ignores the variables that it is given, and takes their defaults.
const TAKES_VARIABLES: [u32; 3] = [1, 6, 0];

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// The text of the job's file, in HCL or JSON.
    pub job: String,
    /// The values of its variables, as the text of a variable file.
    #[serde(default)]
    pub variables: String,
    /// The namespace of a job that names none. By default `default`.
    #[serde(default)]
    pub namespace: String,
}

impl JobRequest {
    pub(super) async fn parse(&self, nomad: &Client, facts: &Facts) -> Result<ParsedJob, Error> {
        if self.job.len() + self.variables.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let text = self.job.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(Error::Invalid("The job is empty.".into()));
        }
        let job = match api_json(text)? {
            Some(_) if self.has_variables() => {
                return Err(Error::Invalid("A job in JSON takes no variables.".into()));
            }
            Some(job) => job,
            None => self.ask_nomad(text, nomad, facts).await?,
        };
        ParsedJob::new(job, self.default_namespace(), facts).map_err(Error::Invalid)
    }

    fn has_variables(&self) -> bool {
        !self.variables.trim().is_empty()
    }

    fn default_namespace(&self) -> &str {
        match self.namespace.trim() {
            "" | "*" => "default",
            name => name,
        }
    }

    async fn ask_nomad(&self, text: &str, nomad: &Client, facts: &Facts) -> Result<Value, Error> {
        if self.has_variables() && !takes_variables(facts) {
            let why = "Nomad's API takes variables only from 1.6. Check what `nomad job run -output` prints instead.";
            return Err(Error::Invalid(why.into()));
        }
        let variables = below(text, &self.variables);
        // Nomad wants the right to parse in some namespace, and a team has it only in its own.
        let mut namespaces = vec![self.default_namespace()];
        namespaces.extend(namespace_in(text));
        for namespace in &namespaces {
            match nomad.parse_job(text, &variables, namespace).await {
                Ok(job) => return Ok(job),
                Err(error) if error.is_forbidden() => {}
                Err(nomad::Error::Refused {
                    status: 400,
                    message,
                }) => {
                    return Err(Error::Invalid(name_variables_in(
                        &message, text, &variables,
                    )));
                }
                Err(error) => return Err(error.into()),
            }
        }
        let namespace = namespaces.pop().unwrap_or_default();
        Err(Error::Forbidden(format!(
            "To have Nomad parse HCL, your token needs parse-job in namespace {namespace}."
        )))
    }
}

/// The job, if the text is the JSON of Nomad's API, with or without `Job` around it. HCL has a JSON
/// form too, which starts with `job` and is for Nomad to parse.
fn api_json(text: &str) -> Result<Option<Value>, Error> {
    if !text.trim_start().starts_with('{') {
        return Ok(None);
    }
    let mut whole: Value = serde_json::from_str(text)
        .map_err(|error| Error::Invalid(format!("The job is not valid JSON: {error}.")))?;
    if whole.get("job").is_some() {
        return Ok(None);
    }
    let inner = whole.get_mut("Job").map(Value::take);
    Ok(Some(inner.unwrap_or(whole)))
}

/// The first namespace that HCL names outright.
fn namespace_in(text: &str) -> Option<&str> {
    let pattern = Regex::new(r#"(?m)^\s*namespace\s*=\s*"([\w-]+)""#).ok()?;
    Some(pattern.captures(text)?.get(1)?.as_str())
}

/// The clients' versions stand in for the servers' when the token may not read those.
fn takes_variables(facts: &Facts) -> bool {
    if facts.cluster.version.is_some() {
        return !facts.cluster.is_before(TAKES_VARIABLES);
    }
    let mut versions = facts
        .nodes
        .values()
        .filter_map(|it| Cluster::parse_version(&it.version));
    versions.any(|version| version >= TAKES_VARIABLES)
}

/// Nomad's errors give the job and its variables one file name. So the variables are moved to
/// lines that the job does not have.
fn below(job: &str, variables: &str) -> String {
    if variables.trim().is_empty() {
        return String::new();
    }
    "\n".repeat(last_line(job)) + variables
}

/// An error can be at the very end of a text, after its last line break.
fn last_line(text: &str) -> usize {
    text.split('\n').count()
}

/// Replaces each position past the job's end with the name of the variable there. The variables
/// can be joined from several files and flags, so a line number would mislead.
fn name_variables_in(message: &str, job: &str, variables: &str) -> String {
    let position = Regex::new(r"input\.hcl:(\d+),[\d,-]*\d").expect("the pattern is fixed");
    let (end_of_job, names) = (last_line(job), variables::names_by_line(variables));
    let replace = |found: &Captures| match found[1].parse::<usize>() {
        Ok(line) if line > end_of_job => match names.range(..=line).next_back() {
            Some((_, name)) => format!("the value of variable {name:?}"),
            None => "the variables".into(),
        },
        _ => found[0].to_owned(),
    };
    position.replace_all(message, replace).into_owned()
}

//! Splits each open incident into an alert for each namespace that it hurts, and one for the team
//! that runs the platform.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::redact::Redactor;
use crate::access::{Access, Rights};
use crate::alerts::{Alert, Alerts, Harm, Topic};
use crate::code::Severity;
use crate::names::Name;
use crate::report::Report;
use crate::text::count;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamAlert {
    pub labels: AlertLabels,
    pub since: Timestamp,
    pub summary: String,
    pub description: Option<String>,
}

/// What a receiver routes an alert by, and tells it from others by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertLabels {
    pub alertname: Topic,
    pub severity: Severity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// `None` in the alert for the platform's team.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Name>,
    /// Without this, two incidents of one kind would be one alert, and the first to end would end
    /// both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incident: Option<String>,
}

impl TeamAlert {
    /// The alerts that are firing now.
    pub fn all(alerts: &Alerts, report: &Report, region: Option<&str>) -> Vec<Self> {
        let mut redactors = BTreeMap::new();
        let mut all = Vec::new();
        for (alert, harms) in alerts.firing() {
            let mut whole = Self::for_platform(alert, region);
            if let Some(harms) = harms {
                whole.labels.plugin = harms.plugin.as_ref().map(|it| it.id.clone());
                for (namespace, harm) in &harms.by_namespace {
                    let redactor = redactors
                        .entry(namespace)
                        .or_insert_with(|| Redactor::new(report, reader_of(namespace)));
                    all.push(whole.cut_to(namespace, harm, redactor));
                }
            }
            all.push(whole);
        }
        all
    }

    pub fn for_platform(alert: &Alert, region: Option<&str>) -> Self {
        Self {
            labels: AlertLabels {
                alertname: alert.code,
                severity: alert.severity,
                region: region.map(String::from),
                namespace: None,
                plugin: None,
                incident: alert.incident.clone(),
            },
            since: alert.since,
            summary: alert.summary.clone(),
            description: alert.impact.as_ref().map(|impact| format!("{impact}.")),
        }
    }

    fn cut_to(&self, namespace: &Name, harm: &Harm, redactor: &Redactor) -> Self {
        let mut lines = harm
            .summaries
            .iter()
            .map(|it| redactor.sentence(it).to_string());
        let summary = lines.next().unwrap_or_default();
        let mut rest: Vec<_> = lines.collect();
        if harm.findings > harm.summaries.len() {
            let untold = harm.findings - harm.summaries.len();
            rest.push(format!("And {}.", count(untold, "more finding")));
        }
        Self {
            labels: AlertLabels {
                // A team's alert eases with the incident, and is never worse than that.
                severity: harm.severity.max(self.labels.severity),
                namespace: Some(namespace.clone()),
                plugin: harm.plugin.as_ref().map(|it| it.id.clone()),
                ..self.labels.clone()
            },
            since: harm.since,
            summary,
            description: (!rest.is_empty()).then(|| rest.join("\n")),
        }
    }
}

/// The rights of a token that may read that namespace and nothing else.
fn reader_of(namespace: &str) -> Access {
    let only = BTreeSet::from([namespace.to_owned()]);
    Access::Only(Rights {
        jobs: only.clone(),
        volumes: only.clone(),
        host_volumes: only,
        ..Rights::default()
    })
}

//! An alert: one message about an incident, as the webhook sends it.

use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::code::{Code, Severity};
use crate::diagnosis::causes::Cause;
use crate::names::{Name, Ref};

/// How long a change must last before it is alerted. An effect can show a moment before its cause,
/// or outlast it by a moment.
pub(super) const SETTLING: SignedDuration = SignedDuration::from_secs(5);

/// `finding`, `code`, `subject` and `since` are the same in all messages of an incident, so that a
/// receiver can pair them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub status: Status,
    /// `event` and `incident` are `None` in an alert that an earlier version queued.
    #[serde(default)]
    pub event: Option<Event>,
    #[serde(default)]
    pub incident: Option<String>,
    pub at: Timestamp,
    pub finding: String,
    pub code: Topic,
    /// The worst of the cause and its effects.
    pub severity: Severity,
    /// `None` when it is about the whole cluster.
    pub subject: Option<Ref>,
    /// The ID of the finding that `summary` describes.
    #[serde(default)]
    pub cause: Option<String>,
    pub summary: String,
    pub impact: Option<String>,
    pub since: Timestamp,
    /// The other findings of the cause's code that this alert covers.
    pub likewise: Vec<String>,
    /// The namespaces that the incident has hurt so far, so that each also hears of its end.
    #[serde(default)]
    pub namespaces: BTreeSet<Name>,
}

/// Receivers know only these two, so an update of an incident is sent as `open` again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    Cleared,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = IncidentEvent)]
pub enum Event {
    Opened,
    Worsened,
    Eased,
    /// Another cause has taken over, similar causes have joined, or another namespace is affected.
    Changed,
    Unmuted,
    Cleared,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Topic {
    Finding(Code),
    Own(OwnTopic),
}

/// The topics of alerts that are about csiwatch itself, and not about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OwnTopic {
    NomadUnreadable,
    WebhookTest,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Finding(code) => code.fmt(f),
            Self::Own(topic) => topic.fmt(f),
        }
    }
}

impl Alert {
    pub(super) fn of_cause(cause: &Cause, at: Timestamp) -> Self {
        let root = cause.root;
        Self {
            status: Status::Open,
            event: Some(Event::Opened),
            incident: None,
            finding: root.id.to_string(),
            code: Topic::Finding(root.code),
            severity: cause.severity(),
            subject: Some(root.subject.clone()),
            cause: Some(root.id.to_string()),
            summary: cause.summary().to_string(),
            impact: cause.impact(),
            since: root.since,
            likewise: cause.alike.iter().map(|it| it.id.to_string()).collect(),
            namespaces: BTreeSet::new(),
            at,
        }
    }

    pub(super) fn of_own(
        topic: OwnTopic,
        severity: Severity,
        summary: String,
        since: Timestamp,
        at: Timestamp,
    ) -> Self {
        Self {
            status: Status::Open,
            event: Some(Event::Opened),
            incident: None,
            at,
            finding: topic.to_string(),
            code: Topic::Own(topic),
            severity,
            subject: None,
            cause: None,
            summary,
            impact: None,
            since,
            likewise: Vec::new(),
            namespaces: BTreeSet::new(),
        }
    }

    /// A test alert and the one that clears it, so that a receiver is left as it was.
    pub fn test(by: &str, at: Timestamp) -> [Self; 2] {
        let summary = format!("This is a test, sent by {by}. Nothing is wrong.");
        let opened = Self::of_own(OwnTopic::WebhookTest, Severity::Warning, summary, at, at);
        let summary = "The test is over. Nothing is wrong.".into();
        let cleared = opened.cleared(summary, at + SignedDuration::from_millis(1));
        [opened, cleared]
    }

    /// The next alert of the same incident. It has the content of `update`, and the fields of this
    /// alert by which a receiver pairs the two.
    pub(super) fn followed_by(&self, event: Event, update: Self) -> Self {
        Self {
            event: Some(event),
            incident: self.incident.clone(),
            finding: self.finding.clone(),
            code: self.code,
            subject: self.subject.clone(),
            since: self.since,
            namespaces: self.namespaces.clone(),
            ..update
        }
    }

    pub(super) fn cleared(&self, summary: String, at: Timestamp) -> Self {
        Self {
            status: Status::Cleared,
            event: Some(Event::Cleared),
            at,
            summary,
            impact: None,
            ..self.clone()
        }
    }

    /// For example "controller-down on aws-ebs".
    pub fn name(&self) -> String {
        match &self.subject {
            Some(subject) => format!("{} on {subject}", self.code),
            None => self.code.to_string(),
        }
    }
}

//! What is remembered of the findings that an operator has muted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::code::{Code, Severity};
use crate::names::Ref;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mute {
    #[serde(flatten)]
    pub muted: Muted,
    pub code: Code,
    pub subject: Ref,
    /// The stored keys of the objects that the finding touched when it was muted. If it touches
    /// another, it has got worse and the mute ends.
    pub(crate) extent: BTreeSet<String>,
    /// False in a mute from database format 2, whose extent has only the first of many objects. No
    /// migration can complete it, because that takes the live findings.
    #[serde(default)]
    pub(crate) has_whole_extent: bool,
}

/// What a finding says of its mute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Muted {
    /// The ID of the finding that was muted: this one, or a cause of it.
    pub finding: String,
    pub reason: String,
    pub by: String,
    pub until: Timestamp,
    /// The worst that was accepted.
    pub severity: Severity,
    /// The ID of the maintenance that covers it, if it has no mute of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<String>,
}

/// A mute that ended by itself. It waits in the memory until it is in the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedMute {
    /// The ID of its entry in the audit log.
    pub id: String,
    /// `None` for maintenance.
    pub(crate) code: Option<Code>,
    pub(crate) subject: Ref,
    pub(crate) at: Timestamp,
    pub(crate) why: MuteEnding,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MuteEnding {
    #[strum(to_string = "its time ran out")]
    Expired,
    #[strum(to_string = "it got worse")]
    Worse,
    #[strum(to_string = "it has cleared")]
    Cleared,
}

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
    /// The objects that it touched when it was muted. One more, and it has got worse.
    pub(crate) extent: BTreeSet<String>,
    /// False in a mute of an earlier version, whose extent left out all but the first of many objects.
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
}

/// A mute that ended by itself. It waits in the memory until it is in the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedMute {
    /// That of its entry there.
    pub id: String,
    pub(crate) code: Code,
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

//! A process on a host, as a probe names it.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::names::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Process {
    pub pid: u32,
    #[schema(value_type = String)]
    pub name: Name,
    pub state: ProcessState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
}

/// Ordered by how much it explains of a task that will not end.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ProcessState {
    #[strum(to_string = "waits in the kernel (state D)")]
    Blocked,
    #[strum(to_string = "is suspended (state T)")]
    Suspended,
    #[default]
    #[strum(to_string = "runs")]
    Running,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Container {
    pub runtime: ContainerRuntime,
    /// The first twelve digits, as the runtime prints them.
    #[schema(value_type = String)]
    pub id: Name,
}

/// It displays as the name of its command.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ContainerRuntime {
    Docker,
    Podman,
}

impl Process {
    /// Whether the IDs are plausible. A remedy's command is built from them, and must not come to
    /// kill every process or to pass a flag.
    pub(super) fn is_possible(&self) -> bool {
        let is_an_id =
            |id: &str| id.len() == 12 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        (2..=i32::MAX as u32).contains(&self.pid)
            && self.container.as_ref().is_none_or(|it| is_an_id(&it.id))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "process {} ({})", self.pid, self.name)
    }
}

use domain::{Access, WriteRight};

use super::refusal::Refusal;
use crate::nomad::Client;

/// Who acts.
#[derive(Clone)]
pub struct Actor {
    /// For the audit log.
    pub name: String,
    pub accessor: Option<String>,
    /// With the actor's own token. Guards read with the watcher's, so that they see everything.
    pub nomad: Option<Client>,
    pub access: Access,
}

impl Actor {
    /// For what changes only csiwatch's own state, and so meets no check of Nomad's.
    pub async fn require(&self, right: &WriteRight, deed: &str) -> Result<(), Refusal> {
        let Some(nomad) = &self.nomad else {
            return Ok(());
        };
        let why = || {
            Refusal::Off(format!(
                "{deed} needs {}. Your token lacks that.",
                self.access.lack_of(right)
            ))
        };
        nomad.may_write(right).await?.then_some(()).ok_or_else(why)
    }
}

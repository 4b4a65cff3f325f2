//! Who takes an action, and with which rights.

use domain::{Access, WriteRight};

use super::refusal::Refusal;
use crate::nomad::Client;

#[derive(Clone)]
pub struct Actor {
    /// For the audit log.
    pub name: String,
    /// The accessor of the actor's token, if Nomad has ACLs.
    pub accessor: Option<String>,
    /// A client with the actor's own token, for writes. Guards read with the watcher's token, so
    /// that they see everything.
    pub nomad: Option<Client>,
    pub access: Access,
}

impl Actor {
    /// Asks Nomad whether the actor has the right. This is for a change to csiwatch's own state,
    /// which makes no call that Nomad could refuse. `what` names that change, and begins the
    /// refusal's sentence.
    pub async fn require(&self, right: &WriteRight, what: &str) -> Result<(), Refusal> {
        let Some(nomad) = &self.nomad else {
            return Ok(());
        };
        if nomad.may_write(right).await? {
            return Ok(());
        }
        let lacking = self.access.right_to_ask_for(right);
        Err(Refusal::Off(format!(
            "{what} needs {lacking}. Your token lacks that."
        )))
    }
}

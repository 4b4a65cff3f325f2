//! The name and the reason that an operator gives for the audit log. Nothing verifies the name, so
//! the log keeps the actor's token or address beside it.

use domain::redact;

use super::actor::Actor;
use super::refusal::Refusal;

const LONGEST_NAME: usize = 60;
const LONGEST_REASON: usize = 200;

#[derive(Default)]
pub struct Signature {
    pub name: Option<String>,
    pub reason: Option<String>,
}

impl Signature {
    /// Either text may be blank.
    pub fn new(name: &str, reason: &str) -> Result<Self, Refusal> {
        Ok(Self {
            name: one_line(name, "name", LONGEST_NAME)?,
            reason: one_line(reason, "reason", LONGEST_REASON)?,
        })
    }

    /// Who acted, as the audit log has it.
    pub(super) fn with_actor(&self, actor: &Actor) -> String {
        match &self.name {
            Some(name) => format!("{name}, as {}", actor.name),
            None => actor.name.clone(),
        }
    }
}

/// The text on one line and with secrets masked, or `None` if it is blank.
fn one_line(text: &str, what: &str, longest: usize) -> Result<Option<String>, Refusal> {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() > longest {
        let why = format!("A {what} has at most {longest} characters.");
        return Err(Refusal::Invalid(why));
    }
    if line.is_empty() {
        return Ok(None);
    }
    Ok(Some(redact::text(&line)))
}

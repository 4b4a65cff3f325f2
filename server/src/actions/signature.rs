//! What an operator says of themselves and of their reasons. It is their word, so a token or an address stays beside it.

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
    /// Either may be blank.
    pub fn new(name: &str, reason: &str) -> Result<Self, Refusal> {
        let line = |text: &str, what: &str, longest: usize| match text
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
        {
            line if line.chars().count() > longest => Err(Refusal::Invalid(format!(
                "A {what} has at most {longest} characters."
            ))),
            line => Ok((!line.is_empty()).then(|| redact::text(&line))),
        };
        Ok(Self {
            name: line(name, "name", LONGEST_NAME)?,
            reason: line(reason, "reason", LONGEST_REASON)?,
        })
    }

    pub(super) fn of(&self, actor: &Actor) -> String {
        self.name.as_ref().map_or(actor.name.clone(), |name| {
            format!("{name}, as {}", actor.name)
        })
    }
}

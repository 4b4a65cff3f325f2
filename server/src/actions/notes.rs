//! Adding a note to an incident. Whoever may read an incident may write on it, for those who see as much of it.

use domain::alerts::{Incident, Remark};
use domain::redact;

use super::actor::Actor;
use super::backend::Actions;
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;

const LONGEST: usize = 4_000;
const MOST: usize = 200;

impl Actions {
    /// `on` is the incident as the actor sees it.
    pub async fn add_note(
        &self,
        on: &Incident,
        text: &str,
        signature: Signature,
        actor: &Actor,
    ) -> Result<Remark, Refusal> {
        let (watcher, store) = self.for_mutes()?;
        let text = text.trim().lines().collect::<Vec<_>>().join("\n");
        if !(1..=LONGEST).contains(&text.chars().count()) {
            return Err(Refusal::Invalid(format!(
                "A note has from 1 to {LONGEST} characters."
            )));
        } else if on.notes.len() >= MOST {
            return Err(Refusal::Invalid(format!(
                "An incident takes {MOST} notes at most."
            )));
        }
        let (id, about) = (on.id.clone(), Some(on.scope()));
        let note = Remark {
            at: clock::now(),
            by: signature.of(actor),
            text: redact::text(&text),
            about,
        };
        let note = store
            .with(move |folder| folder.add_note(&id, &note).map(|()| note))
            .await?;
        watcher.publisher.announce_change();
        Ok(note)
    }
}

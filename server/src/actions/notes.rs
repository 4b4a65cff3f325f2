//! Adding a note to an incident. Whoever may read an incident may add a note, which is shown to
//! those who may read at least as much of that incident.

use domain::alerts::{Incident, IncidentNote};
use domain::redact;

use super::actor::Actor;
use super::backend::{Backend, Live};
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;
use crate::store;

const LONGEST_NOTE: usize = 4_000;
const MOST_NOTES: usize = 200;

pub async fn add(
    backend: &Backend,
    incident: &Incident,
    text: &str,
    signature: Signature,
    actor: &Actor,
) -> Result<IncidentNote, Refusal> {
    let Live { watcher, store } = backend.for_mutes()?;
    // A browser ends lines with CR LF.
    let text = text.trim().lines().collect::<Vec<_>>().join("\n");
    if !(1..=LONGEST_NOTE).contains(&text.chars().count()) {
        let why = format!("A note has from 1 to {LONGEST_NOTE} characters.");
        return Err(Refusal::Invalid(why));
    }
    if incident.notes.len() >= MOST_NOTES {
        let why = format!("An incident takes {MOST_NOTES} notes at most.");
        return Err(Refusal::Invalid(why));
    }
    let note = IncidentNote {
        at: clock::now(),
        by: signature.with_actor(actor),
        text: redact::text(&text),
        about: Some(incident.scope()),
    };
    let (id, stored) = (incident.id.clone(), note.clone());
    store
        .with(move |folder| store::incidents::add_note(folder, &id, &stored))
        .await?;
    watcher.publisher.announce_change();
    Ok(note)
}

//! What became of an action, and what is left to do.

use domain::diagnosis::Remedy;
use domain::plans::{Closed, Run};
use domain::{Action, Tone};
use leptos::prelude::*;

use super::forms::Dismissal;
use super::part::Part;
use crate::components::badge::Badge;
use crate::components::layout::Notice;
use crate::components::remedies::PagedRemedies;
use crate::components::text::{Ago, PagedBullets, Prose};
use crate::frame::frame;

#[component]
pub fn Outcome<'a>(run: &'a Run) -> AnyView {
    let meanwhile = "Each step is read back from Nomad. It goes on if you close this.".into();
    view! {
        <p class="notice outcome" data-tone=Tone::from(run.state).to_string()>
            <Badge tone=run.state word=run.state.to_string() />
            <span><Prose of=run.outcome.as_ref().unwrap_or(&meanwhile) /></span>
        </p>
    }
    .into_any()
}

#[component]
pub fn Ending<'a>(run: &'a Run) -> AnyView {
    if let Some(remaining) = frame().view.remaining_work(run) {
        return view! {
            {(!remaining.done.is_empty()).then(|| view! { <Part title="Done, as Nomad has it now"><PagedBullets name="Done" of=&remaining.done /></Part> })}
            {(!remaining.left.is_empty()).then(|| view! { <Part title="Left to do"><PagedRemedies of=&remaining.left /></Part> })}
            <Dismissal run />
        }
        .into_any();
    }
    let next = next_steps(run);
    view! {
        {run.closed.as_ref().map(|closed| view! { <Closing closed /> })}
        {(!next.is_empty()).then(|| view! { <Part title="What next"><PagedRemedies of=&next /></Part> })}
    }
    .into_any()
}

fn next_steps(run: &Run) -> Vec<Remedy> {
    let (frame, plan) = (frame(), &run.plan);
    let mut next = Vec::new();
    // The audit log may offer to remove a placeholder that has gone since, so that offer comes from
    // the present view.
    if let Some(removal) = frame.view.leftover(run) {
        next.push(removal);
    }
    if run.closed.is_none() {
        let logged = run
            .next
            .iter()
            .filter(|remedy| remedy.action != Some(Action::RemovePlaceholder));
        next.extend(logged.cloned());
    }
    if plan.action == Action::ForceDeregisterVolume && frame.saved(&plan.target).is_some() {
        let text = "Its spec is saved, so this can be undone.";
        next.push(Remedy::action(text, Action::RestoreVolume, &plan.target));
    }
    next
}

#[component]
fn Closing<'a>(closed: &'a Closed) -> AnyView {
    let how = match &closed.by {
        Some(by) => format!("Dismissed by {by}, "),
        None => "Nothing was left to do ".to_owned(),
    };
    view! { <Notice id="closed" tone=Tone::Neutral>{how}<Ago at=closed.at />". "<Prose of=&closed.text /></Notice> }
        .into_any()
}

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
    let (frame, plan) = (frame(), &run.plan);
    if let Some(standing) = frame.view.standing(run) {
        return view! {
            {(!standing.done.is_empty()).then(|| view! { <Part title="Done, as Nomad has it now"><PagedBullets name="Done" of=&standing.done /></Part> })}
            {(!standing.left.is_empty()).then(|| view! { <Part title="Left to do"><PagedRemedies of=&standing.left /></Part> })}
            <Dismissal run />
        }
        .into_any();
    }
    let undo = frame
        .saved(&plan.target)
        .filter(|_| plan.action == Action::ForceDeregisterVolume);
    let undo = undo.map(|_| {
        Remedy::action(
            "Its spec is saved, so this can be undone.",
            Action::RestoreVolume,
            &plan.target,
        )
    });
    let next = run
        .next
        .iter()
        .filter(|it| run.closed.is_none() && it.action != Some(Action::RemovePlaceholder))
        .cloned();
    let of: &Vec<_> = &frame
        .view
        .leftover(run)
        .into_iter()
        .chain(next)
        .chain(undo)
        .collect();
    view! {
        {run.closed.as_ref().map(|closed| view! { <Closing closed /> })}
        {(!of.is_empty()).then(|| view! { <Part title="What next"><PagedRemedies of /></Part> })}
    }
    .into_any()
}

#[component]
fn Closing<'a>(closed: &'a Closed) -> AnyView {
    let how = closed
        .by
        .as_ref()
        .map_or("Nothing was left to do ".into(), |by| {
            format!("Dismissed by {by}, ")
        });
    view! { <Notice id="closed" tone=Tone::Neutral>{how}<Ago at=closed.at />". "<Prose of=&closed.text /></Notice> }
        .into_any()
}

//! The actions on an object. What its state calls for is on its problem's card or stands here, and the rest is in a menu.

use domain::diagnosis::Finding;
use domain::{Action, Ref};
use leptos::prelude::*;

use super::button::{Button, Hindrance, Why};
use crate::frame::frame;

#[component]
pub fn ActionBar<'a>(
    target: &'a Ref,
    touching: &'a [&'a Finding],
    called_for: Option<Action>,
    others: &'a [Action],
) -> AnyView {
    let frame = frame();
    let is_on_card = |action| {
        let own = touching
            .iter()
            .filter(|it| it.subject == *target && it.muted.is_none() && !it.code.is_advice());
        own.filter_map(|it| frame.view.next_step(it))
            .any(|step| step == (action, target.clone()))
    };
    let standing =
        called_for.filter(|&action| !is_on_card(action) && Hindrance::to(action, target).is_none());
    let item = |action: Action| {
        let hindrance = Hindrance::to(action, target);
        view! {
            <li data-key=action.to_string()>
                <Button action target label=action.verb().into() hindrance=hindrance.as_ref() />
                {hindrance.is_none().then(|| view! { <p class="muted">{purpose(action)}</p> })}
                <Why hindrance=hindrance.as_ref() />
            </li>
        }
    };
    let items: Vec<_> = called_for
        .filter(|_| standing.is_none())
        .into_iter()
        .chain(others.iter().copied())
        .map(item)
        .collect();
    let in_nomad = frame
        .in_nomad(target)
        .filter(|_| frame.view.find(target).is_some());
    view! {
        <section class="flex flex-wrap gap-2" id="actions" aria-label="Actions">
            {in_nomad.map(|url| view! { <a class="button quiet" href=url rel="noreferrer">"Open in Nomad"</a> })}
            {standing.map(|action| view! { <Button action target label=action.verb().into() hindrance=None /> })}
            {(!items.is_empty()).then(|| view! { <details class="menu"><summary class="button">"More"</summary><ul class="card">{items}</ul></details> })}
        </section>
    }
    .into_any()
}

fn purpose(action: Action) -> &'static str {
    match action {
        Action::StopJob => {
            "Stop the job and wait for its allocations to end. Nomad keeps its spec."
        }
        Action::PurgeJob => "Remove the job from Nomad, and check that it stays gone.",
        Action::DetachVolume => {
            "Release the volume's dead claims, then place the jobs that wait for it."
        }
        Action::ForceDeregisterVolume => {
            "Remove the volume from Nomad with its dead claims. The data stays, and csiwatch can restore it."
        }
        Action::RestoreVolume => "Register the volume again as it was.",
        Action::RemovePlaceholder => "Remove what an interrupted detach left in Nomad.",
        Action::DrainNode => {
            "Move controllers, then consumers, and stop the plugins only when every claim is released."
        }
        Action::EnableNode => {
            "Make the node eligible again, so that its plugins start and it takes work."
        }
        Action::ConfirmStopped => {
            "Put on record that its former writer has stopped. Nothing is sent to Nomad."
        }
        Action::ConfirmNodeStopped => {
            "Put on record that every writer in doubt on it has stopped. Nothing is sent to Nomad."
        }
        Action::ConfirmNoLostWriters => {
            "Put on record that no forgotten writer is on its disks. Nothing is sent to Nomad."
        }
        Action::EvaluateJob => {
            "Have Nomad place what is blocked or has failed, and see it come up."
        }
        Action::ReplaceAllocation => {
            "Stop it, and see a new one come up. Unlike a restart, that mounts its volumes afresh."
        }
        Action::MuteFinding | Action::UnmuteFinding => "Mutes are on the page of each finding.",
    }
}

//! The actions at the top of an object's page. The one that its state suggests is a button, and the
//! rest are in a menu.

use domain::diagnosis::Finding;
use domain::{Action, Ref};
use leptos::prelude::*;

use super::button::{Button, Hindrance, WhyDisabled};
use crate::frame::frame;

#[component]
pub fn ActionBar<'a>(
    target: &'a Ref,
    touching: &'a [&'a Finding],
    suggested: Option<Action>,
    others: &'a [Action],
) -> AnyView {
    let frame = frame();
    let mut as_button = None;
    let mut items = Vec::new();
    if let Some(action) = suggested {
        // A problem's card may already have this button, and a disabled one needs its explanation.
        if is_on_a_card(action, target, touching) || Hindrance::of(action, target).is_some() {
            items.push(menu_item(action, target));
        } else {
            as_button = Some(action);
        }
    }
    items.extend(others.iter().map(|action| menu_item(*action, target)));
    let in_nomad = match frame.view.find(target) {
        Some(_) => frame.in_nomad(target),
        None => None,
    };
    view! {
        <section class="flex flex-wrap gap-2" id="actions" aria-label="Actions">
            {in_nomad.map(|url| view! { <a class="button quiet" href=url rel="noreferrer">"Open in Nomad"</a> })}
            {as_button.map(|action| view! { <Button action target label=action.verb().into() hindrance=None /> })}
            {(!items.is_empty()).then(|| view! { <details class="menu"><summary class="button">"More"</summary><ul class="card">{items}</ul></details> })}
        </section>
    }
    .into_any()
}

fn is_on_a_card(action: Action, target: &Ref, touching: &[&Finding]) -> bool {
    let view = &frame().view;
    touching
        .iter()
        .filter(|it| it.subject == *target && it.muted.is_none() && !it.code.is_advice())
        .any(|finding| view.next_step(finding) == Some((action, target.clone())))
}

fn menu_item(action: Action, target: &Ref) -> AnyView {
    let hindrance = Hindrance::of(action, target);
    view! {
        <li data-key=action.to_string()>
            <Button action target label=action.verb().into() hindrance=hindrance.as_ref() />
            {hindrance.is_none().then(|| view! { <p class="muted">{purpose(action)}</p> })}
            <WhyDisabled hindrance=hindrance.as_ref() />
        </li>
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

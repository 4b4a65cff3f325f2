//! Buttons that open a plan. A blocked one stays visible, says why, and leads to what would lift the block.

use domain::Ref;
use domain::finding::Remedy;
use domain::plans::{Action, Blocked, Intent};
use leptos::prelude::*;

use super::each;
use super::text::{command, muted, sentence};
use crate::frame::{frame, href};

pub fn panel(actions: &[Action], target: &Ref) -> AnyView {
    let rows = each(actions, |action| {
        let (button, hindrance) = button(*action, target, action.verb().into());
        let about =
            view! { <div class="grid gap-1"><p>{purpose(*action)}</p>{hindrance.map(|it| it.explain(true))}</div> };
        view! { <li data-key=action.to_string()>{button}{about}</li> }.into_any()
    });
    view! { <ul class="card panel" id="actions">{rows}</ul> }.into_any()
}

pub fn remedies(remedies: &[Remedy]) -> AnyView {
    view! { <ol class="remedies">{each(remedies, |it| view! { <li>{remedy(it, true)}</li> }.into_any())}</ol> }
        .into_any()
}

/// `explained` also says why its button is blocked. Without it the button leads to the plan, which does.
pub fn remedy(remedy: &Remedy, explained: bool) -> AnyView {
    let offered = remedy.action.zip(remedy.target.as_ref()).map(|(action, target)| {
        let label = label(action, target);
        if !explained {
            return form(action, target, label);
        }
        let (button, hindrance) = button(action, target, label);
        view! { {button} {hindrance.map(|it| it.explain(false))} }.into_any()
    });
    view! { <div class="remedy"><p>{sentence(&remedy.text)}</p>{remedy.command.as_deref().map(command)}{offered}</div> }
        .into_any()
}

fn label(action: Action, target: &Ref) -> String {
    format!("{} {}", action.verb(), if action == Action::RemovePlaceholder { "placeholder" } else { &target.name })
}

fn purpose(action: Action) -> &'static str {
    match action {
        Action::StopJob => "Stop the job and wait for its allocations to end. Nomad keeps its spec.",
        Action::PurgeJob => "Remove the job from Nomad, and check that it stays gone.",
        Action::DetachVolume => "Release the volume's dead claims, then place the jobs that wait for it.",
        Action::ForceDeregisterVolume => {
            "Remove the volume from Nomad with its dead claims. The data stays, and csiwatch can restore it."
        }
        Action::RestoreVolume => "Register the volume again as it was.",
        Action::RemovePlaceholder => "Remove what an interrupted detach left in Nomad.",
        Action::DrainNode => {
            "Move controllers, then consumers, and stop the plugins only when every claim is released."
        }
        Action::EnableNode => "Make the node eligible again, so that its plugins start and it takes work.",
        Action::MuteFinding | Action::UnmuteFinding => "Mutes are on the page of each finding.",
    }
}

enum Hindrance {
    Off(String),
    Blocked(Box<Blocked>),
}

impl Hindrance {
    fn explain(self, with_button: bool) -> AnyView {
        match self {
            Self::Off(why) => view! { <p class="blocked">{muted(why)}</p> }.into_any(),
            Self::Blocked(blocked) => {
                let lift = blocked.lift.action.zip(blocked.lift.target.as_ref()).filter(|_| with_button);
                let lift = lift.map(|(action, target)| form(action, target, label(action, target)));
                view! { <div class="blocked"><p><strong>"Blocked. "</strong>{sentence(&blocked.text)}" "{sentence(&blocked.lift.text)}</p>{lift}</div> }.into_any()
            }
        }
    }
}

/// Judged on the current view. The plan itself is made from a fresh read.
fn button(action: Action, target: &Ref, label: String) -> (AnyView, Option<Hindrance>) {
    let frame = frame();
    let intent = Intent {
        saved: frame.saved(target).cloned(),
        access: frame.view.access().clone(),
        ..Intent::new(action, target.clone())
    };
    let blocked = || frame.view.blocker(&intent).map(|it| Hindrance::Blocked(it.into()));
    let Some(hindrance) = frame.actions_off.clone().map(Hindrance::Off).or_else(blocked) else {
        return (form(action, target, label), None);
    };
    let why = match &hindrance {
        Hindrance::Off(why) => why.clone(),
        Hindrance::Blocked(blocked) => blocked.text.to_string(),
    };
    // Not `disabled`, so that a keyboard can reach it and a screen reader gives the reason.
    (
        view! { <button type="button" class="button" aria-disabled="true" title=why>{label}</button> }.into_any(),
        Some(hindrance),
    )
}

fn form(action: Action, target: &Ref, label: String) -> AnyView {
    view! {
        <form method="post" action=href("/plans") data-key=format!("{action}{}", target.path())>
            <input type="hidden" name="action" value=action.to_string() />
            <input type="hidden" name="namespace" value=target.namespace.clone().unwrap_or_default().to_string() />
            <input type="hidden" name="id" value=target.id.to_string() />
            <button class="button action">{label}</button>
        </form>
    }
    .into_any()
}

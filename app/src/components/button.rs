//! A button that opens a plan. A blocked one stays visible, and says why.

use domain::plans::{Blocked, Intent};
use domain::{Action, HasPage, Ref, WriteRight};
use leptos::prelude::*;

use super::text::Prose;
use crate::frame::{frame, href};

pub enum Hindrance {
    Off(String),
    Blocked(Box<Blocked>),
}

impl Hindrance {
    /// Judged on the current view. The plan itself is made from a fresh read.
    pub fn to(action: Action, target: &Ref) -> Option<Self> {
        let (frame, mut intent) = (frame(), Intent::plain(action, target.clone())?);
        if let Intent::RestoreVolume { saved, .. } = &mut intent {
            *saved = frame.saved(target).cloned().map(Box::new);
        }
        let off = frame
            .actions_off
            .clone()
            .map(Self::Off)
            .or_else(|| Self::by_rights(target));
        let running = frame
            .unfinished
            .iter()
            .find(|run| run.plan.target == *target && !run.state.is_over());
        let off = off.or(running.map(|run| {
            Self::Off(format!(
                "{} is running on it. Cancel that first.",
                run.plan.action
            ))
        }));
        off.or_else(|| Some(Self::Blocked(frame.view.blocker(&intent)?.into())))
    }

    pub fn by_rights(target: &Ref) -> Option<Self> {
        let (frame, right) = (frame(), WriteRight::over(target));
        let why = || {
            Self::Off(format!(
                "Your token lacks {}.",
                frame.view.access().lack_of(&right)
            ))
        };
        frame.refused_rights.contains(&right).then(why)
    }
}

/// "Detach pg-data"
pub fn label(action: Action, target: &Ref) -> String {
    format!(
        "{} {}",
        action.verb(),
        if action == Action::RemovePlaceholder {
            "placeholder"
        } else {
            &target.name
        }
    )
}

#[component]
pub fn Why<'a>(hindrance: Option<&'a Hindrance>) -> AnyView {
    match hindrance {
        None => ().into_any(),
        Some(Hindrance::Off(why)) => view! { <p class="muted">{why.clone()}</p> }.into_any(),
        Some(Hindrance::Blocked(it)) => {
            view! { <p class="muted"><strong>"Blocked. "</strong><Prose of=&it.text />" "<Prose of=&it.lift.text /></p> }.into_any()
        }
    }
}

#[component]
pub fn Button<'a>(
    action: Action,
    target: &'a Ref,
    label: String,
    hindrance: Option<&'a Hindrance>,
    /// It is the best next step.
    #[prop(optional)]
    leads: bool,
) -> AnyView {
    let why_not = hindrance.map(|hindrance| match hindrance {
        Hindrance::Off(why) => why.clone(),
        Hindrance::Blocked(blocked) => blocked.text.to_string(),
    });
    if why_not.is_some() {
        // Not `disabled`, so that a keyboard can reach it and a screen reader gives the reason.
        return view! { <button type="button" class="button" aria-disabled="true" title=why_not>{label}</button> }
            .into_any();
    }
    let class = match (action.is_destructive(), leads) {
        (true, _) => "button opens destructive",
        (_, true) => "button opens primary",
        _ => "button opens action",
    };
    view! {
        <form method="post" action=href("/plans") data-key=format!("{action}{}", target.path())>
            <input type="hidden" name="action" value=action.to_string() />
            <input type="hidden" name="namespace" value=target.namespace.clone().unwrap_or_default().to_string() />
            <input type="hidden" name="id" value=target.id.to_string() />
            <button class=class>{label}</button>
        </form>
    }
    .into_any()
}

//! A button that opens a plan. A blocked one stays visible, and says why.

use std::collections::BTreeMap;

use domain::plans::{Blocked, Intent, Run};
use domain::{Action, HasPage, Ref, WriteRight};
use leptos::prelude::*;

use super::text::Prose;
use crate::frame::{frame, href};

/// Why an action's button is disabled.
pub enum DisabledReason {
    /// Actions are off, the viewer lacks the right, or another action is running on the target.
    Off(String),
    /// The planner would refuse the action.
    Blocked(Box<Blocked>),
}

impl DisabledReason {
    /// `None` if the button is enabled. This judges by the current view, and the plan itself is
    /// later made from a fresh read of Nomad.
    pub fn of(action: Action, target: &Ref) -> Option<Self> {
        let frame = frame();
        let mut intent = Intent::new(action, target.clone());
        if action == Action::RestoreVolume {
            intent.resolved.saved_volume = frame.saved(target).cloned().map(Box::new);
        }
        Self::of_intent(&intent)
    }

    pub fn of_intent(intent: &Intent) -> Option<Self> {
        let (frame, target) = (frame(), &intent.target());
        if let Some(reason) = Self::unless_allowed(intent.action, target) {
            return Some(reason);
        }
        let is_running_on_target = |run: &&Run| run.plan.target == *target && !run.state.is_over();
        if let Some(run) = frame.unfinished.iter().find(is_running_on_target) {
            let why = format!("{} is running on it. Cancel that first.", run.plan.action);
            return Some(Self::Off(why));
        }
        let blocked = frame.view.blocker(intent)?;
        Some(Self::Blocked(Box::new(blocked)))
    }

    /// Checks only that actions are on, and that the viewer's token may take this one.
    pub fn unless_allowed(action: Action, target: &Ref) -> Option<Self> {
        match &frame().actions_off {
            Some(why) => Some(Self::Off(why.clone())),
            None => Self::by_rights(action, target),
        }
    }

    /// Checks only that the viewer's token may take the action.
    pub fn by_rights(action: Action, target: &Ref) -> Option<Self> {
        lacking_right(&WriteRight::to_take(action, target)).map(Self::Off)
    }
}

/// Says that the viewer's token lacks the right, if Nomad has refused it.
pub fn lacking_right(right: &WriteRight) -> Option<String> {
    let frame = frame();
    if !frame.refused_rights.contains(right) {
        return None;
    }
    Some(format!(
        "Your token lacks {}.",
        frame.view.access().right_to_ask_for(right)
    ))
}

/// A button's text, such as "Detach pg-data".
pub fn label(action: Action, target: &Ref) -> String {
    if action == Action::RemovePlaceholder {
        format!("{} placeholder", action.verb())
    } else {
        format!("{} {}", action.verb(), target.name)
    }
}

#[component]
pub fn WhyDisabled<'a>(disabled_reason: Option<&'a DisabledReason>) -> AnyView {
    match disabled_reason {
        None => ().into_any(),
        Some(DisabledReason::Off(why)) => view! { <p class="muted">{why.clone()}</p> }.into_any(),
        Some(DisabledReason::Blocked(it)) => {
            view! { <p class="muted"><strong>"Blocked. "</strong><Prose of=&it.text />" "<Prose of=&it.lift.text /></p> }.into_any()
        }
    }
}

#[component]
pub fn Button<'a>(
    action: Action,
    target: &'a Ref,
    label: String,
    /// What the plan is asked for, in place of the target's ID.
    #[prop(optional)]
    id: Option<&'a str>,
    disabled_reason: Option<&'a DisabledReason>,
    #[prop(optional)] options: Option<&'a BTreeMap<String, String>>,
    /// The action is the best next step, and the button stands out.
    #[prop(optional)]
    is_primary: bool,
) -> AnyView {
    let why_not = disabled_reason.map(|disabled_reason| match disabled_reason {
        DisabledReason::Off(why) => why.clone(),
        DisabledReason::Blocked(blocked) => blocked.text.to_string(),
    });
    if why_not.is_some() {
        // Not `disabled`, so that a keyboard can reach it and a screen reader gives the reason.
        return view! { <button type="button" class="button" aria-disabled="true" title=why_not>{label}</button> }
            .into_any();
    }
    let class = match (action.is_destructive(), is_primary) {
        (true, _) => "button opens destructive",
        (_, true) => "button opens primary",
        _ => "button opens action",
    };
    view! {
        <form method="post" action=href("/plans") data-key=format!("{action}{}", target.path())>
            <HiddenIntent action target id=id.unwrap_or(&target.id) options=options.cloned().unwrap_or_default() />
            <button class=class>{label}</button>
        </form>
    }
    .into_any()
}

/// The fields that a form for a plan sends without showing them.
#[component]
pub fn HiddenIntent<'a>(
    action: Action,
    target: &'a Ref,
    #[prop(optional)] id: Option<&'a str>,
    options: BTreeMap<String, String>,
) -> AnyView {
    view! {
        <input type="hidden" name="action" value=action.to_string() />
        <input type="hidden" name="namespace" value=target.namespace.clone().unwrap_or_default().to_string() />
        <input type="hidden" name="id" value=id.unwrap_or(&target.id).to_owned() />
        {options.into_iter().map(|(name, value)| view! { <input type="hidden" name=name value=value /> }).collect_view()}
    }
    .into_any()
}

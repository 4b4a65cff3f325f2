//! The actions at the top of an object's page. The one that its state suggests is a button, and the
//! rest are in a menu.

use domain::diagnosis::{Finding, rule_for};
use domain::view::next_step;
use domain::{Action, Ref};
use leptos::prelude::*;

use super::button::{Button, DisabledReason, WhyDisabled};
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
        if is_on_a_card(action, target, touching) || DisabledReason::of(action, target).is_some() {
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
            {as_button.map(|action| view! { <Button action target label=action.verb().into() disabled_reason=None /> })}
            {(!items.is_empty()).then(|| view! { <details class="menu"><summary class="button">"More"</summary><ul class="card">{items}</ul></details> })}
        </section>
    }
    .into_any()
}

fn is_on_a_card(action: Action, target: &Ref, touching: &[&Finding]) -> bool {
    let view = &frame().view;
    touching
        .iter()
        .filter(|it| it.subject == *target && it.muted.is_none() && !rule_for(it.code).is_advice())
        .any(|finding| next_step(view, finding) == Some((action, target.clone())))
}

fn menu_item(action: Action, target: &Ref) -> AnyView {
    let disabled_reason = DisabledReason::of(action, target);
    // The page's heading names the target, so no name follows the verb here.
    let label = action.verb().trim_end_matches(" of").into();
    view! {
        <li data-key=action.to_string()>
            <Button action target label disabled_reason=disabled_reason.as_ref() />
            {disabled_reason.is_none().then(|| view! { <p class="muted">{action.purpose()}</p> })}
            <WhyDisabled disabled_reason=disabled_reason.as_ref() />
        </li>
    }
    .into_any()
}

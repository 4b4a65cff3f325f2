//! The frame of the plan dialog, and the parts that describe the plan.

use domain::diagnosis::Remedy;
use domain::plans::{Blocked, Note, Plan, Run, RunState};
use domain::{Action, HasPage, Sentence, Tone};
use leptos::prelude::*;

use super::ending::{Ending, Outcome};
use super::forms::{Cancel, Confirmation, Typed};
use super::options::Options;
use super::part::Part;
use super::steps::Steps;
use crate::components::button::Button;
use crate::components::layout::Notice;
use crate::components::paging::paged;
use crate::components::reboot::VolumesLeaving;
use crate::components::remedies::RemedyItem;
use crate::components::text::{Ago, PagedBullets, Prose, Quote, capitalised};
use crate::frame::{frame, href};

const MOST_NOTICES: usize = 10;

pub struct Dialog<'a> {
    pub run: &'a Run,
    /// Why the plan cannot be applied, though no guard blocks it.
    pub obstacle: Option<&'a str>,
    /// Why the last attempt to apply the plan was turned down.
    pub error: Option<&'a str>,
    /// What was in the form at that attempt.
    pub typed: &'a Typed,
}

impl Dialog<'_> {
    pub fn title(&self) -> String {
        format!("{} {}", self.run.plan.action.verb(), self.run.plan.target)
    }
}

#[component]
pub fn PlanDialog<'a>(dialog: &'a Dialog<'a>) -> AnyView {
    let (run, plan) = (dialog.run, &dialog.run.plan);
    let back = if frame().has_page_for(&plan.target) {
        plan.target.path()
    } else {
        format!("/{}s", plan.target.kind)
    };
    let is_applied = run.state != RunState::Planned;
    let is_draining = plan.action == Action::DrainNode && run.state == RunState::Running;
    let frame = frame();
    let draining_node = if is_draining {
        frame.view.nodes.get(&plan.target)
    } else {
        None
    };
    let summary = if is_applied {
        None
    } else {
        plan.summary.as_ref()
    };
    view! {
        <div class="backdrop" id="backdrop">
            <dialog open aria-modal="true" aria-labelledby="plan-title">
                <header>
                    <div class="min-w-0"><h1 id="plan-title">{dialog.title()}</h1><Byline run /></div>
                    <a class="button quiet" href=href(back) data-close autofocus>"Close"</a>
                </header>
                <div role="status" id="outcome">{is_applied.then(|| view! { <Outcome run /> })}</div>
                {run.state.is_over().then(|| view! { <Ending run /> })}
                {summary.map(|of| view! { <p class="font-medium" id="summary"><Prose of /></p> })}
                {(!is_applied).then(|| view! { <Options plan /><BlockersAndWarnings plan />{stack(plan.offers.iter().map(offer_notice))} })}
                {(!plan.affected.is_empty()).then(|| view! { <Part title="What it touches"><PagedBullets name="Touched" of=&plan.affected /></Part> })}
                {draining_node.map(|node| view! { <VolumesLeaving node /> })}
                {is_applied.then(|| view! { <Accepted plan /> })}
                {(!plan.steps.is_empty()).then(|| view! { <Steps run /> })}
                <Controls dialog />
            </dialog>
        </div>
    }
    .into_any()
}

#[component]
fn Byline<'a>(run: &'a Run) -> AnyView {
    let target = &run.plan.target;
    let namespace = target
        .namespace
        .as_ref()
        .map(|name| format!(" in namespace {name}"))
        .unwrap_or_default();
    let region = run
        .region
        .as_ref()
        .map(|name| format!(", region {name}"))
        .unwrap_or_default();
    let started = run
        .started_at
        .map(|at| view! { {format!(" · by {}, ", run.actor)}<Ago at /> });
    view! { <p class="muted">{format!("{}{namespace}{region}", capitalised(target.kind))}{started}</p><Quote text=run.reason.as_deref() /> }.into_any()
}

#[component]
fn BlockersAndWarnings<'a>(plan: &'a Plan) -> AnyView {
    let blockers = paged("Blockers", &plan.blockers, MOST_NOTICES, |shown, _| {
        stack(shown.iter().map(blocker_notice))
    });
    let warnings = paged("Warnings", &plan.warnings, MOST_NOTICES, |shown, _| {
        stack(shown.iter().map(warning_notice))
    });
    view! { {blockers}{warnings} }.into_any()
}

fn blocker_notice(blocker: &Blocked) -> AnyView {
    view! { <Notice tone=Tone::Bad lead="Blocked."><Prose of=&blocker.text /><RemedyItem remedy=&blocker.lift /></Notice> }.into_any()
}

fn warning_notice(warning: &Note) -> AnyView {
    view! { <Notice tone=Tone::Warning lead="Warning."><Prose of=&warning.text /></Notice> }
        .into_any()
}

fn offer_notice(offer: &Remedy) -> AnyView {
    view! { <Notice tone=Tone::Neutral><RemedyItem remedy=offer /></Notice> }.into_any()
}

fn stack(notices: impl Iterator<Item = AnyView>) -> AnyView {
    let notices: Vec<_> = notices.collect();
    if notices.is_empty() {
        return ().into_any();
    }
    view! { <div class="grid gap-3">{notices}</div> }.into_any()
}

/// What the operator can do now: confirm, plan again, or cancel.
#[component]
fn Controls<'a>(dialog: &'a Dialog<'a>) -> AnyView {
    let (run, plan) = (dialog.run, &dialog.run.plan);
    let needs_a_new_plan = !plan.allowed || run.has_expired(frame().now);
    let again = needs_a_new_plan
        .then(|| view! { <Button action=plan.action target=&plan.target options=&plan.options label="Plan again".into() disabled_reason=None /> });
    match (run.state, dialog.obstacle.map(String::from)) {
        (RunState::Planned, _) if !plan.allowed => again.into_any(),
        (RunState::Planned, Some(why)) => {
            view! { <Notice id="obstacle" tone=Tone::Unsure>{why}</Notice>{again} }.into_any()
        }
        (RunState::Planned, None) => {
            view! { <Confirmation run typed=dialog.typed error=dialog.error /> }.into_any()
        }
        (RunState::Running, _) => view! { <Cancel run /> }.into_any(),
        _ => ().into_any(),
    }
}

/// For the record: what the operator was warned of, and vouched for.
#[component]
fn Accepted<'a>(plan: &'a Plan) -> AnyView {
    let line = |(lead, of): &(&'static str, Sentence)| view! { <li><strong>{*lead}</strong><Prose of /></li> };
    let mut notes = Vec::new();
    for (lead, of_kind) in [
        ("Warned: ", &plan.warnings),
        ("Vouched: ", &plan.acknowledgements),
    ] {
        for note in of_kind {
            notes.extend(note.text.lines().into_iter().map(|line| (lead, line)));
        }
    }
    if notes.is_empty() {
        return ().into_any();
    }
    let lines = paged("Accepted", &notes, MOST_NOTICES, |shown, _| {
        view! { <ul class="grid gap-1.5 pl-4">{shown.iter().map(line).collect_view()}</ul> }
    });
    view! { <Part title="What the operator accepted">{lines}</Part> }.into_any()
}

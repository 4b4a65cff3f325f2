//! The one dialog of all actions: the plan, then each step as it happens. It is a page, so it works without
//! JavaScript and survives a reload.

use domain::Health;
use domain::finding::Remedy;
use domain::plans::{Action, Exchange, Note, Plan, Run, RunState, Step, StepRun, StepState};
use leptos::prelude::*;

use super::text::{ago, bullets, capitalised, code, muted, sentence};
use super::{actions, badge, each};
use crate::frame::{frame, href};
use crate::islands::Confirm;

pub struct Dialog<'a> {
    pub run: &'a Run,
    /// Why the plan cannot be applied, though no guard blocks it.
    pub obstacle: Option<&'a str>,
    /// Why the last attempt to apply it was turned down.
    pub error: Option<&'a str>,
}

impl Dialog<'_> {
    pub fn title(&self) -> String {
        format!("{} {}", self.run.plan.action.verb(), self.run.plan.target)
    }

    pub fn draw(&self) -> AnyView {
        let (run, plan) = (self.run, &self.run.plan);
        let back =
            if frame().has_page_for(&plan.target) { plan.target.path() } else { format!("/{}s", plan.target.kind) };
        let blockers = each(&plan.blockers, |blocker| {
            view! { <div class="notice" data-tone="down"><p><strong>"Blocked. "</strong>{sentence(&blocker.text)}</p>{actions::remedy(&blocker.lift, false)}</div> }.into_any()
        });
        let unapplied = run.state == RunState::Planned;
        let warnings = each(&plan.warnings, |note| {
            view! { <p class="notice" data-tone="degraded"><strong>"Warning. "</strong>{sentence(&note.text)}</p> }
                .into_any()
        });
        let affected =
            (!plan.affected.is_empty()).then(|| part("What it touches", bullets(each(&plan.affected, sentence))));
        let steps = each(plan.steps.iter().zip(&run.progress), |(step, progress)| step_row(step, progress, run.state));
        let steps = (!steps.is_empty()).then(|| part("Steps", view! { <ol class="steps">{steps}</ol> }.into_any()));
        view! {
            <div class="backdrop" id="backdrop">
                <dialog open aria-modal="true" aria-labelledby="plan-title">
                    <header>
                        <div class="min-w-0"><h1 id="plan-title">{self.title()}</h1><p class="muted">{self.byline()}</p></div>
                        <a class="button quiet" href=href(back) data-close autofocus>"Close"</a>
                    </header>
                    <div role="status" id="outcome">{outcome(run)}</div>
                    {self.error.map(|error| view! { <p class="notice" id="error" data-tone="down" role="alert">{error.to_owned()}</p> })}
                    {unapplied.then_some(blockers)}
                    {unapplied.then_some(warnings)}
                    {affected}
                    {(!unapplied).then(|| accepted(plan))}
                    {steps}
                    {self.next()}
                </dialog>
            </div>
        }
        .into_any()
    }

    fn byline(&self) -> AnyView {
        let (run, target) = (self.run, &self.run.plan.target);
        let namespace = target.namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default();
        let region = run.region.as_ref().map(|name| format!(", region {name}")).unwrap_or_default();
        let started = run.started_at.map(|at| view! { {format!(" · by {}, ", run.actor)}{ago(at)} });
        view! { {format!("{}{namespace}{region}", capitalised(target.kind))}{started} }.into_any()
    }

    /// What the operator can do now.
    fn next(&self) -> Option<AnyView> {
        let (run, plan) = (self.run, &self.run.plan);
        match (run.state, self.obstacle) {
            (RunState::Planned, _) if !plan.allowed => None,
            (RunState::Planned, Some(why)) => Some(view! { <p class="notice" id="obstacle" data-tone="unknown">{why.to_owned()}</p> }.into_any()),
            (RunState::Planned, None) => Some(confirmation(run)),
            (RunState::Running, _) => Some(
                view! { <form id="cancel" method="post" action=href(format!("/plans/{}/cancel", run.id))><button class="button">"Cancel"</button></form> }.into_any(),
            ),
            _ => {
                let frame = frame();
                let undo = frame.saved(&plan.target).filter(|_| plan.action == Action::ForceDeregisterVolume);
                let undo = undo.map(|_| Remedy::action("Its spec is saved, so this can be undone.", Action::RestoreVolume, &plan.target));
                let remedies: Vec<_> = frame.view.leftover(run).into_iter().chain(run.next.clone()).chain(undo).collect();
                (!remedies.is_empty()).then(|| part("What next", actions::remedies(&remedies)))
            }
        }
    }
}

fn part(title: &'static str, body: AnyView) -> AnyView {
    view! { <section data-key=title><h2 class="label">{title}</h2>{body}</section> }.into_any()
}

/// For the record: what the operator was warned of, and vouched for.
fn accepted(plan: &Plan) -> Option<AnyView> {
    let notes = [("Warned: ", &plan.warnings), ("Vouched: ", &plan.acknowledgements)];
    let lines = notes.into_iter().flat_map(|(lead, notes)| notes.iter().map(move |note| (lead, note)));
    let lines = each(lines, |(lead, note)| view! { <strong>{lead}</strong>{sentence(&note.text)} }.into_any());
    (!lines.is_empty()).then(|| part("What the operator accepted", bullets(lines)))
}

fn outcome(run: &Run) -> Option<AnyView> {
    let text = run
        .outcome
        .as_ref()
        .map_or_else(|| "Each step is read back from Nomad. It goes on if you close this.".into_any(), sentence);
    let tone = run.state.health();
    (run.state != RunState::Planned).then(|| view! { <p class="notice outcome" data-tone=tone.to_string()>{badge::labelled(tone, run.state)}<span>{text}</span></p> }.into_any())
}

fn step_row(step: &Step, progress: &StepRun, run: RunState) -> AnyView {
    let tone = match progress.state {
        StepState::Done => Health::Healthy,
        StepState::Failed => Health::Down,
        StepState::Interrupted => Health::Degraded,
        StepState::Running => Health::Unknown,
        StepState::Pending | StepState::Passed | StepState::Skipped => Health::Stopped,
    };
    let word = if progress.state == StepState::Passed { "passed over".into() } else { progress.state.to_string() };
    let planned =
        progress.calls.is_empty().then(|| view! { {step.command.as_ref().map(code)} {step.call.as_ref().map(code)} });
    // The answer to a refused call is also the step's detail.
    let detail = progress
        .detail
        .as_ref()
        .filter(|detail| progress.calls.iter().all(|call| call.answer.as_deref() != Some(detail.text())));
    view! {
        <li data-state=progress.state.to_string()>
            <p class="step"><span>{sentence(&step.text)}</span>{(run != RunState::Planned).then(|| badge::labelled(tone, word))}</p>
            {detail.map(|detail| view! { <p class="seen">{sentence(detail)}</p> })}
            <div class="calls">{planned}{each(&progress.calls, |call| exchange(call, run))}</div>
        </li>
    }
    .into_any()
}

fn exchange(exchange: &Exchange, run: RunState) -> AnyView {
    let waiting = if run.is_over() { "No answer was logged." } else { "Waiting for the answer." };
    view! { {code(&exchange.call)} {muted(format!("{} {}", exchange.at.strftime("%H:%M:%S"), exchange.answer.as_deref().unwrap_or(waiting)))} }.into_any()
}

fn confirmation(run: &Run) -> AnyView {
    let plan = &run.plan;
    let acknowledgement = |note: &Note| {
        view! { <label class="check"><input type="checkbox" name="acknowledge" value=note.code.clone() required /><span>{note.text.to_string()}</span></label> }.into_any()
    };
    let lines = |name: &'static str, label: &'static str| {
        view! { <label class="field"><span>{label}</span><textarea name=name rows="2" autocomplete="off" spellcheck="false"></textarea></label> }
    };
    let unsaved = (plan.action == Action::RestoreVolume).then(|| {
        view! {
            <p class="muted">"Nomad never returns these, so csiwatch could not save them. They go to Nomad and are not stored."</p>
            {lines("secrets", "Secrets, one name=value a line")}
            {lines("mount_flags", "Mount flags, one a line")}
        }
    });
    let verb = format!("{} {}", plan.action.verb(), plan.target.kind);
    view! {
        <form id="confirm" class="grid gap-3" method="post" action=href(format!("/plans/{}/apply", run.id))>
            {unsaved}
            {each(&plan.acknowledgements, acknowledgement)}
            <Confirm name=plan.confirm.clone() verb=verb />
        </form>
    }
    .into_any()
}

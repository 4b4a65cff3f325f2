//! A plan's steps in words, with their calls to Nomad folded away below them.

use domain::plans::{Exchange, Run, RunState, Step, StepRun, StepState};
use domain::{Sentence, Tone, exact};
use leptos::prelude::*;

use super::part::Part;
use crate::components::badge::Badge;
use crate::components::paging::paged_at;
use crate::components::text::{Code, Prose};

const MOST_STEPS: usize = 25;

#[component]
pub fn Steps<'a>(run: &'a Run) -> AnyView {
    let current = run
        .progress
        .iter()
        .position(|it| matches!(it.state, StepState::Running | StepState::Failed));
    let steps = paged_at(
        "Steps",
        &run.plan.steps,
        MOST_STEPS,
        current.unwrap_or(0),
        |steps, before| view! { <PageOfSteps run steps before /> },
    );
    view! { <Part title="Steps">{steps}</Part> }.into_any()
}

/// `before` is the number of steps on earlier pages.
#[component]
fn PageOfSteps<'a>(run: &'a Run, steps: &'a [Step], before: usize) -> AnyView {
    let mut rows = Vec::new();
    let mut calls = Vec::new();
    for (index, (step, progress)) in steps
        .iter()
        .zip(run.progress.iter().skip(before))
        .enumerate()
    {
        rows.push(view! { <StepRow step progress run /> });
        if step.call.is_some() || !progress.calls.is_empty() {
            let number = before + index + 1;
            calls.push(view! { <CallsOfStep number step progress run=run.state /> });
        }
    }
    let start = if before > 0 { Some(before + 1) } else { None };
    view! {
        <ol class="steps" start=start>{rows}</ol>
        {(!calls.is_empty()).then(|| view! { <details id="calls" class="mt-2.5"><summary>"The calls to Nomad"</summary><ol class="calls">{calls}</ol></details> })}
    }
    .into_any()
}

/// The step's `nomad` command, and then the calls that were sent, or else the call that is planned.
#[component]
fn CallsOfStep<'a>(number: usize, step: &'a Step, progress: &'a StepRun, run: RunState) -> AnyView {
    let planned = if progress.calls.is_empty() {
        step.call.as_ref()
    } else {
        None
    };
    view! {
        <li value=number>
            {step.command.as_ref().map(|text| view! { <Code text /> })}
            {planned.map(|text| view! { <Code text /> })}
            {progress.calls.iter().map(|exchange| view! { <Sent exchange run /> }).collect_view()}
        </li>
    }
    .into_any()
}

#[component]
fn StepRow<'a>(step: &'a Step, progress: &'a StepRun, run: &'a Run) -> AnyView {
    let tone = match progress.state {
        StepState::Done => Tone::Good,
        StepState::Failed => Tone::Bad,
        StepState::Interrupted => Tone::Warning,
        StepState::Running => Tone::Unsure,
        StepState::Pending | StepState::FailedButOptional | StepState::Skipped => Tone::Neutral,
    };
    let word = if progress.state == StepState::FailedButOptional {
        "passed over".into()
    } else {
        progress.state.to_string()
    };

    view! {
        <li data-state=progress.state.to_string()>
            <p class="flex items-start justify-between gap-3">
                <span><Prose of=&step.text /></span>
                {(run.state != RunState::Planned).then(|| view! { <Badge tone word /> })}
            </p>
            {progress.detail.as_ref().filter(|detail| !is_in_outcome(run, progress, detail)).map(|of| view! { <p class="font-medium"><Prose of /></p> })}
        </li>
    }
    .into_any()
}

/// The outcome at the top of the dialog quotes why a step failed, so the step need not repeat it.
fn is_in_outcome(run: &Run, progress: &StepRun, detail: &Sentence) -> bool {
    let outcome = run.outcome.as_ref();
    progress.state == StepState::Failed
        && outcome.is_some_and(|outcome| outcome.text().contains(detail.text()))
}

#[component]
fn Sent<'a>(exchange: &'a Exchange, run: RunState) -> AnyView {
    let waiting = if run.is_over() {
        "No answer was logged."
    } else {
        "Waiting for the answer."
    };
    let answer = format!(
        "{}: {}",
        exact(exchange.at),
        exchange.answer.as_deref().unwrap_or(waiting)
    );
    view! { <Code text=&exchange.call /><span class="muted">{answer}</span> }.into_any()
}

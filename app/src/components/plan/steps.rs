//! The steps in words, with their calls folded below.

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
        |steps, before| view! { <SomeSteps run steps before /> },
    );
    view! { <Part title="Steps">{steps}</Part> }.into_any()
}

#[component]
fn SomeSteps<'a>(run: &'a Run, steps: &'a [Step], before: usize) -> AnyView {
    let steps = || steps.iter().zip(run.progress.iter().skip(before));
    let rows = steps()
        .map(|(step, progress)| view! { <StepRow step progress run /> })
        .collect_view();
    let calls = (before + 1..)
        .zip(steps())
        .filter(|(_, (step, progress))| step.call.is_some() || !progress.calls.is_empty());
    let calls = calls.map(|(number, (step, progress))| {
        let planned = step.command.iter().chain(step.call.as_ref().filter(|_| progress.calls.is_empty()));
        view! {
            <li value=number>
                {planned.map(|text| view! { <Code text /> }).collect_view()}
                {progress.calls.iter().map(|exchange| view! { <Sent exchange run=run.state /> }).collect_view()}
            </li>
        }
    });
    let calls: Vec<_> = calls.collect();
    let calls = (!calls.is_empty())
        .then(|| view! { <details id="calls" class="mt-2.5"><summary>"The calls to Nomad"</summary><ol class="calls">{calls}</ol></details> });
    view! { <ol class="steps" start=(before > 0).then_some(before + 1)>{rows}</ol>{calls} }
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
    let is_told_above = |detail: &Sentence| {
        progress.state == StepState::Failed
            && run
                .outcome
                .as_ref()
                .is_some_and(|it| it.to_string().contains(&detail.to_string()))
    };
    view! {
        <li data-state=progress.state.to_string()>
            <p class="flex items-start justify-between gap-3">
                <span><Prose of=&step.text /></span>
                {(run.state != RunState::Planned).then(|| view! { <Badge tone word /> })}
            </p>
            {progress.detail.as_ref().filter(|it| !is_told_above(it)).map(|of| view! { <p class="font-medium"><Prose of /></p> })}
        </li>
    }
    .into_any()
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

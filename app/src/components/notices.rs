//! What stands above every page: where the view is from, what it lacks, and actions under way.

use domain::plans::{Run, RunState};
use domain::{Sentence, Tone, exact};
use leptos::prelude::*;

use super::layout::Notice;
use super::text::{Ago, Bullets, Code, Prose};
use crate::frame::{Source, Trouble, frame, href};

const MOST_GAPS: usize = 5;
const MOST_RUNS: usize = 5;

#[component]
pub fn Notices() -> AnyView {
    let frame = frame();
    let skew = frame
        .skew
        .clone()
        .map(|skew| view! { <Notice key="skew" tone=Tone::Warning lead="Clocks differ.">{skew}</Notice> });
    let webhook = frame.webhook_trouble.clone().map(|why| {
        view! { <Notice key="webhook" tone=Tone::Warning lead="Alerts are failing.">{why}". "<a href=href("/alerts")>"Test the webhook"</a></Notice> }
    });
    let (shown, others) = frame
        .unfinished
        .split_at(frame.unfinished.len().min(MOST_RUNS));
    let others = (!others.is_empty()).then(|| {
        let text = format!("And {} more. ", others.len());
        view! { <Notice key="unfinished" tone=Tone::Warning>{text}<a href=href("/audit?sort=health")>"See the audit log"</a></Notice> }
    });
    view! { <div id="notices" class="grid gap-2">
            <SourceNotice />
            {skew}
            <FolderNotice />
            {webhook}
            <Gaps />
            {shown.iter().map(|run| view! { <Unfinished run /> }).collect_view()}
            {others}
        </div>
    }
    .into_any()
}

#[component]
fn SourceNotice() -> AnyView {
    let frame = frame();
    let trouble = frame
        .trouble
        .as_ref()
        .map(|trouble| view! { <Advice trouble /> }.into_any());
    let (tone, lead, text) = match (&frame.source, frame.observed_at) {
        _ if frame.needs_sign_in && trouble.is_none() => return ().into_any(),
        (Source::Recording { .. }, at) => {
            let at = exact(at.unwrap_or_default());
            let (tone, text) = match frame.view.stale {
                true => (
                    Tone::Unsure,
                    format!(
                        "Nomad had not answered since {at} when it was taken, so health is unknown."
                    ),
                ),
                false => (
                    Tone::Neutral,
                    format!(
                        "It is a snapshot of a real Nomad at {at}. Plans can be viewed, but not applied."
                    ),
                ),
            };
            (tone, "This is a recording.", text.into_any())
        }
        (Source::Live { address }, None) => {
            let progress = if frame.progress.is_empty() {
                String::new()
            } else {
                format!(": {}", frame.progress)
            };
            let (lead, rest) = match (frame.view.is_blank(), trouble.is_some()) {
                (true, true) => ("No answer from Nomad yet.", ""),
                (true, false) => ("Connecting.", ""),
                (false, _) => (
                    "This is not all yet.",
                    " What has not been read is unknown.",
                ),
            };
            (
                Tone::Unsure,
                lead,
                trouble
                    .unwrap_or(format!("Reading Nomad at {address}{progress}.{rest}").into_any()),
            )
        }
        (Source::Live { address }, Some(at)) if frame.view.stale || trouble.is_some() => {
            let lead = if frame.view.stale {
                "Health is unknown."
            } else {
                "Contact with Nomad is failing."
            };
            let why = trouble.unwrap_or(
                format!("Nomad at {address} is not answering. csiwatch keeps trying.").into_any(),
            );
            (
                Tone::Unsure,
                lead,
                view! { "This is the last view, from "<Ago at />". "{why} }.into_any(),
            )
        }
        _ => return ().into_any(),
    };
    view! { <Notice key="source" tone lead>{text}</Notice> }.into_any()
}

#[component]
fn FolderNotice() -> AnyView {
    let notice = |why| {
        let text = format!(
            "Actions are refused, history may be missing, and a restart would forget what is new. csiwatch keeps trying. The error: {why}."
        );
        view! { <Notice key="folder" tone=Tone::Warning lead="The data folder cannot be used.">{text}</Notice> }
    };
    frame().folder_trouble.clone().map(notice).into_any()
}

#[component]
fn Advice<'a>(trouble: &'a Trouble) -> AnyView {
    let pieces = trouble
        .advice
        .split('`')
        .zip([false, true].into_iter().cycle());
    let advice = pieces.map(|(text, is_code)| {
        if is_code {
            view! { <Code text /> }.into_any()
        } else {
            text.to_owned().into_any()
        }
    });
    view! { {trouble.what.clone()}" "{advice.collect_view()}" csiwatch keeps trying." }.into_any()
}

#[component]
fn Gaps() -> AnyView {
    let gaps = &frame().view.gaps;
    let mut lines: Vec<_> = gaps
        .iter()
        .take(MOST_GAPS)
        .map(|gap| gap.sentence())
        .collect();
    lines.extend(
        (gaps.len() > MOST_GAPS).then(|| format!("And {} more.", gaps.len() - MOST_GAPS).into()),
    );
    let notice = || view! { <Notice key="gaps" tone=Tone::Unsure lead="csiwatch cannot see everything."><Bullets of=&lines /></Notice> };
    (!gaps.is_empty()).then(notice).into_any()
}

#[component]
fn Unfinished<'a>(run: &'a Run) -> AnyView {
    let (tone, lead, next) = match run.state {
        RunState::Running => (Tone::Neutral, "In progress:", "Follow it"),
        _ => (
            Tone::Warning,
            "Interrupted:",
            "See what is done and what is left",
        ),
    };
    let what = Sentence::from(format!("{} ", run.plan.action.verb()))
        .then(&run.plan.target)
        .then(format!(", by {}. ", run.actor));
    view! {
        <Notice key=run.id.clone() tone lead>
            <Prose of=&what />
            <a href=href(format!("/plans/{}", run.id))>{next}</a>
        </Notice>
    }
    .into_any()
}

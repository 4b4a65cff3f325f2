//! The notices above every page: where the data is from, what is missing from it, and which actions
//! are unfinished.

use domain::plans::{Run, RunState};
use domain::{Sentence, Tone, exact};
use jiff::Timestamp;
use leptos::prelude::*;

use super::layout::Notice;
use super::text::{Ago, Bullets, Code, Prose};
use crate::frame::{Source, Trouble, frame, href};

const MAX_GAPS: usize = 5;
const MAX_RUNS: usize = 5;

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
    let shown = &frame.unfinished[..frame.unfinished.len().min(MAX_RUNS)];
    let left_out = frame.unfinished.len() - shown.len();
    let others = (left_out > 0).then(|| {
        let text = format!("And {left_out} more. ");
        view! { <Notice key="unfinished" tone=Tone::Warning>{text}<a href=href("/audit?sort=health")>"See the audit log"</a></Notice> }
    });
    view! {
        <div id="notices" class="grid gap-2">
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

/// Says so when the page does not show a complete, live view of Nomad.
#[component]
fn SourceNotice() -> AnyView {
    let frame = frame();
    let has_trouble = frame.trouble.is_some();
    if frame.needs_sign_in && !has_trouble {
        return ().into_any();
    }
    match (&frame.source, frame.observed_at) {
        (Source::Recording { .. }, at) => recording_notice(at.unwrap_or_default()),
        (Source::Live { address }, None) => first_read_notice(address),
        (Source::Live { address }, Some(at)) if frame.view.stale || has_trouble => {
            lost_contact_notice(address, at)
        }
        (Source::Live { .. }, Some(_)) => ().into_any(),
    }
}

fn recording_notice(taken_at: Timestamp) -> AnyView {
    let at = exact(taken_at);
    let lead = "This is a recording.";
    if frame().view.stale {
        let text =
            format!("Nomad had not answered since {at} when it was taken, so health is unknown.");
        source_notice(Tone::Unsure, lead, text.into_any())
    } else {
        let text = format!(
            "It is a snapshot of a real Nomad at {at}. Plans can be viewed, but not applied."
        );
        source_notice(Tone::Neutral, lead, text.into_any())
    }
}

fn first_read_notice(address: &str) -> AnyView {
    let frame = frame();
    let lead = match (frame.view.is_blank(), &frame.trouble) {
        (true, Some(_)) => "No answer from Nomad yet.",
        (true, None) => "Connecting.",
        (false, _) => "This is not all yet.",
    };
    let mut text = format!("Reading Nomad at {address}");
    if !frame.progress.is_empty() {
        text += &format!(": {}", frame.progress);
    }
    text += ".";
    if !frame.view.is_blank() {
        text += " What has not been read is unknown.";
    }
    source_notice(Tone::Unsure, lead, advice_or(text))
}

fn lost_contact_notice(address: &str, at: Timestamp) -> AnyView {
    let lead = if frame().view.stale {
        "Health is unknown."
    } else {
        "Contact with Nomad is failing."
    };
    let why = advice_or(format!(
        "Nomad at {address} is not answering. csiwatch keeps trying."
    ));
    let text = view! { "This is the last view, from "<Ago at />". "{why} }.into_any();
    source_notice(Tone::Unsure, lead, text)
}

/// Advice on the error in reading Nomad if there is one, or else `text`.
fn advice_or(text: String) -> AnyView {
    match &frame().trouble {
        Some(trouble) => view! { <Advice trouble /> }.into_any(),
        None => text.into_any(),
    }
}

fn source_notice(tone: Tone, lead: &'static str, text: AnyView) -> AnyView {
    view! { <Notice key="source" tone lead>{text}</Notice> }.into_any()
}

#[component]
fn FolderNotice() -> AnyView {
    let Some(why) = frame().folder_trouble.clone() else {
        return ().into_any();
    };
    let text = format!(
        "Actions are refused, history may be missing, and a restart would forget what is new. csiwatch keeps trying. The error: {why}."
    );
    view! { <Notice key="folder" tone=Tone::Warning lead="The data folder cannot be used.">{text}</Notice> }.into_any()
}

#[component]
fn Advice<'a>(trouble: &'a Trouble) -> AnyView {
    // The advice marks code with backticks, so every second piece is code.
    let advice = trouble.advice.split('`').enumerate().map(|(index, text)| {
        if index % 2 == 1 {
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
    if gaps.is_empty() {
        return ().into_any();
    }
    let mut lines: Vec<_> = gaps
        .iter()
        .take(MAX_GAPS)
        .map(|gap| gap.sentence())
        .collect();
    if gaps.len() > MAX_GAPS {
        lines.push(format!("And {} more.", gaps.len() - MAX_GAPS).into());
    }
    view! { <Notice key="gaps" tone=Tone::Unsure lead="csiwatch cannot see everything."><Bullets of=&lines /></Notice> }.into_any()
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

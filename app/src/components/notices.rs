//! What stands above every page: where the view is from, what it lacks, and actions under way.

use domain::plans::{Run, RunState};
use domain::{Health, Sentence};
use leptos::prelude::*;

use super::each;
use super::text::{ago, bullets, code, exact, plain, sentence};
use crate::frame::{Frame, Source, href};

const MOST_GAPS: usize = 5;

pub fn notices(frame: &Frame) -> Vec<AnyView> {
    let notice = |key: &str, tone: Health, lead: &str, rest: AnyView| {
        view! { <div class="notice" data-key=key.to_owned() data-tone=tone.to_string()><strong>{lead.to_owned()}</strong>" "{rest}</div> }.into_any()
    };
    let trouble = frame.trouble.as_ref().map(|it| {
        let pieces = it.advice.split('`').zip([false, true].into_iter().cycle());
        let advice = each(pieces, |(text, is_code)| if is_code { code(text) } else { plain(text) });
        view! { {it.what.clone()}" "{advice}" csiwatch keeps trying." }.into_any()
    });
    let mut notices = Vec::new();
    match (&frame.source, frame.observed_at) {
        _ if frame.needs_sign_in && trouble.is_none() => {}
        (Source::Recording, at) => {
            let text = format!(
                "It was captured from a real Nomad at {}. Plans can be viewed, but not applied.",
                exact(at.unwrap_or_default())
            );
            notices.push(notice("source", Health::Stopped, "This is a recording.", text.into_any()));
        }
        (Source::Live { address }, None) => {
            let progress = if frame.progress.is_empty() { String::new() } else { format!(": {}", frame.progress) };
            let lead = if trouble.is_some() { "No answer from Nomad yet." } else { "Connecting." };
            notices.push(notice(
                "source",
                Health::Unknown,
                lead,
                trouble.unwrap_or(plain(format!("Reading Nomad at {address}{progress}."))),
            ));
        }
        (Source::Live { address }, Some(at)) if frame.view.stale || trouble.is_some() => {
            let lead = if frame.view.stale { "Health is unknown." } else { "Contact with Nomad is failing." };
            let why = trouble.unwrap_or(plain(format!("Nomad at {address} is not answering. csiwatch keeps trying.")));
            notices.push(notice(
                "source",
                Health::Unknown,
                lead,
                view! { "This is the last view, from "{ago(at)}". "{why} }.into_any(),
            ));
        }
        _ => {}
    }
    let gaps = &frame.view.facts.gaps;
    if !gaps.is_empty() {
        let mut lines = each(gaps.iter().take(MOST_GAPS), |gap| sentence(&gap.sentence()));
        lines.extend((gaps.len() > MOST_GAPS).then(|| format!("And {} more.", gaps.len() - MOST_GAPS).into_any()));
        notices.push(notice("gaps", Health::Unknown, "csiwatch cannot see everything.", bullets(lines)));
    }
    notices.extend(frame.unfinished.iter().map(|run| {
        let (tone, lead) = if run.state == RunState::Running {
            (Health::Stopped, "In progress:")
        } else {
            (Health::Degraded, "Interrupted:")
        };
        notice(&run.id, tone, lead, unfinished(run))
    }));
    notices
}

fn unfinished(run: &Run) -> AnyView {
    let what = Sentence::from(format!("{} ", run.plan.action.verb()))
        .then(&run.plan.target)
        .then(format!(", by {}. ", run.actor));
    let next = if run.state == RunState::Running { "Follow it" } else { "See what was done, and continue" };
    view! { {sentence(&what)}<a href=href(format!("/plans/{}", run.id))>{next}</a> }.into_any()
}

//! The page to paste a job's file into, and what its check found.

use domain::diagnosis::causes::Cause;
use domain::view::JobCheck;
use domain::{Health, Tone};
use leptos::prelude::*;

use crate::components::badge::SeverityBadge;
use crate::components::job_tabs::{CHECK_PATH, JobTabs};
use crate::components::layout::{Heading, Notice};
use crate::components::remedies::Remedies;
use crate::components::text::Prose;
use crate::frame::href;
use crate::page::Page;

pub const PATH: &str = CHECK_PATH;
const MAX_LINES: usize = 20;

/// What was typed into the form. It is sent back to the browser, and kept nowhere else.
#[derive(Default)]
pub struct Pasted {
    pub job: String,
    pub variables: String,
    pub namespace: String,
}

pub fn page(pasted: &Pasted, outcome: Option<&Result<JobCheck, String>>) -> Page {
    let outcome = outcome.map(|outcome| match outcome {
        Ok(check) => view! { <Verdict check /> }.into_any(),
        Err(why) => {
            let why = why.clone();
            view! { <Notice tone=Tone::Unsure id="verdict" lead="The job was not checked."><span class="whitespace-pre-line">{why}</span></Notice> }.into_any()
        }
    });
    let body = view! {
        <Heading title="Check a job" about="See what storage would make of a job. Nothing is submitted, and the text is not stored." />
        <div>
            <JobTabs current=PATH />
            <div class="grid gap-3">{outcome}<JobForm pasted /></div>
        </div>
    };
    Page::new("Check a job", "/jobs", body)
}

#[component]
fn JobForm<'a>(pasted: &'a Pasted) -> AnyView {
    // Leptos does not escape the children of a textarea. A browser drops a first line break, which
    // would shift the line numbers.
    let [job, variables] = [&pasted.job, &pasted.variables]
        .map(|text| format!("\n{}", html_escape::encode_text(text)));
    view! {
        <form class="card grid gap-3 px-4 py-3.5" method="post" action=href(PATH) data-key="job-form" data-keep=true>
            <label class="field"><span>"Job file, in HCL or JSON"</span>
                <textarea name="job" rows="16" wrap="off" required autocomplete="off" spellcheck="false" inner_html=job></textarea>
            </label>
            <div class="flex flex-wrap items-start gap-3">
                <label class="field"><span>"Variables"<span class="muted">", as in a variable file"</span></span>
                    <textarea name="variables" rows="2" autocomplete="off" spellcheck="false" inner_html=variables></textarea>
                </label>
                <label class="field"><span>"Namespace"<span class="muted">", if the job names none"</span></span>
                    <input name="namespace" placeholder="default" autocomplete="off" value=pasted.namespace.clone() />
                </label>
            </div>
            <p><button class="button action primary">"Check"</button></p>
        </form>
    }
    .into_any()
}

#[component]
fn Verdict<'a>(check: &'a JobCheck) -> AnyView {
    let tone = match check.health() {
        Health::Down => Tone::Bad,
        Health::Unknown => Tone::Unsure,
        Health::Degraded => Tone::Warning,
        Health::Healthy | Health::Stopped => Tone::Good,
    };
    let headline = format!("{}.", check.headline());
    let doubts: String = check
        .doubts
        .iter()
        .take(MAX_LINES)
        .map(|it| format!(" {it}"))
        .collect();
    let cards = check.view.causes().iter().map(card).collect_view();
    view! { <Notice tone id="verdict"><strong>{headline}</strong>{doubts}</Notice>{cards} }
        .into_any()
}

/// A finding that has not happened has no page of its own, so its card says everything.
fn card(cause: &Cause) -> AnyView {
    let (finding, severity) = (cause.root, cause.severity());
    let mut lines: Vec<_> = finding.evidence.iter().map(|it| &it.text).collect();
    lines.extend(
        cause
            .effects
            .iter()
            .chain(&cause.alike)
            .map(|it| &*it.summary),
    );
    let more = lines.len().saturating_sub(MAX_LINES);
    let items = lines
        .iter()
        .take(MAX_LINES)
        .map(|of| view! { <li><Prose of /></li> }.into_any())
        .collect_view();
    let evidence = (!lines.is_empty()).then(|| view! {
        <div>
            <p class="label">"Evidence"</p>
            <ul class="grid gap-1.5 pl-4">{items}{(more > 0).then(|| view! { <li>{format!("and {more} more")}</li> })}</ul>
        </div>
    });
    view! {
        <article class="card finding" data-tone=Tone::from(severity).to_string() aria-label=finding.code.to_string()>
            <div class="meta">
                <SeverityBadge severity />
                <a class="code ml-auto" href=href(format!("/help/findings#{}", finding.code)) title="What this means">{finding.code.to_string()}</a>
            </div>
            <p><Prose of=&finding.summary /></p>
            <div class="explanation">
                {evidence}
                <div><p class="label">"What to do"</p><Remedies of=&finding.remedies /></div>
            </div>
        </article>
    }
    .into_any()
}

//! Lists of problems, and a finding's evidence and remedies.

use domain::diagnosis::causes::{self, Cause};
use domain::diagnosis::{Evidence, Finding};
use domain::{HasPage, Kind, Ref};
use leptos::prelude::*;

use super::badge::SeverityBadge;
use super::paging::{filter_for, paged};
use super::problem::ProblemCard;
use super::remedies::{MOST_REMEDIES, PagedRemedies, Remedies};
use super::text::{Ago, Prose, Quote};
use crate::frame::{frame, href};

const MOST_LINES: usize = 6;
const MOST_EVIDENCE: usize = 20;

/// The findings that touch an object. Its own come as cards, or else the worst root cause does. The rest get a line each.
#[component]
pub fn FindingsAbout<'a>(object: &'a Ref, touching: &'a [&'a Finding]) -> AnyView {
    let view = &frame().view;
    let own: Vec<_> = touching
        .iter()
        .copied()
        .take_while(|it| it.subject == *object)
        .collect();
    // The card of an effect would repeat that of its cause.
    let follows = |it: &Finding| {
        causes::chain(&view.findings, it)
            .skip(1)
            .any(|cause| cause.subject == *object)
    };
    let mut carded: Vec<_> = own.iter().copied().filter(|it| !follows(it)).collect();
    if carded.iter().all(|it| it.code.is_advice()) {
        carded.splice(
            ..0,
            touching
                .get(own.len())
                .map(|worst| causes::root_of(&view.findings, worst)),
        );
    }
    let is_told = |it: &&Finding| {
        carded
            .iter()
            .any(|card| card.id == it.id || causes::root_of(&view.findings, card).id == it.id)
    };
    let others: Vec<_> = touching.iter().copied().filter(|it| !is_told(it)).collect();
    let is_plain = object.kind == Kind::Volume;
    let card = |finding: &&Finding| {
        let narrowed = (object.kind == Kind::Node).then(|| view.as_on_node(finding, object));
        let finding = narrowed.as_ref().unwrap_or(finding);
        let cause = &Cause {
            root: finding,
            effects: Vec::new(),
            alike: Vec::new(),
        };
        view! {
            <ProblemCard cause is_plain>
                <details><summary>"Evidence and what to do"</summary><Explanation finding is_abridged=true /></details>
            </ProblemCard>
        }
    };
    let filter = filter_for(object);
    let others = (!others.is_empty()).then(|| view! { <div class="card px-4 py-3" data-key="others"><Lines of=&others route=format!("/findings?{filter}") /></div> });
    view! { <div class="grid gap-3">{carded.iter().map(card).collect_view()}{others}</div> }
        .into_any()
}

#[component]
pub fn Causes<'a>(
    title: &'a str,
    of: &'a [Cause<'a>],
    per_page: usize,
    /// What stands above says what they are.
    #[prop(optional)]
    is_untitled: bool,
) -> AnyView {
    let cards = |of: &[Cause], _| view! { <div class="grid gap-3">{of.iter().map(|cause| view! { <ProblemCard cause /> }).collect_view()}</div> };
    let section = || {
        view! {
            <section data-key=title.to_owned() aria-label=title.to_owned()>
                <h2 class=is_untitled.then_some("sr-only")>{title.to_owned()}</h2>
                {paged(title, of, per_page, cards)}
            </section>
        }
    };
    (!of.is_empty()).then(section).into_any()
}

#[component]
pub fn Explanation<'a>(finding: &'a Finding, is_abridged: bool) -> AnyView {
    let line = |evidence: &Evidence| {
        let at = evidence
            .at
            .map(|at| view! { " "<span class="muted"><Ago at /></span> });
        view! { <li><Prose of=&evidence.text />{at}<Quote text=evidence.quote.as_deref() /></li> }
    };
    let (evidence, remedies) = (&finding.evidence, &finding.remedies);
    let lines = |shown: &[Evidence], hidden| {
        view! { <ul class="grid gap-1.5 pl-4">{shown.iter().map(line).collect_view()}<More hidden route=finding.path() /></ul> }
    };
    let (evidence, remedies) = if is_abridged {
        let (shown, hidden) = evidence.split_at(evidence.len().min(MOST_LINES));
        let (of, others) = remedies.split_at(remedies.len().min(MOST_REMEDIES));
        let more = (!others.is_empty()).then(
            || view! { <p class="mt-2.5"><a href=href(finding.path())>{format!("{} more", others.len())}</a></p> },
        );
        (
            lines(shown, hidden.len()).into_any(),
            view! { <Remedies of />{more} }.into_any(),
        )
    } else {
        (
            paged("Evidence", evidence, MOST_EVIDENCE, |shown, _| {
                lines(shown, 0)
            }),
            view! { <PagedRemedies of=remedies /> }.into_any(),
        )
    };
    view! {
        <div class="explanation" data-key="explanation">
            <div><p class="label">"Evidence"</p>{evidence}</div>
            <div><p class="label">"What to do, safest first"</p>{remedies}</div>
        </div>
    }
    .into_any()
}

#[component]
fn Lines<'a>(of: &'a [&'a Finding], route: String) -> AnyView {
    let line = |finding: &&Finding| {
        view! {
            <li data-key=finding.id.to_string()>
                <SeverityBadge severity=finding.severity />
                <a href=href(finding.path())>{frame().view.title(finding)}</a>
            </li>
        }
    };
    view! {
        <ul class="lines">
            {of.iter().take(MOST_LINES).map(line).collect_view()}
            <More hidden=of.len().saturating_sub(MOST_LINES) route />
        </ul>
    }
    .into_any()
}

#[component]
fn More(hidden: usize, route: String) -> AnyView {
    (hidden > 0)
        .then(|| view! { <li><a href=href(route)>{format!("{hidden} more")}</a></li> })
        .into_any()
}

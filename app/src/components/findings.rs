//! Lists of problems, and a finding's evidence and remedies.

use domain::diagnosis::causes::{self, Cause};
use domain::diagnosis::{Evidence, Finding, rule_for};
use domain::view::{finding_on_node, finding_title};
use domain::{HasPage, Kind, Ref, View};
use leptos::prelude::*;

use super::badge::SeverityBadge;
use super::paging::{filter_for, paged};
use super::problem::ProblemCard;
use super::remedies::{MAX_REMEDIES, PagedRemedies, Remedies};
use super::text::{Ago, Prose, Quote};
use crate::frame::{frame, href};

const MAX_LINES: usize = 6;
const MAX_EVIDENCE: usize = 20;

/// The findings on an object's page. The main ones get a card each, and the rest get a line.
/// `touching` has the object's own findings first, and then those that mention it.
#[component]
pub fn FindingsAbout<'a>(object: &'a Ref, touching: &'a [&'a Finding]) -> AnyView {
    let view = &frame().view;
    let with_cards = findings_with_cards(view, object, touching);
    let is_on_a_card = |finding: &Finding| {
        with_cards.iter().any(|card| {
            card.id == finding.id || causes::root_of(&view.findings, card).id == finding.id
        })
    };
    let others: Vec<_> = touching
        .iter()
        .copied()
        .filter(|it| !is_on_a_card(it))
        .collect();
    let cards = with_cards
        .iter()
        .map(|finding| card(object, finding))
        .collect_view();
    let route = format!("/findings?{}", filter_for(object));
    let others = (!others.is_empty()).then(
        || view! { <div class="card px-4 py-3" data-key="others"><Lines of=&others route /></div> },
    );
    view! { <div class="grid gap-3">{cards}{others}</div> }.into_any()
}

/// The object's own findings. If those are only advice, or there are none, the root cause of the
/// worst finding that mentions the object comes first.
fn findings_with_cards<'a>(
    view: &'a View,
    object: &Ref,
    touching: &[&'a Finding],
) -> Vec<&'a Finding> {
    let own_count = touching
        .iter()
        .take_while(|it| it.subject == *object)
        .count();
    let (own, mentions) = touching.split_at(own_count);
    let mut cards = own.to_vec();
    // The card of an effect would repeat the card of its cause.
    cards.retain(|finding| {
        let mut its_causes = causes::chain(&view.findings, finding).skip(1);
        !its_causes.any(|cause| cause.subject == *object)
    });
    if cards.iter().all(|it| rule_for(it.code).is_advice())
        && let Some(worst) = mentions.first()
    {
        cards.insert(0, causes::root_of(&view.findings, worst));
    }
    cards
}

fn card(object: &Ref, finding: &Finding) -> AnyView {
    let finding = if object.kind == Kind::Node {
        &finding_on_node(&frame().view, finding, object)
    } else {
        finding
    };
    let cause = &Cause {
        root: finding,
        effects: Vec::new(),
        alike: Vec::new(),
    };
    // A volume's page draws the chain of each claim itself.
    let hides_chain = object.kind == Kind::Volume;
    view! {
        <ProblemCard cause hides_chain>
            <details><summary>"Evidence and what to do"</summary><Explanation finding is_abridged=true /></details>
        </ProblemCard>
    }
    .into_any()
}

#[component]
pub fn Causes<'a>(
    title: &'a str,
    of: &'a [Cause<'a>],
    per_page: usize,
    /// The title is only for screen readers, because the page already says what these are.
    #[prop(optional)]
    hides_title: bool,
) -> AnyView {
    if of.is_empty() {
        return ().into_any();
    }
    let cards = |of: &[Cause], _| view! { <div class="grid gap-3">{of.iter().map(|cause| view! { <ProblemCard cause /> }).collect_view()}</div> };
    view! {
        <section data-key=title.to_owned() aria-label=title.to_owned()>
            <h2 class=hides_title.then_some("sr-only")>{title.to_owned()}</h2>
            {paged(title, of, per_page, cards)}
        </section>
    }
    .into_any()
}

/// A finding's evidence and remedies. Abridged, it shows the first of each and links to the
/// finding's page for the rest. Otherwise both lists have pages.
#[component]
pub fn Explanation<'a>(finding: &'a Finding, is_abridged: bool) -> AnyView {
    let (evidence, remedies) = if is_abridged {
        let shown = finding.evidence.len().min(MAX_LINES);
        let left_out = finding.evidence.len() - shown;
        (
            evidence_list(finding, &finding.evidence[..shown], left_out),
            first_remedies(finding),
        )
    } else {
        let page = |shown: &[Evidence], _| evidence_list(finding, shown, 0);
        (
            paged("Evidence", &finding.evidence, MAX_EVIDENCE, page),
            view! { <PagedRemedies of=&finding.remedies /> }.into_any(),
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

fn evidence_list(finding: &Finding, shown: &[Evidence], left_out: usize) -> AnyView {
    let line = |evidence: &Evidence| {
        let at = evidence
            .at
            .map(|at| view! { " "<span class="muted"><Ago at /></span> });
        view! { <li><Prose of=&evidence.text />{at}<Quote text=evidence.quote.as_deref() /></li> }
    };
    view! { <ul class="grid gap-1.5 pl-4">{shown.iter().map(line).collect_view()}<More hidden=left_out route=finding.path() /></ul> }.into_any()
}

fn first_remedies(finding: &Finding) -> AnyView {
    let shown = finding.remedies.len().min(MAX_REMEDIES);
    let left_out = finding.remedies.len() - shown;
    let more = (left_out > 0).then(
        || view! { <p class="mt-2.5"><a href=href(finding.path())>{format!("{left_out} more")}</a></p> },
    );
    view! { <Remedies of=&finding.remedies[..shown] />{more} }.into_any()
}

#[component]
fn Lines<'a>(of: &'a [&'a Finding], route: String) -> AnyView {
    let line = |finding: &&Finding| {
        view! {
            <li data-key=finding.id.to_string()>
                <SeverityBadge severity=finding.severity />
                <a href=href(finding.path())>{finding_title(&frame().view, finding)}</a>
            </li>
        }
    };
    view! {
        <ul class="lines">
            {of.iter().take(MAX_LINES).map(line).collect_view()}
            <More hidden=of.len().saturating_sub(MAX_LINES) route />
        </ul>
    }
    .into_any()
}

#[component]
fn More(hidden: usize, route: String) -> AnyView {
    if hidden == 0 {
        return ().into_any();
    }
    view! { <li><a href=href(route)>{format!("{hidden} more")}</a></li> }.into_any()
}

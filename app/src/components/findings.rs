use domain::causes::{self, Cause};
use domain::finding::{Code, Evidence, Finding, Severity};
use domain::{Health, Ref, count};
use leptos::prelude::*;

use super::text::{ago, capitalised, links, quote, sentence};
use super::{actions, badge, each, mute};
use crate::frame::{frame, href};

const MOST_LINES: usize = 6;
const MOST_CARDS: usize = 20;

pub fn path(finding: &Finding) -> String {
    Finding::path_of(&finding.id)
}

/// The findings that touch an object. Its own come whole, and the others as a line each.
pub fn about(object: &Ref, touching: &[&Finding]) -> AnyView {
    let (own, others): (Vec<&Finding>, Vec<_>) = touching.iter().partition(|finding| finding.subject == *object);
    let others =
        (!others.is_empty()).then(|| view! { <div class="card related" data-key="others">{lines(&others)}</div> });
    view! { <div class="grid gap-3">{each(own, |finding| card(finding, None, Some(MOST_LINES)))} {others}</div> }
        .into_any()
}

pub fn by_cause(causes: &[Cause]) -> AnyView {
    let more = (causes.len() > MOST_CARDS).then(|| view! { <a href=href("/findings")>"Show all findings"</a> });
    view! { <div class="grid gap-3">{each(causes.iter().take(MOST_CARDS), folded)}{more}</div> }.into_any()
}

/// A finding with its evidence and remedies in view.
pub fn card(finding: &Finding, cause: Option<&Cause>, most_evidence: Option<usize>) -> AnyView {
    let view = frame().view.clone();
    let root = causes::root_of(&view.findings, finding);
    let because = (root.id != finding.id).then(|| {
        view! { <p class="because"><a href=href(path(root))>"Root cause"</a>": "{sentence(&root.summary)}</p> }
    });
    let body = view! { {because} {cause.and_then(impact)} {explanation(finding, most_evidence)} };
    article(finding, finding.severity, sentence(&finding.summary), body.into_any())
}

/// The overview's card: what is wrong and what that blocks, with the rest a click away.
fn folded(cause: &Cause) -> AnyView {
    let root = cause.root;
    let others = count(cause.alike.len(), &format!("other {}", root.subject.kind));
    let likewise =
        (!cause.alike.is_empty()).then(|| view! { <p class="impact">{format!("Likewise for {others}")}</p> });
    let alike = (!cause.alike.is_empty()).then(|| lines(&cause.alike));
    let body = view! {
        {root.error().map(quote)}
        {impact(cause)}
        {likewise}
        <details><summary>"Evidence and what to do"</summary>{alike}{explanation(root, Some(MOST_LINES))}</details>
    };
    article(root, cause.severity(), sentence(&root.summary), body.into_any())
}

fn article(finding: &Finding, severity: Severity, headline: AnyView, body: AnyView) -> AnyView {
    let tone = if finding.muted.is_some() { Health::Stopped } else { severity.tone() };
    view! {
        <article class="card finding" data-key=finding.id.clone() data-tone=tone.to_string() aria-label=format!("{} on {}", finding.code, finding.subject)>
            <p class="meta">
                {badge::severity(severity)}
                {finding.muted.is_some().then(|| badge::labelled(Health::Stopped, "muted"))}
                <a class="code" href=href(format!("/help/findings#{}", finding.code)) title="What this means">{finding.code.to_string()}</a>
                <span class="muted">"began "{ago(finding.since)}</span>
                <a class="ml-auto" href=href(path(finding)) aria-label=format!("Details of {} on {}", finding.code, finding.subject)>"Details"</a>
            </p>
            <p class="headline">{headline}</p>
            {finding.muted.as_ref().map(mute::note)}
            {body}
        </article>
    }
    .into_any()
}

fn impact(cause: &Cause) -> Option<AnyView> {
    let blocked: Vec<_> =
        cause.effects.iter().copied().filter(|it| it.code == Code::PlacementBlocked).map(|it| &it.subject).collect();
    let jobs = (!blocked.is_empty()).then(|| view! { ": "{links(blocked)} });
    cause
        .impact()
        .map(|impact| view! { <p class="impact" data-key="impact">{capitalised(impact)}{jobs}</p> }.into_any())
}

fn explanation(finding: &Finding, most_evidence: Option<usize>) -> AnyView {
    let shown = most_evidence.unwrap_or(usize::MAX).min(finding.evidence.len());
    let hidden = finding.evidence.len() - shown;
    let more = (hidden > 0).then(|| view! { <li><a href=href(path(finding))>{format!("{hidden} more")}</a></li> });
    view! {
        <div class="explanation" data-key="explanation">
            <div><p class="label">"Evidence"</p><ul class="bullets">{each(&finding.evidence[..shown], evidence)}{more}</ul></div>
            <div><p class="label">"What to do, safest first"</p>{actions::remedies(&finding.remedies)}</div>
        </div>
    }
    .into_any()
}

fn evidence(evidence: &Evidence) -> AnyView {
    let at = evidence.at.map(|at| view! { " "<span class="muted">{ago(at)}</span> });
    view! { <li>{sentence(&evidence.text)}{at}{evidence.quote.as_deref().map(quote)}</li> }.into_any()
}

pub fn lines(findings: &[&Finding]) -> AnyView {
    let line = |finding: &&Finding| {
        let more = view! { <a class="more" href=href(path(finding)) aria-label=format!("What to do about {} on {}", finding.code, finding.subject)>"What to do"</a> };
        view! { <li data-key=finding.id.clone()>{badge::severity(finding.severity)}<span>{sentence(&finding.summary)}" "{more}</span></li> }.into_any()
    };
    let hidden = findings.len().saturating_sub(MOST_LINES);
    let more = (hidden > 0).then(|| view! { <li><a href=href("/findings")>{format!("{hidden} more")}</a></li> });
    view! { <ul class="lines">{each(findings.iter().take(MOST_LINES), line)}{more}</ul> }.into_any()
}

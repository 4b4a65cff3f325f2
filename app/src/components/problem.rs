//! A problem as a card: its title, its chain, the one line of evidence that matters, and the best next step.

use domain::diagnosis::Finding;
use domain::diagnosis::causes::{self, Cause};
use domain::view::{ChainLink, Part};
use domain::{Code, HasPage, Tone, span};
use leptos::prelude::*;

use super::badge::{Badge, SeverityBadge};
use super::button::{Button, Hindrance, label};
use super::content::Content;
use super::mute::{MuteNote, why_no_mute};
use super::space::Bar;
use super::text::{Command, Link, Links, Prose, capitalised};
use crate::frame::{frame, href};

/// Its children stand below, for a page that tells more.
#[component]
pub fn ProblemCard<'a>(
    cause: &'a Cause<'a>,
    /// The page is the finding's own, and has its title and all its steps.
    #[prop(optional)]
    is_whole: bool,
    /// The page draws the chain itself.
    #[prop(optional)]
    is_plain: bool,
    #[prop(optional)] children: Option<Content>,
) -> AnyView {
    let (frame, finding, severity) = (frame(), cause.root, cause.severity());
    let tone = if finding.muted.is_some() {
        Tone::Neutral
    } else {
        severity.into()
    };
    let name = format!("{} on {}", finding.code, finding.subject);
    let title = (!is_whole).then(|| view! { <h3>{frame.view.title_of_cause(cause)}</h3> });
    let link = match is_whole {
        true => view! { <a class="code ml-auto" href=href(format!("/help/findings#{}", finding.code)) title="What this means">{finding.code.to_string()}</a> }.into_any(),
        false => view! { <a class="ml-auto" href=href(finding.path()) aria-label=format!("Details of {name}")>"Details"</a> }.into_any(),
    };
    let error = finding.error().filter(|_| !is_whole);
    let unread_log = finding
        .evidence
        .iter()
        .find(|it| !is_whole && it.from_log && it.quote.is_none());
    let (summary, has_step) = (&cause.summary(), !is_whole && tone != Tone::Neutral);
    let line = match error {
        Some(error) if finding.code != Code::JobDown => {
            view! { <blockquote class="cause">{error.to_owned()}</blockquote> }.into_any()
        }
        _ => view! { <p><Prose of=summary /></p> }.into_any(),
    };
    view! {
        <article class="card finding" data-key=finding.id.to_string() data-tone=tone.to_string() aria-label=name.clone()>
            <div class="meta">
                <SeverityBadge severity />
                {finding.muted.is_some().then(|| view! { <Badge tone word="muted" /> })}
                {title}
                <span class="muted more">{format!("for {}", span(frame.now.duration_since(finding.since)))}</span>
                {link}
            </div>
            {(!is_plain).then(|| view! { <Picture cause /> })}
            <div class="gist">
                <div class="grid gap-1">
                    {line}
                    {unread_log.map(|it| view! { <p class="muted" data-key="unread-log"><Prose of=&it.text /></p> })}
                    <Impact cause />
                    <Because finding />
                    {has_step.then(|| view! { <StepInWords finding /> })}
                    {finding.muted.as_ref().map(|mute| view! { <MuteNote mute /> })}
                </div>
                {has_step.then(|| view! { <NextStep finding /> })}
            </div>
            {children.map(|it| it.0)}
        </article>
    }
    .into_any()
}

#[component]
fn Picture<'a>(cause: &'a Cause<'a>) -> AnyView {
    let (view, volume) = (&frame().view, &cause.root.subject);
    let usage = view
        .volumes
        .get(volume)
        .and_then(|it| it.usage.as_deref())
        .filter(|_| cause.root.code == Code::VolumeFilling);
    if let Some(usage) = usage {
        return view! { <Bar volume usage /><p class="muted" data-key="outlook">{usage.outlook(frame().now)}</p> }
            .into_any();
    }
    let link = |ChainLink {
                    object,
                    others,
                    state,
                    part,
                }: ChainLink| {
        let word = (part != Part::Sound)
            .then(|| view! { <span class="sr-only">{format!(", {part}")}</span> });
        view! {
            <li data-key=object.kind.to_string() data-part=part.to_string()>
                <span><Link to=&object />{(others > 0).then(|| format!(" + {others}"))}</span>
                <span class="state">{format!("{} · ", object.kind)}<span class="verified"><span>{state}</span></span>{word}</span>
            </li>
        }
    };
    let links = if cause.severity().ceiling() == domain::Health::Healthy {
        Vec::new()
    } else {
        view.chain(cause)
    };
    (links.len() > 1).then(|| view! { <ol class="links" aria-label="What it runs through">{links.into_iter().map(link).collect_view()}</ol> }).into_any()
}

#[component]
fn Impact<'a>(cause: &'a Cause<'a>) -> AnyView {
    let blocked: Vec<_> = cause
        .effects
        .iter()
        .filter(|it| it.code == Code::PlacementBlocked)
        .map(|it| &it.subject)
        .collect();
    let jobs = (!blocked.is_empty()).then(|| view! { ": "<Links to=blocked /> });
    cause
        .impact()
        .map(|impact| view! { <p class="impact" data-key="impact">{capitalised(impact)}{jobs}</p> })
        .into_any()
}

#[component]
fn Because<'a>(finding: &'a Finding) -> AnyView {
    let view = &frame().view;
    let root = causes::root_of(&view.findings, finding);
    let shown = (root.id != finding.id)
        .then(|| view! { <p class="muted">"Root cause: "<a href=href(root.path())>{view.title(root)}</a></p> });
    let hidden = view.right_to_see_cause(finding).map(|right| {
        view! { <p class="muted">{format!("Its root cause is hidden from you. To see it, your token needs {right}.")}</p> }
    });
    view! { {shown}{hidden} }.into_any()
}

/// What comes next, where no button does it.
#[component]
fn StepInWords<'a>(finding: &'a Finding) -> AnyView {
    let offer = frame().view.next_step(finding);
    let remedy = finding.remedies.first();
    let (lead, text, command) = match offer
        .map(|(action, target)| (label(action, &target), Hindrance::to(action, &target)))
    {
        Some((_, None)) => return ().into_any(),
        Some((label, Some(Hindrance::Blocked(it)))) => {
            (format!("{label} is blocked. "), Some(it.text), None)
        }
        _ => (
            "Next: ".into(),
            remedy.map(|it| it.text.clone()),
            remedy.and_then(|it| it.command.as_deref()),
        ),
    };
    view! {
        {text.as_ref().map(|of| view! { <p data-key="step"><strong>{lead}</strong><Prose of /></p> })}
        {command.map(|text| view! { <Command text /> })}
    }
    .into_any()
}

#[component]
fn NextStep<'a>(finding: &'a Finding) -> AnyView {
    let offer = frame().view.next_step(finding);
    let step = match offer
        .as_ref()
        .map(|(action, target)| (*action, target, Hindrance::to(*action, target)))
    {
        Some((action, target, None)) => {
            view! { <Button action target label=label(action, target) hindrance=None leads=true /> }
                .into_any()
        }
        _ => {
            view! { <a class="button action" href=href(finding.path())>"What to do"</a> }.into_any()
        }
    };
    let mute = why_no_mute(finding)
        .is_none()
        .then(|| view! { <a class="button quiet" href=href(format!("{}#mute", finding.path()))>"Mute"</a> });
    view! { <div class="flex flex-wrap justify-end gap-2">{mute}{step}</div> }.into_any()
}

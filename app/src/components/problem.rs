//! A problem as a card: its title, its chain, the one line of evidence that matters, and the best next step.

use domain::diagnosis::causes::{self, Cause};
use domain::diagnosis::{Finding, quoted_error};
use domain::view::storage::usage_of;
use domain::view::{
    ChainLink, Part, cause_title, finding_title, next_step, problem_chain, usage_forecast,
};
use domain::{Code, HasPage, Health, Tone, span};
use leptos::prelude::*;

use super::badge::{Badge, SeverityBadge};
use super::button::{Button, DisabledReason, label};
use super::content::Content;
use super::mute::{MuteNote, why_mute_is_disabled};
use super::space::UsageBar;
use super::text::{Command, Link, Links, Prose, capitalised};
use crate::frame::{frame, href};

/// Its children go at the bottom of the card, for a page that shows more detail.
#[component]
pub fn ProblemCard<'a>(
    cause: &'a Cause<'a>,
    /// The card is on the finding's own page, which already has its title and all its remedies.
    #[prop(optional)]
    is_own_page: bool,
    /// Leaves out the picture of the chain, for a page that draws the chain itself.
    #[prop(optional)]
    hides_chain: bool,
    #[prop(optional)] children: Option<Content>,
) -> AnyView {
    let (frame, finding, severity) = (frame(), cause.root, cause.severity());
    let tone = if finding.muted.is_some() {
        Tone::Neutral
    } else {
        severity.into()
    };
    let name = format!("{} on {}", finding.code, finding.subject);
    let title = (!is_own_page).then(|| view! { <h3>{cause_title(&frame.view, cause)}</h3> });
    let link = if is_own_page {
        view! { <a class="code ml-auto" href=href(format!("/help/findings#{}", finding.code)) title="What this means">{finding.code.to_string()}</a> }.into_any()
    } else {
        view! { <a class="ml-auto" href=href(finding.path()) aria-label=format!("Details of {name}")>"Details"</a> }.into_any()
    };
    // Evidence from a log that quotes nothing says why the log could not be shown.
    let unread_log = if is_own_page {
        None
    } else {
        finding
            .evidence
            .iter()
            .find(|it| it.from_log && it.quote.is_none())
    };
    let has_step = !is_own_page && tone != Tone::Neutral;
    let summary = cause.summary();
    let line = match quoted_error(finding) {
        Some(error) if !is_own_page && finding.code != Code::JobDown => {
            view! { <blockquote class="cause">{error.to_owned()}</blockquote> }.into_any()
        }
        _ => view! { <p><Prose of=&summary /></p> }.into_any(),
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
            {(!hides_chain).then(|| view! { <Picture cause /> })}
            <div class="gist">
                <div class="grid gap-1">
                    {line}
                    {unread_log.map(|it| view! { <p class="muted" data-key="unread-log"><Prose of=&it.text /></p> })}
                    <Impact cause />
                    <RootCause finding />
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

/// A usage bar for a volume that is filling up, and the chain from plugin to job for other problems.
#[component]
fn Picture<'a>(cause: &'a Cause<'a>) -> AnyView {
    let view = &frame().view;
    let volume = &cause.root.subject;
    if cause.root.code == Code::VolumeFilling
        && let Some(usage) = usage_of(view, volume)
    {
        return view! { <UsageBar volume usage /><p class="muted" data-key="outlook">{usage_forecast(usage, frame().now)}</p> }
            .into_any();
    }
    // A finding that only informs has broken nothing.
    if cause.severity().ceiling() == Health::Healthy {
        return ().into_any();
    }
    let links = problem_chain(view, cause);
    if links.len() < 2 {
        return ().into_any();
    }
    view! { <ol class="links" aria-label="What it runs through">{links.into_iter().map(chain_link).collect_view()}</ol> }.into_any()
}

fn chain_link(link: ChainLink) -> AnyView {
    let ChainLink {
        object,
        others,
        state,
        part,
    } = link;
    let word =
        (part != Part::Sound).then(|| view! { <span class="sr-only">{format!(", {part}")}</span> });
    view! {
        <li data-key=object.kind.to_string() data-part=part.to_string()>
            <span><Link to=&object />{(others > 0).then(|| format!(" and {others} more"))}</span>
            <span class="state">{format!("{} · ", object.kind.noun())}<span class="verified"><span>{state}</span></span>{word}</span>
        </li>
    }
    .into_any()
}

#[component]
fn Impact<'a>(cause: &'a Cause<'a>) -> AnyView {
    let blocked: Vec<_> = cause
        .effects
        .iter()
        .filter(|it| {
            matches!(
                it.code,
                Code::PlacementBlocked | Code::HostVolumeUnavailable
            )
        })
        .map(|it| &it.subject)
        .collect();
    let jobs = (!blocked.is_empty()).then(|| view! { ": "<Links to=blocked /> });
    cause
        .impact()
        .map(|impact| view! { <p class="impact" data-key="impact">{capitalised(impact)}{jobs}</p> })
        .into_any()
}

#[component]
fn RootCause<'a>(finding: &'a Finding) -> AnyView {
    let view = &frame().view;
    let root = causes::root_of(&view.findings, finding);
    let shown = (root.id != finding.id)
        .then(|| view! { <p class="muted">"Root cause: "<a href=href(root.path())>{finding_title(view, root)}</a></p> });
    let hidden = view.right_to_see_cause(finding).map(|right| {
        view! { <p class="muted">{format!("Its root cause is hidden from you. To see it, your token needs {right}.")}</p> }
    });
    view! { {shown}{hidden} }.into_any()
}

/// The next step as a sentence. It is left out when an enabled button does that step.
#[component]
fn StepInWords<'a>(finding: &'a Finding) -> AnyView {
    let remedy = finding.remedies.first();
    let mut lead = "Next: ".to_owned();
    let mut text = remedy.map(|it| it.text.clone());
    // A command that submits a file is wrong without the lines for that file, which a card has no room for.
    let mut command = remedy
        .filter(|it| it.snippet.is_none())
        .and_then(|it| it.command.as_deref());
    if let Some((action, target)) = next_step(&frame().view, finding) {
        match DisabledReason::of(action, &target) {
            None => return ().into_any(),
            Some(DisabledReason::Off(_)) => {}
            Some(DisabledReason::Blocked(blocked)) => {
                lead = format!("{} is blocked. ", label(action, &target));
                text = Some(blocked.text);
                command = None;
            }
        }
    }
    view! {
        {text.as_ref().map(|of| view! { <p data-key="step"><strong>{lead}</strong><Prose of /></p> })}
        {command.map(|text| view! { <Command text /> })}
    }
    .into_any()
}

#[component]
fn NextStep<'a>(finding: &'a Finding) -> AnyView {
    let step = match next_step(&frame().view, finding) {
        Some((action, target)) if DisabledReason::of(action, &target).is_none() => {
            view! { <Button action target=&target label=label(action, &target) disabled_reason=None is_primary=true /> }
                .into_any()
        }
        _ => {
            view! { <a class="button action" href=href(finding.path())>"What to do"</a> }.into_any()
        }
    };
    let mute = why_mute_is_disabled(finding)
        .is_none()
        .then(|| view! { <a class="button quiet" href=href(format!("{}#mute", finding.path()))>"Mute"</a> });
    view! { <div class="flex flex-wrap justify-end gap-2">{mute}{step}</div> }.into_any()
}

//! The form that mutes or unmutes a finding, and the note on one that is muted.

use std::slice::from_ref;

use domain::diagnosis::Finding;
use domain::{HasPage, WriteRight, exact};
use leptos::prelude::*;

use super::button::lacking_right;
use super::layout::Panel;
use super::text::Muted;
use crate::frame::{frame, href};

const DURATIONS: [(&str, &str); 5] = [
    ("1h", "1 hour"),
    ("8h", "8 hours"),
    ("1d", "1 day"),
    ("7d", "7 days"),
    ("30d", "30 days"),
];

#[component]
pub fn MuteNote<'a>(mute: &'a domain::Muted) -> AnyView {
    let what = if mute.maintenance.is_some() {
        "Muted for maintenance"
    } else {
        "Muted"
    };
    let text = format!(
        "{what} until {} by {}: {}",
        exact(mute.until),
        mute.by,
        mute.reason
    );
    view! { <p class="muted" data-key="muted">{text}</p> }.into_any()
}

/// Why the viewer may not mute or unmute the finding, or `None` if they may.
pub fn why_mute_is_disabled(finding: &Finding) -> Option<String> {
    let frame = frame();
    if let Some(why) = &frame.mutes_off {
        return Some(why.clone());
    }
    lacking_right(&WriteRight::to_mute(&finding.subject))
        .or_else(|| frame.view.why_cannot_mute(finding))
}

#[component]
pub fn MutePanel<'a>(finding: &'a Finding) -> AnyView {
    let finding_field =
        view! { <input type="hidden" name="finding" value=finding.id.to_string() /> };
    let durations = DURATIONS.map(|(value, name)| view! { <option value=value>{name}</option> });
    let control = match (why_mute_is_disabled(finding), &finding.muted) {
        (Some(why), muted) => {
            let verb = if muted.is_some() { "Unmute" } else { "Mute" };
            view! { <p id="mute"><button type="button" class="button" aria-disabled="true">{verb}</button>" "<Muted>{why}</Muted></p> }.into_any()
        }
        (_, Some(mute)) if mute.maintenance.is_some() => view! {
            <p class="muted">"Maintenance covers it. That can be ended on the "<a href=href("/alerts")>"Alerts"</a>" page."</p>
        }
        .into_any(),
        (_, Some(mute)) if mute.finding != finding.id => view! { <Muted>"It is muted with its cause."</Muted> }.into_any(),
        (_, Some(_)) => view! {
            <form id="unmute" method="post" action=href("/mutes/lift")>{finding_field}<button class="button action">"Unmute"</button></form>
        }
        .into_any(),
        (_, None) => view! {
            <form id="mute" class="flex flex-wrap items-end gap-2.5" method="post" action=href("/mutes")>
                {finding_field}
                <label class="field"><span>"Reason"</span><input name="reason" data-draft=finding.path() required maxlength="200" autocomplete="off" /></label>
                <label class="field"><span>"Your name (optional)"</span><input name="name" maxlength="60" autocomplete="name" /></label>
                <label class="grid gap-1"><span>"For"</span><select name="duration">{durations}</select></label>
                <button class="button action">"Mute"</button>
                <p class="muted w-full">{format!("The reason and the name are for {}.", frame().readers_of(from_ref(&finding.subject)))}</p>
            </form>
        }
        .into_any(),
    };
    view! {
        <Panel>
            <p>
                "A muted finding stays visible. It and its effects send no alerts, and do not count in the verdict. \
                 The mute ends when it clears or gets worse."
            </p>
            {control}
        </Panel>
    }
    .into_any()
}

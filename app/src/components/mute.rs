use domain::Muted;
use domain::finding::Finding;
use leptos::prelude::*;

use super::each;
use super::text::{exact, muted};
use crate::frame::{frame, href};

const DURATIONS: [(&str, &str); 5] =
    [("1h", "1 hour"), ("8h", "8 hours"), ("1d", "1 day"), ("7d", "7 days"), ("30d", "30 days")];

pub fn note(mute: &Muted) -> AnyView {
    let text = format!("Muted until {} by {}: {}", exact(mute.until), mute.by, mute.reason);
    view! { <p class="because" data-key="muted">{text}</p> }.into_any()
}

pub fn panel(finding: &Finding) -> AnyView {
    let which = view! { <input type="hidden" name="finding" value=finding.id.clone() /> };
    let durations = each(DURATIONS, |(value, name)| view! { <option value=value>{name}</option> }.into_any());
    let control = match (&frame().mutes_off, &finding.muted) {
        (Some(why), _) => muted(why),
        (_, Some(mute)) if mute.finding != finding.id => muted("It is muted with its cause."),
        (_, Some(_)) => view! { <form id="unmute" method="post" action=href("/mutes/lift")>{which}<button class="button action">"Unmute"</button></form> }.into_any(),
        (_, None) => view! {
            <form id="mute" class="confirm" method="post" action=href("/mutes")>
                {which}
                <label class="field"><span>"Reason"</span><input name="reason" required maxlength="200" autocomplete="off" /></label>
                <label class="grid gap-1"><span>"For"</span><select name="duration">{durations}</select></label>
                <button class="button action">"Mute"</button>
            </form>
        }
        .into_any(),
    };
    view! {
        <div class="card related grid gap-3">
            <p>"A muted finding stays visible, and leaves the verdict and the alerts with all that follows from it. It comes back if it gets worse."</p>
            {control}
        </div>
    }
    .into_any()
}

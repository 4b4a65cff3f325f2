//! Planned work: its notices on the overview, and the form that sets a mute in advance.

use domain::{Kind, Maintenance, Tone, count, exact};
use jiff::Timestamp;
use leptos::prelude::*;

use super::layout::{Card, Notice};
use super::text::Link;
use crate::frame::{frame, href};

/// A page about the present has room for only the first few.
pub const MAX_MAINTENANCE: usize = 3;

const KINDS: [Kind; 4] = [Kind::Node, Kind::Plugin, Kind::Volume, Kind::HostVolume];

/// Reads "until END" once the work has started, and "from START until END" before.
pub fn period_of_work(start: Timestamp, until: Timestamp) -> String {
    if start <= frame().now {
        format!("until {}", exact(until))
    } else {
        format!("from {} until {}", exact(start), exact(until))
    }
}

#[component]
pub fn MaintenanceNotice() -> AnyView {
    let frame = frame();
    let all = frame.view.maintenance();
    if all.is_empty() {
        return ().into_any();
    }
    let lines = all.iter().take(MAX_MAINTENANCE).map(line).collect_view();
    let link = match all.len().saturating_sub(MAX_MAINTENANCE) {
        0 => "See the mutes".into(),
        more => format!("See {more} more"),
    };
    view! {
        <Notice id="maintenance" tone=Tone::Neutral>
            <div class="grid gap-1.5">
                {lines}
                <p class="muted">"A danger to data still alerts. "<a href=href("/alerts")>{link}</a></p>
            </div>
        </Notice>
    }
    .into_any()
}

fn line(work: &Maintenance) -> AnyView {
    let lead = if work.start <= frame().now {
        "Maintenance"
    } else {
        "Planned maintenance"
    };
    let mut rest = format!(" {}", period_of_work(work.start, work.until));
    if work.foretold.is_some() {
        rest += ", or until it is enabled";
    }
    let muted = frame().view.muted_by(work).count();
    if muted > 0 {
        rest += &format!(", with {}", count(muted, "muted finding"));
    }
    rest += &format!(": {}", work.reason);
    let kind = format!(" on {} ", work.subject.kind.noun());
    view! { <p data-key=work.id.clone()><strong>{lead}</strong>{kind}<Link to=&work.subject />{rest}</p> }.into_any()
}

#[component]
pub fn PlanMaintenance() -> AnyView {
    let kinds = KINDS.map(|kind| view! { <option value=kind.to_string()>{kind.noun()}</option> });
    let form = match frame().mutes_off.clone() {
        Some(why) => view! { <p class="muted">{why}</p> }.into_any(),
        None => view! {
            <form id="plan-maintenance" class="grid gap-3" method="post" action=href("/mutes")>
                <div class="flex flex-wrap items-end gap-2.5">
                    <label class="grid gap-1"><span>"On a"</span><select name="kind">{kinds}</select></label>
                    <label class="field"><span>"ID, or a node's name"</span><input name="id" required autocomplete="off" /></label>
                    <label class="field"><span>"Namespace of a volume"</span><input name="namespace" placeholder="default" autocomplete="off" /></label>
                </div>
                <div class="flex flex-wrap items-end gap-2.5">
                    <label class="field"><span>"Start in UTC (blank for now)"</span><input name="start" type="datetime-local" /></label>
                    <label class="field"><span>"End in UTC"</span><input name="end" type="datetime-local" required /></label>
                </div>
                <div class="flex flex-wrap items-end gap-2.5">
                    <label class="field"><span>"Reason"</span><input name="reason" required maxlength="200" autocomplete="off" /></label>
                    <label class="field"><span>"Your name (optional)"</span><input name="name" maxlength="60" autocomplete="name" /></label>
                    <button class="button action">"Plan maintenance"</button>
                </div>
            </form>
        }
        .into_any(),
    };
    view! {
        <Card title="Plan maintenance">
            <p class="muted">
                "Outages of the object, and what follows from them, send no alerts in that time. A danger to data still \
                 alerts. The status page shows the times and nothing else."
            </p>
            {form}
        </Card>
    }
    .into_any()
}

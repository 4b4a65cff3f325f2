//! The alerts page: whether the webhook works, and which findings are muted.

use domain::view::{ListedMute, finding_path};
use domain::{Tone, exact};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::layout::{Card, Heading};
use crate::components::maintenance::{PlanMaintenance, period_of_work};
use crate::components::paging::paged;
use crate::components::text::{Code, Link};
use crate::frame::{frame, href};
use crate::page::Page;

const MAX_MUTES: usize = 30;

pub fn page(mutes: &[ListedMute]) -> Page {
    let rows = paged(
        "Mutes",
        mutes,
        MAX_MUTES,
        |shown, _| view! { <ul class="rows">{shown.iter().map(|mute| view! { <MuteRow mute /> }).collect_view()}</ul> },
    );
    let body = view! {
        <Heading title="Alerts" about="A message goes to the webhook when an incident opens, changes and clears." />
        <Webhook />
        <Card title="Mutes">{rows}{mutes.is_empty().then(|| view! { <p class="muted">"Nothing is muted. A finding is muted on its own page."</p> })}</Card>
        <PlanMaintenance />
    };
    Page::new("Alerts", "/alerts", body)
}

#[component]
fn Webhook() -> AnyView {
    let frame = frame();
    if !frame.has_webhook {
        return view! { <Card title="Webhook"><p>"There is none, so nobody is told. Start csiwatch with "<Code text="--webhook URL" />"."</p></Card> }.into_any();
    }
    let was_tested = frame.query.iter().any(|(name, _)| name == "tested");
    let (tone, word) = if frame.webhook_trouble.is_some() {
        (Tone::Bad, "failing")
    } else if was_tested {
        (Tone::Neutral, "test delivered")
    } else {
        (Tone::Neutral, "no failure")
    };
    let test = match frame.mutes_off.clone() {
        Some(why) => view! { <p class="muted">{why}</p> }.into_any(),
        None => view! {
            <form class="flex flex-wrap items-center gap-2.5" method="post" action=href("/alerts/test")>
                <button class="button action">"Send a test message"</button>
                <span class="muted" role="status">{if was_tested { "The receiver took it." } else { "It opens an alert, and clears it at once." }}</span>
            </form>
        }
        .into_any(),
    };
    view! { <Card title="Webhook" aside=view! { <Badge tone word /> }.into_any()>{test}</Card> }
        .into_any()
}

#[component]
fn MuteRow<'a>(mute: &'a ListedMute) -> AnyView {
    let what = mute
        .code
        .map_or("Maintenance".into(), |code| code.to_string());
    let code = match mute.code {
        None => view! { <strong>{what.clone()}</strong> }.into_any(),
        Some(_) if mute.is_present => {
            view! { <a class="code" href=href(finding_path(&mute.finding))>{what.clone()}</a> }
                .into_any()
        }
        Some(_) => view! { <span class="code">{what.clone()}</span> }.into_any(),
    };
    let has_gone = mute.code.is_some() && !mute.is_present;
    let period = match mute.start {
        Some(start) => format!("Muted {}", period_of_work(start, mute.until)),
        None => format!("Until {}", exact(mute.until)),
    };
    let unmute = frame().mutes_off.is_none().then(|| {
        view! {
            <form method="post" action=href("/mutes/lift")>
                <input type="hidden" name="finding" value=mute.finding.clone() />
                <input type="hidden" name="from_list" value="true" />
                <button class="button action" aria-label=format!("Unmute {what} on {}", mute.subject)>"Unmute"</button>
            </form>
        }
    });
    view! {
        <li data-key=mute.finding.clone()>
            <div>
                <p>{code}" on "<Link to=&mute.subject />{has_gone.then_some(", which has gone for now")}</p>
                <p class="muted">{format!("{period}, by {}: {}", mute.by, mute.reason)}</p>
            </div>
            {unmute}
        </li>
    }
    .into_any()
}

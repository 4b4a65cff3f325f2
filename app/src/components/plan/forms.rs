//! The forms of the plan dialog: confirming, cancelling and dismissing.

use domain::Action;
use domain::plans::{NO_SECRETS, Note, Plan, Run};
use leptos::prelude::*;

use crate::components::paging::paged;
use crate::frame::{frame, href};
use crate::islands::Confirm;

const MOST_HOSTS: usize = 20;

/// What was in a form that was turned down. It goes back to whoever sent it, and nowhere else.
#[derive(Default)]
pub struct Typed {
    pub confirm: String,
    pub acknowledge: Vec<String>,
    pub secrets: String,
    pub mount_flags: String,
    pub name: String,
    pub reason: String,
}

#[component]
pub fn Confirmation<'a>(run: &'a Run, typed: &'a Typed, error: Option<&'a str>) -> AnyView {
    let plan = &run.plan;

    let verb = match plan.action {
        Action::ConfirmStopped => "Confirm stopped".into(),
        // The field for the size may have been changed without making a new plan.
        Action::GrowVolume => format!(
            "Grow to {}",
            domain::bytes(plan.size_bytes.unwrap_or_default())
        ),
        Action::RestoreSnapshot => "Restore snapshot".into(),
        Action::DeleteSnapshot => "Delete snapshot".into(),
        action => format!("{} {}", action.verb(), plan.target.kind),
    };
    view! {
        <form id="confirm" class="grid gap-3" method="post" action=href(format!("/plans/{}/apply", run.id)) data-keep>
            {error.map(|error| view! { <p class="notice" id="error" data-tone="down" role="alert">{error.to_owned()}</p> })}
            {plan.action.takes_secrets().then(|| view! { <SecretFields plan typed /> })}
            {plan.acknowledgements.iter().map(|note| view! { <Acknowledgement note typed /> }).collect_view()}
            <Signature run typed />
            <Confirm name=plan.confirm.clone() verb initial=typed.confirm.clone() />
        </form>
    }
    .into_any()
}

#[component]
fn SecretFields<'a>(plan: &'a Plan, typed: &'a Typed) -> AnyView {
    // Nomad sends the volume's own secrets to take a snapshot, so only the removals of `keep` need any.
    if plan.action == Action::SnapshotVolume && !plan.options.contains_key("keep") {
        return ().into_any();
    }
    if matches!(plan.action, Action::DeleteSnapshot | Action::SnapshotVolume) {
        return text_area(
            "secrets",
            "Secrets, if the provider needs them: one name=value a line",
            &typed.secrets,
        );
    }
    view! {
        <p class="muted">"Nomad never returns these, so csiwatch does not have them. They go to Nomad and are not stored."</p>
        {text_area("secrets", "Secrets, one name=value a line", &typed.secrets)}
        {(plan.needs_mount_flags != Some(false)).then(|| text_area("mount_flags", "Mount flags, one a line", &typed.mount_flags))}
    }
    .into_any()
}

fn text_area(name: &'static str, label: &'static str, text: &str) -> AnyView {
    // Leptos does not escape the children of a textarea.
    let text = html_escape::encode_text(text).into_owned();
    view! {
        <label class="field"><span>{label}</span><textarea name=name rows="2" autocomplete="off" spellcheck="false" inner_html=text></textarea></label>
    }
    .into_any()
}

/// A checkbox for one acknowledgement. After its first line, the text may have a line for each
/// host, and those are paged.
#[component]
fn Acknowledgement<'a>(note: &'a Note, typed: &'a Typed) -> AnyView {
    let mut lines = note.text.text().lines();
    let (lead, hosts): (_, Vec<_>) = (lines.next().unwrap_or_default(), lines.collect());
    let label = |hosts: &[&str], _| {
        view! {
            <label class="check">
                <input type="checkbox" name="acknowledge" value=note.code.clone() checked=typed.acknowledge.contains(&note.code) required={note.code != NO_SECRETS} />
                <span class="whitespace-pre-line">{[&[lead], hosts].concat().join("\n")}</span>
            </label>
        }
    };
    if hosts.is_empty() {
        label(&[], 0).into_any()
    } else {
        paged("Hosts", &hosts, MOST_HOSTS, label)
    }
}

#[component]
pub fn Cancel<'a>(run: &'a Run) -> AnyView {
    let (label, note) = match (&run.cancelled_by, run.committed) {
        (Some(by), _) => {
            return view! { <p class="muted">{format!("Cancelled by {by}. It ends in a moment.")}</p> }.into_any();
        }
        (None, true) => (
            "Stop watching",
            "Nomad has the call, so it can no longer be held back.",
        ),
        (None, false) => ("Cancel", "No later step is taken."),
    };
    let typed = &Typed::default();
    view! {
        <form id="cancel" class="grid gap-3" method="post" action=href(format!("/plans/{}/cancel", run.id))>
            <Signature run typed />
            <p class="flex flex-wrap items-center gap-2.5"><button class="button">{label}</button><span class="muted">{note}</span></p>
        </form>
    }
    .into_any()
}

#[component]
pub fn Dismissal<'a>(run: &'a Run) -> AnyView {
    let typed = &Typed::default();
    view! {
        <details id="dismiss">
            <summary>"Leave it as it is"</summary>
            <form class="grid gap-3 mt-2.5" method="post" action=href(format!("/plans/{}/dismiss", run.id))>
                <Signature run typed />
                <p><button class="button">"Dismiss, on the record"</button></p>
            </form>
        </details>
    }
    .into_any()
}

#[component]
fn Signature<'a>(run: &'a Run, typed: &'a Typed) -> AnyView {
    let readers = frame().readers_of(std::slice::from_ref(&run.plan.target));
    view! {
        <div class="flex flex-wrap gap-2.5">
            <label class="field">
                <span>"Your name (optional)"</span>
                <input name="name" value=typed.name.clone() maxlength="60" autocomplete="name" />
            </label>
            <label class="field">
                <span>"Reason (optional)"</span>
                <input name="reason" value=typed.reason.clone() maxlength="200" autocomplete="off" />
            </label>
            <p class="muted w-full">{format!("They go into the audit log, for {readers}.")}</p>
        </div>
    }
    .into_any()
}

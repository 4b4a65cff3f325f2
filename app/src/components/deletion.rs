//! Whether a volume's disk may be deleted.

use domain::plans::Safety;
use domain::{Ref, Tone};
use leptos::prelude::*;

use super::badge::Badge;
use super::layout::Card;
use super::reboot::checklist_item;
use super::text::{Ago, Command, Prose};
use crate::frame::frame;

#[component]
pub fn SafeToDelete<'a>(volume: &'a Ref) -> AnyView {
    let frame = frame();
    let Some(deletion) = frame.view.deletion(volume, &frame.unfinished, frame.now) else {
        return ().into_any();
    };
    let tone = match deletion.answer {
        Safety::Yes => Tone::Good,
        Safety::No => Tone::Neutral,
        Safety::Unknown => Tone::Unsure,
    };
    let notes = deletion
        .notes
        .iter()
        .map(|of| view! { <p class="muted"><Prose of /></p> })
        .collect_view();
    let age = deletion.snapshots_listed_at.map(|at| view! { <p class="muted">"The provider's list of volume snapshots is from "<Ago at />"."</p> });
    let command = deletion.command.as_ref().map(|text| {
        view! { <p class="muted">"csiwatch cannot see other clusters, and deletes no disk itself."</p><Command text /> }
    });
    view! {
        <Card title="Safe to delete?" aside=view! { <span class="verified"><Badge tone word=deletion.answer.to_string() /></span> }.into_any()>
            <div class="current grid gap-2">
                <ul class="checklist">{deletion.checklist.iter().map(checklist_item).collect_view()}</ul>
                {notes}
                {age}
                {command}
            </div>
        </Card>
    }
    .into_any()
}

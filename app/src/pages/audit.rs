//! The audit log, which lists every action that was applied.

use domain::Tone;
use domain::plans::Run;
use domain::view::list::{Page as Results, Query};

use crate::components::list::List;
use crate::frame::{Source, frame};
use crate::page::Page;

pub fn list(found: &Results<Run>, has_any: bool, query: &Query) -> Page {
    let list = List {
        title: "Audit log",
        path: "/audit",
        about: "Every action that was applied: who, what and when. Open one for each call and Nomad's answer.",
        when_empty: match frame().source {
            Source::Recording { .. } => (
                "Not recorded",
                "A snapshot holds no audit log. Ask its sender what was done.",
            ),
            Source::Live { .. } => (
                "No actions yet",
                "Actions are on the pages of volumes, jobs, allocations and nodes.",
            ),
        },
        has_namespaces: true,
        states: Some(&[
            (Tone::Good, "succeeded"),
            (Tone::Bad, "failed or interrupted"),
            (Tone::Unsure, "running"),
            (Tone::Neutral, "cancelled or refused"),
        ]),
    };
    let borrowed = Results {
        items: found.items.iter().collect(),
        total: found.total,
    };
    list.page_of_results(borrowed, has_any, query, ())
}

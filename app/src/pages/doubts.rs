//! The list of writers in doubt, and the notice that points to it.

use domain::Tone;
use domain::view::list::{Listing, Query, QueryError};
use domain::view::{Doubt, unexplained};
use leptos::prelude::*;

use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::text::Prose;
use crate::frame::{frame, href};
use crate::page::Page;

const PATH: &str = "/writers-in-doubt";

pub fn list(doubts: &Listing<Doubt>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Writers in doubt",
        path: PATH,
        about: "The allocations that had a disk, and that nobody saw stop. One confirmation covers all on a node.",
        when_empty: (
            "No writer is in doubt",
            "One appears here when its node is lost, or its job is purged.",
        ),
        has_namespaces: true,
        states: Some(&[
            (Tone::Warning, "disk has a volume"),
            (Tone::Neutral, "disk has none"),
        ]),
    };
    Ok(Page {
        section: "/volumes".into(),
        ..list.page(doubts, query, ())?
    })
}

/// Points to the writers in doubt that no finding reports.
#[component]
pub fn DoubtsNotice() -> AnyView {
    let Some(text) = unexplained::doubts_without_finding(&frame().view) else {
        return ().into_any();
    };
    view! { <Notice id="doubts" tone=Tone::Neutral><Prose of=&text />" "<a href=href(PATH)>"Settle them"</a></Notice> }.into_any()
}

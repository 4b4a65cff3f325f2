//! The list of the providers' disks that no volume names.

use domain::view::list::{Listing, Query, QueryError};
use domain::view::{MAY_BE_OWNED, UnregisteredDisks};
use domain::{Sentence, Tone};
use leptos::prelude::*;

use crate::components::layout::Notice;
use crate::components::list::List;
use crate::components::text::Prose;
use crate::page::Page;

pub fn list(found: &UnregisteredDisks, query: &Query) -> Result<Page, QueryError> {
    let when_empty = if found.gaps.is_empty() {
        (
            "Every listed disk has a volume",
            "A disk appears here when its volume is deregistered, or when it is made outside Nomad.",
        )
    } else {
        (
            "Nothing to show",
            "csiwatch does not know all disks, so there may be some.",
        )
    };
    let list = List {
        title: "Unregistered disks",
        path: "/unregistered-disks",
        about: "The disks that your storage providers list, and that no volume names.",
        when_empty,
        has_namespaces: false,
        states: Some(&[
            (Tone::Warning, "may be in use"),
            (Tone::Neutral, "no sign of use"),
        ]),
    };
    let gaps = (!found.gaps.is_empty()).then(|| {
        let of = &Sentence::joined(found.gaps.iter().cloned());
        view! { <Notice id="unlisted" tone=Tone::Unsure><Prose of /></Notice> }
    });
    let owners = (!found.disks.is_empty()).then(|| view! { <Notice id="owners" tone=Tone::Warning lead="Check before you delete.">{MAY_BE_OWNED}</Notice> });
    let rows: Listing<_> = found.disks.iter().cloned().collect();
    Ok(Page {
        section: "/volumes".into(),
        ..list.page(&rows, query, view! { {owners}{gaps} })?
    })
}

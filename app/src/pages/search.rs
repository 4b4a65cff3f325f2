//! The search without JavaScript. The `Jump` island shows this page's results in a dialog.

use domain::{Hit, Kind};
use leptos::prelude::*;

use super::Page;
use crate::components::{badge, each};
use crate::frame::{frame, href};

pub fn page(term: &str) -> Page {
    let hits = frame().view.search(term);
    let nothing = match term.trim() {
        _ if !hits.is_empty() => None,
        "" => Some("Type a name, or the first characters of an ID as Nomad prints it."),
        _ => Some("Nothing matches. csiwatch knows only what provides or uses CSI."),
    };
    let body = view! {
        <header class="heading"><h1>"Search"</h1></header>
        <form id="filters" class="filters" role="search" action=href("/search")>
            <input type="search" name="q" id="q" value=term.to_owned() aria-label="Name or ID" placeholder="Name or ID" />
            <button class="button">"Search"</button>
        </form>
        <div id="found" class="card">
            {nothing.map(|text| view! { <p class="related muted">{text}</p> })}
            <ul class="hits">{each(&hits, hit)}</ul>
        </div>
    };
    Page::new("Search", "", body)
}

fn hit(hit: &Hit) -> AnyView {
    let object = &hit.object;
    let about =
        [Some(object.kind.to_string()), hit.matched.clone()].into_iter().flatten().collect::<Vec<_>>().join(", ");
    let name = if object.kind == Kind::Allocation { "name uuid" } else { "name" };
    view! {
        <li data-key=hit.path.clone()>
            <a href=href(&hit.path)><span class=name>{object.to_string()}</span>" "<span class="muted">{about}</span>" "{badge::health(hit.health)}</a>
        </li>
    }
    .into_any()
}

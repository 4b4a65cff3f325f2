//! The search page, which needs no JavaScript. The `Jump` island shows its results in a dialog.

use domain::view::{Hit, Hits};
use domain::{Kind, escape};
use leptos::prelude::*;

use crate::components::badge::HealthBadge;
use crate::components::list::NOT_READ_YET;
use crate::frame::{frame, href};
use crate::page::Page;

pub fn page(term: &str, results: &Hits) -> Page {
    let hits = &results.items;
    let more = results.truncated.then(|| {
        format!(
            "These are the best {}. Type more to find another.",
            hits.len()
        )
    });
    let nothing = match term.trim() {
        _ if !hits.is_empty() => None,
        "" => Some("Type a name, or the first characters of an ID as Nomad prints it.".into_any()),
        _ if frame().view.is_blank() => Some(NOT_READ_YET.into_any()),
        term => {
            let audit = view! { <a href=href(format!("/audit?q={}", escape(term)))>"Search the audit log"</a> };
            Some(view! { "Nothing that provides or uses storage now matches. "{audit} }.into_any())
        }
    };
    let body = view! {
        <header class="heading"><h1>"Search"</h1></header>
        <form id="filters" class="filters" role="search" autocomplete="off" action=href("/search")>
            <input type="search" name="q" id="q" value=term.to_owned() aria-label="Name or ID" placeholder="Name or ID" />
            <button class="button">"Search"</button>
        </form>
        <div id="found" class="card">
            {nothing.map(|text| view! { <p class="muted px-4 py-3.5">{text}</p> })}
            <ul class="hits">{hits.iter().map(|hit| view! { <HitRow hit /> }).collect_view()}</ul>
            {more.map(|text| view! { <p class="muted px-4 py-2.5" data-key="more">{text}</p> })}
        </div>
    };
    Page::new("Search", "", body)
}

#[component]
fn HitRow<'a>(hit: &'a Hit) -> AnyView {
    let object = &hit.object;
    let view = &frame().view;
    let mut about = object.kind.noun().to_owned();
    if let Some(alloc) = view.allocations.get(object) {
        about += &format!(" of {} on {}", alloc.job, alloc.node);
    }
    if let Some(node) = &hit.node {
        about += &format!(" on {node}");
    }
    if let Some(matched) = &hit.matched {
        about += &format!(", {matched}");
    }
    let name = if object.kind == Kind::Allocation {
        "name uuid"
    } else {
        "name"
    };
    view! {
        <li data-key=hit.path.clone()>
            <a href=href(&hit.path)><span class=name>{object.to_string()}</span>" "<span class="muted">{about}</span>" "<HealthBadge health=hit.health /></a>
        </li>
    }
    .into_any()
}

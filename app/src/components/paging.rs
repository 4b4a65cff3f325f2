//! Splits the long lists within a page, so that the page stays small at any size of cluster. Each
//! list keeps its page number in the URL, in a parameter that is named after the list.

use std::ops::Range;

use domain::{Kind, Ref, escape};
use leptos::prelude::*;

use crate::frame::{frame, href};

/// Draws one page of `all`. `draw` gets that page's items, and how many items come before them.
pub fn paged<'a, T, V: IntoAny>(
    name: &str,
    all: &'a [T],
    per_page: usize,
    draw: impl FnOnce(&'a [T], usize) -> V,
) -> AnyView {
    paged_at(name, all, per_page, 0, draw)
}

/// Like [`paged`], but by default it shows the page that has the item at `position`.
pub fn paged_at<'a, T, V: IntoAny>(
    name: &str,
    all: &'a [T],
    per_page: usize,
    position: usize,
    draw: impl FnOnce(&'a [T], usize) -> V,
) -> AnyView {
    let (page, shown) = current_page(name, all.len(), per_page, position);
    let content = draw(&all[shown.clone()], shown.start).into_any();
    with_pager(name, content, page, shown, all.len())
}

fn parameter_for(name: &str) -> String {
    name.to_lowercase().replace(' ', "-")
}

/// The number of the page to show, and the positions of its items.
fn current_page(
    name: &str,
    total: usize,
    per_page: usize,
    position: usize,
) -> (usize, Range<usize>) {
    let parameter = parameter_for(name);
    let in_url = frame()
        .query
        .iter()
        .find(|(it, _)| *it == parameter)
        .and_then(|(_, value)| value.parse().ok());
    // A list can shrink while it is being read, so the URL may name a page past its end.
    let last_page = total.div_ceil(per_page).max(1);
    let page = in_url
        .unwrap_or(position / per_page + 1)
        .clamp(1, last_page);
    (page, (page - 1) * per_page..total.min(page * per_page))
}

fn with_pager(
    name: &str,
    content: AnyView,
    page: usize,
    shown: Range<usize>,
    total: usize,
) -> AnyView {
    if total == 0 {
        return ().into_any();
    }
    let frame = frame();
    let parameter = parameter_for(name);
    let id = format!("page-of-{parameter}");
    let route = &|page: usize| {
        let mut query = frame.query.clone();
        query.retain(|(it, _)| *it != parameter);
        query.push((parameter.clone(), page.to_string()));
        format!("{}{}#{id}", frame.path, query_string(query))
    };
    let pager = (shown.len() < total).then(
        || view! { <Pager label=format!("Pages of {name}") page before=shown.start last=shown.end total route /> },
    );
    // A list of one page has this wrapper too, so that a live update keeps its elements as it grows.
    view! { <div id=id.clone()>{content}{pager}</div> }.into_any()
}

/// The query parameter that narrows a list to the rows related to that object.
pub fn filter_for(object: &Ref) -> String {
    match object.scope() {
        Some(namespace) => format!(
            "{}={}",
            object.kind,
            escape(&format!("{namespace}/{}", object.id))
        ),
        None if object.kind == Kind::Allocation => format!("q={}", escape(&object.name)),
        None => format!("{}={}", object.kind, escape(&object.id)),
    }
}

/// A query string with its leading `?`, or nothing if there are no pairs.
pub fn query_string(pairs: impl IntoIterator<Item = (String, String)>) -> String {
    let mut text = String::new();
    for (name, value) in pairs {
        text.push(if text.is_empty() { '?' } else { '&' });
        text += &format!("{}={}", escape(&name), escape(&value));
    }
    text
}

#[component]
pub fn Pager<'a>(
    label: String,
    page: usize,
    before: usize,
    last: usize,
    total: usize,
    route: &'a dyn Fn(usize) -> String,
) -> AnyView {
    let to = |page: usize, word: &'static str| view! { <a class="button" data-key=word href=href(route(page))>{word}</a> };
    let previous = (page > 1).then(|| to(page - 1, "Previous"));
    let next = (last < total).then(|| to(page + 1, "Next"));
    view! {
        <nav class="flex items-center justify-between mt-2.5" aria-label=label>
            <span class="muted">{format!("{}–{last} of {total}", before + 1)}</span>
            <span class="flex gap-2">{previous}{next}</span>
        </nav>
    }
    .into_any()
}

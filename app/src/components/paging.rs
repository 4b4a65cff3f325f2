//! Keeps a page small at any size of cluster. Each long list on it has its page's number in the URL, under its own name.

use domain::{Kind, Ref, escape};
use leptos::prelude::*;

use crate::frame::{frame, href};

/// Draws one page of `all`. `draw` also gets the number of those before it.
pub fn paged<'a, T, V: IntoAny>(
    name: &str,
    all: &'a [T],
    per_page: usize,
    draw: impl FnOnce(&'a [T], usize) -> V,
) -> AnyView {
    paged_at(name, all, per_page, 0, draw)
}

/// Unless the URL says otherwise, it is the page that has the item at `position`.
pub fn paged_at<'a, T, V: IntoAny>(
    name: &str,
    all: &'a [T],
    per_page: usize,
    position: usize,
    draw: impl FnOnce(&'a [T], usize) -> V,
) -> AnyView {
    let parameter = name.to_lowercase().replace(' ', "-");
    let asked = frame()
        .query
        .iter()
        .find(|(it, _)| *it == parameter)
        .and_then(|(_, value)| value.parse().ok());
    // A list can shrink under its reader. It keeps its box, so that a live update keeps its elements.
    let page = asked
        .unwrap_or(position / per_page + 1)
        .clamp(1, all.len().div_ceil(per_page).max(1));
    let shown = (page - 1) * per_page..all.len().min(page * per_page);
    let content = draw(&all[shown.clone()], shown.start).into_any();
    with_pager(
        name,
        &parameter,
        content,
        (page, shown.start, shown.end, all.len()),
    )
}

fn with_pager(
    name: &str,
    parameter: &str,
    content: AnyView,
    (page, before, last, total): (usize, usize, usize, usize),
) -> AnyView {
    let (frame, id) = (frame(), format!("page-of-{parameter}"));
    let route = &|page: usize| {
        let others = frame
            .query
            .iter()
            .filter(|(it, _)| it != parameter)
            .cloned();
        format!(
            "{}{}#{id}",
            frame.path,
            query_string(others.chain([(parameter.into(), page.to_string())]))
        )
    };
    let pager = (last - before < total)
        .then(|| view! { <Pager label=format!("Pages of {name}") page before last total route /> });
    (total > 0)
        .then(|| view! { <div id=id.clone()>{content}{pager}</div> })
        .into_any()
}

/// The parameter that narrows a list to what has to do with that object.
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

/// From `?` on.
pub fn query_string(pairs: impl IntoIterator<Item = (String, String)>) -> String {
    let marks = ['?'].into_iter().chain(std::iter::repeat('&'));
    marks
        .zip(pairs)
        .map(|(mark, (name, value))| format!("{mark}{}={}", escape(&name), escape(&value)))
        .collect()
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
    let (previous, next) = (
        (page > 1).then(|| to(page - 1, "Previous")),
        (last < total).then(|| to(page + 1, "Next")),
    );
    view! {
        <nav class="flex items-center justify-between mt-2.5" aria-label=label>
            <span class="muted">{format!("{}–{last} of {total}", before + 1)}</span>
            <span class="flex gap-2">{previous}{next}</span>
        </nav>
    }
    .into_any()
}

//! Inline text: the names of objects, sentences with links, times, and commands to copy.

use domain::view::storage::WithNode;
use domain::{HasPage, Kind, Ref, Sentence, exact, span};
use jiff::Timestamp;
use leptos::prelude::*;

use super::content::Content;
use super::paging::paged;
use crate::frame::{frame, href};

const MAX_BULLETS: usize = 20;
/// A sentence that lists every writer to vouch for can name thousands of objects. Past this many
/// pieces, the rest is drawn as plain text.
const MAX_PIECES: usize = 60;

#[component]
pub fn Muted(children: Content) -> AnyView {
    view! { <span class="muted">{children.0}</span> }.into_any()
}

#[component]
pub fn Code<'a>(text: &'a str) -> AnyView {
    view! { <code>{text.to_owned()}</code> }.into_any()
}

/// An object's name, which leads to its page if it has one.
#[component]
pub fn Link<'a>(
    to: &'a Ref,
    /// Shown in place of the object's namespace and name.
    #[prop(optional)]
    text: Option<&'a str>,
) -> AnyView {
    let (frame, is_uuid) = (frame(), to.kind == Kind::Allocation);
    let name = text.map_or_else(|| to.to_string(), String::from);
    if frame.has_page_for(to) {
        let class = if is_uuid { "name uuid" } else { "name" };
        let title = is_uuid.then(|| to.id.to_string());
        return view! { <a href=href(to.path()) class=class title=title>{name}</a> }.into_any();
    }
    let title = if frame.view.access().reads(to) {
        format!("Nomad has no {} {}", to.kind.noun(), to.id)
    } else {
        "You may not read it".into()
    };
    view! { <span class=if is_uuid { "name uuid gone" } else { "name gone" } title=title>{name}</span> }.into_any()
}

#[component]
pub fn Links<'a, I: IntoIterator<Item = &'a Ref>>(to: I) -> AnyView {
    let view = &frame().view;
    let list = Sentence::list(to.into_iter().map(|it| WithNode(view, it)));
    if list.text().is_empty() {
        return view! { <Muted>"none"</Muted> }.into_any();
    }
    view! { <Prose of=&list /> }.into_any()
}

/// A sentence, with a link for each object that it names.
#[component]
pub fn Prose<'a>(of: &'a Sentence) -> AnyView {
    let piece = |(text, object): (&str, Option<&Ref>)| match object {
        Some(to) => view! { <Link to text /> }.into_any(),
        None => text.to_owned().into_any(),
    };
    let mut pieces = of.pieces();
    let rest: String = pieces
        .drain(pieces.len().min(MAX_PIECES)..)
        .map(|(text, _)| text)
        .collect();
    if !rest.is_empty() {
        pieces.push((&rest, None));
    }
    pieces.into_iter().map(piece).collect_view().into_any()
}

/// How long ago a time was. Hover or focus shows the exact time.
#[component]
pub fn Ago(at: Timestamp) -> AnyView {
    let relative = format!("{} ago", span(frame().now.duration_since(at)));
    view! { <time class="when" datetime=format!("{at:.0}") data-exact=exact(at) tabindex="0">{relative}</time> }
        .into_any()
}

/// The time of day in UTC, with the date if that is not today.
pub fn clock_time(at: Timestamp, has_seconds: bool) -> String {
    let day = |at: Timestamp| at.as_second().div_euclid(86_400);
    let is_today = day(at) == day(frame().now);
    let date = if is_today { "" } else { "%b %-d " };
    let seconds = if has_seconds { ":%S" } else { "" };
    at.strftime(&format!("{date}%H:%M{seconds}")).to_string()
}

#[component]
pub fn Clock(at: Timestamp) -> AnyView {
    view! { <time class="more" datetime=format!("{at:.0}") title=exact(at)>{clock_time(at, true)}</time> }.into_any()
}

#[component]
fn CopyButton<'a>(text: &'a str, what: &'a str) -> AnyView {
    view! {
        <button type="button" class="button quiet small scripted" data-copy=text.to_owned() aria-label=format!("Copy {what}")>
            "Copy"
        </button>
    }
    .into_any()
}

#[component]
pub fn Copyable<'a>(text: &'a str, what: &'a str) -> AnyView {
    view! { <span class="flex items-center gap-2"><Code text /><CopyButton text what /></span> }
        .into_any()
}

#[component]
pub fn Command<'a>(text: &'a str) -> AnyView {
    view! { <div class="command"><Code text /><CopyButton text what="command" /></div> }.into_any()
}

#[component]
pub fn Quote<'a>(text: Option<&'a str>) -> AnyView {
    text.map(|text| view! { <blockquote class="quote">{text.to_owned()}</blockquote> })
        .into_any()
}

#[component]
pub fn Bullets<'a>(of: &'a [Sentence]) -> AnyView {
    let items = of
        .iter()
        .map(|of| view! { <li><Prose of /></li> })
        .collect_view();
    view! { <ul class="grid gap-1.5 pl-4">{items}</ul> }.into_any()
}

#[component]
pub fn PagedBullets<'a>(name: &'a str, of: &'a [Sentence]) -> AnyView {
    paged(name, of, MAX_BULLETS, |of, _| view! { <Bullets of /> })
}

/// The view of a value, or a muted word in its place.
pub fn or_muted<V: IntoAny>(view: Option<V>, word: &'static str) -> AnyView {
    view.map_or_else(|| view! { <Muted>{word}</Muted> }.into_any(), V::into_any)
}

/// A link to the object, or a muted word if there is none.
pub fn link_or(object: &Option<Ref>, word: &'static str) -> AnyView {
    or_muted(object.as_ref().map(|to| view! { <Link to /> }), word)
}

/// The text with its first letter in upper case.
pub fn capitalised(text: impl ToString) -> String {
    let text = text.to_string();
    let mut letters = text.chars();
    match letters.next() {
        Some(first) => format!("{}{}", first.to_uppercase(), letters.as_str()),
        None => String::new(),
    }
}

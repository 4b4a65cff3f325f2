//! Names, sentences, times and commands.

use domain::{HasPage, Kind, Ref, Sentence, exact, span};
use jiff::Timestamp;
use leptos::prelude::*;

use super::content::Content;
use super::paging::paged;
use crate::frame::{frame, href};

const MOST_BULLETS: usize = 20;
/// A sentence that names all that someone vouches for can have thousands. The rest of it is plain text.
const MOST_PIECES: usize = 60;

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
    /// In place of its name with its namespace.
    #[prop(optional)]
    text: Option<&'a str>,
) -> AnyView {
    let (frame, is_uuid) = (frame(), to.kind == Kind::Allocation);
    let name = text.map_or_else(|| to.to_string(), String::from);
    if frame.has_page_for(to) {
        let (class, title) = (
            if is_uuid { "name uuid" } else { "name" },
            is_uuid.then(|| to.id.to_string()),
        );
        return view! { <a href=href(to.path()) class=class title=title>{name}</a> }.into_any();
    }
    let title = match frame.view.access().reads(to) {
        true => format!("Nomad has no {} {}", to.kind, to.id),
        false => "You may not read it".into(),
    };
    view! { <span class=if is_uuid { "name uuid gone" } else { "name gone" } title=title>{name}</span> }.into_any()
}

#[component]
pub fn Links<'a, I: IntoIterator<Item = &'a Ref>>(to: I) -> AnyView {
    match Sentence::list(to) {
        list if list.text().is_empty() => view! { <Muted>"none"</Muted> }.into_any(),
        list => view! { <Prose of=&list /> }.into_any(),
    }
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
        .drain(pieces.len().min(MOST_PIECES)..)
        .map(|(text, _)| text)
        .collect();
    pieces.extend((!rest.is_empty()).then_some((&*rest, None)));
    pieces.into_iter().map(piece).collect_view().into_any()
}

/// Relative, with the exact time on hover and on focus.
#[component]
pub fn Ago(at: Timestamp) -> AnyView {
    let relative = format!("{} ago", span(frame().now.duration_since(at)));
    view! { <time class="when" datetime=format!("{at:.0}") data-exact=exact(at) tabindex="0">{relative}</time> }
        .into_any()
}

/// In UTC, with its day where that is not today.
pub fn clock_time(at: Timestamp, has_seconds: bool) -> String {
    let day = |at: Timestamp| at.as_second().div_euclid(86_400);
    let date = if day(at) == day(frame().now) {
        ""
    } else {
        "%b %-d "
    };
    at.strftime(&format!(
        "{date}%H:%M{}",
        if has_seconds { ":%S" } else { "" }
    ))
    .to_string()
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
    paged(name, of, MOST_BULLETS, |of, _| view! { <Bullets of /> })
}

/// The view of a value, or a muted word in its place.
pub fn or_muted<V: IntoAny>(view: Option<V>, word: &'static str) -> AnyView {
    view.map_or_else(|| view! { <Muted>{word}</Muted> }.into_any(), V::into_any)
}

/// "Volume", for a heading.
pub fn capitalised(word: impl ToString) -> String {
    let word = word.to_string();
    word.chars()
        .take(1)
        .flat_map(char::to_uppercase)
        .chain(word.chars().skip(1))
        .collect()
}

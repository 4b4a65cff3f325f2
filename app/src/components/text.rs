//! Names, sentences, times and commands.

use domain::{Kind, Ref, Sentence, span};
use jiff::Timestamp;
use leptos::prelude::*;

use super::each;
use crate::frame::{frame, href};

pub fn plain(text: impl ToString) -> AnyView {
    text.to_string().into_any()
}

pub fn muted(text: impl ToString) -> AnyView {
    view! { <span class="muted">{text.to_string()}</span> }.into_any()
}

pub fn code(text: impl ToString) -> AnyView {
    view! { <code>{text.to_string()}</code> }.into_any()
}

pub fn link(object: &Ref) -> AnyView {
    named_link(object, object.to_string())
}

/// For a table that has the namespace in a column of its own.
pub fn short_link(object: &Ref) -> AnyView {
    named_link(object, object.name.to_string())
}

fn named_link(object: &Ref, name: String) -> AnyView {
    let is_uuid = object.kind == Kind::Allocation;
    if frame().has_page_for(object) {
        view! { <a href=href(object.path()) class=if is_uuid { "name uuid" } else { "name" } title=is_uuid.then(|| object.id.to_string())>{name}</a> }.into_any()
    } else {
        let title = if frame().view.access().reads(object) {
            format!("Nomad has no {} {}", object.kind, object.id)
        } else {
            "You may not read it".into()
        };
        view! { <span class=if is_uuid { "name uuid gone" } else { "name gone" } title=title>{name}</span> }.into_any()
    }
}

pub fn links<'a>(objects: impl IntoIterator<Item = &'a Ref>) -> AnyView {
    let list = Sentence::list(objects);
    if list.text().is_empty() { muted("none") } else { sentence(&list) }
}

pub fn sentence(sentence: &Sentence) -> AnyView {
    each(sentence.pieces(), |(text, object)| {
        object.map_or_else(|| plain(text), |object| named_link(object, text.into()))
    })
    .into_any()
}

pub fn exact(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Relative, with the exact time on hover and on focus.
pub fn ago(at: Timestamp) -> AnyView {
    let relative = format!("{} ago", span(frame().now.duration_since(at)));
    view! { <time class="when" datetime=format!("{at:.0}") data-exact=exact(at) tabindex="0">{relative}</time> }
        .into_any()
}

fn copy_button(text: &str, what: &str) -> AnyView {
    view! { <button type="button" class="button quiet small scripted" data-copy=text.to_owned() aria-label=format!("Copy {what}")>"Copy"</button> }.into_any()
}

pub fn copyable(text: &str, what: &str) -> AnyView {
    view! { <span class="flex items-center gap-2">{code(text)}{copy_button(text, what)}</span> }.into_any()
}

pub fn command(line: &str) -> AnyView {
    view! { <div class="command">{code(line)}{copy_button(line, "command")}</div> }.into_any()
}

pub fn quote(words: &str) -> AnyView {
    view! { <blockquote class="quote">{words.to_owned()}</blockquote> }.into_any()
}

pub fn bullets(items: Vec<AnyView>) -> AnyView {
    view! { <ul class="bullets">{each(items, |item| view! { <li>{item}</li> }.into_any())}</ul> }.into_any()
}

/// "Volume", for a heading.
pub fn capitalised(word: impl ToString) -> String {
    let word = word.to_string();
    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
}

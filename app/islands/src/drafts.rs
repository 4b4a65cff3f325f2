//! Keeps what is typed into a field with `data-draft` until the server has taken it. A live update can take the field
//! away, and so can the end of a session. The text then shows in a notice, and goes back when the field does.

use wasm_bindgen::JsValue;
use web_sys::js_sys::Reflect;
use web_sys::{Element, Event, Storage};

use crate::dom::{find, on, target_within, window};
use crate::live::REDRAWN;

/// The query of the page to which the server leads once it has taken a form with such a field.
pub const DRAFT_TAKEN: &str = "?saved";

// A tab has one draft. These are the keys of its parts in the tab's storage.
const TEXT: &str = "draft-text";
const FIELD: &str = "draft-field";
const IS_SENT: &str = "draft-sent";

const NOTICE: &str = r#"<div class="card draft" id="draft" role="status">
<strong>What you typed has not been saved</strong><p class="whitespace-pre-line"></p>
<p><button type="button" class="button">Discard</button></p></div>"#;

pub fn start() {
    let is_taken = window().location().search().as_deref() == Ok(DRAFT_TAKEN);
    if is_taken && read(IS_SENT).is_some() {
        discard();
    }
    if let Some(storage) = storage() {
        let _ = storage.remove_item(IS_SENT);
    }
    restore();
    on(REDRAWN, |_| restore());
    on("input", save_typed);
    on("submit", note_submit);
    on("click", |click| {
        if target_within(&click, "#draft button").is_some() {
            discard();
        }
    });
}

fn save_typed(input: Event) {
    if let Some(field) = target_within(&input, "[data-draft]") {
        write(
            FIELD,
            &field.get_attribute("data-draft").unwrap_or_default(),
        );
        write(TEXT, &value_of(&field));
    }
}

fn note_submit(submit: Event) {
    if target_within(&submit, "#sign-out").is_some() {
        discard();
    } else if target_within(&submit, "form:has([data-draft])").is_some() {
        write(IS_SENT, "");
    }
}

fn discard() {
    if let Some(storage) = storage() {
        let _ = storage.clear();
    }
    hide_notice();
}

/// Puts the draft back into its field, or shows it in a notice if that field is not on the page.
fn restore() {
    let text = read(TEXT).unwrap_or_default();
    if text.trim().is_empty() {
        return hide_notice();
    }
    match find("[data-draft]") {
        Some(field) if field.get_attribute("data-draft") == read(FIELD) => {
            if value_of(&field).is_empty() {
                let _ = Reflect::set(&field, &"value".into(), &JsValue::from(text));
            }
            hide_notice();
        }
        _ => show_notice(&text),
    }
}

fn show_notice(text: &str) {
    if find("#draft").is_none()
        && let Some(body) = find("body")
    {
        let _ = body.insert_adjacent_html("beforeend", NOTICE);
    }
    // Setting the same text again would drop the selection of a reader who is copying it.
    if let Some(paragraph) = find("#draft p")
        && paragraph.text_content().as_deref() != Some(text)
    {
        paragraph.set_text_content(Some(text));
    }
}

fn hide_notice() {
    if let Some(notice) = find("#draft") {
        notice.remove();
    }
}

/// The field is an `input` or a `textarea`, and the two have no common type.
fn value_of(field: &Element) -> String {
    let value = Reflect::get(field, &"value".into()).unwrap_or_default();
    value.as_string().unwrap_or_default()
}

/// A browser can refuse storage, and a draft is then not kept.
fn storage() -> Option<Storage> {
    window().session_storage().ok()?
}

fn read(key: &str) -> Option<String> {
    storage()?.get_item(key).ok()?
}

fn write(key: &str, value: &str) {
    if let Some(storage) = storage() {
        let _ = storage.set_item(key, value);
    }
}

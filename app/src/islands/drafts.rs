//! Keeps what is typed into a field with `data-draft` until the server has taken it. A live update can take the field
//! away, and so can the end of a session. The text then shows in a notice, and goes back when the field does.

use leptos::ev;
use leptos::prelude::*;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::js_sys::Reflect;
use web_sys::{Element, Event, Storage};

/// The event by which a live update says that it has changed the page.
pub(super) const REDRAWN: &str = "csiwatch-redrawn";

/// The query of the page to which the server leads once it has taken a form with such a field.
pub const DRAFT_TAKEN: &str = "?saved";

/// A tab has one draft. These are the keys of its parts in the tab's storage.
const TEXT: &str = "draft-text";
const FIELD: &str = "draft-field";
const IS_SENT: &str = "draft-sent";

#[island]
pub fn Drafts() -> impl IntoView {
    let homeless = RwSignal::new(None::<String>);
    let discard = move || {
        storage().map(|storage| storage.clear());
        homeless.set(None);
    };
    Effect::new(move || {
        if read(IS_SENT).is_some()
            && window()
                .location()
                .search()
                .is_ok_and(|query| query == DRAFT_TAKEN)
        {
            discard();
        }
        storage().map(|storage| storage.remove_item(IS_SENT));
        homeless.set(put_back());
        window_event_listener_untyped(REDRAWN, move |_| homeless.set(put_back()));
        window_event_listener(ev::input, |input| _ = keep(&input));
        window_event_listener(ev::submit, move |submit| {
            let Some(form) = submit.target().and_then(|it| it.dyn_into::<Element>().ok()) else {
                return;
            };
            if form.id() == "sign-out" {
                discard();
            } else if let Ok(Some(_)) = form.query_selector("[data-draft]") {
                storage().map(|storage| storage.set_item(IS_SENT, ""));
            }
        });
    });
    view! {
        <Show when=move || homeless.with(Option::is_some)>
            <div class="card draft" id="draft" role="status">
                <strong>"What you typed has not been saved"</strong>
                <p class="whitespace-pre-line">{homeless}</p>
                <p><button type="button" class="button" on:click=move |_| discard()>"Discard"</button></p>
            </div>
        </Show>
    }
}

fn storage() -> Option<Storage> {
    window().session_storage().ok()?
}

fn read(key: &str) -> Option<String> {
    storage()?.get_item(key).ok()?
}

fn find(selector: &str) -> Option<Element> {
    document().query_selector(selector).ok()?
}

fn value_of(field: &Element) -> Option<String> {
    Reflect::get(field, &"value".into()).ok()?.as_string()
}

fn keep(input: &Event) -> Option<()> {
    let field = input.target()?.dyn_into::<Element>().ok()?;
    storage()?
        .set_item(FIELD, &field.get_attribute("data-draft")?)
        .ok()?;
    storage()?.set_item(TEXT, &value_of(&field)?).ok()
}

/// Returns the text if its field is not on the page.
fn put_back() -> Option<String> {
    let text = read(TEXT).filter(|text| !text.trim().is_empty())?;
    let Some(field) =
        find("[data-draft]").filter(|field| field.get_attribute("data-draft") == read(FIELD))
    else {
        return Some(text);
    };
    if value_of(&field)?.is_empty() {
        Reflect::set(&field, &"value".into(), &JsValue::from(text)).ok()?;
    }
    None
}

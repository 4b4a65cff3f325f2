//! The dialog that jumps to any object. `/` and Ctrl-K open it, and it shows what the search page would.

use gloo_timers::callback::Interval;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::js_sys::encode_uri_component;
use web_sys::{Element, Event, HtmlDialogElement, HtmlElement, HtmlInputElement, KeyboardEvent};

use crate::dom::{document, find, find_all, on, target_within};
use crate::live::fetch_page;
use crate::morph::morph;

/// The results show health, which must not stand still while the dialog is open.
const REFRESH_MS: u32 = 2_000;

pub fn start() {
    on("keydown", on_key);
    on("click", on_click);
    on("input", |input| {
        if target_within(&input, ".jump").is_some() {
            refresh();
        }
    });
    on("submit", |submit| {
        if target_within(&submit, ".jump").is_some() {
            submit.prevent_default();
            spawn_local(go_to_first_result());
        }
    });
    Interval::new(REFRESH_MS, || {
        if dialog().open() {
            refresh();
        }
    })
    .forget();
}

fn part<T: JsCast>(selector: &str) -> T {
    find(selector)
        .expect("every page has the dialog")
        .unchecked_into()
}

fn dialog() -> HtmlDialogElement {
    part(".jump")
}

fn field() -> HtmlInputElement {
    part(".jump input")
}

fn on_key(event: Event) {
    // A browser's autofill sends a `keydown` that has no key.
    let Some(key) = event.dyn_ref::<KeyboardEvent>() else {
        return;
    };
    let is_chord = key.ctrl_key() || key.meta_key();
    let is_typing = target_within(key, "input, textarea, select").is_some();
    let is_in_dialog = target_within(key, ".jump").is_some();
    match key.key().as_str() {
        "k" if is_chord => open(),
        "/" if !is_chord && !is_typing => open(),
        "ArrowUp" if is_in_dialog => move_focus(-1),
        "ArrowDown" if is_in_dialog => move_focus(1),
        _ => return,
    }
    key.prevent_default();
}

fn on_click(click: Event) {
    if target_within(&click, "[data-jump]").is_some() {
        click.prevent_default();
        open();
    } else if target_within(&click, ".jump, .jump > *").as_ref() == Some(dialog().as_ref()) {
        // A click on the backdrop has the dialog itself as its target.
        dialog().close();
    }
}

fn open() {
    let _ = dialog().show_modal();
    field().select();
    refresh();
}

fn refresh() {
    spawn_local(async {
        show_results().await;
    });
}

/// Searches for what is typed. Returns false, and shows nothing, if more was typed meanwhile.
async fn show_results() -> bool {
    let typed = field().value();
    let search_page = dialog().get_attribute("data-search").unwrap_or_default();
    let fetched = fetch_page(&format!("{search_page}?q={}", encode_uri_component(&typed))).await;
    if field().value() != typed {
        return false;
    }
    let results: Element = part(".jump > [aria-live]");
    match fetched.and_then(|page| page.get_element_by_id("found")) {
        Some(found) => morph(&results, &found),
        None => results.set_text_content(Some("The search did not answer.")),
    }
    true
}

async fn go_to_first_result() {
    if show_results().await
        && let Some(link) = find(".jump .hits a")
    {
        link.unchecked_ref::<HtmlElement>().click();
    }
}

/// Moves the focus through the field and the results.
fn move_focus(by: isize) {
    let stops = find_all(".jump input, .jump a");
    let focused = document().active_element();
    if let Some(index) = stops.iter().position(|stop| Some(stop) == focused.as_ref())
        && let Some(next) = index.checked_add_signed(by)
        && let Some(stop) = stops.get(next)
    {
        let _ = stop.unchecked_ref::<HtmlElement>().focus();
    }
}

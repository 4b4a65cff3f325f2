//! Page-wide behaviour: Copy buttons, Escape, and menus that close at a click elsewhere.

use gloo_timers::callback::Timeout;
use wasm_bindgen::JsCast;
use web_sys::{Event, HtmlElement, HtmlFormElement, KeyboardEvent, PageTransitionEvent};

use crate::dom::{find, on, target_within, window};

const TOAST_MS: u32 = 2_000;

pub fn start() {
    on("click", on_click);
    on("keydown", on_key);
    on("pageshow", reset_filters_after_back);
}

fn on_click(click: Event) {
    if target_within(&click, ".menu[open]") != find(".menu[open]") {
        close_menu();
    }
    if let Some(button) = target_within(&click, "[data-copy]") {
        copy(&button.get_attribute("data-copy").unwrap_or_default());
    }
}

fn on_key(event: Event) {
    let is_escape = event
        .dyn_ref::<KeyboardEvent>()
        .is_some_and(|key| key.key() == "Escape");
    if !is_escape {
        return;
    }
    close_menu();
    // The browser closes a modal dialog by itself. A plan's dialog is a page, which its link closes.
    if find(":modal").is_none()
        && let Some(close) = find("dialog[open] [data-close]")
    {
        close.unchecked_into::<HtmlElement>().click();
    }
}

/// After Back, the form would still have what was chosen for the page that followed.
fn reset_filters_after_back(shown: Event) {
    if shown.unchecked_ref::<PageTransitionEvent>().persisted()
        && let Some(form) = find("form#filters")
    {
        form.unchecked_into::<HtmlFormElement>().reset();
    }
}

fn close_menu() {
    if let Some(menu) = find(".menu[open]") {
        let _ = menu.remove_attribute("open");
    }
}

fn copy(text: &str) {
    if window().is_secure_context() {
        let _ = window().navigator().clipboard().write_text(text);
        set_toast("Copied");
    } else {
        set_toast("The browser allows copying only over HTTPS or on localhost");
    }
    Timeout::new(TOAST_MS, || set_toast("")).forget();
}

fn set_toast(text: &str) {
    if let Some(toast) = find(".toast") {
        toast.set_text_content(Some(text));
    }
}

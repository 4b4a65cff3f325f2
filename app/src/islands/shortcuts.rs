//! Page-wide behaviour. It listens on the window, so it also serves elements that a live update adds.

use leptos::ev;
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, HtmlFormElement, Node};

#[island]
pub fn Shortcuts() -> impl IntoView {
    let announcement = RwSignal::new("");
    Effect::new(move || {
        window_event_listener(ev::click, move |click| {
            close_menu(click.target().and_then(|it| it.dyn_into().ok()));
            if let Some(text) = text_to_copy(&click) {
                announcement.set(copy(&text));
                set_timeout(
                    move || announcement.set(""),
                    std::time::Duration::from_secs(2),
                );
            }
        });
        // After Back, a form would still have what was chosen for the page that followed.
        window_event_listener(ev::pageshow, |shown| {
            document()
                .get_element_by_id("filters")
                .filter(|_| shown.persisted())
                .and_then(|it| it.dyn_into::<HtmlFormElement>().ok())
                .inspect(|it| it.reset());
        });
        window_event_listener(ev::keydown, |key| {
            if key.key() == "Escape" {
                close_menu(None);
            }
            if key.key() == "Escape"
                && let Ok(None) = document().query_selector(":modal")
                && let Ok(Some(close)) = document().query_selector("dialog[open] [data-close]")
            {
                close.unchecked_into::<HtmlElement>().click();
            }
        });
    });
    view! { <p class="toast" aria-live="polite" data-shown=move || !announcement.get().is_empty()>{announcement}</p> }
}

/// Unless the click was inside it.
fn close_menu(clicked: Option<Node>) -> Option<()> {
    let menu = document()
        .query_selector(".menu[open]")
        .ok()?
        .filter(|it| !it.contains(clicked.as_ref()))?;
    menu.remove_attribute("open").ok()
}

fn text_to_copy(click: &ev::MouseEvent) -> Option<String> {
    click
        .target()?
        .dyn_into::<Element>()
        .ok()?
        .closest("[data-copy]")
        .ok()??
        .get_attribute("data-copy")
}

fn copy(text: &str) -> &'static str {
    if !window().is_secure_context() {
        return "The browser allows copying only over HTTPS or on localhost";
    }
    let _ = window().navigator().clipboard().write_text(text);
    "Copied"
}

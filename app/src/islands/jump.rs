//! Jumps to any object. `/` and Ctrl-K open it, and it shows what the search page would.

use std::time::Duration;

use leptos::html::{Dialog, Div, Input};
use leptos::prelude::*;
use leptos::{ev, task};
use wasm_bindgen::JsCast;
use web_sys::js_sys::encode_uri_component;
use web_sys::{Element, HtmlElement};

use super::live::fetch_page;
use super::morph::morph;

/// The results show health, which must not stand still while the dialog is open.
const REFRESH: Duration = Duration::from_secs(2);

#[island]
pub fn Jump(page: String) -> impl IntoView {
    let (dialog, input, results) = (
        NodeRef::<Dialog>::new(),
        NodeRef::<Input>::new(),
        NodeRef::<Div>::new(),
    );
    let page = StoredValue::new(page);
    // Returns the results, unless more was typed meanwhile.
    let search = async move || {
        let typed = input.get_untracked()?.value();
        let fetched = fetch_page(&format!(
            "{}?q={}",
            page.get_value(),
            encode_uri_component(&typed)
        ))
        .await;
        let results = results
            .get_untracked()
            .filter(|_| input.get_untracked().is_some_and(|it| it.value() == typed))?;
        match fetched.and_then(|document| document.get_element_by_id("found")) {
            Some(found) => morph(&results, &found),
            None => results.set_text_content(Some("The search did not answer.")),
        }
        Some(results)
    };
    let update = move || task::spawn_local(async move { drop(search().await) });
    let open = move |event: &ev::Event| {
        event.prevent_default();
        let _ = dialog.get_untracked().map(|dialog| dialog.show_modal());
        input.get_untracked().inspect(|input| input.select());
        update();
    };
    Effect::new(move || {
        set_interval(
            move || {
                _ = dialog
                    .get_untracked()
                    .is_some_and(|it| it.open())
                    .then(update)
            },
            REFRESH,
        );
        window_event_listener(ev::keydown, move |key| {
            let is_chord = key.ctrl_key() || key.meta_key();
            if key.key() == "k" && is_chord
                || key.key() == "/" && !is_chord && !is_within(&key, "input, textarea, select")
            {
                open(&key);
            }
        });
        window_event_listener(ev::click, move |click| {
            if is_within(&click, "[data-jump]") {
                open(&click);
            }
        });
    });
    let go_to_first = move |submit: ev::SubmitEvent| {
        submit.prevent_default();
        task::spawn_local(async move {
            let first = search()
                .await
                .and_then(|results| results.query_selector(".hits a").ok()?);
            first.inspect(|link| link.unchecked_ref::<HtmlElement>().click());
        });
    };
    let close_on_backdrop = move |click: ev::MouseEvent| {
        dialog
            .get_untracked()
            .filter(|_| !is_within(&click, ".jump > *"))
            .inspect(|dialog| dialog.close());
    };
    view! {
        <dialog class="jump" node_ref=dialog aria-label="Jump to" on:click=close_on_backdrop on:keydown=move |key| _ = step(&key)>
            <form on:submit=go_to_first>
                <input node_ref=input aria-label="Name or ID" placeholder="Jump to a name or an ID" autocomplete="off" spellcheck="false" on:input=move |_| update() />
            </form>
            <div node_ref=results aria-live="polite"></div>
            <p class="muted"><kbd>"↑"</kbd><kbd>"↓"</kbd>" to choose, "<kbd>"Enter"</kbd>" to open, "<kbd>"Esc"</kbd>" to close"</p>
        </dialog>
    }
}

fn is_within(event: &ev::Event, selector: &str) -> bool {
    event
        .target()
        .and_then(|target| target.dyn_into::<Element>().ok()?.closest(selector).ok()?)
        .is_some()
}

/// Moves the focus with the arrow keys, through the field and the results.
fn step(key: &ev::KeyboardEvent) -> Option<()> {
    let by = [("ArrowUp", -1), ("ArrowDown", 1)]
        .into_iter()
        .find(|(name, _)| key.key() == *name)?
        .1;
    key.prevent_default();
    let stops = document().query_selector_all(".jump input, .jump a").ok()?;
    let focused = document().active_element()?;
    let at = (0..stops.length()).find(|index| focused.is_same_node(stops.get(*index).as_ref()))?;
    stops
        .get(at.checked_add_signed(by)?)?
        .unchecked_into::<HtmlElement>()
        .focus()
        .ok()
}

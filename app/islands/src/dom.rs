//! Short forms of the DOM calls that every island makes.

use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{Document, Element, Event, Window};

pub fn window() -> Window {
    web_sys::window().expect("this code runs in a page")
}

pub fn document() -> Document {
    window().document().expect("a page has a document")
}

/// The first element that matches the selector.
pub fn find(selector: &str) -> Option<Element> {
    document().query_selector(selector).ok()?
}

pub fn find_all(selector: &str) -> Vec<Element> {
    let Ok(found) = document().query_selector_all(selector) else {
        return Vec::new();
    };
    (0..found.length())
        .filter_map(|index| found.get(index))
        .map(JsCast::unchecked_into)
        .collect()
}

/// The event's target, or its nearest ancestor, that matches the selector.
pub fn target_within(event: &Event, selector: &str) -> Option<Element> {
    let target = event.target()?.dyn_into::<Element>().ok()?;
    target.closest(selector).ok()?
}

/// Listens on the window for as long as the page lives, so the handler also serves elements that a live update adds.
pub fn on(event: &str, handler: impl Fn(Event) + 'static) {
    let handler = Closure::<dyn Fn(Event)>::new(handler).into_js_value();
    let _ = window().add_event_listener_with_callback(event, handler.unchecked_ref());
}

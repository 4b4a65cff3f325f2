//! Disables a plan's button until the target's name is typed. The server checks the name again.

use wasm_bindgen::JsCast;
use web_sys::HtmlInputElement;

use crate::dom::{find, on};
use crate::live::REDRAWN;

pub fn start() {
    update_button();
    on("input", |_| update_button());
    on(REDRAWN, |_| update_button());
}

fn update_button() {
    let (Some(name), Some(field), Some(button)) = (
        find(".confirm code"),
        find(".confirm input"),
        find(".confirm button"),
    ) else {
        return;
    };
    let name = name.text_content().unwrap_or_default();
    let typed = field.unchecked_into::<HtmlInputElement>().value();
    let matches = typed == name || typed.trim() == name;
    let _ = button.toggle_attribute_with_force("disabled", !matches);
}

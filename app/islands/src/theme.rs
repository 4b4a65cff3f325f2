//! Light, dark or the system's choice. A cookie carries it, so the server renders it without a flash.

use wasm_bindgen::JsCast;
use web_sys::HtmlDocument;

use crate::dom::{document, find, on, target_within};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

impl Theme {
    pub const COOKIE: &str = "csiwatch_theme";

    pub fn named(name: &str) -> Option<Self> {
        [Self::System, Self::Light, Self::Dark]
            .into_iter()
            .find(|theme| theme.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }

    fn next(self) -> Self {
        match self {
            Self::System => Self::Light,
            Self::Light => Self::Dark,
            Self::Dark => Self::System,
        }
    }
}

pub fn start() {
    on("click", |click| {
        if target_within(&click, "#theme").is_some() {
            switch_to_next();
        }
    });
}

fn switch_to_next() {
    let (Some(root), Some(label)) = (find("html"), find("#theme span")) else {
        return;
    };
    let shown = root.get_attribute("data-theme").unwrap_or_default();
    let name = Theme::named(&shown).unwrap_or_default().next().name();
    let cookie = format!(
        "{}={name}; path=/; max-age=31536000; samesite=lax",
        Theme::COOKIE
    );
    let _ = document()
        .unchecked_into::<HtmlDocument>()
        .set_cookie(&cookie);
    let _ = root.set_attribute("data-theme", name);
    label.set_text_content(Some(&format!("Theme: {name}")));
}

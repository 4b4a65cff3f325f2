//! Light, dark or the system's choice. A cookie carries it, so the server renders it without a flash.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;
use web_sys::HtmlDocument;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

#[island]
pub fn ThemeSwitch(initial: Theme) -> impl IntoView {
    let theme = RwSignal::new(initial);
    let switch = move |_| {
        theme.update(|theme| *theme = theme.next());
        let name = theme.get().name();
        let cookie = format!(
            "{}={name}; path=/; max-age=31536000; samesite=lax",
            Theme::COOKIE
        );
        let _ = document()
            .unchecked_into::<HtmlDocument>()
            .set_cookie(&cookie);
        let _ = document()
            .document_element()
            .map(|root| root.set_attribute("data-theme", name));
    };
    view! {
        <button type="button" class="button quiet small scripted" on:click=switch>
            <span>"Theme: "{move || theme.get().name()}</span>
        </button>
    }
}

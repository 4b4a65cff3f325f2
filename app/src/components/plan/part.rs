//! A section of the plan dialog, with its heading.

use leptos::prelude::*;

use crate::components::content::Content;

#[component]
pub fn Part(title: &'static str, children: Content) -> AnyView {
    view! { <section data-key=title><h2 class="label">{title}</h2>{children.0}</section> }
        .into_any()
}

//! The boxes that a page is divided into.

use domain::Tone;
use leptos::prelude::*;

use super::content::Content;

#[component]
pub fn Heading(title: &'static str, about: &'static str) -> AnyView {
    view! { <header class="heading"><div><h1>{title}</h1><p class="muted">{about}</p></div></header> }.into_any()
}

#[component]
pub fn Section<'a>(title: &'a str, children: Content) -> AnyView {
    view! {
        <section data-key=title.to_owned() aria-label=title.to_owned()><h2>{title.to_owned()}</h2>{children.0}</section>
    }
    .into_any()
}

/// A section that is one card, with its heading inside.
#[component]
pub fn Card<'a>(
    title: &'a str,
    /// A fixed name for screen readers and live updates, for a card whose title changes.
    #[prop(optional)]
    label: Option<&'a str>,
    /// Shown at the other end of the title's line.
    #[prop(optional)]
    aside: Option<AnyView>,
    children: Content,
) -> AnyView {
    let label = label.unwrap_or(title);
    view! {
        <section class="card titled" data-key=label.to_owned() aria-label=label.to_owned()>
            <div class="flex flex-wrap items-center justify-between gap-x-3"><h2>{title.to_owned()}</h2>{aside}</div>
            {children.0}
        </section>
    }
    .into_any()
}

/// A card of running text.
#[component]
pub fn Panel(children: Content) -> AnyView {
    view! { <div class="card grid gap-3 px-4 py-3.5">{children.0}</div> }.into_any()
}

/// Shown in place of a table that has no rows. Its children say what to do next.
#[component]
pub fn Empty<'a>(title: &'a str, children: Content) -> AnyView {
    view! {
        <div class="card grid justify-items-center gap-2 px-4 py-9 text-center">
            <strong>{title.to_owned()}</strong>
            <p class="muted">{children.0}</p>
        </div>
    }
    .into_any()
}

#[component]
pub fn Notice(
    tone: Tone,
    #[prop(optional)] lead: Option<&'static str>,
    #[prop(optional)] id: Option<&'static str>,
    /// Lets a live update tell this notice from its siblings.
    #[prop(optional, into)]
    key: Option<String>,
    children: Content,
) -> AnyView {
    view! {
        <div class="notice" id=id data-key=key data-tone=tone.to_string()>
            {lead.map(|lead| view! { <strong>{lead}</strong>" " })}
            {children.0}
        </div>
    }
    .into_any()
}

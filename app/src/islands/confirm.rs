//! The typed confirmation of a plan. The server checks the name again; this only saves a round trip.

use leptos::html::Input;
use leptos::prelude::*;

#[island]
pub fn Confirm(name: String, verb: String, initial: String) -> impl IntoView {
    let input = NodeRef::<Input>::new();
    // `None` until hydration, so that the button works without JavaScript.
    let typed = RwSignal::new(None::<String>);
    Effect::new(move || typed.set(input.get().map(|input| input.value())));
    let expected = name.clone();
    let mismatch = move || {
        typed
            .read()
            .as_ref()
            .is_some_and(|typed| *typed != expected && typed.trim() != expected)
    };
    view! {
        <div class="confirm flex flex-wrap items-end gap-2.5">
            <label class="field">
                <span>"Type " <code>{name}</code> " to confirm"</span>
                <input
                    node_ref=input
                    name="confirm"
                    value=initial
                    required
                    autocomplete="off"
                    autocapitalize="none"
                    spellcheck="false"
                    on:input:target=move |event| typed.set(Some(event.target().value()))
                />
            </label>
            <button class="button danger" disabled=mismatch>{verb}</button>
        </div>
    }
}

//! The markup that the `islands` crate brings to life in the browser.

pub use ::islands::{DRAFT_TAKEN, REDRAW_HEADER, Theme};
use leptos::prelude::*;

/// Follows the event stream, and holds the notice that shows when contact is lost.
#[component]
pub(crate) fn Live(events: String) -> AnyView {
    view! { <div id="live" role="alert" data-events=events></div> }.into_any()
}

/// The typed confirmation of a plan. Without JavaScript the button is always enabled.
#[component]
pub(crate) fn Confirm(name: String, verb: String, initial: String) -> AnyView {
    view! {
        <div class="confirm flex flex-wrap items-end gap-2.5">
            <label class="field">
                <span>"Type " <code>{name}</code> " to confirm"</span>
                <input name="confirm" value=initial required autocomplete="off" autocapitalize="none" spellcheck="false" />
            </label>
            <button class="button danger">{verb}</button>
        </div>
    }
    .into_any()
}

/// Says that a command was copied.
#[component]
pub(crate) fn Toast() -> AnyView {
    view! { <p class="toast" aria-live="polite"></p> }.into_any()
}

/// The dialog that jumps to any object. `page` is the URL of the search page.
#[component]
pub(crate) fn Jump(page: String) -> AnyView {
    view! {
        <dialog class="jump" aria-label="Jump to" data-search=page>
            <form>
                <input aria-label="Name or ID" placeholder="Jump to a name or an ID" autocomplete="off" spellcheck="false" />
            </form>
            <div aria-live="polite"></div>
            <p class="muted"><kbd>"↑"</kbd><kbd>"↓"</kbd>" to choose, "<kbd>"Enter"</kbd>" to open, "<kbd>"Esc"</kbd>" to close"</p>
        </dialog>
    }
    .into_any()
}

#[component]
pub(crate) fn ThemeSwitch(initial: Theme) -> AnyView {
    view! {
        <button type="button" id="theme" class="button quiet small scripted" data-keep>
            <span>{format!("Theme: {}", initial.name())}</span>
        </button>
    }
    .into_any()
}

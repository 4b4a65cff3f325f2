//! The tabs between the pages that are under Jobs in the navigation.

use leptos::prelude::*;

use crate::frame::href;

pub const CHECK_PATH: &str = "/check-job";

/// `current` is the path of the page that is shown.
#[component]
pub fn JobTabs(current: &'static str) -> AnyView {
    let tabs = [("/jobs", "All jobs"), (CHECK_PATH, "Check a job")].map(|(path, name)| {
        view! { <a href=href(path) aria-current=(path == current).then_some("page")>{name}</a> }
    });
    view! { <nav class="subtabs" id="job-tabs" aria-label="Pages about jobs">{tabs}</nav> }
        .into_any()
}

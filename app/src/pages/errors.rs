//! The page for an error, such as an object that does not exist.

use leptos::prelude::*;

use crate::components::detail::Rows;
use crate::frame::href;
use crate::page::{Page, Past};

pub fn problem(title: &str, detail: &str) -> Page {
    let body = view! {
        <div class="card grid justify-items-center gap-2 px-4 py-9 text-center">
            <h1>{title.to_owned()}</h1>
            <p>{detail.to_owned()}</p>
            <a class="button" href=href("/")>"Go to the overview"</a>
        </div>
    };
    Page::new(title, "", body)
}

/// The error page for an object that is gone. It lists the latest actions on the object, because
/// one of them may have removed it.
pub fn absent(title: &str, detail: &str, past: &Past) -> Page {
    let page = problem(title, detail);
    Page {
        body: view! { {page.body}<Rows title="Recent actions" rows=past.runs.iter().take(5).collect() /> }.into_any(),
        ..page
    }
}

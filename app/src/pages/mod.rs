//! One file for each noun: its table, its list and its detail.

mod allocations;
pub mod audit;
pub mod embed;
pub mod findings;
pub mod help;
pub mod history;
mod jobs;
mod nodes;
pub mod overview;
mod plugins;
pub mod search;
pub mod status;
mod volumes;

use domain::list::{Query, QueryError};
use domain::plans::RunState;
use domain::{Kind, Ref};
use leptos::prelude::*;

use crate::components::detail::recent_actions;
pub use crate::components::plan::Dialog;
pub use crate::components::shell::document;
use crate::frame::{frame, href};
pub use crate::page::{Page, Past};

pub fn list(kind: Kind, query: &Query) -> Result<Page, QueryError> {
    let view = &frame().view;
    match kind {
        Kind::Plugin => plugins::list().page(&view.plugins, query, None),
        Kind::Volume => volumes::list().page(&view.volumes, query, volumes::restorable()),
        Kind::Job => jobs::list().page(&view.jobs, query, None),
        Kind::Allocation => allocations::list().page(&view.allocations, query, None),
        Kind::Node => nodes::list().page(&view.nodes, query, None),
    }
}

pub fn detail(object: &Ref, past: &Past) -> Option<Page> {
    let frame = frame();
    let view = &frame.view;
    match object.kind {
        Kind::Plugin => view.plugins.get(object).map(|plugin| plugins::detail(plugin, past)),
        Kind::Volume => match view.volumes.get(object) {
            Some(volume) => Some(volumes::detail(volume, past)),
            None => frame.saved(object).map(|saved| volumes::deregistered(saved, past)),
        },
        Kind::Job => view.jobs.get(object).map(|job| jobs::detail(job, past)),
        Kind::Allocation => view.allocations.get(object).map(|alloc| allocations::detail(alloc, past)),
        Kind::Node => view.nodes.get(object).map(|node| nodes::detail(node, past)),
    }
}

/// The dialog, over the page of its target.
pub fn plan(dialog: &Dialog) -> Page {
    let behind = detail(&dialog.run.plan.target, &Past::default()).unwrap_or_else(overview::page);
    let (reloads, url) = (dialog.run.state == RunState::Running, Some(format!("/plans/{}", dialog.run.id)));
    Page { title: dialog.title(), dialog: Some(dialog.draw()), reloads, url, ..behind }
}

/// `next` is the route to go to afterwards.
pub fn sign_in(why: &str, next: &str) -> Page {
    let body = view! {
        <form id="sign-in" class="card sign-in" method="post" action=href("/sign-in")>
            <h1>"Sign in"</h1>
            <p role="status">{why.to_owned()}</p>
            <input type="hidden" name="next" value=next.to_owned() />
            <label class="field"><span>"Nomad token"</span><input type="password" name="token" required autocomplete="off" autofocus /></label>
            <button class="button action">"Sign in"</button>
            <p class="muted">"You see what this token may read from Nomad, and actions run with it."</p>
        </form>
    };
    Page::new("Sign in", "", body)
}

/// For an object that is gone, which may well be the work of an action.
pub fn absent(title: &str, detail: &str, past: &Past) -> Page {
    let page = problem(title, detail);
    Page { body: view! { {page.body} {recent_actions(past)} }.into_any(), ..page }
}

pub fn problem(title: &str, detail: &str) -> Page {
    let body = view! {
        <div class="card empty">
            <h1>{title.to_owned()}</h1>
            <p>{detail.to_owned()}</p>
            <a class="button" href=href("/")>"Go to the overview"</a>
        </div>
    };
    Page::new(title, "", body)
}

//! The page that shows the end of a task's log.

use std::collections::BTreeSet;

use domain::view::{Stream, log_path};
use domain::{HasPage, Ref, Tone, escape};
use leptos::prelude::*;
use strum::IntoEnumIterator;

use crate::components::layout::{Empty, Notice};
use crate::components::text::{Link, capitalised};
use crate::frame::{frame, href};
use crate::page::Page;

/// The end of one stream of one task.
pub struct Tail {
    pub allocation: Ref,
    pub task: String,
    pub stream: Stream,
    /// The log's text, or the reason that it cannot be read.
    pub text: Result<String, String>,
}

pub fn log(tail: &Tail) -> Page {
    let Tail {
        allocation,
        task,
        stream,
        text,
    } = tail;
    let frame = frame();
    let alloc = frame.view.allocations.get(allocation);
    let choice = |label: String, to_task: &str, to_stream: Stream| {
        let url = href(format!(
            "{}?task={}&stream={to_stream}",
            log_path(allocation),
            escape(to_task)
        ));
        view! { <a class="button" href=url aria-current=(to_task == task && to_stream == *stream).then_some("true")>{label}</a> }
    };
    let streams = Stream::iter()
        .map(|it| choice(capitalised(it.name()), task, it))
        .collect_view();
    let mut tasks = BTreeSet::new();
    if let Some(alloc) = alloc {
        tasks.extend(alloc.facts.events.iter().map(|event| &event.task));
    }
    // With only one task there is nothing to choose.
    if tasks.len() == 1 {
        tasks.clear();
    }
    let tasks = tasks
        .iter()
        .map(|it| choice(format!("Task {it}"), it, *stream))
        .collect_view();
    let job_and_node =
        alloc.map(|alloc| view! { <Link to=&alloc.job />" on "<Link to=&alloc.node />". " });
    let text = match text.clone() {
        Err(why) => view! { <Notice tone=Tone::Unsure>{why}</Notice> }.into_any(),
        Ok(text) if text.trim().is_empty() => {
            view! { <Empty title="Nothing on this stream">"Drivers differ in which of the two they write to."</Empty> }
                .into_any()
        }
        Ok(text) => {
            view! { <div class="card log" tabindex="0" role="log" aria-label="Log"><pre>{text}</pre></div> }.into_any()
        }
    };
    let title = format!("Log of {allocation}");
    let body = view! {
        <header class="heading">
            <div class="min-w-0">
                <a class="crumb" href=href(allocation.path())>{format!("Allocation {allocation}")}</a>
                <h1>{title.clone()}</h1>
                <p class="muted">{job_and_node}"The last 64 KiB, with what looks secret masked."</p>
            </div>
            <nav class="flex flex-wrap gap-2" aria-label="Logs">{tasks}{streams}</nav>
        </header>
        {text}
    };
    Page::new(title, "/allocations", body)
}

//! The parts that all detail pages share.

use domain::list::Row;
use domain::plans::Action;
use domain::{Health, Ref, Sentence, escape};
use leptos::prelude::*;

use super::table::Table;
use super::text::{bullets, capitalised, muted, sentence};
use super::{actions, badge, each, findings, runs, timeline};
use crate::frame::{frame, href};
use crate::page::{Page, Past};

/// More rows than this belong on a list page.
const MOST_ROWS: usize = 20;

pub struct Detail<'a> {
    pub this: &'a Ref,
    pub health: Health,
    pub facts: Vec<(&'static str, AnyView)>,
    /// The heading over the findings that touch it.
    pub question: &'static str,
    pub sections: Vec<Option<AnyView>>,
    pub actions: &'a [Action],
    pub past: &'a Past,
}

impl Detail<'_> {
    pub fn page(self) -> Page {
        let (frame, this) = (frame(), self.this);
        let list = format!("/{}s", this.kind);
        let in_nomad = frame.in_nomad(this).filter(|_| frame.view.find(this).is_some());
        let in_nomad = in_nomad.map(|url| view! { <a class="button" href=url rel="noreferrer">"Open in Nomad"</a> });
        let touching = frame.view.findings_touching(this);
        let body = view! {
            <header class="heading">
                <div class="min-w-0">
                    <a class="crumb" href=href(list.clone())>{format!("{}s", capitalised(this.kind))}</a>
                    <div class="title"><h1>{this.name.to_string()}</h1>{badge::health(self.health)}</div>
                </div>
                {in_nomad}
            </header>
            {facts(self.facts)}
            {(!touching.is_empty()).then(|| section(self.question, findings::about(this, &touching)))}
            {self.sections.into_iter().flatten().collect::<Vec<_>>()}
            {(!self.actions.is_empty()).then(|| section("Actions", actions::panel(self.actions, this)))}
            {recent_actions(self.past)}
            {timeline::latest(this, &self.past.timeline)}
        };
        Page::new(format!("{this} · {}", capitalised(this.kind)), &list, body)
    }
}

pub fn facts(facts: Vec<(&'static str, AnyView)>) -> AnyView {
    let pairs =
        each(facts, |(name, value)| view! { <div data-key=name><dt>{name}</dt><dd>{value}</dd></div> }.into_any());
    view! { <dl class="card facts">{pairs}</dl> }.into_any()
}

pub fn section(title: &str, body: impl IntoView + 'static) -> AnyView {
    view! { <section data-key=title.to_owned() aria-label=title.to_owned()><h2>{title.to_owned()}</h2>{body}</section> }
        .into_any()
}

pub fn notes(notes: &[Sentence]) -> Option<AnyView> {
    let list = || view! { <div class="card related">{bullets(each(notes, sentence))}</div> };
    (!notes.is_empty()).then(|| section("Notes", list()))
}

pub fn recent_actions(past: &Past) -> Option<AnyView> {
    let recent: Vec<_> = past.runs.iter().collect();
    (!recent.is_empty()).then(|| section("Recent actions", runs::table().draw("Recent actions", &recent, None)))
}

/// The worst of an object's related rows, with a link to a search for the rest. Nothing when there are none.
pub fn related<T: Row>(title: &str, table: Table<T>, rows: Vec<&T>, search: &Ref) -> Option<AnyView> {
    let shown = &rows[..rows.len().min(MOST_ROWS)];
    let all = format!("/{}?q={}", title.to_lowercase(), escape(&search.name));
    let more = (rows.len() > shown.len()).then(|| {
        view! { <p class="pager">{muted(format!("The worst {} of {}", shown.len(), rows.len()))}<a href=href(all)>"Show all"</a></p> }
    });
    (!rows.is_empty()).then(|| section(title, view! { {table.draw(title, shown, None)} {more} }))
}

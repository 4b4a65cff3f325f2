//! A list page. Its whole state is in the URL, and its form needs no JavaScript.

use domain::list::{self, Query, QueryError, Row};
use domain::{Access, Health};
use leptos::prelude::*;
use strum::IntoEnumIterator;

use super::each;
use super::table::Table;
use crate::frame::{frame, href};
use crate::page::Page;

pub const NOT_READ_YET: &str = "This fills in as soon as csiwatch has read Nomad.";

pub struct List<'a, T> {
    pub title: &'static str,
    pub path: &'a str,
    pub about: &'static str,
    /// What to say when there is nothing at all, and what to do next.
    pub when_empty: (&'static str, &'static str),
    pub has_namespaces: bool,
    /// The words of the filter, where they are not those of health.
    pub states: Option<&'static [(Health, &'static str)]>,
    pub table: Table<T>,
}

impl<T: Row> List<'_, T> {
    pub fn page(&self, rows: &list::Table<T>, query: &Query, above: Option<AnyView>) -> Result<Page, QueryError> {
        let found = rows.page(query)?;
        let results = if found.items.is_empty() {
            self.nothing(rows.is_empty())
        } else {
            view! { {self.table.draw(self.title, &found.items, Some((self.path, query)))} {self.pager(query, found.items.len(), found.total)} }.into_any()
        };
        let body = view! {
            <header class="heading"><div><h1>{self.title}</h1><p class="muted">{self.about}</p></div></header>
            <div id="above">{above}</div>
            {self.filters(query)}
            <div id="results">{results}</div>
        };
        Ok(Page::new(self.title, self.path, body))
    }

    fn nothing(&self, none_exist: bool) -> AnyView {
        let view = &frame().view;
        match () {
            () if !none_exist => empty("Nothing matches", view! { <a href=href(self.path)>"Show all"</a> }),
            () if view.is_blank() => empty("Not read yet", NOT_READ_YET),
            () if view.summary.health == Health::Unknown => {
                empty("Nothing to show", "csiwatch cannot read all of Nomad, so there may be more.")
            }
            () if *view.access() != Access::Everything => {
                empty("Nothing to show", "Your token may not read all of Nomad, so there may be more.")
            }
            () => empty(self.when_empty.0, self.when_empty.1),
        }
    }

    fn filters(&self, query: &Query) -> AnyView {
        let option = |value: String, word: String, chosen: bool| {
            view! { <option value=value.clone() data-key=value selected=chosen>{word}</option> }.into_any()
        };
        let states = self.states.map_or_else(
            || Health::iter().map(|it| (it, it.to_string())).collect(),
            |states| states.iter().map(|(health, word)| (*health, word.to_string())).collect::<Vec<_>>(),
        );
        let states = each(states, |(health, word)| option(health.to_string(), word, query.health == Some(health)));
        let mut names = frame().view.namespaces.clone();
        names.extend(query.namespace.clone());
        let namespaces = (self.has_namespaces && (names.len() > 1 || query.namespace.is_some())).then(|| {
            let options = each(names, |name| option(name.clone(), name.clone(), query.namespace.as_ref() == Some(&name)));
            view! { <select name="namespace" id="namespace" aria-label="Namespace"><option value="">"All namespaces"</option>{options}</select> }
        });
        let label = if self.states.is_some() { "State" } else { "Health" };
        view! {
            <form id="filters" class="filters" role="search" action=href(self.path)>
                <input type="search" name="q" id="q" value=query.q.clone() aria-label="Search" placeholder=format!("Search {}", self.title.to_lowercase()) />
                {namespaces}
                <select name="health" id="health" aria-label=label><option value="">{format!("Any {}", label.to_lowercase())}</option>{states}</select>
                {query.sort.clone().map(|sort| view! { <input type="hidden" name="sort" value=sort /> })}
                {(query.per_page != Query::default().per_page).then(|| view! { <input type="hidden" name="per_page" value=query.per_page /> })}
                <button class="button">"Filter"</button>
            </form>
        }
        .into_any()
    }

    fn pager(&self, query: &Query, shown: usize, total: usize) -> AnyView {
        let to = |page: usize, word: &'static str| {
            view! { <a class="button" data-key=word href=href(format!("{}{}", self.path, Query { page, ..query.clone() }.to_url()))>{word}</a> }
        };
        let last = query.offset() + shown;
        view! {
            <nav class="pager" aria-label="Pages">
                <span class="muted">{format!("{}–{last} of {total}", query.offset() + 1)}</span>
                <span class="flex gap-2">{(query.page > 1).then(|| to(query.page - 1, "Previous"))} {(last < total).then(|| to(query.page + 1, "Next"))}</span>
            </nav>
        }
        .into_any()
    }
}

pub fn empty(title: &str, next: impl IntoView + 'static) -> AnyView {
    view! { <div class="card empty"><strong>{title.to_owned()}</strong><p class="muted">{next}</p></div> }.into_any()
}

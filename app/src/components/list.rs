//! A page that lists one kind of row. Its search, filters, order and page number are all in the URL.

use domain::view::list::{self, Listing, Query, QueryError, Row};
use domain::{Access, Health, Kind, Tone};
use leptos::prelude::*;
use strum::IntoEnumIterator;

use super::layout::{Empty, Heading};
use super::list_filters::Filters;
use super::paging::Pager;
use super::table::{Table, Tabular};
use crate::frame::{frame, href};
use crate::page::Page;

pub const NOT_READ_YET: &str = "This fills in as soon as csiwatch has read Nomad.";

pub struct List<'a> {
    pub title: &'static str,
    pub path: &'a str,
    /// The line below the title.
    pub about: &'static str,
    /// What to say when there are no rows at all, and what to do next.
    pub when_empty: (&'static str, &'static str),
    pub has_namespaces: bool,
    /// The options of the `health` filter, for a list whose rows have states and not a health.
    pub states: Option<&'static [(Tone, &'static str)]>,
}

impl List<'_> {
    /// Applies the query to `rows`, and draws the result. `above` goes between the heading and the
    /// filters.
    pub fn page<T: Row + Tabular>(
        &self,
        rows: &Listing<T>,
        query: &Query,
        above: impl IntoAny,
    ) -> Result<Page, QueryError> {
        let count_rows = |query: &Query| rows.page(query).map_or(0, |found| found.total);
        let query = &query.clone().fitted::<T>(count_rows);
        Ok(self.page_of_results(rows.page(query)?, !rows.is_empty(), query, above))
    }

    /// Draws rows to which the query has already been applied. `has_any` says whether there would be
    /// rows without the query.
    pub fn page_of_results<T: Row + Tabular>(
        &self,
        found: list::Page<&T>,
        has_any: bool,
        query: &Query,
        above: impl IntoAny,
    ) -> Page {
        let results = if found.items.is_empty() {
            self.no_results(has_any)
        } else {
            let before = query.offset();
            let last = before + found.items.len();
            let route = &|page| self.path_of_page(query, page);
            view! {
                <Table label=self.title rows=found.items sorting=(self.path, query) />
                <Pager label="Pages".into() page=query.page before last total=found.total route />
                {self.download_link(query)}
            }
            .into_any()
        };
        self.layout(query, T::OWN_FILTERS, above.into_any(), results)
    }

    /// The file has all the rows that the query finds, and not only this page's.
    fn download_link(&self, query: &Query) -> AnyView {
        let whole = Query {
            page: 1,
            per_page: Query::default().per_page,
            ..query.clone()
        };
        let parameters = whole.to_url();
        let separator = if parameters.is_empty() { '?' } else { '&' };
        let route = format!("/api/v1{}{parameters}{separator}format=csv", self.path);
        view! { <p class="mt-2.5"><a class="muted" href=href(route) download>"Download as CSV"</a></p> }.into_any()
    }

    fn path_of_page(&self, query: &Query, page: usize) -> String {
        let query = Query {
            page,
            ..query.clone()
        };
        format!("{}{}", self.path, query.to_url())
    }

    fn layout(
        &self,
        query: &Query,
        own_filters: &[&str],
        above: AnyView,
        results: AnyView,
    ) -> Page {
        let body = view! {
            <Heading title=self.title about=self.about />
            <div id="above">{above}</div>
            <Filters title=self.title path=self.path has_namespaces=self.has_namespaces states=self.states query own_filters />
            <div id="results">{results}</div>
        };
        Page::new(self.title, self.path, body)
    }

    /// Says why the list is empty. It claims that there are no rows only if none can be hidden.
    fn no_results(&self, has_any: bool) -> AnyView {
        let view = &frame().view;
        let kind = Kind::iter().find(|kind| self.path == format!("/{kind}s"));
        let missing_right = kind.and_then(|kind| view.access().right_to_list(kind));
        if !view.is_blank()
            && let Some(right) = missing_right
        {
            return view! { <Empty title="Hidden from you">{format!("To see them, your token needs {right}.")}</Empty> }
                .into_any();
        }
        if has_any {
            return view! { <Empty title="Nothing matches"><a href=href(self.path)>"Show all"</a></Empty> }.into_any();
        }
        let reads_everything = *view.access() == Access::Everything;
        // These two are csiwatch's own records, and are complete even when Nomad cannot be read.
        let is_own_record = ["/audit", "/incidents"].contains(&self.path);
        let (title, next) = if is_own_record && reads_everything {
            self.when_empty
        } else if view.is_blank() {
            ("Not read yet", NOT_READ_YET)
        } else if view.summary.health == Health::Unknown {
            (
                "Nothing to show",
                "csiwatch cannot read all of Nomad, so there may be more.",
            )
        } else if !reads_everything {
            (
                "Nothing to show",
                "Your token may not read all of Nomad, so there may be more.",
            )
        } else {
            self.when_empty
        };
        view! { <Empty title>{next}</Empty> }.into_any()
    }
}

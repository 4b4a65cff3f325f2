//! A list page. Its whole state is in the URL, and its form needs no JavaScript.

use domain::view::list::Page as Found;
use domain::view::list::{Filter, Listing, Query, QueryError, Row};
use domain::{Access, Health, Kind, Tone};
use leptos::prelude::*;
use strum::IntoEnumIterator;

use super::layout::{Empty, Heading};
use super::paging::Pager;
use super::table::{Table, Tabular};
use crate::frame::{frame, href};
use crate::page::Page;

pub const NOT_READ_YET: &str = "This fills in as soon as csiwatch has read Nomad.";

type Choices = &'static [(&'static str, &'static str)];
/// The filters of an inventory: the parameter, the label, the word for no filter, and values with their words.
const LEAST: [(&str, &str, &str, Choices); 3] = [
    (
        "min_size",
        "Size",
        "Any size",
        &[
            ("10GiB", "10 GiB"),
            ("100GiB", "100 GiB"),
            ("1TiB", "1 TiB"),
        ],
    ),
    (
        "min_use",
        "Use",
        "Any use",
        &[("50", "50%"), ("75", "75%"), ("90", "90%")],
    ),
    (
        "min_unclaimed",
        "Unclaimed",
        "Claimed or not",
        &[
            ("1h", "1 h"),
            ("1d", "1 day"),
            ("7d", "7 days"),
            ("30d", "30 days"),
        ],
    ),
];

pub struct List<'a> {
    pub title: &'static str,
    pub path: &'a str,
    pub about: &'static str,
    /// What to say when there is nothing at all, and what to do next.
    pub when_empty: (&'static str, &'static str),
    pub has_namespaces: bool,
    /// The words of the filter, where they are not those of health.
    pub states: Option<&'static [(Tone, &'static str)]>,
}

impl List<'_> {
    pub fn page<T: Row + Tabular>(
        &self,
        rows: &Listing<T>,
        query: &Query,
        above: impl IntoAny,
    ) -> Result<Page, QueryError> {
        let query = &query
            .clone()
            .fitted::<T>(|query| rows.page(query).map_or(0, |found| found.total));
        Ok(self.showing(rows.page(query)?, !rows.is_empty(), query, above))
    }

    pub fn showing<T: Row + Tabular>(
        &self,
        found: Found<&T>,
        has_any: bool,
        query: &Query,
        above: impl IntoAny,
    ) -> Page {
        let (list, before) = (self, query.offset());
        let route = &|page| {
            format!(
                "{}{}",
                list.path,
                Query {
                    page,
                    ..query.clone()
                }
                .to_url()
            )
        };
        let results = match found.items.len() {
            0 => view! { <Nothing list none_exist=!has_any /> }.into_any(),
            shown => view! {
                <Table label=list.title rows=found.items sorting=(list.path, query) />
                <Pager label="Pages".into() page=query.page before last=before + shown total=found.total route />
            }
            .into_any(),
        };
        self.around(query, T::HAS_AT_LEAST.is_some(), above.into_any(), results)
    }

    /// Otherwise it is csiwatch's own record, and whole however little of Nomad can be read.
    fn is_of_nomad(&self) -> bool {
        !["/audit", "/incidents"].contains(&self.path)
    }

    fn around(&self, query: &Query, is_inventory: bool, above: AnyView, results: AnyView) -> Page {
        let body = view! {
            <Heading title=self.title about=self.about />
            <div id="above">{above}</div>
            <Filters list=self query is_inventory />
            <div id="results">{results}</div>
        };
        Page::new(self.title, self.path, body)
    }
}

#[component]
fn Nothing<'a>(list: &'a List<'a>, none_exist: bool) -> AnyView {
    let view = &frame().view;
    let kind = Kind::iter().find(|kind| list.path == format!("/{kind}s"));
    if let Some(right) = kind
        .and_then(|kind| view.access().right_to_list(kind))
        .filter(|_| !view.is_blank())
    {
        return view! { <Empty title="Hidden from you">{format!("To see them, your token needs {right}.")}</Empty> }
            .into_any();
    }
    let (title, next) = match () {
        () if !none_exist => {
            return view! { <Empty title="Nothing matches"><a href=href(list.path)>"Show all"</a></Empty> }.into_any();
        }
        () if !list.is_of_nomad() && *view.access() == Access::Everything => list.when_empty,
        () if view.is_blank() => ("Not read yet", NOT_READ_YET),
        () if view.summary.health == Health::Unknown => (
            "Nothing to show",
            "csiwatch cannot read all of Nomad, so there may be more.",
        ),
        () if *view.access() != Access::Everything => (
            "Nothing to show",
            "Your token may not read all of Nomad, so there may be more.",
        ),
        () => list.when_empty,
    };
    view! { <Empty title>{next}</Empty> }.into_any()
}

#[component]
fn Filters<'a>(list: &'a List<'a>, query: &'a Query, is_inventory: bool) -> AnyView {
    let option = |value: String, word: String, chosen: bool| {
        view! { <option value=value.clone() data-key=value selected=chosen>{word}</option> }
    };
    let (label, states): (_, Vec<_>) = match list.states {
        Some(states) => (
            "State",
            states
                .iter()
                .map(|(tone, word)| (*tone, word.to_string()))
                .collect(),
        ),
        None => (
            "Health",
            Tone::iter().map(|tone| (tone, tone.to_string())).collect(),
        ),
    };
    let states = states
        .into_iter()
        .map(|(tone, word)| option(tone.to_string(), word, query.health == Some(tone)));
    let mut names = frame().view.namespaces.clone();
    names.extend(query.namespace.clone());
    let namespaces =
        (list.has_namespaces && (names.len() > 1 || query.namespace.is_some())).then(|| {
            let options = names.iter().map(|name| {
                option(
                    name.clone(),
                    name.clone(),
                    query.namespace.as_ref() == Some(name),
                )
            });
            view! {
                <select name="namespace" id="namespace" aria-label="Namespace">
                    <option value="">"All namespaces"</option>
                    {options.collect_view()}
                </select>
            }
        });
    let least = LEAST.iter().filter(|_| is_inventory).map(|(name, label, any, choices)| {
        let typed = query.least.iter().find(|(parameter, ..)| parameter == name).map(|(_, typed, _)| typed.as_str());
        // A URL can hold any value, and the box must not contradict the rows.
        let other = typed.filter(|it| choices.iter().all(|(value, _)| value != it)).map(|it| (it, it));
        let options = choices.iter().copied().chain(other).map(|(value, word)| option(value.into(), format!("{label} {word}+"), typed == Some(value)));
        view! { <select name=*name id=*name aria-label=*label><option value="">{*any}</option>{options.collect_view()}</select> }
    });
    let placeholder = format!("Search {}", list.title.to_lowercase());
    let per_page = Some(query.per_page).filter(|size| *size != Query::default().per_page);
    view! {
        <form id="filters" class="filters" role="search" autocomplete="off" action=href(list.path)>
            <input type="search" name="q" id="q" value=query.q.clone() aria-label="Search" placeholder=placeholder />
            {namespaces}
            <select name="health" id="health" aria-label=label>
                <option value="">{format!("Any {}", label.to_lowercase())}</option>
                {states.collect_view()}
            </select>
            {least.collect_view()}
            {query.filters.iter().map(|filter| view! { <Chip list query filter /> }).collect_view()}
            {query.sort.clone().map(|sort| view! { <input type="hidden" name="sort" value=sort /> })}
            {per_page.map(|size| view! { <input type="hidden" name="per_page" value=size /> })}
            <button class="button">"Filter"</button>
            {is_inventory.then(|| view! {
                <span class="flex ml-auto">
                    <a class="button quiet" href=href("/writers-in-doubt")>"Writers in doubt"</a>
                    <a class="button quiet" href=href("/saved/volumes")>"Former volumes"</a>
                </span>
            })}
        </form>
    }
    .into_any()
}

/// A filter that a link has set. It leads to the list without it.
#[component]
fn Chip<'a>(list: &'a List<'a>, query: &'a Query, filter: &'a Filter) -> AnyView {
    let (view, mut without) = (
        &frame().view,
        Query {
            page: 1,
            ..query.clone()
        },
    );
    without.filters.retain(|it| it != filter);
    let name = match Vec::from_iter(view.called(filter.kind, &filter.typed, None))[..] {
        [only] => only.to_string(),
        _ => filter.typed.clone(),
    };
    let text = format!("{} {name}", filter.kind);
    view! {
        <input type="hidden" name=filter.kind.to_string() value=filter.typed.clone() />
        <a class="button chip" href=href(format!("{}{}", list.path, without.to_url())) aria-label=format!("Remove the filter {text}")>{text.clone()}</a>
    }
    .into_any()
}

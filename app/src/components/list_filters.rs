//! The form above a list, with its search box and filters. It needs no JavaScript.

use domain::Tone;
use domain::state::HostVolumeKind;
use domain::view::list::{Filter, Query};
use domain::view::objects_named;
use leptos::prelude::*;
use strum::IntoEnumIterator;

use crate::frame::{frame, href};

/// A drop-down for one of the `min_*` parameters of the lists of volumes.
struct MinimumSelect {
    parameter: &'static str,
    label: &'static str,
    /// What follows the value in an option's text.
    suffix: &'static str,
    /// The text of the option that filters nothing.
    any: &'static str,
    /// Each option's value and its text. Without any, the drop-down shows only while a link has set it.
    choices: &'static [(&'static str, &'static str)],
}

const MINIMUM_SELECTS: [MinimumSelect; 5] = [
    MinimumSelect {
        parameter: "min_size",
        label: "Size",
        suffix: "+",
        any: "Any size",
        choices: &[
            ("10GiB", "10 GiB"),
            ("100GiB", "100 GiB"),
            ("1TiB", "1 TiB"),
        ],
    },
    MinimumSelect {
        parameter: "min_use",
        label: "Use",
        suffix: "+",
        any: "Any use",
        choices: &[("50", "50%"), ("75", "75%"), ("90", "90%")],
    },
    MinimumSelect {
        parameter: "min_unclaimed",
        label: "Unclaimed",
        suffix: "+",
        any: "Claimed or not",
        choices: &[
            ("1h", "1 h"),
            ("1d", "1 day"),
            ("7d", "7 days"),
            ("30d", "30 days"),
        ],
    },
    MinimumSelect {
        parameter: "min_snapshot_age",
        label: "No snapshot for",
        suffix: "",
        any: "Any snapshots",
        choices: &[],
    },
    MinimumSelect {
        parameter: "full_within",
        label: "Full within",
        suffix: "",
        any: "Filling or not",
        choices: &[],
    },
];

#[component]
pub fn Filters<'a>(
    title: &'a str,
    path: &'a str,
    query: &'a Query,
    has_namespaces: bool,
    /// The options of the `health` filter, for a list whose rows have states and not a health.
    states: Option<&'static [(Tone, &'static str)]>,
    /// Which of `kind` and the `min_*` filters the list has.
    own_filters: &'a [&'a str],
) -> AnyView {
    let namespaces = has_namespaces.then(|| namespace_select(query));
    let kinds = own_filters.contains(&"kind").then(|| kind_select(query));
    let minimums = MINIMUM_SELECTS
        .iter()
        .filter(|it| own_filters.contains(&it.parameter));
    let placeholder = format!("Search {}", title.to_lowercase());
    let has_own_page_size = query.per_page != Query::default().per_page;
    view! {
        <form id="filters" class="filters" role="search" autocomplete="off" action=href(path)>
            <input type="search" name="q" id="q" value=query.q.clone() aria-label="Search" placeholder=placeholder />
            {namespaces}
            {health_select(states, query)}
            {kinds}
            {minimums.map(|select| minimum_select(select, query)).collect_view()}
            {query.filters.iter().map(|filter| filter_chip(path, query, filter)).collect_view()}
            {query.sort.clone().map(|sort| view! { <input type="hidden" name="sort" value=sort /> })}
            {has_own_page_size.then(|| view! { <input type="hidden" name="per_page" value=query.per_page /> })}
            <button class="button">"Filter"</button>
            {(path == "/volumes").then(|| view! {
                <span class="other-lists flex flex-wrap ml-auto">
                    <a class="button quiet" href=href("/writers-in-doubt")>"Writers in doubt"</a>
                    <a class="button quiet" href=href("/saved/volumes")>"Former volumes"</a>
                    <a class="button quiet" href=href("/unregistered-disks")>"Unregistered disks"</a>
                </span>
            })}
        </form>
    }
    .into_any()
}

/// Left out when there is only one namespace, unless the URL filters by one.
fn namespace_select(query: &Query) -> AnyView {
    let mut names = frame().view.namespaces.clone();
    match &query.namespace {
        Some(chosen) => _ = names.insert(chosen.clone()),
        None if names.len() <= 1 => return ().into_any(),
        None => {}
    }
    let options = names
        .iter()
        .map(|name| option(name, name, query.namespace.as_ref() == Some(name)));
    view! {
        <select name="namespace" id="namespace" aria-label="Namespace">
            <option value="">"All namespaces"</option>
            {options.collect_view()}
        </select>
    }
    .into_any()
}

fn health_select(states: Option<&[(Tone, &str)]>, query: &Query) -> AnyView {
    let choice =
        |tone: Tone, text: &str| option(&tone.to_string(), text, query.health == Some(tone));
    let (label, options): (_, Vec<_>) = match states {
        Some(states) => (
            "State",
            states
                .iter()
                .map(|(tone, text)| choice(*tone, text))
                .collect(),
        ),
        None => (
            "Health",
            Tone::iter()
                .map(|tone| choice(tone, &tone.to_string()))
                .collect(),
        ),
    };
    view! {
        <select name="health" id="health" aria-label=label>
            <option value="">{format!("Any {}", label.to_lowercase())}</option>
            {options}
        </select>
    }
    .into_any()
}

fn kind_select(query: &Query) -> AnyView {
    let options = [HostVolumeKind::Static, HostVolumeKind::Dynamic].map(|kind| {
        option(
            &kind.to_string(),
            &kind.to_string(),
            query.kind == Some(kind),
        )
    });
    view! { <select name="kind" id="kind" aria-label="Kind"><option value="">"Any kind"</option>{options}</select> }.into_any()
}

fn minimum_select(select: &MinimumSelect, query: &Query) -> AnyView {
    let MinimumSelect {
        parameter,
        label,
        suffix,
        any,
        ..
    } = *select;
    let filter = query.minimums.iter().find(|it| it.parameter == parameter);
    let typed = filter.map(|it| it.typed.as_str());
    let mut choices = select.choices.to_vec();
    // A URL can hold any value, and the drop-down must show the one that filters the rows.
    if let Some(typed) = typed
        && choices.iter().all(|(value, _)| *value != typed)
    {
        choices.push((typed, typed));
    }
    if choices.is_empty() {
        return ().into_any();
    }
    let options = choices.into_iter().map(|(value, text)| {
        option(
            value,
            &format!("{label} {text}{suffix}"),
            typed == Some(value),
        )
    });
    view! { <select name=parameter id=parameter aria-label=label><option value="">{any}</option>{options.collect_view()}</select> }.into_any()
}

fn option(value: &str, text: &str, is_selected: bool) -> AnyView {
    view! { <option value=value.to_owned() data-key=value.to_owned() selected=is_selected>{text.to_owned()}</option> }.into_any()
}

/// Shows a filter such as `node=web-1`, which only a link can set. A click removes the filter.
fn filter_chip(path: &str, query: &Query, filter: &Filter) -> AnyView {
    let view = &frame().view;
    let mut without = query.clone();
    without.page = 1;
    without.filters.retain(|it| it != filter);
    let name = match Vec::from_iter(objects_named(view, filter.kind, &filter.typed, None))[..] {
        [only] => only.to_string(),
        _ => filter.typed.clone(),
    };
    let text = format!("{} {name}", filter.kind.noun());
    view! {
        <input type="hidden" name=filter.kind.to_string() value=filter.typed.clone() />
        <a class="button chip" href=href(format!("{path}{}", without.to_url())) aria-label=format!("Remove the filter {text}")>{text.clone()}</a>
    }
    .into_any()
}

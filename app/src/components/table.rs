use domain::view::list::Query;
use leptos::prelude::*;

use crate::frame::href;

/// What a table shows of a kind of row. `tables/` has one for each kind.
pub trait Tabular: Sized + 'static {
    fn columns() -> Vec<Column<Self>>;

    /// Lets a live update move the row rather than redraw it.
    fn key(&self) -> String;

    /// Such a row is dimmed.
    fn has_ended(&self) -> bool {
        false
    }
}

pub struct Column<T> {
    title: &'static str,
    cell: Box<dyn Fn(&T) -> AnyView>,
    sort: Option<&'static str>,
    wide_only: bool,
}

pub fn column<T, V: IntoAny>(title: &'static str, cell: impl Fn(&T) -> V + 'static) -> Column<T> {
    Column {
        title,
        cell: Box::new(move |row| cell(row).into_any()),
        sort: None,
        wide_only: false,
    }
}

impl<T> Column<T> {
    pub fn sorts(self, key: &'static str) -> Self {
        Self {
            sort: Some(key),
            ..self
        }
    }

    /// Left out on a phone.
    pub fn wide_only(self) -> Self {
        Self {
            wide_only: true,
            ..self
        }
    }
}

#[component]
pub fn Table<'a, T: Tabular>(
    label: &'a str,
    rows: Vec<&'a T>,
    /// With a list's path and query, the headings sort it.
    #[prop(optional)]
    sorting: Option<(&'a str, &'a Query)>,
) -> AnyView {
    let mut columns = T::columns();
    // A phone shows the column that the list is sorted by, in place of its last.
    let sort = sorting
        .and_then(|(_, query)| query.sort.as_deref())
        .map(|sort| sort.trim_start_matches('-'));
    if let Some(sorted) = columns
        .iter()
        .position(|it| it.wide_only && it.sort.is_some() && it.sort == sort)
    {
        columns
            .iter_mut()
            .filter(|it| !it.wide_only)
            .skip(2)
            .for_each(|it| it.wide_only = true);
        columns[sorted].wide_only = false;
    }
    let heading = |it: &Column<T>| view! { <Heading title=it.title wide_only=it.wide_only sorts=it.sort.zip(sorting) /> };
    let row = |row: &T| {
        let cells = columns
            .iter()
            .map(|it| cell(it.wide_only, (it.cell)(row)))
            .collect();
        line(row.key(), row.has_ended(), cells)
    };
    frame(
        label,
        columns.iter().map(|it| heading(it).into_any()).collect(),
        rows.into_iter().map(row).collect(),
    )
}

// These three are not generic, so that their markup is compiled once for all kinds of row.

fn frame(label: &str, headings: Vec<AnyView>, rows: Vec<AnyView>) -> AnyView {
    view! {
        <div class="card overflow-x-auto" role="group" aria-label=label.to_owned() tabindex="0">
            <table aria-label=label.to_owned()>
                <thead><tr>{headings}</tr></thead>
                <tbody>{rows}</tbody>
            </table>
        </div>
    }
    .into_any()
}

fn line(key: String, has_ended: bool, cells: Vec<AnyView>) -> AnyView {
    view! { <tr data-key=key data-ended=has_ended>{cells}</tr> }.into_any()
}

fn cell(wide_only: bool, content: AnyView) -> AnyView {
    view! { <td data-wide=wide_only>{content}</td> }.into_any()
}

#[component]
fn Heading<'a>(
    title: &'static str,
    wide_only: bool,
    sorts: Option<(&'a str, (&'a str, &'a Query))>,
) -> AnyView {
    let Some((key, (path, query))) = sorts else {
        return view! { <th scope="col" data-wide=wide_only>{title}</th> }.into_any();
    };
    let (order, next) = match query.sort.as_deref() {
        Some(sort) if sort == key => (Some("ascending"), format!("-{key}")),
        Some(sort) if sort.strip_prefix('-') == Some(key) => (Some("descending"), key.into()),
        _ => (None, key.into()),
    };
    let sorted = format!(
        "{path}{}",
        Query {
            sort: Some(next),
            page: 1,
            ..query.clone()
        }
        .to_url()
    );
    view! { <th scope="col" data-wide=wide_only aria-sort=order><a href=href(sorted)>{title}</a></th> }.into_any()
}

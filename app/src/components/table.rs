//! Draws any kind of row as a table, with headings that sort it.

use domain::view::list::Query;
use leptos::prelude::*;

use crate::frame::href;

/// What a table shows of a kind of row. `tables/` has one for each kind.
pub trait Tabular: Sized + 'static {
    fn columns() -> Vec<Column<Self>>;

    /// Identifies the row, so that a live update can move it rather than redraw it.
    fn key(&self) -> String;

    /// A row that has ended is dimmed.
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
    /// Makes the heading a link that sets the list's `sort` parameter to `key`.
    pub fn sorted_by(self, key: &'static str) -> Self {
        Self {
            sort: Some(key),
            ..self
        }
    }

    pub fn is_sorted_by(&self, key: &str) -> bool {
        self.sort == Some(key)
    }

    /// Leaves the column out on a phone.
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
    if let Some((_, query)) = sorting
        && let Some(sort) = &query.sort
    {
        show_on_phones(&mut columns, sort.trim_start_matches('-'));
    }
    let headings = columns
        .iter()
        .map(|it| heading(it.title, it.wide_only, it.sort, sorting));
    let row = |row: &T| {
        let cells = columns.iter().map(|it| cell(it.wide_only, (it.cell)(row)));
        table_row(row.key(), row.has_ended(), cells.collect())
    };
    table(
        label,
        headings.collect(),
        rows.into_iter().map(row).collect(),
    )
}

/// A phone must show the column that the list is sorted by. It keeps only two others beside it.
fn show_on_phones<T>(columns: &mut [Column<T>], sort: &str) {
    let Some(sorted) = columns
        .iter()
        .position(|it| it.wide_only && it.sort == Some(sort))
    else {
        return;
    };
    for column in columns.iter_mut().filter(|it| !it.wide_only).skip(2) {
        column.wide_only = true;
    }
    columns[sorted].wide_only = false;
}

// The functions below are not generic, so that their markup is compiled once for all kinds of row.

fn table(label: &str, headings: Vec<AnyView>, rows: Vec<AnyView>) -> AnyView {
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

fn table_row(key: String, has_ended: bool, cells: Vec<AnyView>) -> AnyView {
    view! { <tr data-key=key data-ended=has_ended>{cells}</tr> }.into_any()
}

fn cell(wide_only: bool, content: AnyView) -> AnyView {
    view! { <td data-wide=wide_only>{content}</td> }.into_any()
}

fn heading(
    title: &'static str,
    wide_only: bool,
    sort_key: Option<&str>,
    sorting: Option<(&str, &Query)>,
) -> AnyView {
    let (Some(key), Some((path, query))) = (sort_key, sorting) else {
        return view! { <th scope="col" data-wide=wide_only>{title}</th> }.into_any();
    };
    let (order, sort_after_click) = match query.sort.as_deref() {
        Some(sort) if sort == key => (Some("ascending"), format!("-{key}")),
        Some(sort) if sort.strip_prefix('-') == Some(key) => (Some("descending"), key.into()),
        _ => (None, key.into()),
    };
    let after_click = Query {
        sort: Some(sort_after_click),
        page: 1,
        ..query.clone()
    };
    let route = format!("{path}{}", after_click.to_url());
    view! { <th scope="col" data-wide=wide_only aria-sort=order><a href=href(route)>{title}</a></th> }.into_any()
}

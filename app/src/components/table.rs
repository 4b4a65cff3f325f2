use domain::Health;
use domain::list::Query;
use leptos::prelude::*;

use super::each;
use crate::frame::href;

pub struct Column<T> {
    title: &'static str,
    cell: fn(&T) -> AnyView,
    sort: Option<&'static str>,
    wide_only: bool,
}

pub fn column<T>(title: &'static str, cell: fn(&T) -> AnyView) -> Column<T> {
    Column { title, cell, sort: None, wide_only: false }
}

impl<T> Column<T> {
    pub fn sorts(self, key: &'static str) -> Self {
        Self { sort: Some(key), ..self }
    }

    /// Left out on a phone.
    pub fn wide_only(self) -> Self {
        Self { wide_only: true, ..self }
    }
}

pub struct Table<T> {
    pub columns: Vec<Column<T>>,
    /// A row's key, which lets a live update move it rather than redraw it, and its health.
    pub identify: fn(&T) -> (String, Health),
}

impl<T> Table<T> {
    /// With a list's path and query, the headings sort it.
    pub fn draw(&self, label: &str, rows: &[&T], sorting: Option<(&str, &Query)>) -> AnyView {
        let headings = each(&self.columns, |column| heading(column, sorting));
        let rows = each(rows, |row| {
            let (key, health) = (self.identify)(row);
            let cells = each(&self.columns, |it| view! { <td data-wide=it.wide_only>{(it.cell)(row)}</td> }.into_any());
            view! { <tr data-key=key data-ended=health == Health::Stopped>{cells}</tr> }.into_any()
        });
        view! {
            <div class="card scroll" role="group" aria-label=label.to_owned() tabindex="0">
                <table aria-label=label.to_owned()>
                    <thead><tr>{headings}</tr></thead>
                    <tbody>{rows}</tbody>
                </table>
            </div>
        }
        .into_any()
    }
}

fn heading<T>(column: &Column<T>, sorting: Option<(&str, &Query)>) -> AnyView {
    let Some((key, (path, query))) = column.sort.zip(sorting) else {
        return view! { <th scope="col" data-wide=column.wide_only>{column.title}</th> }.into_any();
    };
    let (order, next) = match query.sort.as_deref() {
        Some(sort) if sort == key => (Some("ascending"), format!("-{key}")),
        Some(sort) if sort.strip_prefix('-') == Some(key) => (Some("descending"), key.into()),
        _ => (None, key.into()),
    };
    let sorted = format!("{path}{}", Query { sort: Some(next), page: 1, ..query.clone() }.to_url());
    view! { <th scope="col" data-wide=column.wide_only aria-sort=order><a href=href(sorted)>{column.title}</a></th> }
        .into_any()
}

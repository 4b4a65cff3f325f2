use domain::Ref;
use domain::history::Entry;
use domain::list::{self, Query, QueryError};
use leptos::prelude::*;

use super::Page;
use crate::components::list::List;
use crate::components::text::link;
use crate::components::timeline::{path, table};

pub fn list(object: &Ref, timeline: &list::Table<Entry>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Timeline",
        path: &path(object),
        about: "Changes of health, claims, findings and actions, newest first.",
        when_empty: ("Nothing yet", "Changes appear here as csiwatch sees them."),
        has_namespaces: false,
        states: None,
        table: table(),
    };
    let subject = view! { <p>{format!("Of {} ", object.kind)}{link(object)}</p> };
    let page = list.page(timeline, query, Some(subject.into_any()))?;
    Ok(Page { title: format!("{object} · Timeline"), section: format!("/{}s", object.kind), ..page })
}

use domain::Health;
use domain::list::{self, Query, QueryError};
use domain::plans::Run;

use super::Page;
use crate::components::list::List;
use crate::components::runs::table;

pub fn list(runs: &list::Table<Run>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Audit log",
        path: "/audit",
        about: "Every action that was applied: who, what and when. Open one for each call and Nomad's answer.",
        when_empty: ("No actions yet", "Actions are on the pages of volumes, jobs and nodes."),
        has_namespaces: true,
        states: Some(&[
            (Health::Healthy, "succeeded"),
            (Health::Down, "failed or interrupted"),
            (Health::Unknown, "running"),
            (Health::Stopped, "cancelled or refused"),
        ]),
        table: table(),
    };
    list.page(runs, query, None)
}

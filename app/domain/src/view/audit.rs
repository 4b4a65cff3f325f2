//! Chooses which entries of the audit log a list shows, and in what order. The log grows for ever,
//! so this works on the database's counts for each class of entry, and never on the entries.

use serde::Deserialize;

use super::list::{Query, QueryError, Row};
use super::tone::Tone;
use crate::access::Access;
use crate::action::Action;
use crate::names::{Kind, Ref};
use crate::plans::{Run, RunState};

/// The properties of an audit entry on which a viewer's rights, a list's filters and the metrics
/// depend.
#[derive(Clone, Debug, Deserialize)]
pub struct RunClass {
    kind: Kind,
    pub namespace: Option<String>,
    pub action: Action,
    pub state: RunState,
}

impl RunClass {
    pub fn is_visible_to(&self, access: &Access) -> bool {
        access.reads(&Ref::new(self.kind, self.namespace.as_deref(), ""))
    }

    /// Whether the action's display name contains a search term. Stored entries do not hold that
    /// name, so the database cannot search it.
    pub fn action_name_contains(&self, term: &str) -> bool {
        self.action.verb().to_lowercase().contains(term)
    }
}

/// How many entries one class has.
#[derive(Clone, Debug, Deserialize)]
pub struct RunTally {
    /// The database's key for the class.
    pub key: String,
    pub class: RunClass,
    pub entries: usize,
}

#[derive(Debug)]
pub struct RunSelection {
    /// The chosen classes, in groups that sort alike, in the list's order. The database orders the
    /// entries within a group.
    pub groups: Vec<Vec<RunTally>>,
    /// Entries within a group are ordered by ID rather than by time.
    pub is_by_id: bool,
    pub is_ascending: bool,
}

impl RunSelection {
    /// Applies the viewer's rights and all of the query but its search text, `q`.
    pub fn new(
        access: &Access,
        mut tallies: Vec<RunTally>,
        query: &Query,
    ) -> Result<Self, QueryError> {
        let (column, is_reversed) = query.order::<Run>()?;
        let (column, _) = Run::SORTS[column];
        tallies.retain(|RunTally { class, .. }| {
            class.is_visible_to(access)
                && query.admits_health(class.state.into())
                && query.admits_namespace(class.namespace.as_deref())
        });
        let sort_key = |tally: &RunTally| match column {
            "action" => SortKey::Action(tally.class.action.verb()),
            "health" => SortKey::Health(tally.class.state.into()),
            _ => SortKey::AllEqual,
        };
        tallies.sort_by_key(sort_key);
        if is_reversed {
            tallies.reverse();
        }
        let groups = tallies
            .chunk_by(|a, b| sort_key(a) == sort_key(b))
            .map(|group| group.to_vec())
            .collect();
        let is_by_id = column == "id";
        Ok(Self {
            groups,
            is_by_id,
            // By default IDs ascend, and times descend.
            is_ascending: is_by_id != is_reversed,
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    Action(&'static str),
    Health(Tone),
    AllEqual,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ago, cases, default_only, joined};

    #[test]
    fn entries_are_chosen_by_rights_and_filters_and_grouped_by_the_order() {
        let tally = |key: &str, namespace: &str, action, state| RunTally {
            key: key.into(),
            class: RunClass {
                kind: Kind::Job,
                namespace: Some(namespace.into()),
                action,
                state,
            },
            entries: 1,
        };
        let tallies = [
            tally("a", "default", Action::StopJob, RunState::Succeeded),
            tally("b", "default", Action::PurgeJob, RunState::Failed),
            tally("c", "covert-team", Action::StopJob, RunState::Interrupted),
        ];
        let outline = |(access, query): &(Access, &str)| {
            let pairs = query
                .split_once('=')
                .map(|(name, value)| (name.into(), value.into()));
            let query = Query::parse(pairs, ago(0)).unwrap();
            let selected = RunSelection::new(access, tallies.to_vec(), &query);
            selected.map_or("refused".into(), |it| {
                let groups = it
                    .groups
                    .iter()
                    .map(|group| group.iter().map(|it| &*it.key).collect::<String>());
                format!(
                    "{} by {} {}",
                    joined(groups),
                    if it.is_by_id { "ID" } else { "time" },
                    if it.is_ascending { "up" } else { "down" }
                )
            })
        };
        cases!(it = (Access::Everything, ""), outline(&it);
            "all": () => "abc by time down",
            "another namespace's": it.0 = default_only() => "ab by time down",
            "a namespace": it.1 = "namespace=covert-team" => "c by time down",
            "an ending": it.1 = "health=down" => "bc by time down",
            "oldest first": it.1 = "sort=-newest" => "cba by time up",
            "by ID": it.1 = "sort=id" => "abc by ID up",
            "by action": it.1 = "sort=action" => "b, ac by time down",
            "best first": it.1 = "sort=-health" => "a, cb by time up",
            "no such column": it.1 = "sort=size" => "refused",
            "a filter of volumes": it.1 = "min_use=5" => "refused",
        );
    }
}

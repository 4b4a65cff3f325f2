//! Which entries of the audit log a list shows, and in what order. The log grows for ever, so this goes by its tallies.

use serde::Deserialize;

use super::list::{Query, QueryError, Row};
use super::seen::View;
use super::tone::Tone;
use crate::action::Action;
use crate::names::{Kind, Ref};
use crate::plans::{Run, RunState};

/// All that a viewer's rights, a list's filters and the metrics ask of an entry.
#[derive(Clone, Debug, Deserialize)]
pub struct RunClass {
    kind: Kind,
    pub namespace: Option<String>,
    pub action: Action,
    pub state: RunState,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RunTally {
    /// What the database calls the class.
    pub key: String,
    pub class: RunClass,
    pub entries: usize,
}

#[derive(Debug)]
pub struct RunSelection {
    /// In their order. Within one, the entries are ordered by time or by ID.
    pub groups: Vec<Vec<RunTally>>,
    pub is_by_id: bool,
    pub is_ascending: bool,
}

impl View {
    pub fn sees_runs_of(&self, class: &RunClass) -> bool {
        self.access()
            .reads(&Ref::new(class.kind, class.namespace.as_deref(), ""))
    }

    /// By all of the query but `q`.
    pub fn select_runs(
        &self,
        mut tallies: Vec<RunTally>,
        query: &Query,
    ) -> Result<RunSelection, QueryError> {
        let (sort, is_reversed) = query.order::<Run>()?;
        let sort = Run::SORTS[sort].0;
        tallies.retain(|RunTally { class, .. }| {
            self.sees_runs_of(class)
                && query.admits_all(class.state.into(), class.namespace.as_deref())
        });
        let rank = |RunTally { class, .. }: &RunTally| {
            (
                (sort == "action").then(|| class.action.verb()),
                (sort == "health").then(|| Tone::from(class.state)),
            )
        };
        tallies.sort_by_key(rank);
        if is_reversed {
            tallies.reverse();
        }
        let groups = tallies
            .chunk_by(|a, b| rank(a) == rank(b))
            .map(<[_]>::to_vec)
            .collect();
        Ok(RunSelection {
            groups,
            is_by_id: sort == "id",
            is_ascending: (sort == "id") != is_reversed,
        })
    }
}

impl RunClass {
    /// Whether a search finds its entries by their action's name, which they do not hold.
    pub fn is_called(&self, term: &str) -> bool {
        self.action.verb().to_lowercase().contains(term)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Access, Scene, ago, cases, default_only, joined};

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
            let selected = Scene::usual()
                .view(access)
                .select_runs(tallies.to_vec(), &query);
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

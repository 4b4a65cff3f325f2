//! What the filters `plugin`, `node`, `job` and `volume` let through: the object, and those that it has to do with.

use super::list::{Circle, Query};
use super::seen::View;
use crate::names::{Kind, Ref};
use crate::table::HashSet;

impl View {
    /// A filter that names nothing admits nothing.
    pub fn resolve(&self, mut query: Query) -> Query {
        for filter in &mut query.filters {
            let centre = self.called(filter.kind, &filter.typed, query.namespace.as_deref());
            let around = centre
                .iter()
                .flat_map(|it| self.around(it))
                .chain(centre.iter().copied())
                .cloned()
                .collect();
            filter.circle = Circle {
                centre: centre.into_iter().cloned().collect(),
                around,
            }
            .into();
        }
        query
    }

    /// By ID, by `NAMESPACE/ID`, by a node's name, or by the start of a UUID.
    pub fn called(&self, kind: Kind, typed: &str, namespace: Option<&str>) -> HashSet<&Ref> {
        let lower = typed.to_lowercase();
        let fits = |it: &&Ref| match it.scope() {
            Some(own) if it.id == typed => namespace.is_none_or(|it| it == own),
            Some(own) => typed.split_once('/') == Some((own, &it.id)),
            None => {
                it.name == typed
                    || it.id == typed
                    || kind != Kind::Plugin && lower.len() > 3 && it.id.starts_with(&lower)
            }
        };
        match kind {
            Kind::Plugin => self
                .plugins
                .iter()
                .map(|it| &it.this)
                .filter(fits)
                .collect(),
            Kind::Volume => self
                .volumes
                .iter()
                .map(|it| &it.this)
                .filter(fits)
                .collect(),
            Kind::Job => self.jobs.iter().map(|it| &it.this).filter(fits).collect(),
            Kind::Allocation => self
                .allocations
                .iter()
                .map(|it| &it.this)
                .filter(fits)
                .collect(),
            Kind::Node => self.nodes.iter().map(|it| &it.this).filter(fits).collect(),
        }
    }

    fn around(&self, object: &Ref) -> Vec<&Ref> {
        let mut all = Vec::new();
        if let Some(plugin) = self.plugins.get(object) {
            all.extend(
                self.volumes_of(object)
                    .into_iter()
                    .map(|it| &it.this)
                    .chain(&plugin.jobs),
            );
            all.extend(
                plugin
                    .instances()
                    .flat_map(|(_, it)| it.allocation.iter().chain([it.node()])),
            );
        } else if let Some(node) = self.nodes.get(object) {
            all.extend(
                node.volumes
                    .iter()
                    .chain(&node.allocations)
                    .chain(node.plugins.iter().map(|it| &it.plugin)),
            );
            all.extend(
                self.allocations
                    .pick(&node.allocations)
                    .into_iter()
                    .map(|it| &it.job),
            );
        } else if let Some(job) = self.jobs.get(object) {
            all.extend(
                job.volumes
                    .iter()
                    .chain(&job.allocations)
                    .chain(&job.plugins),
            );
            all.extend(
                self.allocations
                    .pick(&job.allocations)
                    .into_iter()
                    .map(|it| &it.node),
            );
        } else if let Some(volume) = self.volumes.get(object) {
            all.extend(volume.jobs.iter().chain([&volume.plugin]));
            all.extend(
                volume
                    .claims
                    .iter()
                    .flat_map(|it| it.node.iter().chain([&it.allocation])),
            );
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_filter_goes_by_relations_and_not_by_words() {
        let mut scene = Scene::new(&["n1", "n10", "n2"]);
        scene
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .and("nodes", "n1")
            .and("nodes", "n10")
            .keep_off("nodes", "n2");
        scene
            .writer("db", "n1")
            .writer("db-n1", "n10")
            .writer("covert", "n10")
            .end("a2", 99)
            .volume("covert")
            .spec
            .plugin = "disk2".into();
        let view = scene.view(&Access::Everything);
        for (name, value, expected) in [
            ("node", "n1", "db | db, nodes | n1 | claim-stale:default:db"),
            (
                "plugin",
                "disk",
                "db, db-n1 | nodes | n1, n10 | claim-stale:default:db",
            ),
            ("job", "db", "db | db | n1 | claim-stale:default:db"),
            ("job", "covert-team/covert", "covert | covert | n10 | "),
            ("volume", "db-n1", "db-n1 | db-n1 | n10 | "),
            ("job", "typo", " |  |  | "),
        ] {
            let query = view.resolve(Query::parse([(name.into(), value.into())], ago(0)).unwrap());
            let claims = view
                .findings
                .page(&query)
                .unwrap()
                .items
                .into_iter()
                .filter(|it| it.code == Code::ClaimStale);
            let mut nodes = view.nodes.page(&query).unwrap().items;
            nodes.sort_by_key(|it| &it.this.name);
            let lists = [
                joined(
                    view.volumes
                        .page(&query)
                        .unwrap()
                        .items
                        .iter()
                        .map(|it| &it.this.id),
                ),
                joined(
                    view.jobs
                        .page(&query)
                        .unwrap()
                        .items
                        .iter()
                        .map(|it| &it.this.id),
                ),
                joined(nodes.iter().map(|it| &it.this)),
                joined(claims.map(|it| &it.id)),
            ];
            assert_eq!(lists.join(" | "), expected, "{name}={value}");
        }
        let by_name = Query::parse([("sort".into(), "name".into())], ago(0)).unwrap();
        assert_eq!(
            joined(
                view.nodes
                    .page(&by_name)
                    .unwrap()
                    .items
                    .iter()
                    .map(|it| &it.this)
            ),
            "n1, n2, n10"
        );
    }
}

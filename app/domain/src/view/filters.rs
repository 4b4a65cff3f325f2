//! Works out which objects the list filters `plugin`, `node`, `job`, `volume` and `host-volume` let
//! through: the object that a filter names, and the objects that are related to it.

use super::list::{FilterMatches, Query};
use super::report_view::View;
use crate::names::{Kind, Ref};
use crate::table::HashSet;

const SHORTEST_UUID_PREFIX: usize = 4;

/// Fills in what each of the query's filters matches. A filter that names nothing admits nothing.
pub fn resolve_filters(view: &View, mut query: Query) -> Query {
    for filter in &mut query.filters {
        let mut matches = FilterMatches::default();
        for object in objects_named(view, filter.kind, &filter.typed, query.namespace.as_deref()) {
            matches.named.push(object.clone());
            matches.related.insert(object.clone());
            matches
                .related
                .extend(related_to(view, object).into_iter().cloned());
        }
        filter.matches = matches.into();
    }
    query
}

/// Finds objects by ID, by `NAMESPACE/ID`, by the name of a node or a host volume, or by the start of a UUID. With a
/// `namespace`, a bare ID is looked up only there.
pub fn objects_named<'a>(
    view: &'a View,
    kind: Kind,
    typed: &str,
    namespace: Option<&str>,
) -> HashSet<&'a Ref> {
    let mut objects: Vec<_> = match kind {
        Kind::Plugin => view.plugins.iter().map(|it| &it.this).collect(),
        Kind::Volume => view.volumes.iter().map(|it| &it.this).collect(),
        Kind::HostVolume => view.host_volumes.iter().map(|it| &it.this).collect(),
        Kind::Job => view.jobs.iter().map(|it| &it.this).collect(),
        Kind::Allocation => view.allocations.iter().map(|it| &it.this).collect(),
        Kind::Node => view.nodes.iter().map(|it| &it.this).collect(),
    };
    let prefix = typed.to_lowercase();
    let may_be_uuid = kind != Kind::Plugin && prefix.len() >= SHORTEST_UUID_PREFIX;
    objects.retain(|object| match object.scope() {
        Some(own) if object.id == typed => namespace.is_none_or(|wanted| wanted == own),
        Some(own) => typed.split_once('/') == Some((own, &object.id)),
        None => {
            object.name == typed
                || object.id == typed
                || (may_be_uuid && object.id.starts_with(&prefix))
        }
    });
    objects.into_iter().collect()
}

fn related_to<'a>(view: &'a View, object: &Ref) -> Vec<&'a Ref> {
    let mut related = Vec::new();
    if let Some(plugin) = view.plugins.get(object) {
        related.extend(view.volumes_of(object).into_iter().map(|it| &it.this));
        related.extend(&plugin.jobs);
        for (_, instance) in plugin.instances() {
            related.extend(&instance.allocation);
            related.push(instance.node());
        }
    } else if let Some(node) = view.nodes.get(object) {
        related.extend(&node.volumes);
        related.extend(&node.host_volumes);
        related.extend(&node.allocations);
        related.extend(node.plugins.iter().map(|it| &it.plugin));
        for alloc in view.allocations.pick(&node.allocations) {
            related.push(&alloc.job);
        }
    } else if let Some(job) = view.jobs.get(object) {
        related.extend(&job.volumes);
        related.extend(&job.host_volumes);
        related.extend(&job.allocations);
        related.extend(&job.plugins);
        for alloc in view.allocations.pick(&job.allocations) {
            related.push(&alloc.node);
        }
    } else if let Some(volume) = view.host_volumes.get(object) {
        related.extend(&volume.node);
        related.extend(&volume.jobs);
        related.extend(&volume.allocations);
    } else if let Some(volume) = view.volumes.get(object) {
        related.extend(&volume.jobs);
        related.push(&volume.plugin);
        for claim in &volume.claims {
            related.extend(&claim.node);
            related.push(&claim.allocation);
        }
    }
    related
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
            .and_place("nodes", "n1")
            .and_place("nodes", "n10")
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
            let query = resolve_filters(
                &view,
                Query::parse([(name.into(), value.into())], ago(0)).unwrap(),
            );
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

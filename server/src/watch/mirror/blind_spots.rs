//! Lists are silently cut to what the token may read, so an empty one proves nothing. This asks.

use std::collections::BTreeSet;

use domain::facts::Scope;
use domain::{Key, Ref};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Error, Mirror, detail_path};

#[derive(Deserialize)]
struct Token {
    #[serde(rename = "Type", default)]
    kind: String,
    #[serde(rename = "AccessorID", default)]
    accessor: String,
}

impl Mirror {
    pub(super) async fn find_blind_spots(&mut self) -> Result<(), Error> {
        let sees_everything = match self.nomad.detail::<Token>("/v1/acl/token/self").await {
            Ok(token) => token.is_some_and(|token| token.kind == "management" || token.accessor == "acls-disabled"),
            // So up to 1.10.0 with ACLs off.
            Err(Error::Refused { status, .. }) => status == 400,
            Err(error) => return Err(error),
        };
        let plugin_jobs =
            self.plugins.values().filter_map(|plugin| plugin.fact.detail.as_ref()).flat_map(|detail| &detail.jobs);
        let keys = self.volumes.keys().chain(self.jobs.keys()).chain(plugin_jobs);
        let namespaces: BTreeSet<_> = keys.map(|key| &key.namespace).filter(|_| !sees_everything).collect();
        let mut blind = Vec::new();
        for namespace in namespaces {
            let absent = Key::new(namespace, "csiwatch-probe-for-rights");
            for probe in [Ref::job(&absent), Ref::volume(&absent)] {
                match self.nomad.detail::<IgnoredAny>(&detail_path(&probe)).await {
                    Err(error) if error.is_forbidden() => blind.push((Scope::Namespace(namespace.clone()), error)),
                    answer => drop(answer?),
                }
            }
        }
        self.gaps.retain(|scope, _| !matches!(scope, Scope::Namespace(_)));
        self.gaps.extend(blind);
        Ok(())
    }
}

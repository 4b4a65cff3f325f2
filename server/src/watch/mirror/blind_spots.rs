//! Lists are silently cut to what the token may read, so an empty one proves nothing. This asks.

use std::collections::BTreeSet;

use domain::Kind;
use domain::facts::Scope;

use super::{Error, Mirror};

const ANY_OTHER: &str = "*";

impl Mirror {
    pub(super) async fn find_blind_spots(&mut self, is_privileged: bool) -> Result<(), Error> {
        let plugin_jobs =
            self.plugins.values().filter_map(|plugin| plugin.fact.detail.as_ref()).flat_map(|detail| &detail.jobs);
        let keys = self.volumes.keys().chain(self.jobs.keys()).chain(plugin_jobs).map(|key| &*key.namespace);
        // Only a policy for every namespace covers one that does not exist. Without it, any could be hidden.
        let sees_everything = is_privileged || self.reads_all_of("csiwatch-no-such-namespace").await?;
        let namespaces: BTreeSet<_> = keys.filter(|_| !is_privileged).collect();
        let mut blind = Vec::from_iter((!sees_everything).then(|| ANY_OTHER.to_owned()));
        for namespace in namespaces {
            blind.extend((!self.reads_all_of(namespace).await?).then(|| namespace.to_owned()));
        }
        self.gaps.retain(|scope, _| !matches!(scope, Scope::Namespace(_)));
        let forbidden = || Error::Refused { status: 403, message: "Permission denied".into() };
        self.gaps.extend(blind.into_iter().map(|namespace| (Scope::Namespace(namespace), forbidden())));
        Ok(())
    }

    async fn reads_all_of(&self, namespace: &str) -> Result<bool, Error> {
        Ok(self.nomad.may_read(Kind::Job, namespace).await? && self.nomad.may_read(Kind::Volume, namespace).await?)
    }
}

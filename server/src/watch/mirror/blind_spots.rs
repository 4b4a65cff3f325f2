//! Job and allocation lists are silently cut to what the token may read. The volume list and a plugin's jobs are
//! not, so they name every namespace that matters, and this asks about each.

use std::collections::BTreeSet;

use domain::facts::Scope;

use super::{Error, Mirror};

impl Mirror {
    pub(super) async fn find_blind_spots(&mut self, is_privileged: bool) -> Result<(), Error> {
        let plugin_jobs =
            self.plugins.values().filter_map(|plugin| plugin.fact.detail.as_ref()).flat_map(|detail| &detail.jobs);
        let keys = self.volumes.keys().chain(self.jobs.keys()).chain(plugin_jobs).map(|key| &*key.namespace);
        let namespaces: BTreeSet<_> = keys.filter(|_| !is_privileged).collect();
        let mut blind = Vec::new();
        for namespace in namespaces {
            blind.extend((self.nomad.may_read_in(namespace).await? != (true, true)).then(|| namespace.into()));
        }
        self.gaps.retain(|scope, _| !matches!(scope, Scope::Namespace(_)));
        let forbidden = || Error::Refused { status: 403, message: "Permission denied".into() };
        self.gaps.extend(blind.into_iter().map(|namespace| (Scope::Namespace(namespace), forbidden())));
        Ok(())
    }
}

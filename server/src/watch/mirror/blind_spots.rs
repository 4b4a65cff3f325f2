//! Job and allocation lists are silently cut to what the token may read, each by a right of its own. So this asks
//! about every namespace that any list names.

use std::collections::BTreeSet;

use domain::facts::Scope;

use super::held::{Mirror, Sight};
use crate::nomad::{Error, Identity};

impl Sight {
    /// Has every namespace asked about again, as a policy can change.
    pub fn doubt(&mut self, identity: &Identity) {
        self.sees_everything = matches!(
            identity,
            Identity::AclsOff
                | Identity::Token {
                    is_management: true,
                    ..
                }
        );
        self.probed.clear();
    }
}

impl Mirror {
    pub(super) async fn find_blind_spots(&mut self) -> Result<(), Error> {
        let plugin_jobs = self
            .plugins
            .values()
            .filter_map(|plugin| plugin.fact.detail.as_ref())
            .flat_map(|detail| &detail.jobs);
        let keys = self
            .volumes
            .keys()
            .chain(self.jobs.keys())
            .chain(plugin_jobs)
            .map(|key| &key.namespace);
        let named = keys
            .chain(&self.sight.with_allocations)
            .take_while(|_| !self.sight.sees_everything);
        let namespaces: BTreeSet<_> = named.collect();
        self.gaps
            .retain(|scope, _| !matches!(scope, Scope::Namespace(it) if !namespaces.contains(it)));
        for namespace in namespaces {
            if self.sight.probed.contains(namespace) {
                continue;
            }
            let scope = Scope::Namespace(namespace.clone());
            match futures::try_join!(
                self.nomad.may_read_in(namespace),
                self.nomad.may_list_jobs_in(namespace)
            )? {
                ((true, true), true) => self.gaps.remove(&scope),
                ((true, true), false) => self.gaps.insert(scope, Error::Lacks("list-jobs there")),
                _ => self
                    .gaps
                    .insert(scope, Error::Lacks("read-job or csi-read-volume there")),
            };
            self.sight.probed.insert(namespace.clone());
        }
        Ok(())
    }
}

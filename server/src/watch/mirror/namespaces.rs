//! Finds the namespaces that the token may not read in full.
//!
//! Nomad silently leaves out of a list what the token may not see, and each list needs a right of
//! its own. So Nomad is asked about every namespace that any list names. A namespace in which
//! the token has no right at all is in no list, so Nomad is also asked about one that cannot exist.

use std::collections::BTreeSet;

use domain::Name;
use domain::facts::Scope;

use super::state::Mirror;
use crate::nomad::{Error, Identity};

/// Nomad allows no underscore in the name of a namespace.
const IMPOSSIBLE: &str = "_none_";

/// Has every namespace checked again, because the token's policies can change.
pub fn forget_checks(mirror: &mut Mirror, identity: &Identity) {
    mirror.namespaces.is_unlimited = matches!(
        identity,
        Identity::AclsOff
            | Identity::Token {
                is_management: true,
                ..
            }
    );
    mirror.namespaces.checked.clear();
    mirror.namespaces.reads_claims.clear();
}

/// Leaves a gap for each namespace in which the token lacks a right.
pub async fn check_access(mirror: &mut Mirror) -> Result<(), Error> {
    let namespaces = if mirror.namespaces.is_unlimited {
        BTreeSet::new()
    } else {
        check_access_to_any(mirror).await?;
        named_namespaces(mirror)
    };
    mirror
        .gaps
        .retain(|scope, _| !matches!(scope, Scope::Namespace(it) if !namespaces.contains(it)));
    for namespace in namespaces {
        if mirror.namespaces.checked.contains(&namespace) {
            continue;
        }
        let ((reads_jobs, reads_volumes), lists_jobs) = futures::try_join!(
            mirror.nomad.may_read_in(&namespace),
            mirror.nomad.may_list_jobs_in(&namespace)
        )?;
        let scope = Scope::Namespace(namespace.clone());
        if !reads_jobs || !reads_volumes {
            mirror
                .gaps
                .insert(scope, Error::Lacks("read-job or csi-read-volume there"));
        } else if !lists_jobs {
            mirror.gaps.insert(scope, Error::Lacks("list-jobs there"));
        } else {
            mirror.gaps.remove(&scope);
        }
        mirror.namespaces.checked.insert(namespace);
    }
    Ok(())
}

async fn check_access_to_any(mirror: &mut Mirror) -> Result<(), Error> {
    if !mirror.namespaces.checked.contains(IMPOSSIBLE) {
        mirror.namespaces.reads_any = mirror.nomad.may_read_in(IMPOSSIBLE).await? == (true, true);
        mirror.namespaces.checked.insert(IMPOSSIBLE.into());
    }
    Ok(())
}

fn named_namespaces(mirror: &Mirror) -> BTreeSet<Name> {
    let plugin_jobs = mirror
        .plugins
        .values()
        .filter_map(|plugin| plugin.fact.detail.as_ref())
        .flat_map(|detail| &detail.jobs);
    let mut namespaces = mirror.namespaces.with_allocations.clone();
    for key in mirror
        .volumes
        .keys()
        .chain(mirror.jobs.keys())
        .chain(plugin_jobs)
    {
        namespaces.insert(key.namespace.clone());
    }
    namespaces
}

/// Under `*`, the right in one namespace lists the host volumes of all, but only its own claims.
pub async fn check_access_to_claims(mirror: &mut Mirror) -> Result<(), Error> {
    if mirror.namespaces.is_unlimited {
        return Ok(());
    }
    let namespaces: BTreeSet<_> = mirror
        .dynamic_volumes
        .values()
        .map(|it| &it.fact.namespace)
        .collect();
    for namespace in namespaces {
        if !mirror.namespaces.reads_claims.contains_key(namespace) {
            let may_read = mirror.nomad.may_read_host_volumes_in(namespace).await?;
            mirror
                .namespaces
                .reads_claims
                .insert(namespace.clone(), may_read);
        }
    }
    Ok(())
}

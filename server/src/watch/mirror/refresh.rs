//! The order in which the mirror is brought up to date.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use domain::facts::Source;
use futures::future::join_all;

use super::budget::Budget;
use super::state::Mirror;
use super::{
    allocations, cluster, evaluations, host_volumes, jobs, namespaces, nodes, plugins, volumes,
};
use crate::nomad::{AT_ONCE, Client, Error, Identity, list_path};
use crate::watch::changes::Changes;

const COMMIT_WAIT: Duration = Duration::from_secs(1);

/// Everything, apart from the lists whose index has not moved since they were read.
pub async fn moved_lists(mirror: &Mirror) -> Changes {
    let mut changes = Changes::everything();
    // A gap can close with no change to any list.
    if !mirror.gaps.is_empty() {
        return changes;
    }
    // The list of plugins is always read, because it can change without its index moving.
    let sources: Vec<_> = mirror
        .indexes
        .keys()
        .copied()
        .filter(|it| *it != Source::Plugins)
        .collect();
    let moved = join_all(sources.iter().map(|it| has_moved(mirror, *it))).await;
    for (source, has_moved) in sources.iter().zip(moved) {
        if !has_moved {
            changes.lists.remove(source);
        }
    }
    changes
}

/// The index of each list that is worth a blocking query.
pub fn lists_to_follow(mirror: &Mirror) -> BTreeMap<Source, u64> {
    let mut indexes = mirror.indexes.clone();
    indexes.retain(|source, _| host_volumes::is_worth_following(mirror, *source));
    indexes
}

async fn has_moved(mirror: &Mirror, source: Source) -> bool {
    let index = mirror
        .nomad
        .wait_for_change(list_path(source), 0, AT_ONCE)
        .await;
    index.ok() != mirror.indexes.get(&source).copied()
}

/// Reads those changes, or everything if the last refresh left the mirror in doubt.
pub async fn refresh(mirror: &mut Mirror, mut changes: Changes) -> Result<(), Error> {
    let is_committed = wait_for_commit(mirror, &changes).await;
    if !mirror.is_whole {
        changes = Changes::after_missed_events();
    }
    read(mirror, Budget::unlimited(), &changes).await?;
    mirror.is_whole &= is_committed;
    Ok(())
}

/// Nomad sends an event before it commits the change, so a read that follows at once can get the
/// old state. Returns false if the commit was not seen in time.
async fn wait_for_commit(mirror: &Mirror, changes: &Changes) -> bool {
    let Some((index, source)) = changes.latest_event else {
        return true;
    };
    let is_ahead = mirror
        .indexes
        .get(&source)
        .is_some_and(|known| *known < index);
    let will_read = !changes.lists.is_empty()
        || !changes.nodes.is_empty()
        || !jobs::changed(mirror, changes).is_empty()
        || !allocations::changed(mirror, changes).is_empty();
    if !is_ahead || !will_read {
        return true;
    }
    let committed = mirror
        .nomad
        .wait_for_change(list_path(source), index - 1, COMMIT_WAIT)
        .await;
    committed.is_ok_and(|committed| committed >= index)
}

/// Makes the next pass of the first read. Each pass also brings what was read before up to date.
pub async fn continue_first_read(mirror: &mut Mirror) -> Result<(), Error> {
    let Some(last_pass) = mirror.last_pass.take() else {
        return read(
            mirror,
            Budget::first_pass(),
            &Changes::after_missed_events(),
        )
        .await;
    };
    let mut changes = if last_pass.unfinished.is_empty() {
        Changes::everything()
    } else {
        moved_lists(mirror).await
    };
    changes.lists.extend(&last_pass.unfinished);
    // The allocations of a job whose spec was postponed were left out too.
    if last_pass.unfinished.contains(&Source::Jobs) {
        changes.lists.insert(Source::Allocations);
    }
    read(mirror, last_pass.next_pass(), &changes).await
}

async fn read(mirror: &mut Mirror, budget: Budget, changes: &Changes) -> Result<(), Error> {
    let started = Instant::now();
    let is_first_pass = budget.is_first_pass;
    mirror.is_whole = false;
    mirror.budget = budget.into();

    let identity = if changes.is_complete {
        Some(identify(mirror).await?)
    } else {
        None
    };
    // The plugins name their jobs, which the first pass reads before any other job.
    if is_first_pass {
        plugins::refresh(mirror, changes).await?;
    }
    read_objects(mirror, changes).await?;
    // Any token gets the list of host volumes, if only an empty one.
    if mirror.indexes.keys().all(|source| source.is_optional()) {
        return Err(Error::Token(why_nothing_is_readable(
            &mirror.nomad,
            identity.as_ref(),
        )));
    }
    if let Some(identity) = &identity {
        if is_first_pass || mirror.budget.lock().unwrap().has_read_all() {
            cluster::refresh_members(mirror).await?;
            cluster::refresh_namespaces(mirror).await?;
        }
        namespaces::forget_checks(mirror, identity);
    }
    namespaces::check_access(mirror).await?;
    // These come last, because Nomad's version says whether there are any.
    host_volumes::refresh(mirror, changes).await?;
    namespaces::check_access_to_claims(mirror).await?;

    if changes.is_complete {
        mirror.confirm(started);
    }
    let budget = std::mem::take(mirror.budget.get_mut().unwrap());
    mirror.is_whole = budget.has_read_all();
    mirror.last_pass = if mirror.is_whole { None } else { Some(budget) };
    Ok(())
}

/// Volumes are read last, so that no claim is older than what is known of its holder.
async fn read_objects(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    nodes::refresh(mirror, changes).await?;
    jobs::refresh(mirror, changes).await?;
    allocations::refresh(mirror, changes).await?;
    evaluations::refresh(mirror, changes).await?;
    plugins::refresh(mirror, changes).await?;
    // Submitting a job can empty its plugin's record, and so can stopping an allocation. Beside the
    // job or allocation as it was before, that would look like an old outage, so both are read again.
    if changes.is_complete
        && (lags_plugins(mirror, Source::Jobs).await
            || lags_plugins(mirror, Source::Allocations).await)
    {
        let again = Changes {
            lists: [Source::Jobs, Source::Allocations].into(),
            ..Changes::default()
        };
        jobs::refresh(mirror, &again).await?;
        allocations::refresh(mirror, &again).await?;
    }
    volumes::refresh(mirror, changes).await
}

/// Whether the list has changed since it was read, and the plugins may already show that change.
async fn lags_plugins(mirror: &Mirror, source: Source) -> bool {
    mirror.indexes.get(&Source::Plugins) > mirror.indexes.get(&source)
        && has_moved(mirror, source).await
}

/// Asks Nomad who csiwatch's token is, which also tells whether ACLs are on.
async fn identify(mirror: &mut Mirror) -> Result<Identity, Error> {
    let identity = mirror.nomad.identity().await?;
    mirror.has_acls = Some(!matches!(identity, Identity::AclsOff));
    if matches!(identity, Identity::Invalid) && mirror.nomad.has_malformed_token() {
        return Err(Error::Token(
            "the token has quotes, spaces or other characters that no token has",
        ));
    }
    Ok(identity)
}

fn why_nothing_is_readable(nomad: &Client, identity: Option<&Identity>) -> &'static str {
    if !nomad.has_token() {
        return "ACLs are on, and there is no token";
    }
    match identity {
        Some(Identity::Invalid) => "the token has expired, or Nomad does not know it",
        // Older versions answer alike for a token that they do not know and for a workload
        // identity.
        Some(Identity::Anonymous) => {
            "the token has expired, or Nomad does not know it, or it has no policy"
        }
        _ => "the token has expired, or may read nothing",
    }
}

//! Fetches lists and details from Nomad, and leaves a gap in the mirror for what could not be read.

use std::time::Instant;

use domain::facts::{Scope, Source};
use domain::{Kind, Ref};
use futures::StreamExt;
use serde::de::DeserializeOwned;

use super::state::Mirror;
use crate::nomad::{Error, list_path};

/// When more details than this fail, that is an outage and not a few bad objects.
const MAX_FAILED_DETAILS: usize = 8;
const DETAILS_IN_FLIGHT: usize = 16;

type Reply<T> = (Ref, Result<Option<T>, Error>);

pub enum Detail<T> {
    Read(T),
    /// The object vanished between the list and the detail.
    Gone,
    Unreadable,
}

pub async fn list<T: DeserializeOwned>(
    mirror: &mut Mirror,
    source: Source,
) -> Result<Vec<T>, Error> {
    list_where(mirror, source, |_, _| true).await
}

/// The items of a list that `is_wanted` picks as they arrive. A list that the token may not read
/// counts as empty, and leaves a gap.
pub async fn list_where<T: DeserializeOwned>(
    mirror: &mut Mirror,
    source: Source,
    mut is_wanted: impl FnMut(&Mirror, &T) -> bool,
) -> Result<Vec<T>, Error> {
    // The optional lists come at the end of a pass, and would hide how far it got.
    if !mirror.indexes.contains_key(&source) && !source.is_optional() {
        *mirror.progress.lock().unwrap() = format!("the list of {source}");
    }
    let mut items = Vec::new();
    let listed = mirror
        .nomad
        .stream_list(list_path(source), |item| {
            if is_wanted(mirror, &item) {
                items.push(item);
            }
        })
        .await;
    mirror
        .gaps
        .retain(|scope, _| matches!(scope, Scope::Namespace(_)) || !scope.touches(source));
    match listed {
        // The index has gone backwards, as after a restore. The same index can now mean another
        // state, so nothing in the mirror can be trusted.
        Ok(index)
            if mirror
                .indexes
                .get(&source)
                .is_some_and(|seen| index < *seen) =>
        {
            *mirror = Mirror {
                has_acls: mirror.has_acls,
                ..Mirror::new(mirror.nomad.clone(), mirror.progress.clone())
            };
            Err(Error::Rewound)
        }
        Ok(index) => {
            mirror.indexes.insert(source, index);
            Ok(items)
        }
        Err(error) if error.is_forbidden() || is_unknown_to_agent(source, &error) => {
            mirror.indexes.remove(&source);
            mirror.gaps.insert(Scope::List(source), error);
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}

/// During an upgrade, the agent that csiwatch talks to can be older than the servers.
fn is_unknown_to_agent(source: Source, error: &Error) -> bool {
    source.is_optional()
        && (matches!(error, Error::Garbled(_)) || matches!(error.status(), Some(400 | 404)))
}

pub async fn details<T: DeserializeOwned>(
    mirror: &mut Mirror,
    objects: Vec<Ref>,
    path: fn(&Ref) -> String,
) -> Result<Vec<(Ref, Detail<T>)>, Error> {
    let replies = reduced_details(mirror, objects, path, std::convert::identity).await?;
    Ok(note_gaps(mirror, replies))
}

/// Reads details in parallel, as many as the budget allows, and shrinks each with `reduce` as it
/// arrives. The objects must all be of one kind. The caller passes the replies to [`note_gaps`].
pub async fn reduced_details<T: DeserializeOwned, U>(
    mirror: &Mirror,
    objects: Vec<Ref>,
    path: fn(&Ref) -> String,
    reduce: impl Fn(T) -> U,
) -> Result<Vec<Reply<U>>, Error> {
    let Some(kind) = objects.first().map(|it| it.kind) else {
        return Ok(Vec::new());
    };
    let objects = mirror.budget.lock().unwrap().choose(objects);
    let (total, began) = (objects.len(), Instant::now());
    let read_before = count(mirror, kind).saturating_sub(total);

    let is_allowed = |(asked, object): &(usize, Ref)| {
        mirror
            .budget
            .lock()
            .unwrap()
            .allows(object, *asked, total, began.elapsed())
    };
    let allowed = objects.into_iter().enumerate().take_while(is_allowed);
    let mut arriving = futures::stream::iter(allowed)
        .map(|(_, object)| async move { (mirror.nomad.detail(&path(&object)).await, object) })
        .buffer_unordered(DETAILS_IN_FLIGHT);

    let mut replies = Vec::with_capacity(total);
    let mut failures = 0;
    while let Some((reply, object)) = arriving.next().await {
        let done = read_before + replies.len() + 1;
        *mirror.progress.lock().unwrap() = format!("{kind} {done} of {}", read_before + total);
        if let Err(error) = &reply
            && !error.is_forbidden()
        {
            failures += 1;
            if failures > MAX_FAILED_DETAILS {
                return Err(error.clone());
            }
        }
        replies.push((object, reply.map(|found| found.map(&reduce))));
    }
    mirror
        .budget
        .lock()
        .unwrap()
        .spend(kind.into(), began.elapsed(), replies.len() == total);
    Ok(replies)
}

/// How many objects of that kind the progress line counts.
fn count(mirror: &Mirror, kind: Kind) -> usize {
    match kind {
        Kind::Node => mirror.nodes.len(),
        Kind::Job => mirror.jobs.len(),
        Kind::Volume => mirror.volumes.len(),
        Kind::Plugin | Kind::HostVolume | Kind::Allocation => 0,
    }
}

/// A detail that failed leaves a gap, and does not spoil the rest.
pub fn note_gaps<T>(mirror: &mut Mirror, replies: Vec<Reply<T>>) -> Vec<(Ref, Detail<T>)> {
    let mut details = Vec::with_capacity(replies.len());
    for (object, reply) in replies {
        let scope = Scope::Object(object.clone());
        let detail = match reply {
            Ok(found) => {
                mirror.gaps.remove(&scope);
                found.map_or(Detail::Gone, Detail::Read)
            }
            Err(error) => {
                mirror.gaps.insert(scope, error);
                Detail::Unreadable
            }
        };
        details.push((object, detail));
    }
    details
}

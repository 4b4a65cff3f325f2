//! Reads lists and details, and keeps account of what could not be read.

use std::time::Instant;

use domain::Kind;
use domain::Ref;
use domain::facts::{Scope, Source};
use futures::StreamExt;
use serde::de::DeserializeOwned;

use super::held::Mirror;
use crate::nomad::{Error, list_path};

/// So many details failing is an outage, and not a few bad objects.
const MOST_FAILED_DETAILS: usize = 8;
const DETAILS_IN_FLIGHT: usize = 16;

type Reply<T> = (Ref, Result<Option<T>, Error>);

pub enum Detail<T> {
    Read(T),
    /// It vanished between the list and the detail.
    Gone,
    Unreadable,
}

impl Mirror {
    pub(super) async fn list<T: DeserializeOwned>(
        &mut self,
        source: Source,
    ) -> Result<Vec<T>, Error> {
        self.list_some(source, |_, _| true).await
    }

    /// The items of a list that `is_wanted` picks as they arrive. One that is forbidden reads as empty, and leaves a gap.
    pub(super) async fn list_some<T: DeserializeOwned>(
        &mut self,
        source: Source,
        mut is_wanted: impl FnMut(&Self, &T) -> bool,
    ) -> Result<Vec<T>, Error> {
        if !self.indexes.contains_key(&source) {
            *self.progress.lock().unwrap() = format!("the list of {source}");
        }
        let mut items = Vec::new();
        let listed = self
            .nomad
            .each(list_path(source), |item| {
                items.extend(Some(item).filter(|it| is_wanted(self, it)))
            })
            .await;
        self.gaps
            .retain(|scope, _| matches!(scope, Scope::Namespace(_)) || !scope.touches(source));
        match listed {
            // After a restore the same index can mean another state, so nothing that is held can be trusted.
            Ok(index) if self.indexes.get(&source).is_some_and(|seen| index < *seen) => {
                *self = Self {
                    has_acls: self.has_acls,
                    ..Self::new(self.nomad.clone(), self.progress.clone())
                };
                Err(Error::Rewound)
            }
            Ok(index) => {
                self.indexes.insert(source, index);
                Ok(items)
            }
            Err(error) if error.is_forbidden() => {
                self.indexes.remove(&source);
                self.gaps.insert(Scope::List(source), error);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn details<T: DeserializeOwned>(
        &mut self,
        objects: Vec<Ref>,
        path: fn(&Ref) -> String,
    ) -> Result<Vec<(Ref, Detail<T>)>, Error> {
        let replies = self.fetch(objects, path, std::convert::identity).await?;
        Ok(self.note_gaps(replies))
    }

    /// Reads details side by side, as far as the pace allows, and cuts each down with `reduce` as it arrives.
    pub(super) async fn fetch<T: DeserializeOwned, U>(
        &self,
        objects: Vec<Ref>,
        path: fn(&Ref) -> String,
        reduce: impl Fn(T) -> U,
    ) -> Result<Vec<Reply<U>>, Error> {
        let Some(kind) = objects.first().map(|it| it.kind) else {
            return Ok(Vec::new());
        };
        let objects = self.pace.lock().unwrap().choose(objects);
        let (total, began) = (objects.len(), Instant::now());
        let read_before = self.count(kind).saturating_sub(total);
        let is_allowed = |(asked, object): &(usize, Ref)| {
            self.pace
                .lock()
                .unwrap()
                .allows(object, *asked, total, began.elapsed())
        };
        let objects = objects
            .into_iter()
            .enumerate()
            .take_while(is_allowed)
            .map(|(_, object)| object);
        let fetch = async |object: Ref| (self.nomad.detail(&path(&object)).await, object);
        let mut arriving = futures::stream::iter(objects)
            .map(|object| fetch(object))
            .buffer_unordered(DETAILS_IN_FLIGHT);
        let (mut replies, mut failures) = (Vec::with_capacity(total), 0);
        while let Some((reply, object)) = arriving.next().await {
            *self.progress.lock().unwrap() = format!(
                "{kind} {} of {}",
                read_before + replies.len() + 1,
                read_before + total
            );
            failures += usize::from(reply.as_ref().is_err_and(|error| !error.is_forbidden()));
            match reply {
                Err(error) if failures > MOST_FAILED_DETAILS => return Err(error),
                reply => replies.push((object, reply.map(|found| found.map(&reduce)))),
            }
        }
        self.pace
            .lock()
            .unwrap()
            .spend(kind.into(), began.elapsed(), replies.len() == total);
        Ok(replies)
    }

    fn count(&self, kind: Kind) -> usize {
        match kind {
            Kind::Node => self.nodes.len(),
            Kind::Job => self.jobs.len(),
            Kind::Volume => self.volumes.len(),
            Kind::Plugin | Kind::Allocation => 0,
        }
    }

    /// A detail that failed leaves a gap, and does not spoil the rest.
    pub(super) fn note_gaps<T>(&mut self, replies: Vec<Reply<T>>) -> Vec<(Ref, Detail<T>)> {
        let details = replies.into_iter().map(|(object, reply)| {
            let scope = Scope::Object(object.clone());
            match reply {
                Ok(found) => {
                    self.gaps.remove(&scope);
                    (object, found.map_or(Detail::Gone, Detail::Read))
                }
                Err(error) => {
                    self.gaps.insert(scope, error);
                    (object, Detail::Unreadable)
                }
            }
        });
        details.collect()
    }
}

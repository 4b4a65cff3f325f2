//! The order in which the mirror is brought up to date.

use std::time::{Duration, Instant};

use domain::facts::Source;
use futures::future::join_all;

use super::held::Mirror;
use super::pace::Pace;
use crate::nomad::{AT_ONCE, Error, Identity, list_path};
use crate::watch::changes::Changes;

const COMMIT_WAIT: Duration = Duration::from_secs(1);

impl Mirror {
    /// Everything, but for the long lists whose index has not moved since they were read.
    pub async fn what_moved(&self) -> Changes {
        let mut changes = Changes::everything();
        // A gap can close with no change to any list.
        let is_sound = self.gaps.is_empty();
        // The plugins' index does not cover all that their list says.
        let known: Vec<_> = self
            .indexes
            .keys()
            .copied()
            .filter(|it| is_sound && *it != Source::Plugins)
            .collect();
        let moved = join_all(known.iter().map(|it| self.has_moved(*it))).await;
        for (source, _) in known.iter().zip(moved).filter(|(_, has_moved)| !has_moved) {
            changes.lists.remove(source);
        }
        changes
    }

    async fn has_moved(&self, source: Source) -> bool {
        self.nomad
            .wait_for_change(list_path(source), 0, AT_ONCE)
            .await
            .ok()
            != self.indexes.get(&source).copied()
    }

    pub async fn refresh(&mut self, changes: Changes) -> Result<(), Error> {
        let is_committed = self.wait_for_commit(&changes).await;
        let changes = if self.is_whole {
            changes
        } else {
            Changes::unwatched()
        };
        self.refresh_at(Pace::default(), &changes).await?;
        self.is_whole &= is_committed;
        Ok(())
    }

    /// Nomad sends an event before it commits the change, so a read that follows at once can get the old state.
    async fn wait_for_commit(&self, changes: &Changes) -> bool {
        let is_of_interest = !changes.lists.is_empty()
            || !changes.nodes.is_empty()
            || !self.changed_jobs(changes).is_empty()
            || !self.changed_allocations(changes).is_empty();
        let is_ahead = |(index, source): &(u64, Source)| {
            self.indexes.get(source).is_some_and(|known| known < index)
        };
        let Some((index, source)) = changes
            .announced
            .filter(|it| is_of_interest && is_ahead(it))
        else {
            return true;
        };
        self.nomad
            .wait_for_change(list_path(source), index - 1, COMMIT_WAIT)
            .await
            .is_ok_and(|now| now >= index)
    }

    /// The next stretch of the first read. Each also brings what was read before up to date.
    pub async fn read_on(&mut self) -> Result<(), Error> {
        let Some(last) = self.last_stretch.take() else {
            return self.refresh_at(Pace::first(), &Changes::unwatched()).await;
        };
        let mut changes = if last.behind.is_empty() {
            Changes::everything()
        } else {
            self.what_moved().await
        };
        changes.lists.extend(
            last.behind.iter().chain(
                last.behind
                    .contains(&Source::Jobs)
                    .then_some(&Source::Allocations),
            ),
        );
        self.refresh_at(last.next(), &changes).await
    }

    /// Volumes are read last, so that no claim is older than what is known of its holder.
    async fn refresh_at(&mut self, pace: Pace, changes: &Changes) -> Result<(), Error> {
        let (started, is_first) = (Instant::now(), pace.is_first);
        (self.is_whole, self.pace) = (false, pace.into());
        let identity = if changes.are_all {
            Some(self.identify().await?)
        } else {
            None
        };
        if matches!(identity, Some(Identity::Invalid)) && self.nomad.has_misspelt_token() {
            return Err(Error::Token(
                "the token has quotes, spaces or other characters that no token has",
            ));
        }
        // The plugins name the jobs to begin with.
        if is_first {
            self.refresh_plugins(changes).await?;
        }
        self.refresh_nodes(changes).await?;
        self.refresh_jobs(changes).await?;
        self.refresh_allocations(changes).await?;
        self.refresh_evaluations(changes).await?;
        self.refresh_plugins(changes).await?;
        // A submission can empty a plugin's record. Beside the job as it was before, that would look like an old outage.
        let is_ahead = self.indexes.get(&Source::Plugins) > self.indexes.get(&Source::Jobs);
        if changes.are_all && is_ahead && self.has_moved(Source::Jobs).await {
            let again = Changes {
                lists: [Source::Jobs, Source::Allocations].into(),
                ..Changes::default()
            };
            self.refresh_jobs(&again).await?;
            self.refresh_allocations(&again).await?;
        }
        self.refresh_volumes(changes).await?;
        if self.indexes.is_empty() {
            return Err(Error::Token(match identity {
                _ if !self.nomad.has_token() => "ACLs are on, and there is no token",
                Some(Identity::Invalid) => "the token has expired, or Nomad does not know it",
                // Older versions answer alike for a token that they do not know and for a workload identity.
                Some(Identity::Nameless) => {
                    "the token has expired, or Nomad does not know it, or it has no policy"
                }
                _ => "the token has expired, or may read nothing",
            }));
        }
        if let Some(identity) = &identity {
            if is_first || self.pace.lock().unwrap().is_through() {
                self.refresh_cluster().await?;
                self.refresh_drivers().await?;
            }
            self.sight.doubt(identity);
        }
        self.find_blind_spots().await?;
        if changes.are_all {
            self.confirm(started);
        }
        let pace = std::mem::take(&mut *self.pace.lock().unwrap());
        self.is_whole = pace.is_through();
        self.last_stretch = Some(pace).filter(|_| !self.is_whole);
        Ok(())
    }

    /// Records that Nomad had nothing newer at that time.
    pub fn confirm(&mut self, at: Instant) {
        self.confirmed_at = self.confirmed_at.max(Some(at));
    }

    /// Whether something failed that may well work at the next try.
    pub fn is_incomplete(&self) -> bool {
        let may_pass = |error: &Error| {
            !error.is_forbidden()
                && matches!(
                    error,
                    Error::Refused { .. } | Error::Unreachable(_) | Error::HungUp { .. }
                )
        };
        !self.is_whole || self.gaps.values().any(may_pass)
    }
}

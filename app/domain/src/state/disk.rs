//! A disk, and the one list of who may be writing to it. Health, findings and guards all read that
//! list.

use jiff::Timestamp;
use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

use super::claim::ClaimState;
use crate::clock::Clock;
use crate::facts::{DiskName, Process};
use crate::memory::{HolderIdentity, LostWriter};
use crate::names::{Ref, id_if_any};
use crate::text::Sentence;

/// The storage behind one or more volumes. A disk outlives a deregistration, a new volume ID and a
/// reused one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disk {
    pub name: DiskName,
    /// The volumes in Nomad that name it.
    pub volumes: Vec<Ref>,
    /// Only one may write to it at a time. This follows from the volumes' capabilities, and never
    /// from the mode that a claim asked for.
    pub one_writer: bool,
    /// The claims of one of its volumes cannot be read, so it may have more writers.
    pub has_unread_claims: bool,
    /// Oldest first.
    pub writers: Vec<DiskUser>,
    /// Readers cannot damage the disk, but an action can still take it from them.
    pub readers: Vec<DiskUser>,
    /// The former writers that are not known to have stopped before the next writer began.
    pub overlaps: Vec<LostWriter>,
    /// The jobs that Nomad would start as writers as soon as it can.
    pub waiting: Vec<WaitingWriter>,
}

/// An allocation or a host that has a disk, or may still have it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = Writer)]
pub struct DiskUser {
    /// `None` when a probe sees the disk in use and cannot tell by which allocation.
    #[serde(serialize_with = "id_if_any")]
    #[schema(value_type = Option<String>)]
    pub allocation: Option<Ref>,
    #[serde(serialize_with = "id_if_any")]
    #[schema(value_type = Option<String>)]
    pub node: Option<Ref>,
    pub state: UserState,
    /// Since when it runs, or has been in doubt.
    pub since: Timestamp,
    pub job: Option<Ref>,
    /// The ID under which it got the disk. Nomad may no longer have that volume, or have it for
    /// another disk.
    pub volume: Option<Ref>,
    /// Whether its host is writing to the disk now, where a probe there can tell. Only a view has
    /// it, for a writer that no live claim accounts for.
    pub host_is_writing: Option<bool>,
    #[serde(skip)]
    pub address: Option<String>,
    /// The state of its claim, if it still has one.
    #[serde(skip)]
    pub claim: Option<ClaimState>,
    /// A process of this user that a probe sees now.
    #[serde(skip)]
    pub process: Option<Process>,
    /// A probe sees its mount, which Nomad will not remove.
    #[serde(skip)]
    pub is_left_mounted: bool,
    /// Nomad still means it to run, so it may start again when its node is back.
    #[serde(skip)]
    pub is_wanted: bool,
    /// The report that it has gone may still be on its way. That keeps alarms quiet, and never a
    /// guard.
    #[serde(skip)]
    pub may_be_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = WriterState)]
pub enum UserState {
    #[strum(to_string = "running")]
    Running,
    #[strum(to_string = "in doubt")]
    InDoubt,
}

/// A job that Nomad would start as a writer as soon as it can.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitingWriter {
    pub job: Ref,
    pub volume: Ref,
    /// The job's allocation, once Nomad has placed it. The allocation takes the claim by itself as
    /// soon as it can.
    pub pending: Option<Ref>,
    /// How many of its allocations wait.
    pub count: usize,
    /// It asks for `multi-node-multi-writer`, so Nomad lets it in beside other writers that did.
    pub asks_to_share: bool,
}

impl Disk {
    pub fn users(&self) -> impl Iterator<Item = &DiskUser> {
        self.writers.iter().chain(&self.readers)
    }

    /// The writers that are not seen to run, and not known to have stopped.
    pub fn doubts(&self) -> impl Iterator<Item = &DiskUser> {
        self.writers
            .iter()
            .filter(|writer| writer.state == UserState::InDoubt)
    }

    /// The writers that count towards an alarm. A mount with no process has a finding of its own.
    pub fn lasting_writers(&self) -> impl Iterator<Item = &DiskUser> {
        self.writers.iter().filter(|writer| !writer.may_be_leaving)
    }

    /// The disk's ID, marked as a detail of that volume so that only those who may read the volume
    /// see it.
    pub fn describe(&self, volume: &Ref) -> Sentence {
        if self.name.is_unknown() {
            "(unknown)".into()
        } else {
            Sentence::detail_of(volume, &self.name.id)
        }
    }

    /// Whether it allows one writer, and has or may have had two.
    pub fn is_contested(&self) -> bool {
        self.one_writer && (!self.overlaps.is_empty() || self.lasting_writers().count() > 1)
    }

    /// Whether it allows one writer, and either has a second or has had a writer in doubt for
    /// longer than the grace period.
    pub(super) fn has_second_writer_or_overdue_doubt(&self, clock: &Clock) -> bool {
        self.one_writer && (self.writers.len() > 1 || self.overdue_doubts(clock).next().is_some())
    }

    pub(crate) fn overdue_doubts<'a>(
        &'a self,
        clock: &'a Clock,
    ) -> impl Iterator<Item = &'a DiskUser> {
        self.doubts()
            .filter(|doubt| clock.has_passed(doubt.since, clock.grace))
    }

    /// Every object by which the disk can be looked up.
    pub(super) fn parties(&self) -> impl Iterator<Item = &Ref> {
        let of_overlaps = self.overlaps.iter().flat_map(|it| it.writer.parties());
        let of_users = self
            .users()
            .flat_map(|user| user.parties().chain(&user.volume));
        of_users
            .chain(of_overlaps)
            .chain(self.waiting.iter().map(|it| &it.job))
    }
}

impl DiskUser {
    pub fn is_running(&self) -> bool {
        self.state == UserState::Running
    }

    pub fn is_on(&self, node: &Ref) -> bool {
        self.node.as_ref() == Some(node)
    }

    pub fn is_of(&self, object: &Ref) -> bool {
        self.parties().any(|party| party == object)
    }

    /// Its allocation, job and node, where they are known.
    pub fn parties(&self) -> impl Iterator<Item = &Ref> {
        self.allocation.iter().chain(&self.job).chain(&self.node)
    }

    /// Whether a person may vouch that it has stopped. Nothing may show that it runs, and Nomad
    /// must have given it up.
    pub fn can_be_vouched_for(&self) -> bool {
        !self.is_running()
            && !self.is_left_mounted
            && !self.is_wanted
            && self.claim.is_none_or(ClaimState::is_dead)
    }

    /// Whether a probe sees more of it than Nomad does.
    pub fn is_known_only_to_a_probe(&self) -> bool {
        self.is_left_mounted || self.process.is_some() && self.claim.is_none_or(ClaimState::is_dead)
    }

    /// Whether its task is known to have ended, and only its mount is left.
    pub fn is_only_a_mount(&self) -> bool {
        self.is_left_mounted && self.may_be_leaving
    }

    /// The object that a person vouches for: the allocation, or else the node.
    pub fn vouch_target(&self) -> Option<&Ref> {
        self.allocation.as_ref().or(self.node.as_ref())
    }

    pub fn identity(&self) -> Option<HolderIdentity> {
        Some(HolderIdentity {
            allocation: self.vouch_target()?.clone(),
            job: self.job.clone(),
            node: self.node.clone(),
            address: self.address.clone(),
            since: Some(self.since),
        })
    }

    /// "allocation 8cafab90 of postgres on app-1"
    pub fn describe(&self) -> Sentence {
        match self.identity() {
            Some(identity) => identity.describe(),
            None => "a writer that you may not read".into(),
        }
    }

    /// A sentence that says why nothing may count on this user being gone.
    pub fn still_there(&self) -> Sentence {
        let disk = self
            .volume
            .as_ref()
            .map_or("the disk".into(), Sentence::from);
        match self.state {
            _ if self.is_only_a_mount() => {
                say!("{} is still mounted for {}.", disk, self.describe())
            }
            UserState::Running => say!("{} is still in use by {}.", disk, self.describe()),
            UserState::InDoubt => say!(
                "Nobody saw {} stop, so it may still be writing to {}.",
                self.describe(),
                disk
            ),
        }
    }
}

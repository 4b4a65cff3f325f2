//! What a viewer may be told the name of, and sentences cut to that.

use crate::access::Access;
use crate::code::Code;
use crate::diagnosis::Remedy;
use crate::history::Condition;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, Disk, DiskUser};
use crate::table::HashSet;
use crate::text::Sentence;

pub(super) const WITHHELD: &str = "(withheld)";

#[derive(Debug)]
pub struct Cutter {
    pub access: Access,
    /// Objects that the viewer cannot read, but whose names stand in one that they can, in their order.
    named: Vec<Ref>,
}

impl Cutter {
    pub fn new(whole: &Report, access: Access) -> Self {
        let mut named = HashSet::default();
        if access != Access::Everything {
            let of_volumes = whole
                .volumes
                .iter()
                .filter(|it| access.reads(&it.this))
                .flat_map(|volume| {
                    let mounts = volume
                        .mounts
                        .iter()
                        .flat_map(|mount| mount.allocation.iter().chain([&mount.node]));
                    volume
                        .claims
                        .iter()
                        .flat_map(ClaimReport::parties)
                        .chain([&volume.plugin])
                        .chain(mounts)
                });
            let of_jobs = whole
                .jobs
                .iter()
                .filter(|it| access.reads(&it.this))
                .flat_map(|it| it.plugins.iter().chain(&it.volumes));
            let nodes = whole
                .allocations
                .iter()
                .filter(|it| access.reads(&it.this))
                .map(|it| &it.node);
            let users = whole.disks().flat_map(Disk::users);
            let own_users =
                users.filter(|user| user.volume.as_ref().is_some_and(|it| access.reads(it)));
            let of_volumes = of_volumes.chain(own_users.flat_map(DiskUser::parties));
            named.extend(
                of_volumes
                    .chain(of_jobs)
                    .chain(nodes)
                    .filter(|it| !access.reads(it)),
            );
        }
        let mut named: Vec<_> = named.into_iter().cloned().collect();
        named.sort_unstable();
        Self { named, access }
    }

    pub(super) fn may_name(&self, object: &Ref) -> bool {
        self.access.reads(object) || self.named.binary_search(object).is_ok()
    }

    pub(super) fn may_say(&self, sentence: &Sentence) -> bool {
        let may_show = |(words, object): (&str, Option<&Ref>)| {
            object.is_none_or(|it| {
                self.access.reads(it) || self.may_name(it) && words == it.to_string()
            })
        };
        sentence.pieces().into_iter().all(may_show)
            && sentence
                .namespaces()
                .iter()
                .all(|it| self.access.knows_namespace(it))
    }

    pub fn may_recall(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Watched | Condition::Unreadable => true,
            // It shows only as the health of a volume or a node.
            Condition::Outage { .. } => false,
            // Its figures counted volumes that may have been hidden.
            Condition::Finding {
                code: Code::AttachLimit,
                ..
            } => self.access == Access::Everything,
            Condition::Health { object: it, .. }
            | Condition::Claim { volume: it, .. }
            | Condition::Finding { subject: it, .. } => self.access.reads(it),
        }
    }

    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        if self.may_say(sentence) {
            return sentence.clone();
        } else if !sentence
            .namespaces()
            .iter()
            .all(|it| self.access.knows_namespace(it))
        {
            return "csiwatch cannot read a namespace, which you may not read either.".into();
        }
        sentence
            .pieces()
            .into_iter()
            .fold(Sentence::default(), |so_far, piece| match piece {
                (words, Some(object)) if self.access.reads(object) => {
                    so_far.then(Sentence::detail_of(object, words))
                }
                (words, Some(object)) if words != object.to_string() => so_far.then("hidden"),
                (_, Some(object)) if self.may_name(object) => so_far.then(object),
                (_, Some(object)) => so_far.then(format!("(a hidden {})", object.kind)),
                (words, None) => so_far.then(words),
            })
    }

    pub(super) fn readable(&self, objects: &[Ref]) -> Vec<Ref> {
        objects
            .iter()
            .filter(|it| self.access.reads(it))
            .cloned()
            .collect()
    }

    pub(super) fn nameable(&self, objects: &[Ref]) -> Vec<Ref> {
        objects
            .iter()
            .filter(|it| self.may_name(it))
            .cloned()
            .collect()
    }

    /// Those that can be offered without naming what is hidden.
    pub(super) fn remedies(&self, remedies: &[Remedy]) -> Vec<Remedy> {
        remedies
            .iter()
            .filter_map(|remedy| self.remedy(remedy))
            .collect()
    }

    pub(super) fn remedy(&self, remedy: &Remedy) -> Option<Remedy> {
        let Remedy {
            text,
            action,
            target,
            command,
            snippet,
            opens_log,
        } = remedy;
        let is_visible = self.may_say(text)
            && target
                .as_ref()
                .is_none_or(|target| self.access.reads(target));
        let (text, target, command, snippet) = (
            text.clone(),
            target.clone(),
            command.clone(),
            snippet.clone(),
        );
        is_visible.then_some(Remedy {
            text,
            action: *action,
            target,
            command,
            snippet,
            opens_log: *opens_log,
        })
    }
}

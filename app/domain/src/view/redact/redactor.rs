//! Decides which objects may be named to a viewer, and removes the other names from sentences.
//!
//! A viewer may *read* an object if their token could read it from Nomad. They may also be told the
//! *name* of an object that a readable one refers to, such as the node of their allocation, because
//! Nomad would tell them that too.

use crate::access::Access;
use crate::diagnosis::{Flag, Remedy, rule_for};
use crate::history::Condition;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::state::{ClaimReport, Disk};
use crate::table::HashSet;
use crate::text::Sentence;

pub(super) const WITHHELD: &str = "(withheld)";

#[derive(Debug)]
pub struct Redactor {
    pub access: Access,
    /// The objects that the viewer may not read but may be told the name of. Sorted.
    name_only: Vec<Ref>,
}

impl Redactor {
    pub fn new(whole: &Report, access: Access) -> Self {
        let mut name_only = Vec::new();
        if access != Access::Everything {
            let referred_to = referred_to_by_readable_objects(whole, &access);
            let unreadable: HashSet<_> = referred_to
                .into_iter()
                .filter(|it| !access.reads(it))
                .collect();
            name_only.extend(unreadable.into_iter().cloned());
            name_only.sort_unstable();
        }
        Self { access, name_only }
    }

    pub(super) fn may_name(&self, object: &Ref) -> bool {
        self.access.reads(object) || self.name_only.binary_search(object).is_ok()
    }

    /// Whether the viewer may have the sentence as it is.
    pub(super) fn may_say(&self, sentence: &Sentence) -> bool {
        let may_show = |(words, object): (&str, Option<&Ref>)| match object {
            None => true,
            Some(object) if self.access.reads(object) => true,
            // A link can also hold a detail of its object, such as a node's address.
            Some(object) => self.may_name(object) && words == object.to_string(),
        };
        sentence.pieces().into_iter().all(may_show) && self.knows_namespaces_in(sentence)
    }

    /// Evidence is shown whole or not at all, because its quote cannot be redacted.
    pub(super) fn may_show_evidence(&self, text: &Sentence, sources: &[Ref]) -> bool {
        sources.iter().all(|source| self.access.reads(source)) && self.may_say(text)
    }

    fn knows_namespaces_in(&self, sentence: &Sentence) -> bool {
        sentence
            .namespaces()
            .iter()
            .all(|name| self.access.knows_namespace(name))
    }

    /// Whether the viewer may see a span of history with this condition.
    pub fn may_see_history(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Watched | Condition::Unreadable => true,
            // A plugin's outage is shown only through the health of a volume or a node.
            Condition::Outage { .. } => false,
            // This finding counts the volumes on a node, and some of those may have been hidden.
            Condition::Finding { code, .. } if rule_for(*code).has(Flag::CountsVolumes) => {
                self.access == Access::Everything
            }
            // The right to a host volume does not show who uses it.
            Condition::Claim {
                volume, allocation, ..
            } if volume.kind == Kind::HostVolume => {
                self.access.reads(volume) && self.access.reads(allocation)
            }
            Condition::Health { object, .. }
            | Condition::Claim { volume: object, .. }
            | Condition::Size { volume: object, .. }
            | Condition::Finding {
                subject: object, ..
            } => self.access.reads(object),
        }
    }

    /// The sentence with a placeholder for each name or detail that the viewer may not learn.
    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        if self.may_say(sentence) {
            return sentence.clone();
        }
        if !self.knows_namespaces_in(sentence) {
            return "csiwatch cannot read a namespace, which you may not read either.".into();
        }
        let mut redacted = Sentence::default();
        for (words, object) in sentence.pieces() {
            let piece = match object {
                None => words.into(),
                Some(object) if self.access.reads(object) => Sentence::detail_of(object, words),
                Some(object) if words != object.to_string() => "hidden".into(),
                Some(object) if self.may_name(object) => object.into(),
                Some(object) => format!("(a hidden {})", object.kind.noun()).into(),
            };
            redacted = redacted.then(piece);
        }
        redacted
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

    /// Redacts steps that are to be taken in their order. A hidden step can be the check that makes
    /// the later steps safe. So only actions are offered after it, because csiwatch guards those.
    pub(super) fn steps(&self, all: &[Remedy]) -> Vec<Remedy> {
        let mut shown: Vec<_> = all.iter().map_while(|step| self.remedy(step)).collect();
        let mut named_by_hidden = Vec::new();
        let mut later_actions = Vec::new();
        let rest = &all[shown.len()..];
        for step in rest {
            match self.remedy(step) {
                Some(step) if step.action.is_some() => later_actions.push(Remedy {
                    command: None,
                    ..step
                }),
                Some(_) => {}
                None => {
                    named_by_hidden.extend(step.text.refs());
                    named_by_hidden.extend(&step.target);
                }
            }
        }
        if !rest.is_empty() {
            let rights = self
                .access
                .rights_to_read(named_by_hidden)
                .unwrap_or("read-job in another namespace".into());
            shown.push(Remedy::advice(format!(
                "Some steps are hidden from you. To see them, your token needs {rights}."
            )));
        }
        shown.extend(later_actions);
        shown
    }

    /// A remedy is shown whole or not at all, because its command cannot be redacted.
    pub(super) fn remedy(&self, remedy: &Remedy) -> Option<Remedy> {
        let reads_target = remedy
            .target
            .as_ref()
            .is_none_or(|it| self.access.reads(it));
        if !reads_target || !self.may_say(&remedy.text) {
            return None;
        }
        Some(Remedy {
            text: remedy.text.clone(),
            action: remedy.action,
            options: remedy.options.clone(),
            target: remedy.target.clone(),
            command: remedy.command.clone(),
            snippet: remedy.snippet.clone(),
            opens_log: remedy.opens_log,
        })
    }
}

/// A copy of an optional field, or `None` if the viewer may not see it.
pub(super) fn only_if<T: Clone>(is_visible: bool, field: &Option<T>) -> Option<T> {
    if is_visible { field.clone() } else { None }
}

fn referred_to_by_readable_objects<'a>(whole: &'a Report, access: &Access) -> Vec<&'a Ref> {
    let mut objects = Vec::new();
    for volume in whole.volumes.iter().filter(|it| access.reads(&it.this)) {
        objects.extend(volume.claims.iter().flat_map(ClaimReport::parties));
        objects.push(&volume.plugin);
        for mount in &volume.mounts {
            objects.extend(&mount.allocation);
            objects.push(&mount.node);
        }
    }
    for user in whole.disks().flat_map(Disk::users) {
        if user.volume.as_ref().is_some_and(|it| access.reads(it)) {
            objects.extend(user.parties());
        }
    }
    for claim in whole.host_volumes.iter().flat_map(|it| &it.sticky_claims) {
        if access.reads_sticky_claims_of(&claim.job) {
            objects.extend([&claim.job, &claim.allocation]);
        }
    }
    for job in whole.jobs.iter().filter(|it| access.reads(&it.this)) {
        objects.extend(&job.plugins);
        objects.extend(&job.volumes);
        objects.extend(&job.host_volumes);
    }
    for alloc in whole.allocations.iter().filter(|it| access.reads(&it.this)) {
        objects.push(&alloc.node);
        objects.extend(&alloc.host_volumes);
    }
    objects
}

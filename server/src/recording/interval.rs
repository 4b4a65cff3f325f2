//! One interval of a debug archive: Nomad's six lists, and the detail of each plugin and volume, as
//! they were at one time.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use domain::facts::{Facts, Gap, Scope, Source, Volume};
use domain::{Ref, redact};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use strum::IntoEnumIterator;

use super::entry::Entry;
use crate::nomad::wire::{self, Items};

const NOT_IN_ARCHIVE: &str = "the archive lacks it";

/// Which of an interval's files this is.
pub enum Part<'a> {
    List(Source),
    Plugin(&'a str),
    Volume(&'a str),
}

impl<'a> Part<'a> {
    pub fn named(file: &'a str) -> Option<Self> {
        Some(match file.strip_suffix(".json")? {
            "nodes" => Self::List(Source::Nodes),
            "jobs" => Self::List(Source::Jobs),
            "allocations" => Self::List(Source::Allocations),
            "evaluations" => Self::List(Source::Evaluations),
            "csi-plugins" => Self::List(Source::Plugins),
            "csi-volumes" => Self::List(Source::Volumes),
            name => match name.strip_prefix("csi-plugin-id-") {
                Some(id) => Self::Plugin(id),
                None => Self::Volume(name.strip_prefix("csi-volume-id-")?),
            },
        })
    }
}

#[derive(Default)]
pub struct Interval {
    pub written_at: Option<Timestamp>,
    listed: Facts,
    /// The details of plugins and volumes, and the allocations that the volumes' details include.
    detailed: Facts,
    /// Whether each list could be read, or why not.
    lists: BTreeMap<Source, Result<(), String>>,
    /// Why a detail is missing. A volume has no namespace here, because its file's name has none.
    failures: BTreeMap<Ref, String>,
    is_cut: bool,
}

impl Interval {
    /// Reads one of the interval's files. Objects that the interval `other` holds unchanged are
    /// shared with it, to save memory.
    pub fn read(&mut self, part: Part, entry: Entry, other: Option<&Self>) {
        self.written_at = self.written_at.max(entry.written_at);
        let content = &mut entry.content.take(entry.size);
        let mut result = match part {
            Part::List(source) => read_list(
                source,
                content,
                &mut self.listed,
                other.map(|it| &it.listed),
            ),
            Part::Plugin(_) => read_plugin(content, &mut self.detailed),
            Part::Volume(_) => {
                read_volume(content, &mut self.detailed, other.map(|it| &it.detailed))
            }
        };
        // A list with one object a line can break off between two objects and still parse, so the
        // file's size is checked too.
        let _ = std::io::copy(content, &mut std::io::sink());
        if content.limit() > 0 {
            self.is_cut = true;
            result = Err("its file is cut short".into());
        }
        match (part, result) {
            (Part::List(source), result) => {
                self.lists.insert(source, result);
            }
            (Part::Plugin(id), Err(why)) => {
                self.failures.insert(Ref::plugin(id), why);
            }
            (Part::Volume(id), Err(why)) => {
                self.failures.insert(without_namespace(id), why);
            }
            (_, Ok(())) => {}
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.is_cut && self.lists.len() == archived_lists().count()
    }

    pub fn latest_change(&self) -> Option<Timestamp> {
        self.listed
            .allocations
            .values()
            .map(|alloc| alloc.modified_at)
            .max()
    }

    /// The facts, with a gap for whatever is missing. They have no job specs yet.
    pub fn into_facts(self) -> Facts {
        let Self {
            listed: mut facts,
            mut detailed,
            lists,
            failures,
            ..
        } = self;
        for source in archived_lists() {
            let reason = match lists.get(&source) {
                Some(Ok(())) => continue,
                Some(Err(why)) => why.clone(),
                None => NOT_IN_ARCHIVE.into(),
            };
            facts.gaps.push(Gap {
                scope: Scope::List(source),
                reason,
            });
        }
        for (id, plugin) in &mut facts.plugins {
            match detailed.plugins.remove(id) {
                Some(detail) => *plugin = detail,
                None => {
                    let failure = failures.get(&Ref::plugin(id));
                    facts.gaps.push(missing_detail(Ref::plugin(id), failure));
                }
            }
        }
        for (key, volume) in &mut facts.volumes {
            match detailed.volumes.remove(key) {
                Some(detail) => *volume = detail,
                None => {
                    let failure = failures.get(&without_namespace(&key.id));
                    facts.gaps.push(missing_detail(Ref::volume(key), failure));
                }
            }
        }
        // Details are captured after the lists, so their allocations are the newer ones.
        facts.allocations.extend(detailed.allocations);
        facts
    }
}

/// `nomad operator debug` saves nothing of host volumes. It even drops them from the list of nodes.
fn archived_lists() -> impl Iterator<Item = Source> {
    Source::iter().filter(|source| !source.is_optional())
}

fn without_namespace(volume: &str) -> Ref {
    Ref::new(domain::Kind::Volume, None, volume)
}

fn missing_detail(object: Ref, failure: Option<&String>) -> Gap {
    let mut reason = failure.cloned().unwrap_or(NOT_IN_ARCHIVE.into());
    if reason.contains("volume not found") {
        reason += ", as it is for every volume under -namespace '*'";
    }
    Gap {
        scope: Scope::Object(object),
        reason,
    }
}

fn read_list(
    source: Source,
    content: &mut impl Read,
    facts: &mut Facts,
    other: Option<&Facts>,
) -> Result<(), String> {
    match source {
        Source::Nodes => parse_items(content, |it: wire::Node| {
            facts.nodes.insert(it.id.clone(), it.to_fact().into());
        }),
        Source::Jobs => parse_items(content, |it: wire::JobStub| {
            facts.jobs.insert(it.key(), it.to_fact(None).into());
        }),
        Source::Allocations => parse_items(content, |it| add_allocation(facts, &it, other)),
        Source::Evaluations => parse_items(content, |it: wire::Evaluation| {
            if let Some(fact) = it.to_fact() {
                facts.evaluations.insert(it.id, fact.into());
            }
        }),
        Source::Plugins => parse_items(content, |it: wire::Plugin| {
            facts.plugins.insert(it.id.clone(), it.to_fact(None).into());
        }),
        Source::HostVolumes | Source::StickyClaims => Ok(()),
        Source::Volumes => parse_items(content, |it: wire::Volume| {
            let claims = if it.is_unclaimed() {
                Some(Vec::new())
            } else {
                None
            };
            add_volume(facts, it.to_fact(claims), other);
        }),
    }
}

fn read_plugin(content: &mut impl Read, facts: &mut Facts) -> Result<(), String> {
    parse_items(content, |it: wire::Plugin| {
        let fact = it.to_fact(Some(it.detail()));
        facts.plugins.insert(it.id, fact.into());
    })
}

fn read_volume(
    content: &mut impl Read,
    facts: &mut Facts,
    other: Option<&Facts>,
) -> Result<(), String> {
    parse_items(content, |it: wire::Volume| {
        for holder in &it.allocations {
            add_allocation(facts, holder, other);
        }
        add_volume(facts, it.to_fact(Some(it.claims())), other);
    })
}

fn add_allocation(facts: &mut Facts, alloc: &wire::Allocation, other: Option<&Facts>) {
    let others = other.and_then(|it| it.allocations.get(&alloc.id));
    facts.allocations.insert(
        alloc.id.clone(),
        share_if_equal(alloc.to_fact(None), others),
    );
}

fn add_volume(facts: &mut Facts, volume: Volume, other: Option<&Facts>) {
    let key = volume.spec.key.clone();
    let others = other.and_then(|it| it.volumes.get(&key));
    facts.volumes.insert(key, share_if_equal(volume, others));
}

fn share_if_equal<T: PartialEq>(fact: T, other: Option<&Arc<T>>) -> Arc<T> {
    match other {
        Some(other) if **other == fact => other.clone(),
        _ => Arc::new(fact),
    }
}

/// What `nomad operator debug` writes in place of the reply to a call that failed.
#[derive(Deserialize)]
struct Failure {
    #[serde(rename = "Error")]
    error: String,
}

/// Hands over each object in a file. The error is the reason for a gap.
fn parse_items<T: DeserializeOwned>(
    content: &mut impl Read,
    mut take: impl FnMut(T),
) -> Result<(), String> {
    const MAX_FAILURE_BYTES: u64 = 16 << 10;
    let damaged = |error: &dyn std::error::Error| {
        format!("its file is damaged: {}", redact::text(&error.to_string()))
    };
    let mut start = Vec::new();
    content
        .take(MAX_FAILURE_BYTES)
        .read_to_end(&mut start)
        .map_err(|error| damaged(&error))?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    if let Ok(Failure { error }) =
        serde_json::from_slice::<serde_json::Map<_, _>>(start).and_then(Failure::deserialize)
    {
        return Err(format!(
            "the capture's call failed: {}",
            redact::text(&error)
        ));
    }
    let (mut items, mut chunks) = (Items::default(), BufReader::new(start.chain(content)));
    loop {
        let chunk = chunks.fill_buf().map_err(|error| damaged(&error))?;
        if chunk.is_empty() {
            return items
                .finish(&mut take)
                .map(drop)
                .map_err(|error| damaged(&error));
        }
        items
            .feed(chunk, &mut take)
            .map_err(|error| damaged(&error))?;
        let length = chunk.len();
        chunks.consume(length);
    }
}

//! One look at the cluster: six lists, and a detail for each plugin and volume.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use domain::facts::{Facts, Gap, Scope, Source};
use domain::{Ref, redact};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use strum::IntoEnumIterator;

use super::entry::Entry;
use crate::nomad::wire::{self, Items};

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
            name => {
                let plugin = name.strip_prefix("csi-plugin-id-").map(Self::Plugin);
                plugin.or(name.strip_prefix("csi-volume-id-").map(Self::Volume))?
            }
        })
    }
}

#[derive(Default)]
pub struct Interval {
    pub written_at: Option<Timestamp>,
    listed: Facts,
    /// Plugins and volumes in detail, and the allocations that those hold.
    detailed: Facts,
    lists: BTreeMap<Source, Result<(), String>>,
    /// Why a detail is missing. Its file's name has no namespace.
    failures: BTreeMap<Ref, String>,
    is_cut: bool,
}

impl Interval {
    /// Objects that `other` holds unchanged are shared with it.
    pub fn read(&mut self, part: Part, entry: Entry, other: Option<&Self>) {
        self.written_at = self.written_at.max(entry.written_at);
        let (listed, detailed, content) = (
            &mut self.listed,
            &mut self.detailed,
            &mut entry.content.take(entry.size),
        );
        let keep = |facts: &mut Facts, alloc: &wire::Allocation, before: Option<&Facts>| {
            let fact = shared(
                alloc.to_fact(None),
                before.and_then(|it| it.allocations.get(&alloc.id)),
            );
            facts.allocations.insert(alloc.id.clone(), fact);
        };
        let (listed_before, detailed_before) = other.map(|it| (&it.listed, &it.detailed)).unzip();
        let result = match part {
            Part::List(Source::Nodes) => each(content, |it: wire::Node| {
                listed.nodes.insert(it.id.clone(), it.to_fact().into());
            }),
            Part::List(Source::Jobs) => each(content, |it: wire::JobStub| {
                listed.jobs.insert(it.key(), it.to_fact(None).into());
            }),
            Part::List(Source::Allocations) => each(content, |it| keep(listed, &it, listed_before)),
            Part::List(Source::Evaluations) => each(content, |it: wire::Evaluation| {
                listed
                    .evaluations
                    .extend(it.to_fact().map(|fact| (it.id, fact.into())));
            }),
            Part::List(Source::Plugins) => each(content, |it: wire::Plugin| {
                listed
                    .plugins
                    .insert(it.id.clone(), it.to_fact(None).into());
            }),
            Part::List(Source::Volumes) => each(content, |it: wire::Volume| {
                let fact = it.to_fact(it.is_unclaimed().then(Vec::new));
                listed.volumes.insert(
                    it.key(),
                    shared(
                        fact,
                        listed_before.and_then(|all| all.volumes.get(&it.key())),
                    ),
                );
            }),
            Part::Plugin(_) => each(content, |it: wire::Plugin| {
                detailed
                    .plugins
                    .insert(it.id.clone(), it.to_fact(Some(it.detail())).into());
            }),
            Part::Volume(_) => each(content, |it: wire::Volume| {
                it.allocations
                    .iter()
                    .for_each(|holder| keep(detailed, holder, detailed_before));
                let before = detailed_before.and_then(|all| all.volumes.get(&it.key()));
                detailed
                    .volumes
                    .insert(it.key(), shared(it.to_fact(Some(it.claims())), before));
            }),
        };
        // A list of one object a line can break off between two of them.
        let _ = std::io::copy(content, &mut std::io::sink());
        self.is_cut |= content.limit() > 0;
        let result = if content.limit() > 0 {
            Err("its file is cut short".into())
        } else {
            result
        };
        match (part, result) {
            (Part::List(source), result) => drop(self.lists.insert(source, result)),
            (Part::Plugin(id), Err(why)) => drop(self.failures.insert(Ref::plugin(id), why)),
            (Part::Volume(id), Err(why)) => drop(self.failures.insert(without_namespace(id), why)),
            (_, Ok(())) => {}
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.is_cut && self.lists.len() == Source::iter().len()
    }

    pub fn latest_change(&self) -> Option<Timestamp> {
        self.listed
            .allocations
            .values()
            .map(|alloc| alloc.modified_at)
            .max()
    }

    /// With a gap for whatever is missing, and as yet without specs.
    pub fn into_facts(self) -> Facts {
        let Self {
            listed: mut facts,
            mut detailed,
            lists,
            failures,
            ..
        } = self;
        for source in Source::iter() {
            let Err(reason) = lists
                .get(&source)
                .cloned()
                .unwrap_or(Err("the archive lacks it".into()))
            else {
                continue;
            };
            facts.gaps.push(Gap {
                scope: Scope::List(source),
                reason,
            });
        }
        let mut lack = |object: Ref, file: Ref| {
            let reason = failures
                .get(&file)
                .map_or("the archive lacks it", String::as_str);
            let is_wildcard = reason.contains("volume not found");
            let hint = if is_wildcard {
                ", as it is for every volume under -namespace '*'"
            } else {
                ""
            };
            facts.gaps.push(Gap {
                scope: Scope::Object(object),
                reason: format!("{reason}{hint}"),
            });
        };
        for (id, plugin) in &mut facts.plugins {
            match detailed.plugins.remove(id) {
                Some(detail) => *plugin = detail,
                None => lack(Ref::plugin(id), Ref::plugin(id)),
            }
        }
        for (key, volume) in &mut facts.volumes {
            match detailed.volumes.remove(key) {
                Some(detail) => *volume = detail,
                None => lack(Ref::volume(key), without_namespace(&key.id)),
            }
        }
        // Details are captured after the lists.
        facts.allocations.extend(detailed.allocations);
        facts
    }
}

fn without_namespace(volume: &str) -> Ref {
    Ref::new(domain::Kind::Volume, None, volume)
}

fn shared<T: PartialEq>(fact: T, before: Option<&Arc<T>>) -> Arc<T> {
    before
        .filter(|before| ***before == fact)
        .cloned()
        .unwrap_or_else(|| fact.into())
}

/// What a failed call leaves in place of its reply.
#[derive(Deserialize)]
struct Failure {
    #[serde(rename = "Error")]
    error: String,
}

fn each<T: DeserializeOwned>(
    content: &mut impl Read,
    mut take: impl FnMut(T),
) -> Result<(), String> {
    const START: u64 = 16 << 10;
    let damaged = |error: &dyn std::error::Error| {
        format!("its file is damaged: {}", redact::text(&error.to_string()))
    };
    let mut start = Vec::new();
    content
        .take(START)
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

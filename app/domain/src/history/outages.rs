//! What a plugin does to thousands of volumes at once is stored once, or once for a node. Meanwhile each of them stays on
//! record as healthy, and its timeline is put together when it is read.

use std::cmp::min_by_key;
use std::collections::BTreeSet;

use jiff::Timestamp;

use super::reasons;
use super::span::{Condition, Span};
use crate::code::{Code, Severity};
use crate::diagnosis::Finding;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::state::{NodeReport, VolumeReport};
use crate::table::HashMap;

/// By plugin and node, the health that is left, and whether a finding says so.
pub(super) struct Outages<'a>(HashMap<(&'a Ref, Option<&'a Ref>), (Health, bool)>);

impl<'a> Outages<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut all = HashMap::default();
        for plugin in report
            .plugins
            .iter()
            .filter(|it| it.volumes > 0 && it.health != Health::Healthy)
        {
            all.insert((&plugin.this, None), (plugin.health_of_volumes(), false));
        }
        for (volume, claim) in report.claims().filter(|(_, claim)| claim.has_consumer()) {
            let plugin = report
                .plugins
                .get(&volume.plugin)
                .filter(|it| it.health != Health::Unknown);
            if let Some((plugin, node)) = plugin
                .zip(claim.node.as_ref())
                .filter(|(plugin, node)| !plugin.nodes.serves(node))
            {
                let has_finding = || {
                    report
                        .findings
                        .get(&Finding::id_of(
                            Code::ConsumerWithoutPlugin,
                            &claim.allocation,
                        ))
                        .is_some()
                };
                let (_, is_found) = all
                    .entry((&plugin.this, Some(node)))
                    .or_insert((plugin.nodes.health_on(node), false));
                *is_found = *is_found || has_finding();
            }
        }
        for finding in report
            .findings
            .iter()
            .filter(|it| it.code == Code::VolumeWithoutPlugin)
        {
            let plugin = report.volumes.get(&finding.subject).map(|it| &it.plugin);
            plugin
                .and_then(|it| all.get_mut(&(it, None)))
                .into_iter()
                .for_each(|(_, is_found)| *is_found = true);
        }
        all.retain(|_, (health, _)| *health != Health::Healthy);
        Self(all)
    }

    pub fn conditions(&self, now: Timestamp) -> impl Iterator<Item = Condition> {
        self.0.iter().map(
            move |((plugin, node), (health, is_found))| Condition::Outage {
                plugin: Ref::clone(plugin),
                node: node.cloned(),
                health: *health,
                found_at: is_found.then_some(now),
            },
        )
    }

    pub fn stand_for(code: Code) -> bool {
        matches!(
            code,
            Code::VolumeWithoutPlugin | Code::ConsumerWithoutPlugin
        )
    }

    /// Whether they alone give it its health.
    pub fn explain_volume(&self, volume: &VolumeReport) -> bool {
        let nodes = volume
            .claims
            .iter()
            .filter(|claim| claim.has_consumer())
            .filter_map(|claim| claim.node.as_ref())
            .map(Some);
        self.worst(nodes.chain([None]).map(|node| (&volume.plugin, node))) == Some(volume.health)
    }

    pub fn explain_node(&self, node: &NodeReport) -> bool {
        self.worst(
            node.plugins
                .iter()
                .map(|hosted| (&hosted.plugin, Some(&node.this))),
        ) == Some(node.health)
    }

    fn worst<'b>(
        &'b self,
        places: impl Iterator<Item = (&'b Ref, Option<&'b Ref>)>,
    ) -> Option<Health> {
        let all: &HashMap<(&Ref, Option<&Ref>), _> = &self.0;
        places
            .filter_map(|place| all.get(&place))
            .map(|(health, _)| *health)
            .min()
    }
}

/// Where to look for the outages that bear on an object.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Exposure<'a> {
    /// They are filed under this plugin or node.
    pub place: &'a Ref,
    pub plugin: Option<&'a Ref>,
    pub since: Timestamp,
    pub until: Timestamp,
}

pub fn exposures<'a>(object: &'a Ref, spans: &'a [Span]) -> BTreeSet<Exposure<'a>> {
    let always = |place, plugin| Exposure {
        place,
        plugin,
        since: Timestamp::MIN,
        until: Timestamp::MAX,
    };
    let plugins = spans.iter().filter_map(|span| match &span.condition {
        Condition::Health { plugin, .. } => plugin.as_ref(),
        _ => None,
    });
    let of_plugin = |plugin: &'a Ref| {
        let claims = spans.iter().filter_map(move |span| match &span.condition {
            Condition::Claim {
                node: Some(place), ..
            } => Some(Exposure {
                place,
                plugin: Some(plugin),
                since: span.since,
                until: end(span),
            }),
            _ => None,
        });
        claims.chain([always(plugin, Some(plugin))])
    };
    let of_volume = plugins
        .collect::<BTreeSet<_>>()
        .into_iter()
        .flat_map(of_plugin);
    of_volume
        .chain((object.kind == Kind::Node).then(|| always(object, None)))
        .collect()
}

/// A stretch in which an outage bore on an object. Its end is the end of time while it lasts.
struct Hit<'a> {
    since: Timestamp,
    until: Timestamp,
    outage: &'a Condition,
    holder: Option<&'a Ref>,
}

/// The object's spans as they would be had each outage been stored for it.
pub fn with_outages_applied(object: &Ref, spans: Vec<Span>) -> Vec<Span> {
    let (outages, own): (Vec<_>, Vec<_>) = spans
        .into_iter()
        .partition(|it| matches!(it.condition, Condition::Outage { .. }));
    let hits: Vec<_> = outages
        .iter()
        .flat_map(|outage| hits(object, &own, outage))
        .collect();
    let mut applied: Vec<_> = hits
        .iter()
        .filter_map(|hit| finding(object, &own, hit))
        .collect();
    let mut healths = Vec::<Span>::new();
    for span in &own {
        match &span.condition {
            Condition::Health {
                health: Health::Healthy,
                plugin,
                ..
            } if plugin.is_some() || object.kind == Kind::Node => {
                healths.extend(cut(object, span, &hits));
            }
            Condition::Health { .. } => healths.push(span.clone()),
            _ => applied.push(span.clone()),
        }
    }
    healths.sort_by_key(|span| span.since);
    healths.dedup_by(|later, earlier| {
        let goes_on =
            earlier.until == Some(later.since) && earlier.condition.key() == later.condition.key();
        earlier.until = if goes_on { later.until } else { earlier.until };
        goes_on
    });
    applied.extend(healths);
    applied
}

fn end(span: &Span) -> Timestamp {
    span.until.unwrap_or(Timestamp::MAX)
}

fn hits<'a>(object: &Ref, own: &'a [Span], outage: &'a Span) -> Vec<Hit<'a>> {
    let Condition::Outage { plugin, node, .. } = &outage.condition else {
        return Vec::new();
    };
    let whole = Hit {
        since: outage.since,
        until: end(outage),
        outage: &outage.condition,
        holder: None,
    };
    let lives = own
        .iter()
        .filter(|it| matches!(it.condition, Condition::Health { .. }));
    let is_its_plugin = |it: &Span| matches!(&it.condition, Condition::Health { plugin: Some(own), .. } if own == plugin);
    let hits = match (object.kind, node) {
        (Kind::Node, Some(node)) if node == object => vec![whole],
        (Kind::Volume, _) if !lives.clone().any(is_its_plugin) => Vec::new(),
        (Kind::Volume, None) => {
            let since = lives
                .clone()
                .map(|it| it.since)
                .min()
                .unwrap_or(whole.since)
                .max(whole.since);
            vec![Hit {
                since,
                until: lives.map(end).max().unwrap_or(since).min(whole.until),
                ..whole
            }]
        }
        (Kind::Volume, Some(_)) => {
            let claims = own.iter().filter_map(|span| match &span.condition {
                Condition::Claim {
                    allocation,
                    node: on,
                    ..
                } if on == node => Some((span, allocation)),
                _ => None,
            });
            let hit = |(claim, holder): (&Span, _)| Hit {
                since: claim.since.max(whole.since),
                until: end(claim).min(whole.until),
                holder: Some(holder),
                ..whole
            };
            claims.map(hit).collect()
        }
        _ => Vec::new(),
    };
    hits.into_iter()
        .filter(|hit| hit.since < hit.until)
        .collect()
}

fn between(condition: Condition, since: Timestamp, until: Timestamp) -> Span {
    Span {
        condition,
        since,
        until: (until != Timestamp::MAX).then_some(until),
    }
}

fn cut(object: &Ref, healthy: &Span, hits: &[Hit]) -> Vec<Span> {
    let turns = hits
        .iter()
        .flat_map(|hit| [hit.since, hit.until])
        .filter(|at| (healthy.since..end(healthy)).contains(at));
    let turns: Vec<_> = turns
        .chain([healthy.since, end(healthy)])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let mut healths = vec![(Health::Healthy, None); turns.len() - 1];
    for hit in hits {
        let Condition::Outage {
            health,
            plugin,
            node,
            ..
        } = hit.outage
        else {
            continue;
        };
        let [from, to] = [hit.since, hit.until]
            .map(|at| turns.partition_point(|turn| *turn < at).min(healths.len()));
        let caused = (*health, Some((plugin, node.as_ref())));
        // While a plugin cannot be read, what it was last seen to do stays open.
        healths[from..to]
            .iter_mut()
            .for_each(|own| *own = min_by_key(*own, caused, |it| (it.0 != Health::Unknown, it.0)));
    }
    let piece = |(ends, (health, cause)): (&[Timestamp], (_, Option<_>))| {
        let reason = cause.map(|(plugin, node)| reasons::of_outage(plugin, node, health));
        between(
            Condition::Health {
                object: object.clone(),
                health,
                plugin: None,
                reason,
            },
            ends[0],
            ends[1],
        )
    };
    turns.windows(2).zip(healths).map(piece).collect()
}

fn finding(object: &Ref, own: &[Span], hit: &Hit) -> Option<Span> {
    let Condition::Outage {
        plugin,
        node,
        found_at: Some(at),
        ..
    } = hit.outage
    else {
        return None;
    };
    let (code, summary) = match (node, hit.holder) {
        (Some(node), Some(holder)) => (
            Code::ConsumerWithoutPlugin,
            say!(
                "Allocation {} holds {} on {}, where {} has no healthy instance.",
                holder,
                object,
                node,
                plugin
            ),
        ),
        (Some(node), None) => (
            Code::ConsumerWithoutPlugin,
            say!(
                "Volumes are held on {}, where {} has no healthy instance.",
                node,
                plugin
            ),
        ),
        (None, _) => (
            Code::VolumeWithoutPlugin,
            say!(
                "Volume {} cannot be mounted or released, because its plugin {} is down.",
                object,
                plugin
            ),
        ),
    };
    let is_claim = |it: &Span| {
        matches!(it.condition, Condition::Claim { .. })
            && it.since < hit.until
            && hit.since < end(it)
    };
    let severity = Severity::critical_if(node.is_some() || own.iter().any(is_claim));
    let subject = hit.holder.unwrap_or(object).clone();
    let condition = Condition::Finding {
        code,
        severity,
        subject,
        summary,
        related: Some(Vec::new()),
    };
    (*at < hit.until).then(|| between(condition, hit.since.max(*at), hit.until))
}

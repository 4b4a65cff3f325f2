//! What an operator asks for. The JSON API, a button's form and `csiwatch fix` all send this one
//! type.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::saved_volume::SavedVolume;
use super::size::{Size, Suggestion};
use crate::access::Access;
use crate::action::Action;
use crate::facts::{Usage, VolumeSpec};
use crate::memory::LONGEST_MUTE;
use crate::names::{Kind, Name, Ref};
use crate::report::Report;
use crate::text::parse_duration;

const LONGEST_DEADLINE: SignedDuration = SignedDuration::from_hours(24);
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_hours(366 * 24);
const LONGEST_NEW_ID: usize = 100;
/// A file system that was measured longer ago than this is not being measured.
const MEASURED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

/// An action, its target and its options. An action ignores the options of other actions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PlanRequest)]
pub struct Intent {
    pub action: Action,
    pub namespace: Option<String>,
    /// For a node also its name, and for a node or an allocation the start of its ID. For
    /// `release-sticky-claim` also the ID of one claim.
    pub id: String,
    /// For a drain, such as `10m`.
    #[schema(value_type = Option<String>)]
    pub deadline: Option<SignedDuration>,
    /// For a drain: how long what its plan foretells stays muted at most, such as `4h`. By default
    /// an hour. `0` mutes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet: Option<String>,
    /// For `enable-node`: also watch stranded claims be released, and place the jobs that wait for
    /// them.
    #[serde(default)]
    pub follow: bool,
    /// For `grow-volume`: the new size, such as `200GiB`, or how much more, such as `+50GiB` or
    /// `+20%`. By default what the forecast suggests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    /// For `snapshot-volume`: then remove all but this many of the volume snapshots that csiwatch
    /// took of this volume with `keep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<usize>,
    /// For `snapshot-volume`: expect the next one this soon, such as `24h`. `0` ends that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<String>,
    /// For `restore-snapshot` and `delete-snapshot`: the volume snapshot's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// For `restore-snapshot`: the new volume's ID. By default the old one with `-restored`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// For `restore-snapshot` and `delete-snapshot`: the external ID of a disk that the volume's
    /// ID named before. By default the latest disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
    #[serde(skip)]
    pub resolved: Resolved,
}

/// What csiwatch adds to an intent before it plans. No request can set any of it. It is kept with
/// the intent, so that the second plan, which is made just before applying, is for the same object
/// and has the same steps.
#[derive(Clone, Debug, Default)]
pub struct Resolved {
    /// The object that the intent's ID was found to mean.
    pub target: Option<Ref>,
    /// The plan's random ID. A detach names its placeholder after it.
    pub plan_id: String,
    /// The spec that a restore registers.
    pub saved_volume: Option<Box<SavedVolume>>,
    /// The one sticky claim that the intent's ID names, if it does not name a job.
    pub sticky_claim: Option<Name>,
    /// For a grow: the volume's file system is being measured, so its growth can be seen.
    pub is_measured: bool,
    /// For the actions on a volume snapshot: all volumes that have left Nomad, newest first.
    pub former_volumes: Vec<SavedVolume>,
    /// For `restore-snapshot`: the external IDs of the disks that the provider listed beforehand.
    pub listed_disks: Vec<String>,
}

/// Why no plan can be made of an intent.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum IntentError {
    #[error("{0}")]
    Invalid(String),
    #[error("Your token may not read that {0}, so it cannot plan an action on it.")]
    Forbidden(Kind),
}

impl Intent {
    /// An action on a known object, with every option at its default.
    pub fn new(action: Action, target: Ref) -> Self {
        Self {
            action,
            namespace: target.namespace.as_deref().map(String::from),
            id: target.id.to_string(),
            deadline: None,
            quiet: None,
            follow: false,
            size: None,
            keep: None,
            every: None,
            snapshot: None,
            to: None,
            disk: None,
            resolved: Resolved {
                target: Some(target),
                ..Resolved::default()
            },
        }
    }

    /// Checks the options, and finds the object that the ID means among those that `access` may
    /// read.
    pub fn resolve(&mut self, report: &Report, access: &Access) -> Result<(), IntentError> {
        self.check_options()?;
        self.check_snapshot_options()?;
        self.resolved.target = Some(self.find_target(report, access)?);
        if self.action == Action::ReleaseStickyClaim {
            self.find_sticky_claim(report);
        }
        Ok(())
    }

    /// Nomad's own commands name a claim by its ID, so that is taken too.
    fn find_sticky_claim(&mut self, report: &Report) {
        let namespace = self.namespace_or_default();
        let mut claims = report.facts.sticky_claims.iter();
        if let Some(claim) = claims.find(|it| it.id == self.id && it.job.namespace == namespace) {
            self.resolved.target = Some(Ref::job(&claim.job));
            self.resolved.sticky_claim = Some(claim.id.clone());
        }
    }

    /// For a grow: takes in the volume's latest figures, and suggests a size if none was given.
    pub fn resolve_size(&mut self, report: &Report, usage: Option<&Usage>) {
        self.resolved.is_measured = usage
            .is_some_and(|it| report.judged_at.duration_since(it.measured_at) <= MEASURED_WITHIN);
        if self.size.is_none()
            && let Some(volume) = report.volumes.get(&self.target())
        {
            let measured = report.facts.disks.file_systems.get(&volume.spec().key);
            self.size =
                Suggestion::of(volume, measured, usage).map(|it| Size::Bytes(it.bytes).to_string());
        }
    }

    /// The resolved target. Before [`Self::resolve`], the ID is taken as it was typed.
    pub fn target(&self) -> Ref {
        match &self.resolved.target {
            Some(target) => target.clone(),
            None => self.typed_target(self.action.target_kind().unwrap_or(Kind::Volume)),
        }
    }

    /// The options that were given, by their names in a request, so that the plan can be made again.
    pub fn options(&self) -> BTreeMap<String, String> {
        let all = [
            ("quiet", self.quiet.clone()),
            ("size", self.size.clone()),
            ("keep", self.keep.map(|keep| keep.to_string())),
            ("every", self.every.clone()),
            ("snapshot", self.snapshot.clone()),
            ("to", self.to.clone()),
            ("disk", self.disk.clone()),
        ];
        all.into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?)))
            .collect()
    }

    /// The spec of the volume whose snapshots the action is about. The volume may have left Nomad.
    pub fn source_spec<'a>(&'a self, report: &'a Report) -> Option<&'a VolumeSpec> {
        let key = self.target().key();
        let present = report.facts.volumes.get(&key).map(|it| &it.spec);
        let former = self.resolved.former_volumes.iter().map(|it| &it.spec);
        let is_meant = |spec: &&VolumeSpec| {
            spec.key == key
                && self
                    .disk
                    .as_ref()
                    .is_none_or(|disk| *disk == spec.external_id)
        };
        present.into_iter().chain(former).find(is_meant)
    }

    /// `every` as a duration.
    pub(crate) fn interval(&self) -> Result<Option<SignedDuration>, IntentError> {
        let Some(text) = self.every.as_deref().map(str::trim) else {
            return Ok(None);
        };
        // A bare number would count as seconds, where hours or days are meant.
        let lacks_unit = text.parse::<u32>().is_ok_and(|number| number > 0);
        match parse_duration(text) {
            Ok(every) if every.is_zero() => Ok(Some(every)),
            Ok(every) if !lacks_unit && every.as_secs() >= 1 && every <= LONGEST_INTERVAL => {
                Ok(Some(every))
            }
            _ => Err(invalid(&format!(
                "every cannot be {text:?}. Give a duration from 1s to a year, such as 24h or 7d, or 0 to expect none."
            ))),
        }
    }

    /// `quiet` as a duration.
    pub(crate) fn quiet(&self) -> Result<Option<SignedDuration>, IntentError> {
        let Some(text) = self.quiet.as_deref().map(str::trim) else {
            return Ok(None);
        };
        match parse_duration(text) {
            Ok(quiet) if quiet <= LONGEST_MUTE => Ok(Some(quiet)),
            _ => Err(invalid(&format!(
                "quiet cannot be {text:?}. Give a duration of up to 30d, such as 90m, or 0 to mute nothing."
            ))),
        }
    }

    fn check_snapshot_options(&self) -> Result<(), IntentError> {
        self.interval()?;
        if self.keep == Some(0) {
            return Err(invalid(
                "keep must be at least 1, because the new volume snapshot counts.",
            ));
        }
        if self.action.needs_snapshot() && self.snapshot.as_ref().is_none_or(String::is_empty) {
            return Err(invalid(
                "Give the ID of a volume snapshot, as snapshot or --snapshot. The volume's page lists them.",
            ));
        }
        match &self.to {
            Some(id) if !is_plain_id(id) => Err(invalid(&format!(
                "The new volume's ID cannot be {id:?}. Start it with a letter or a digit, and use up to {LONGEST_NEW_ID} letters, digits and -_.[]"
            ))),
            _ => Ok(()),
        }
    }

    fn check_options(&self) -> Result<(), IntentError> {
        self.quiet()?;
        if let Some(size) = &self.size {
            size.parse::<Size>().map_err(IntentError::Invalid)?;
        }
        if let Some(deadline) = self.deadline
            && (deadline.as_secs() < 1 || deadline > LONGEST_DEADLINE)
        {
            return Err(invalid("The deadline must be between 1s and 24h."));
        }
        Ok(())
    }

    fn find_target(&self, report: &Report, access: &Access) -> Result<Ref, IntentError> {
        if self.id.is_empty() {
            return Err(invalid("The ID is empty."));
        }
        let Some(kind) = self.action.target_kind() else {
            return Err(invalid("A mute needs no plan. Use /api/v1/mutes."));
        };
        let typed = self.typed_target(kind);
        // An allocation's namespace is known only once it is found, so that search checks the
        // access itself.
        if kind != Kind::Allocation && !access.reads(&typed) {
            return Err(IntentError::Forbidden(kind));
        }
        let found = match kind {
            Kind::Allocation => report.allocation_by_prefix(&self.id, access).cloned(),
            // Nomad may have forgotten the node of a writer in doubt.
            Kind::Node if self.action == Action::ConfirmNodeStopped => {
                report.node_in_doubt_by_name_or_id(&self.id).cloned()
            }
            Kind::Node => report
                .node_by_name_or_id(&self.id)
                .map(|node| node.this.clone()),
            Kind::Job | Kind::Volume if self.namespace_or_default() == "*" => {
                Err("An action needs one namespace, not *.".into())
            }
            Kind::Job | Kind::Volume | Kind::HostVolume | Kind::Plugin => Ok(typed),
        };
        found.map_err(IntentError::Invalid)
    }

    fn typed_target(&self, kind: Kind) -> Ref {
        Ref::new(kind, Some(self.namespace_or_default()), &self.id)
    }

    fn namespace_or_default(&self) -> &str {
        match self.namespace.as_deref() {
            None | Some("") => "default",
            Some(namespace) => namespace,
        }
    }
}

/// Whether the ID is safe in Nomad's URLs and in a job file. The brackets are for `per_alloc`.
fn is_plain_id(id: &str) -> bool {
    id.len() <= LONGEST_NEW_ID
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.[]".contains(it))
}

fn invalid(why: &str) -> IntentError {
    IntentError::Invalid(why.into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{IntentError, invalid};
    use crate::testing::*;

    fn resolve(request: Value) -> Result<Ref, IntentError> {
        let mut intent: Intent = serde_json::from_value(request).unwrap();
        intent.resolve(&Scene::usual().report(), &default_only())?;
        Ok(intent.target())
    }

    #[test]
    fn a_request_is_resolved_to_its_target_or_refused() {
        let drain = |deadline| json!({"action": "drain-node", "id": "n0", "deadline": deadline});
        let stop = |namespace, id| json!({"action": "stop-job", "namespace": namespace, "id": id});
        let bad_deadline = || Err(invalid("The deadline must be between 1s and 24h."));
        for (request, expected) in [
            (stop("", "db"), Ok(job("db"))),
            (stop("team", "db"), Err(IntentError::Forbidden(Kind::Job))),
            (stop("default", ""), Err(invalid("The ID is empty."))),
            (
                json!({"action": "replace-allocation", "id": "a2"}),
                Ok(alloc("a2")),
            ),
            (
                json!({"action": "mute-finding", "id": "db"}),
                Err(invalid("A mute needs no plan. Use /api/v1/mutes.")),
            ),
            (drain("1s"), Ok(node("n0"))),
            (drain("24h"), Ok(node("n0"))),
            (drain("0s"), bad_deadline()),
            (drain("24h 1s"), bad_deadline()),
        ] {
            assert_eq!(resolve(request.clone()), expected, "{request}");
        }
    }

    #[test]
    fn what_csiwatch_resolves_is_neither_sent_nor_accepted() {
        let mut sent = json!(Intent::new(Action::RestoreVolume, volume("db")));
        assert_eq!(
            sent,
            json!({"action": "restore-volume", "namespace": "default", "id": "db", "deadline": null, "follow": false})
        );
        sent["resolved"] = json!({});
        let error = serde_json::from_value::<Intent>(sent).unwrap_err();
        assert_eq!(
            error.to_string(),
            "unknown field `resolved`, expected one of `action`, `namespace`, `id`, `deadline`, `quiet`, `follow`, `size`, `keep`, `every`, `snapshot`, `to`, `disk`"
        );
    }
}

//! What an operator asks for. The JSON API, a button's form and `csiwatch fix` all send this one
//! type.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::saved_volume::SavedVolume;
use crate::access::Access;
use crate::action::Action;
use crate::names::{Kind, Name, Ref};
use crate::report::Report;

const LONGEST_DEADLINE: SignedDuration = SignedDuration::from_hours(24);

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
    /// For `enable-node`: also watch stranded claims be released, and place the jobs that wait for
    /// them.
    #[serde(default)]
    pub follow: bool,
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
            follow: false,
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

    /// The resolved target. Before [`Self::resolve`], the ID is taken as it was typed.
    pub fn target(&self) -> Ref {
        match &self.resolved.target {
            Some(target) => target.clone(),
            None => self.typed_target(self.action.target_kind().unwrap_or(Kind::Volume)),
        }
    }

    fn check_options(&self) -> Result<(), IntentError> {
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
            "unknown field `resolved`, expected one of `action`, `namespace`, `id`, `deadline`, `follow`"
        );
    }
}

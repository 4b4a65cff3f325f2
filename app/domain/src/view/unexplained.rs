//! Sentences about trouble for which the viewer sees no finding, and why there is none.

use super::report_view::{UnexplainedByReason, View};
use super::storage::WithNode;
use crate::access::Access;
use crate::code::Severity;
use crate::diagnosis::FindingCoverage;
use crate::names::Ref;
use crate::table::HashSet;
use crate::text::{Sentence, count};

/// Names the objects that have been unhealthy for less than the grace period.
pub fn within_grace(view: &View) -> Option<Sentence> {
    let objects = &by_reason(view).within_grace;
    if objects.is_empty() {
        return None;
    }
    Some(say!(
        "Unwell, but still within the grace period: {}.",
        Sentence::list(objects.iter().map(|it| WithKind(view, it)))
    ))
}

/// Names the objects that are unhealthy because of a finding that the viewer may not read.
pub fn with_hidden_cause(view: &View) -> Option<Sentence> {
    let reasons = by_reason(view);
    if reasons.with_hidden_cause.is_empty() {
        return None;
    }
    Some(say!(
        "Unwell for a reason that is hidden from you: {}. To see it, your token needs {}.",
        Sentence::list(
            reasons
                .with_hidden_cause
                .iter()
                .map(|it| WithKind(view, it))
        ),
        &reasons.missing_rights
    ))
}

/// Counts the writers in doubt that no finding reports, and names their nodes.
pub fn doubts_without_finding(view: &View) -> Option<Sentence> {
    let doubts: Vec<_> = view.doubts().filter(|it| !it.is_a_finding()).collect();
    if doubts.is_empty() {
        return None;
    }
    let nodes = Ref::by_name(doubts.iter().flat_map(|it| &it.writer.node));
    let on_nodes = if nodes.is_empty() {
        Sentence::default()
    } else {
        say!(" on {}", Sentence::list(nodes))
    };
    Some(say!(
        "In doubt: {}{}. That is no finding while a disk has no volume, or allows many writers.",
        count(doubts.len(), "former writer"),
        on_nodes
    ))
}

fn by_reason(view: &View) -> &UnexplainedByReason {
    view.unexplained_by_reason.get_or_init(|| {
        if *view.access() == Access::Everything || view.unexplained.is_empty() {
            return UnexplainedByReason {
                within_grace: view.unexplained.clone(),
                with_hidden_cause: Vec::new(),
                missing_rights: String::new(),
            };
        }
        let whole = &view.whole;
        let without_any_finding: HashSet<_> = FindingCoverage::new(whole, whole.findings.iter())
            .uncovered()
            .into_iter()
            .collect();
        let (within_grace, with_hidden_cause) = view
            .unexplained
            .iter()
            .cloned()
            .partition(|object| without_any_finding.contains(object));
        let subjects = whole
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info)
            .map(|finding| &finding.subject);
        let missing_rights = view
            .access()
            .rights_to_read(subjects)
            .unwrap_or("csi-read-volume in another namespace".into());
        UnexplainedByReason {
            within_grace,
            with_hidden_cause,
            missing_rights,
        }
    })
}

/// Reads "volume db". It is a type rather than a function so that [`Sentence::list`] formats only
/// the few objects that it shows, out of perhaps thousands.
struct WithKind<'a>(&'a View, &'a Ref);

impl From<WithKind<'_>> for Sentence {
    fn from(WithKind(view, object): WithKind) -> Self {
        say!("{} {}", object.kind.noun(), WithNode(view, object))
    }
}

#[cfg(test)]
mod tests {
    use super::{with_hidden_cause, within_grace};
    use crate::testing::*;

    #[test]
    fn a_viewer_is_told_whether_trouble_is_new_or_its_cause_is_hidden() {
        let volumes_only = Access::Only(Rights {
            volumes: ["default".into()].into(),
            ..Rights::default()
        });
        let outline = |s: &Scene| {
            let view = s.view(&volumes_only);
            let (grace, hidden) = (within_grace(&view), with_hidden_cause(&view));
            let head = format!("grace {}, hidden {}", grace.is_some(), hidden.is_some());
            format!("{head} | {} {}", joined(grace), joined(hidden))
        };
        cases!(s = Scene::with_controller(), outline(&s);
            "a moment ago": s.fail("a0", 5) => "grace true, hidden false | grace period: volume db",
            "long ago": s.fail("a0", 99)
                => "grace false, hidden true | hidden from you: volume db | needs read-job in namespace default and the plugin policy read",
        );
    }

    #[test]
    fn a_viewer_is_told_which_right_shows_a_hidden_cause_or_remedy() {
        let jobs_only = Access::Only(Rights {
            jobs: ["default".into()].into(),
            ..Rights::default()
        });
        let view = Scene::usual().fail("a0", 99).view(&jobs_only);
        let effect = view.findings.get("consumer-without-plugin:a2").unwrap();
        assert_eq!(
            view.right_to_see_cause(effect).unwrap(),
            "the plugin policy read"
        );

        let view = Scene::usual().end("a2", 99).view(&jobs_only);
        for finding in view.findings.iter() {
            assert!(!finding.remedies.is_empty(), "{}", finding.id);
        }
    }
}

//! Sentences about trouble for which the viewer sees no finding, and why there is none.

use super::report_view::View;
use super::storage::{WithNode, counted_host_volumes};
use crate::health::Health;
use crate::names::Ref;
use crate::text::{Sentence, count};

/// Names the objects that have been unhealthy for less than the grace period.
pub fn within_grace(view: &View) -> Option<Sentence> {
    let objects = &view.unexplained.within_grace;
    if objects.is_empty() {
        return None;
    }
    Some(say!(
        "Unhealthy, but still within the grace period: {}.",
        Sentence::list(objects.iter().map(|it| WithKind(view, it)))
    ))
}

/// Names the objects that are unhealthy because of a finding that the viewer may not read.
pub fn with_hidden_cause(view: &View) -> Option<Sentence> {
    let reasons = &view.unexplained;
    if reasons.with_hidden_cause.is_empty() {
        return None;
    }
    Some(say!(
        "Unhealthy for a reason that is hidden from you: {}. To see it, your token needs {}.",
        Sentence::list(
            reasons
                .with_hidden_cause
                .iter()
                .map(|it| WithKind(view, it))
        ),
        &reasons.missing_rights
    ))
}

/// Names a plugin or a volume that counts for the verdict, and whose health is unknown. The viewer
/// may see no gap or finding that says why.
pub fn first_unknown(view: &View) -> Option<Sentence> {
    let plugins = view.plugins.iter().map(|it| (&it.this, it.health));
    let volumes = view.volumes.iter().map(|it| (&it.this, it.health));
    let host_volumes = counted_host_volumes(view).into_iter();
    let (object, _) = plugins
        .chain(volumes)
        .chain(host_volumes.map(|it| (&it.this, it.health)))
        .find(|(_, health)| *health == Health::Unknown)?;
    Some(say!("The health of {} is unknown", WithKind(view, object)))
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
        "In doubt: {}{}. No finding is raised for a disk that has no volume, or that allows many writers.",
        count(doubts.len(), "former writer"),
        on_nodes
    ))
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
    use super::{first_unknown, with_hidden_cause, within_grace};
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
            assert_eq!(view.summary.within_grace, usize::from(grace.is_some()));
            format!("{head} | {} {}", joined(grace), joined(hidden))
        };
        cases!(s = Scene::with_controller(), outline(&s);
            "a moment ago": s.fail("a0", 5) => "grace true, hidden false | grace period: volume db",
            "long ago": s.fail("a0", 99)
                => "grace false, hidden true | hidden from you: volume db | needs read-job in namespace default and the plugin policy read",
        );
    }

    #[test]
    fn a_volume_is_named_as_unknown_though_the_finding_that_says_why_is_hidden() {
        let volumes_only = Access::Only(Rights {
            volumes: ["default".into()].into(),
            ..Rights::default()
        });
        let mut scene = Scene::usual();
        assert_eq!(first_unknown(&scene.view(&volumes_only)), None);
        scene.memory = Memory::forgotten(ago(5));
        let view = scene.view(&volumes_only);
        assert_eq!((view.findings.len(), view.gaps.len()), (0, 0));
        assert_eq!(
            joined(first_unknown(&view)),
            "The health of volume db is unknown"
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

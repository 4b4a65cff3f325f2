//! Short ways to write the intents and rights that tests plan with, and to outline the plans that
//! they get.

use super::outlines::joined;
use super::scene::{ago, node, volume};
use crate::access::{Access, Rights};
use crate::action::Action;
use crate::facts::VolumeSpec;
use crate::names::Ref;
use crate::plans::{Intent, Plan, SavedVolume, Step};

/// Plugins, nodes, and the jobs and volumes of the default namespace.
pub fn default_only() -> Access {
    let default = || ["default".into()].into();
    Access::Only(Rights {
        plugins: true,
        nodes: true,
        jobs: default(),
        volumes: default(),
        host_volumes: default(),
        ..Rights::default()
    })
}

pub fn detach(id: &str) -> Intent {
    let mut intent = Intent::new(Action::DetachVolume, volume(id));
    intent.resolved.plan_id = "x".into();
    intent
}

pub fn grow(id: &str, size: &str) -> Intent {
    Intent {
        size: Some(size.into()),
        ..Intent::new(Action::GrowVolume, volume(id))
    }
}

pub fn enable(id: &str, follow: bool) -> Intent {
    Intent {
        follow,
        ..Intent::new(Action::EnableNode, node(id))
    }
}

pub fn drain(id: &str) -> Intent {
    Intent::new(Action::DrainNode, node(id))
}

pub fn saved(spec: VolumeSpec) -> SavedVolume {
    SavedVolume {
        disk: Default::default(),
        last_holder: Vec::new(),
        spec,
        holders: Vec::new(),
        saved_at: ago(5),
        region: None,
        create_index: 1,
        outdated: false,
        unannounced: false,
        incomplete: false,
    }
}

pub fn restore(saved: SavedVolume) -> Intent {
    let mut intent = Intent::new(Action::RestoreVolume, Ref::volume(&saved.spec.key));
    intent.resolved.saved_volume = Some(saved.into());
    intent
}

/// An outline for `cases!` whose head is the plan's steps: a call by its variant and its object,
/// and a mere wait by its goal.
pub fn outline_steps(plan: &Plan) -> String {
    assert!(plan.allowed, "{:?}", plan.blockers);
    joined(plan.steps.iter().map(outline_step))
}

fn outline_step(step: &Step) -> String {
    match (&step.work.call, &step.work.goal) {
        (Some(call), _) => format!("{} {}", variant_of(call), call.object()),
        (None, Some(goal)) => variant_of(goal),
        (None, None) => panic!("{step:?} does nothing"),
    }
}

fn variant_of(value: &impl std::fmt::Debug) -> String {
    let debug = format!("{value:?}");
    debug.chars().take_while(|c| c.is_alphabetic()).collect()
}

/// An outline for `cases!` whose head is the first object that each line of the plan's `affected`
/// names.
pub fn outline_affected(plan: &Plan) -> String {
    assert!(plan.allowed, "{:?}", plan.blockers);
    joined(plan.affected.iter().filter_map(|line| line.refs().next()))
}

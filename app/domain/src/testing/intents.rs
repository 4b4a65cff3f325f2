//! Intents and rights, in short.

use super::scene::{ago, node, volume};
use crate::access::{Access, Rights};
use crate::action::Action;
use crate::facts::VolumeSpec;
use crate::names::Ref;
use crate::plans::{Intent, SavedVolume};

/// Plugins, nodes, and the jobs and volumes of the default namespace.
pub fn default_only() -> Access {
    let default = || ["default".into()].into();
    Access::Only(Rights {
        plugins: true,
        nodes: true,
        jobs: default(),
        volumes: default(),
        ..Rights::default()
    })
}

pub fn detach(id: &str) -> Intent {
    Intent::DetachVolume {
        volume: volume(id),
        nonce: "x".into(),
    }
}

pub fn drain(id: &str) -> Intent {
    Intent::plain(Action::DrainNode, node(id)).unwrap()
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
    Intent::RestoreVolume {
        volume: Ref::volume(&saved.spec.key),
        saved: Some(saved.into()),
    }
}

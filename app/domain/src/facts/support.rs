//! Whether a plugin and the version of Nomad can do something to a provider's disks.

use super::gathered::Facts;
use super::known_bugs::Version;
use super::plugin::Driver;
use crate::names::PluginId;

/// Something that only some controllers can do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    ListDisks,
    CreateDisks,
    GrowDisks,
    TakeSnapshots,
    ListSnapshots,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Yes,
    /// Nomad has the feature from this release on, and a server is older.
    NomadTooOld(Version),
    /// Only some releases of Nomad have the feature, and its version could not be read.
    NomadUnknown,
    /// The plugin has no controller, or a controller that does not offer the feature.
    PluginLacks,
    /// Only a healthy controller says what it can do, and there is none.
    NoController,
    PluginAbsent,
    PluginUnread,
}

impl Feature {
    /// The words that follow "cannot".
    pub fn words(self) -> &'static str {
        match self {
            Self::ListDisks => "list its provider's disks",
            Self::CreateDisks => "create or delete a disk",
            Self::GrowDisks => "grow a disk",
            Self::TakeSnapshots => "take or delete volume snapshots",
            Self::ListSnapshots => "list volume snapshots",
        }
    }

    /// `None` if every supported version of Nomad has it.
    fn first_release(self) -> Option<Version> {
        match self {
            Self::GrowDisks => Some([1, 6, 3]),
            _ => None,
        }
    }

    fn is_offered_by(self, driver: &Driver) -> bool {
        match self {
            Self::ListDisks => driver.lists_disks,
            Self::CreateDisks => driver.creates_disks,
            Self::GrowDisks => driver.grows_disks,
            Self::TakeSnapshots => driver.takes_snapshots,
            Self::ListSnapshots => driver.lists_snapshots,
        }
    }
}

impl Facts {
    /// Nomad may call any healthy controller, so all of them must offer the feature.
    pub fn support(&self, plugin: &PluginId, feature: Feature) -> Support {
        if let Some(release) = feature.first_release()
            && self.cluster.is_before(release)
        {
            return match self.cluster.version {
                Some(_) => Support::NomadTooOld(release),
                None => Support::NomadUnknown,
            };
        }
        let Some(plugin) = self.plugins.get(plugin) else {
            return Support::PluginAbsent;
        };
        let Some(detail) = &plugin.detail else {
            return Support::PluginUnread;
        };
        let healthy: Vec<_> = detail
            .controllers
            .values()
            .filter(|it| it.healthy)
            .collect();
        if healthy.is_empty() && plugin.controller_required {
            Support::NoController
        } else if !healthy.is_empty() && healthy.iter().all(|it| feature.is_offered_by(&it.driver))
        {
            Support::Yes
        } else {
            Support::PluginLacks
        }
    }

    pub fn supports(&self, plugin: &PluginId, feature: Feature) -> bool {
        self.support(plugin, feature) == Support::Yes
    }
}

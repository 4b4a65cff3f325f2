//! The region and the version of Nomad, and which known bugs that version has.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::known_bugs::{Bug, Fix, Version};
use super::volume::{Topology, VolumeSpec};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub region: Option<String>,
    /// The version of the region's oldest server.
    pub version: Option<String>,
    /// The versions of the other servers, where they differ. An older version can have a backport
    /// that a newer one lacks.
    #[serde(default)]
    pub newer_versions: Vec<String>,
    /// There are other regions, so a command must name this one.
    #[serde(default)]
    pub federated: bool,
}

impl Cluster {
    pub fn parse_version(version: &str) -> Option<Version> {
        let mut numbers = version
            .split(['.', '-', '+'])
            .map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    }

    /// The region that a command must name, if it must name one.
    pub fn region_to_name(&self) -> Option<&str> {
        if self.federated {
            self.region.as_deref()
        } else {
            None
        }
    }

    /// Whether any server may be older than that release. An unknown version counts as older.
    pub fn is_before(&self, release: Version) -> bool {
        !self.has_everywhere(&Fix {
            release,
            backports: &[],
            are_for_enterprise: false,
            symptom: "",
        })
    }

    /// Whether any server may have the bug. A guard asks this, because it must allow for the bug
    /// unless every server is known to have the fix.
    pub fn may_have(&self, bug: Bug) -> bool {
        !self.has_everywhere(&bug.fix())
    }

    /// Whether the version is known, and has the bug. A finding asks this, because it must not
    /// blame a bug on an unknown version.
    pub fn is_known_to_have(&self, bug: Bug) -> bool {
        self.version
            .as_deref()
            .and_then(Self::parse_version)
            .is_some()
            && self.may_have(bug)
    }

    /// Whether any server may ignore a sticky claim once Nomad has collected its allocation.
    pub fn may_let_sticky_claims_lapse(&self) -> bool {
        let change = Fix {
            release: [1, 11, 2],
            backports: &[[1, 10, 8]],
            are_for_enterprise: true,
            symptom: "",
        };
        let Some(oldest) = &self.version else {
            return true;
        };
        let mut versions = std::iter::once(oldest).chain(&self.newer_versions);
        versions.any(|version| has_fix(version, &change))
    }

    fn has_everywhere(&self, fix: &Fix) -> bool {
        self.version
            .as_ref()
            .is_some_and(|version| has_fix(version, fix))
            && self
                .newer_versions
                .iter()
                .all(|version| has_fix(version, fix))
    }

    /// Whether a node of that topology can mount the volume. In older versions an extra key on the
    /// node rules it out.
    pub fn reaches(&self, node: &Topology, volume: &VolumeSpec) -> bool {
        if volume.topologies.is_empty() {
            return true;
        }
        if self.may_have(Bug::WantsExactTopology) {
            return volume.topologies.contains(node);
        }
        volume.topologies.iter().any(|wanted| {
            wanted
                .iter()
                .all(|(key, value)| node.get(key) == Some(value))
        })
    }
}

fn has_fix(version: &str, fix: &Fix) -> bool {
    let Some(number) = Cluster::parse_version(version) else {
        return false;
    };
    // A beta of a release may lack what that release has.
    let is_at_least =
        |first: &Version| number > *first || number == *first && !version.contains('-');
    if is_at_least(&fix.release) {
        return true;
    }
    let gets_backports = !fix.are_for_enterprise || version.contains("+ent");
    gets_backports
        && fix
            .backports
            .iter()
            .any(|first| first[..2] == number[..2] && is_at_least(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(versions: &[&str]) -> Cluster {
        let mut versions = versions.iter().map(|version| version.to_string());
        Cluster {
            version: versions.next(),
            newer_versions: versions.collect(),
            ..Cluster::default()
        }
    }

    #[test]
    fn the_reaper_is_trusted_only_where_every_server_has_the_fix() {
        for (versions, reaps) in [
            (&[][..], true),
            (&["garbled"], true),
            (&["1.10.5"], true),
            (&["1.10.6"], true),
            (&["1.10.5+ent"], true),
            (&["1.10.6+ent"], false),
            (&["1.8.17+ent"], true),
            (&["1.8.18+ent"], false),
            (&["1.9.20+ent"], true),
            (&["1.8.18+ent", "1.9.7+ent"], true),
            (&["1.11.0-beta.1"], true),
            (&["1.11.0"], false),
            (&["1.11.1-dev", "2.0.0"], false),
        ] {
            assert_eq!(
                of(versions).may_have(Bug::ReapsStoppingHolders),
                reaps,
                "{versions:?}"
            );
        }
    }

    #[test]
    fn a_controller_on_an_ineligible_node_is_skipped_only_before_the_fix_of_its_branch() {
        let skips = |version| of(&[version]).is_known_to_have(Bug::SkipsIneligibleControllers);
        assert_eq!(["1.3.14", "1.4.11", "1.5.7", "1.6.0"].map(skips), [true; 4]);
        assert_eq!(
            ["garbled", "1.4.12", "1.5.8", "1.6.1", "2.4.0"].map(skips),
            [false; 5]
        );
    }

    #[test]
    fn an_extra_topology_key_on_a_node_matters_only_before_its_fix() {
        let topology = |keys: &[&str]| {
            keys.iter()
                .map(|key| (key.to_string(), "a".into()))
                .collect::<Topology>()
        };
        let volume = VolumeSpec {
            topologies: vec![topology(&["zone"])],
            ..VolumeSpec::default()
        };
        for (version, allowed) in [
            ("1.9.3", false),
            ("1.9.4", true),
            ("1.8.7+ent", false),
            ("1.8.8+ent", true),
            ("1.7.16+ent", true),
        ] {
            let reaches = |keys| of(&[version]).reaches(&topology(keys), &volume);
            assert_eq!(
                [
                    reaches(&["zone"]),
                    reaches(&["zone", "rack"]),
                    reaches(&["rack"])
                ],
                [true, allowed, false]
            );
        }
    }
}

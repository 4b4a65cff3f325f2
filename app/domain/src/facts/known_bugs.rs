//! The bugs of Nomad that change what csiwatch says or allows, and the releases that fixed them.
//! docs/nomad.md has this table, and a test keeps the two the same.

use strum::EnumIter;

pub type Version = [u32; 3];

#[derive(Clone, Copy, Debug, PartialEq, EnumIter)]
pub enum Bug {
    ReturningClientReportsBlindly,
    SkipsIneligibleControllers,
    SharesStagingPaths,
    WantsExactTopology,
    GrowingErasesContext,
    GrowsAtWrongPath,
    ReapsStoppingHolders,
    UpdateDropsFingerprints,
}

pub struct Fix {
    pub release: Version,
    /// The first release of each older branch that has it too.
    pub backports: &'static [Version],
    /// The backports are only in Nomad Enterprise.
    pub are_for_enterprise: bool,
    /// What Nomad does without it.
    pub symptom: &'static str,
}

impl Bug {
    pub fn fix(self) -> Fix {
        let fix = |release, backports, symptom| Fix {
            release,
            backports,
            are_for_enterprise: true,
            symptom,
        };
        match self {
            Self::ReturningClientReportsBlindly => fix(
                [1, 6, 0],
                &[],
                "A client that returns to find its claim taken reports its task as running, without looking at it.",
            ),
            Self::SkipsIneligibleControllers => Fix {
                are_for_enterprise: false,
                ..fix(
                    [1, 6, 1],
                    &[[1, 5, 8], [1, 4, 12]],
                    "A controller on an ineligible node is never called.",
                )
            },
            Self::SharesStagingPaths => fix(
                [1, 8, 0],
                &[],
                "Volumes of one ID in two namespaces get one staging path on a node.",
            ),
            Self::WantsExactTopology => fix(
                [1, 9, 4],
                &[[1, 8, 8], [1, 7, 16]],
                "A node with a topology key that the volume lacks cannot mount it.",
            ),
            Self::GrowingErasesContext => fix(
                [1, 9, 6],
                &[],
                "Growing a volume from a file without its context erases that.",
            ),
            Self::GrowsAtWrongPath => fix(
                [1, 9, 8],
                &[],
                "From 1.8.0, a node plugin is told to grow a file system at a staging path that lacks the namespace.",
            ),
            Self::ReapsStoppingHolders => fix(
                [1, 11, 0],
                &[[1, 10, 6], [1, 8, 18]],
                "The reaper unmounts under a holder that is still stopping, so such a holder blocks every detach.",
            ),
            Self::UpdateDropsFingerprints => fix(
                [1, 11, 0],
                &[],
                "Updating a plugin's job empties the plugin's record of fingerprints, though the old instances serve on.",
            ),
        }
    }

    /// "1.9.4"
    pub fn fixed_in(self) -> String {
        version_text(&self.fix().release)
    }
}

pub(crate) fn version_text([major, minor, patch]: &Version) -> String {
    format!("{major}.{minor}.{patch}")
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_has_this_table() {
        let row = |bug: Bug| {
            let fix = bug.fix();
            let edition = if fix.are_for_enterprise { "+ent" } else { "" };
            let backports: String = fix
                .backports
                .iter()
                .map(|it| format!(", {}{edition}", version_text(it)))
                .collect();
            format!("| {} | {}{backports} |\n", fix.symptom, bug.fixed_in())
        };
        let table = format!(
            "| --- | --- |\n{}\n",
            Bug::iter().map(row).collect::<String>()
        );
        assert!(
            include_str!("../../../../docs/nomad.md").contains(&table),
            "docs/nomad.md should have:\n{table}"
        );
    }
}

//! A stale claim and an orphaned one have the same effects and the same remedies.

use jiff::Timestamp;

use super::claim_evidence;
use crate::count;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{ClaimReport, ClaimState, VolumeReport};
use crate::rules::Context;

impl Context<'_> {
    /// One finding for each volume that has dead claims in this state.
    pub fn dead_claims(&self, code: Code, state: ClaimState) -> Vec<Finding> {
        let findings = self.report.volumes.iter().filter_map(|volume| {
            let claims: Vec<_> = volume.claims.iter().filter(|claim| claim.state == state).collect();
            let since = claims.iter().map(|claim| claim.since).min()?;
            Some(self.dead_claim_finding(code, volume, &claims, since))
        });
        findings.collect()
    }

    fn dead_claim_finding(
        &self,
        code: Code,
        volume: &VolumeReport,
        claims: &[&ClaimReport],
        since: Timestamp,
    ) -> Finding {
        let bars = claims.iter().any(|claim| volume.is_barred_by(claim));
        let held = match claims {
            [claim] => say!("Volume {}", volume.still_claimed_by(claim)),
            _ => say!("Volume {} has {} whose holders no longer run.", &volume.this, count(claims.len(), "claim")),
        };
        let summary = held.then(if bars {
            " Nothing else can write to it."
        } else {
            " That bars no writer, but it cannot be deregistered."
        });
        let plugin = self.plugin_of(volume);
        let nodes = || claims.iter().filter_map(|claim| claim.node.as_ref());
        let cause = self
            .earlier(&[Code::ReleaseFailing], &volume.this)
            .or(plugin.filter(|plugin| plugin.controllers.is_down()).and_then(|plugin| self.why_down(plugin)))
            .or(plugin.and_then(|plugin| nodes().find_map(|node| self.why_unserved(plugin, node))))
            .or(self.earlier(&[Code::UnmountFailed], &volume.this));
        let hanging = claims.iter().filter_map(|claim| self.hanging_unmount(volume, claim));
        let (hang_evidence, hang_remedies): (Vec<_>, Vec<_>) = hanging.unzip();
        let finding = Finding::new(code, Severity::critical_if(bars), &volume.this, since, summary)
            .because(cause)
            .evidence(claims.iter().map(|claim| claim_evidence(claim)).chain(hang_evidence))
            .remedies(hang_remedies)
            .remedies(self.release(volume, claims));
        Finding { claims: claims.len(), ..finding }
    }

    /// A client unmounts as soon as its allocation ends. When it has reported nothing, its plugin has not answered.
    fn hanging_unmount(&self, volume: &VolumeReport, claim: &ClaimReport) -> Option<(Evidence, Remedy)> {
        let node = self.report.nodes.get(claim.node.as_ref()?)?;
        let last = node.events.iter().rfind(|event| event.volume.as_deref() == Some(&volume.this.id))?;
        let instance = self.plugin_of(volume)?.nodes.on(&node.this).find(|it| it.is_serving())?.allocation.as_ref()?;
        (claim.holder_status.has_exited() && !last.is_unmount_of(&volume.this.id)).then(|| {
            let text = say!(
                "The node plugin of {} on {} has not answered the unmount, and seems to hang.",
                &volume.plugin,
                &node.this
            );
            let restart = Remedy::nomad(say!("Restart the node plugin on {}.", &node.this), "alloc restart", instance);
            (Evidence::new(text), restart)
        })
    }
}

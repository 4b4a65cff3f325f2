//! A stale claim and an orphaned one have the same effects and the same remedies.

use jiff::Timestamp;

use super::evidence::claim_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::ClientStatus;
use crate::state::{ClaimReport, ClaimState, VolumeReport};
use crate::text::count;

impl Context<'_> {
    /// One finding for each volume that has dead claims in this state.
    pub fn dead_claims(&self, code: Code, state: ClaimState) -> Vec<Finding> {
        let findings = self.state.volumes.iter().filter_map(|volume| {
            let claims: Vec<_> = volume
                .claims
                .iter()
                .filter(|claim| claim.state == state)
                .collect();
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
        let bars = claims.iter().any(|claim| volume.is_shut_by(claim));
        let is_written = claims.iter().any(|claim| volume.is_barred_by(claim));
        let held = match claims {
            [claim] => say!("Volume {}", volume.still_claimed_by(claim)),
            _ => say!(
                "Volume {} has {} whose holders no longer run.",
                &volume.this,
                count(claims.len(), "claim")
            ),
        };
        let plugin = self.plugin_of(volume);
        let may_write = claims
            .iter()
            .any(|claim| volume.is_barred_by(claim) && claim.may_be_writing);
        let summary = held.then(
            match (bars, may_write, plugin.and_then(|plugin| plugin.detaches)) {
                (false, ..) => " That bars no writer, but it cannot be deregistered.",
                _ if !is_written => " Its access mode keeps the next allocation out meanwhile.",
                (true, false, _) => " Nothing else can write to it.",
                (true, true, Some(true)) => {
                    " Nomad may free the claim at any moment, and have the disk detached."
                }
                (true, true, _) => {
                    " Nomad may free the claim at any moment, and let a second node write."
                }
            },
        );
        let nodes = || claims.iter().filter_map(|claim| claim.node.as_ref());
        let cause = self
            .earlier(&[Code::ReleaseFailing], &volume.this)
            .or(plugin
                .filter(|plugin| plugin.controllers.is_down())
                .and_then(|plugin| self.why_down(plugin)))
            .or(plugin.and_then(|plugin| nodes().find_map(|node| self.why_unserved(plugin, node))))
            .or(self.earlier(&[Code::UnmountFailed], &volume.this))
            .or(nodes().find_map(|node| self.why_out([node])));
        let hanging = claims
            .iter()
            .filter_map(|claim| self.hanging_unmount(volume, claim));
        let (hang_evidence, hang_remedies): (Vec<_>, Vec<_>) = hanging.unzip();
        let finding = Finding::new(
            code,
            Severity::critical_if(bars),
            &volume.this,
            since,
            summary,
        )
        .because(cause)
        .evidence(
            claims
                .iter()
                .map(|claim| claim_evidence(claim))
                .chain(hang_evidence),
        )
        .remedies(hang_remedies)
        .remedies(self.release(volume, claims));
        Finding {
            claims: claims.len(),
            ..finding
        }
    }

    /// A client unmounts as soon as its allocation ends. When it has reported nothing, its plugin has not answered.
    fn hanging_unmount(
        &self,
        volume: &VolumeReport,
        claim: &ClaimReport,
    ) -> Option<(Evidence, Remedy)> {
        let node = self.state.nodes.get(claim.node.as_ref()?)?;
        let last = node
            .events
            .iter()
            .rfind(|event| event.volume.as_deref() == Some(&volume.this.id))?;
        let instance = self
            .plugin_of(volume)?
            .nodes
            .on(&node.this)
            .find(|it| it.is_serving())?
            .allocation
            .as_ref()?;
        (claim.holder_exited
            && claim.holder_status != ClientStatus::Lost
            && !last.is_unmount_of(&volume.this.id))
        .then(|| {
            let text = say!(
                "The node plugin of {} on {} has not answered the unmount, and seems to hang.",
                &volume.plugin,
                &node.this
            );
            let restart = Remedy::nomad(
                say!("Restart or replace the node plugin on {}.", &node.this),
                "alloc restart",
                instance,
            )
            .or_by(Action::ReplaceAllocation);
            (Evidence::new(text).about([&volume.plugin]), restart)
        })
    }
}

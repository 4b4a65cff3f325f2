use super::cutter::{Cutter, WITHHELD};
use crate::code::Code;
use crate::diagnosis::{Evidence, Finding, Remedy, causes};
use crate::memory::Muted;
use crate::names::Kind;
use crate::report::Report;
use crate::table::{Sharing, Table};

impl Cutter {
    pub(super) fn findings(&self, whole: &Report) -> Table<Finding> {
        let mut shared = (Sharing::new(), Sharing::new());
        whole
            .findings
            .copy_with(|it| self.finding(whole, it, &mut shared))
    }

    fn finding(
        &self,
        whole: &Report,
        it: &Finding,
        (evidence, remedies): &mut (Sharing<Evidence>, Sharing<Remedy>),
    ) -> Option<Finding> {
        let is_visible = |finding: &&Finding| {
            // Its figures count the volumes that it relates to.
            let counts_hidden = finding.code == Code::AttachLimit
                && finding
                    .related
                    .iter()
                    .any(|it| it.kind == Kind::Volume && !self.access.reads(it));
            self.access.reads(&finding.subject) && !counts_hidden
        };
        let muted = it.muted.as_deref().map(
            |Muted {
                 finding,
                 reason,
                 by,
                 until,
                 severity,
             }| {
                let is_shown = whole
                    .findings
                    .get(finding.as_str())
                    .filter(is_visible)
                    .is_some();
                let [finding, reason, by] = [finding, reason, by]
                    .map(|text| if is_shown { text } else { WITHHELD }.to_owned());
                Muted {
                    finding,
                    reason,
                    by,
                    until: *until,
                    severity: *severity,
                }
                .into()
            },
        );
        is_visible(&it).then(|| Finding {
            code: it.code,
            severity: it.severity,
            since: it.since,
            claims: it.claims,
            log: None,
            traits: it.traits.clone(),
            id: it.id.clone(),
            trouble_id: it.trouble_id.clone(),
            subject: it.subject.clone(),
            summary: if self.may_say(&it.summary) {
                it.summary.clone()
            } else {
                self.sentence(&it.summary).into()
            },
            caused_by: causes::chain(&whole.findings, it)
                .skip(1)
                .find(is_visible)
                .map(|cause| cause.id.clone()),
            related: if it.related.iter().all(|it| self.may_name(it)) {
                it.related.clone()
            } else {
                self.nameable(&it.related).into()
            },
            evidence: evidence.map(&it.evidence, |all| {
                all.iter().filter_map(|it| self.evidence(it)).collect()
            }),
            remedies: remedies.map(&it.remedies, |all| self.remedies_or_rights(all)),
            muted,
        })
    }

    fn remedies_or_rights(&self, all: &[Remedy]) -> Vec<Remedy> {
        let mut shown = self.remedies(all);
        if shown.len() < all.len() {
            let hidden = all.iter().filter(|it| self.remedy(it).is_none());
            let rights = self
                .access
                .rights_to_read(hidden.flat_map(|it| it.text.refs().chain(&it.target)));
            let rights = rights.unwrap_or("read-job in another namespace".into());
            shown.push(Remedy::advice(format!(
                "Some steps are hidden from you. To see them, your token needs {rights}."
            )));
        }
        shown
    }

    fn evidence(&self, it: &Evidence) -> Option<Evidence> {
        let is_visible =
            self.may_say(&it.text) && it.sources.iter().all(|source| self.access.reads(source));
        is_visible.then(|| Evidence {
            at: it.at,
            from_log: it.from_log,
            text: it.text.clone(),
            quote: it.quote.clone(),
            sources: it.sources.clone(),
            about: Vec::new(),
        })
    }
}

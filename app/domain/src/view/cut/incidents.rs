use super::cutter::Cutter;
use crate::access::Access;
use crate::alerts::{Clue, Found, Incident, Remark, Topic};
use crate::code::Code;
use crate::diagnosis::Finding;
use crate::names::Ref;

impl Cutter {
    fn may_know_of(&self, code: Topic, subject: Option<&Ref>) -> bool {
        match code {
            // Its figures counted volumes that may have been hidden.
            Topic::Finding(Code::AttachLimit) => self.access == Access::Everything,
            _ => subject.map_or(self.access != Access::nothing(), |it| self.access.reads(it)),
        }
    }

    /// `shown_as` turns the IDs of root causes into those of the findings that stand for them in the viewer's report.
    pub fn incident(
        &self,
        it: Incident,
        shown_as: impl Fn(&[String]) -> Vec<String>,
    ) -> Option<Incident> {
        let clue = |Clue {
                        text,
                        quote,
                        sources,
                    }| {
            let is_visible = self.may_say(&text) && sources.iter().all(|it| self.access.reads(it));
            is_visible.then_some(Clue {
                text,
                quote,
                sources,
            })
        };
        let found = |Found {
                         since,
                         code,
                         subject,
                         summary,
                         evidence,
                         trouble_id: _,
                     }| {
            let (summary, evidence) = (
                self.sentence(&summary),
                evidence.into_iter().filter_map(clue).collect(),
            );
            let is_visible = self.may_know_of(code, subject.as_ref());
            is_visible.then_some(Found {
                since,
                code,
                subject,
                summary,
                evidence,
                trouble_id: None,
            })
        };
        let whole_scope = if it.notes.is_empty() {
            Vec::new()
        } else {
            it.scope()
        };
        let may_read = |note: &Remark| {
            note.about
                .as_ref()
                .unwrap_or(&whole_scope)
                .iter()
                .all(|it| self.access.reads(it))
        };
        let mut likewise = it.likewise;
        likewise.retain(|subject| self.may_know_of(it.code, Some(subject)));
        let mut visible: Vec<_> = it.found.into_iter().filter_map(found).collect();
        // Whoever may not read its first cause has it under the name of another, or else of what it did to them.
        let (code, subject) = if self.may_know_of(it.code, it.subject.as_ref()) {
            (it.code, it.subject)
        } else if !likewise.is_empty() {
            (it.code, Some(likewise.remove(0)))
        } else {
            if visible.is_empty() {
                visible = it.effects.into_iter().filter_map(found).collect();
            }
            visible
                .first()
                .map(|first| (first.code, first.subject.clone()))?
        };
        let finding = match (code, &subject) {
            (Topic::Finding(code), Some(subject)) => Finding::id_of(code, subject).to_string(),
            _ => it.finding,
        };
        Some(Incident {
            id: it.id,
            finding,
            code,
            subject,
            likewise,
            severity: it.severity,
            since: it.since,
            ended_at: it.ended_at,
            ended_not_before: it.ended_not_before,
            causes: shown_as(&it.causes),
            found: visible,
            effects: Vec::new(),
            // It counts objects of every namespace.
            impact: it.impact.filter(|_| self.access == Access::Everything),
            affected: self.readable(&it.affected),
            turns: it.turns,
            notes: it.notes.into_iter().filter(may_read).collect(),
        })
    }
}

use super::cutter::Cutter;
use crate::access::Access;
use crate::alerts::{Clue, Found, Incident, Topic};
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

    /// `is_shown` tells whether the viewer has the finding with that ID.
    pub fn incident(&self, it: Incident, is_shown: impl Fn(&str) -> bool) -> Option<Incident> {
        let clue = |Clue { text, quote, sources }| {
            let is_visible = self.may_say(&text) && sources.iter().all(|it| self.access.reads(it));
            is_visible.then_some(Clue { text, quote, sources })
        };
        let found = |Found { since, code, subject, summary, evidence }| {
            let (summary, evidence) = (self.sentence(&summary), evidence.into_iter().filter_map(clue).collect());
            self.may_know_of(code, subject.as_ref()).then_some(Found { since, code, subject, summary, evidence })
        };
        // Causes that are alike share an incident, and whoever may read one of them has it under that one's name.
        let mut likewise = self.readable(&it.likewise);
        let (finding, subject) = match (it.code, it.subject) {
            (code, subject) if self.may_know_of(code, subject.as_ref()) => (it.finding, subject),
            (Topic::Finding(code), _) if self.may_know_of(it.code, Some(likewise.first()?)) => {
                (Finding::id_of(code, &likewise[0]).to_string(), Some(likewise.remove(0)))
            }
            _ => return None,
        };
        Some(Incident {
            id: it.id,
            finding,
            code: it.code,
            subject,
            likewise,
            severity: it.severity,
            since: it.since,
            ended_at: it.ended_at,
            causes: it.causes.into_iter().filter(|id| is_shown(id)).collect(),
            found: it.found.into_iter().filter_map(found).collect(),
            // It counts objects of every namespace.
            impact: it.impact.filter(|_| self.access == Access::Everything),
            affected: self.readable(&it.affected),
            turns: it.turns,
            notes: it.notes,
        })
    }
}

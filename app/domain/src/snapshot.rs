//! The facts, the memory and the history as one versioned file. It holds no secrets, because facts hold none.

use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use crate::history::Span;
use crate::{Facts, Memory};

const FORMAT: u32 = 1;
const MOST_COUNT: usize = 1_000_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    csiwatch_snapshot: u32,
    pub facts: Facts,
    pub memory: Memory,
    #[serde(default)]
    pub history: Vec<Span>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is neither a snapshot that `csiwatch snapshot` wrote nor an archive that `nomad operator debug` wrote")]
    NotASnapshot,
    #[error("it has snapshot format {0}, and this csiwatch reads up to format {FORMAT}; upgrade csiwatch")]
    TooNew(u32),
    #[error("the snapshot is cut short at line {}, column {}; get the file again", .0.line(), .0.column())]
    CutShort(serde_json::Error),
    #[error("the snapshot is damaged: {0}")]
    Damaged(serde_json::Error),
}

impl Snapshot {
    pub fn new(facts: Facts, memory: Memory, history: Vec<Span>) -> Self {
        Self { csiwatch_snapshot: FORMAT, facts, memory, history }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            csiwatch_snapshot: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Header>(text) {
            Ok(Header { csiwatch_snapshot: format }) if format > FORMAT => Err(Error::TooNew(format)),
            Err(_) if !text.contains("\"csiwatch_snapshot\"") => Err(Error::NotASnapshot),
            Err(error) if error.is_eof() => Err(Error::CutShort(error)),
            _ => serde_json::from_str(text).and_then(Self::checked).map_err(Error::Damaged),
        }
    }

    /// Deriving relies on what facts from Nomad always hold to.
    fn checked(self) -> Result<Self, serde_json::Error> {
        let facts = &self.facts;
        let are_filed_right = facts.nodes.iter().all(|(id, it)| *id == it.id)
            && facts.allocations.iter().all(|(id, it)| *id == it.id)
            && facts.plugins.iter().all(|(id, it)| *id == it.id)
            && facts.jobs.iter().all(|(key, it)| *key == it.key)
            && facts.volumes.iter().all(|(key, it)| *key == it.spec.key);
        let mut counts = facts
            .jobs
            .values()
            .flat_map(|job| job.groups().iter().map(|it| it.count).chain(job.queued.values().copied()));
        match () {
            () if !are_filed_right => {
                Err(serde_json::Error::custom("an object is filed under another ID than its own"))
            }
            () if counts.any(|count| count > MOST_COUNT) => {
                Err(serde_json::Error::custom("a job has an impossible count"))
            }
            () => Ok(self),
        }
    }
}

//! The logs that go with the demo. A snapshot never holds any.

use domain::AllocationId;
use domain::view::{Excerpt, Stream};
use serde::Deserialize;

use super::publisher::Publisher;

#[derive(Deserialize)]
pub struct RecordedLog {
    pub allocation: AllocationId,
    pub stream: Stream,
    pub text: String,
}

impl Publisher {
    pub fn quote(&self, logs: &[RecordedLog]) {
        let report = self.latest().report;
        let excerpts = report.findings.iter().filter_map(|finding| {
            let source = finding.log.as_deref()?;
            let own = logs.iter().filter(|it| source.allocation == it.allocation);
            let streams: Vec<_> = own.map(|it| (it.stream, it.text.clone())).collect();
            (!streams.is_empty()).then(|| {
                (
                    finding.id.clone(),
                    Excerpt::of_task(source.clone(), &streams),
                )
            })
        });
        self.set_excerpts(excerpts.collect());
    }
}

//! One observation that supports a finding.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::names::Ref;
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Evidence {
    #[serde(flatten)]
    pub text: Sentence,
    pub at: Option<Timestamp>,
    /// A plugin's or Nomad's own words.
    pub quote: Option<String>,
    /// The evidence quotes a log, or says why the log cannot be read. Only a view has such evidence.
    pub from_log: bool,
    /// The objects whose words or details the evidence gives. Only a viewer who may read all of them sees it.
    #[serde(skip)]
    pub sources: Vec<Ref>,
    /// The objects that the evidence adds to the `related` of its finding.
    #[serde(skip)]
    pub(crate) about: Vec<Ref>,
}

impl Evidence {
    pub(crate) fn new(text: Sentence) -> Self {
        Self {
            text,
            at: None,
            quote: None,
            from_log: false,
            sources: Vec::new(),
            about: Vec::new(),
        }
    }

    pub(crate) fn at(self, at: impl Into<Option<Timestamp>>) -> Self {
        Self {
            at: at.into(),
            ..self
        }
    }

    /// Adds the words of `source`, unless there are none.
    pub(crate) fn quoting(mut self, source: &Ref, quote: Option<&String>) -> Self {
        self.quote = quote.filter(|quote| !quote.is_empty()).cloned();
        if self.quote.is_some() {
            self.sources.push(source.clone());
        }
        self
    }

    /// Hides the evidence from viewers who may not read all of these objects.
    pub(crate) fn sourced_from<'a>(mut self, sources: impl IntoIterator<Item = &'a Ref>) -> Self {
        self.sources.extend(sources.into_iter().cloned());
        self
    }

    /// Adds these objects to the `related` of the finding that gets the evidence.
    pub(crate) fn about<'a>(mut self, objects: impl IntoIterator<Item = &'a Ref>) -> Self {
        self.about.extend(objects.into_iter().cloned());
        self
    }
}

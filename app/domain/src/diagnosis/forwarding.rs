//! Forwards the former methods of `Code` and `Finding` to the rules' descriptors, until their callers have moved.

use super::finding::Finding;
use super::rules::{quoted_error, rule_for};
use crate::code::Code;

impl Code {
    pub fn is_urgent(self) -> bool {
        rule_for(self).is_urgent()
    }

    pub fn is_advice(self) -> bool {
        rule_for(self).is_advice()
    }
}

impl Finding {
    pub fn error(&self) -> Option<&str> {
        quoted_error(self)
    }
}

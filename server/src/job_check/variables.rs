//! Joins a job's variables into the one variable file that Nomad's API takes. That file may set a
//! name only once, so here a later value replaces an earlier one.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, ensure};
use regex_lite::Regex;
use serde_json::{Map, Value};

pub struct Variables<'a> {
    /// The text of the job's file, which declares them.
    job: &'a str,
    /// Each name with its lines. What stands before a file's first name has an empty one.
    assignments: Vec<(String, String)>,
}

impl<'a> Variables<'a> {
    pub fn of(job: &'a str) -> Self {
        Self {
            job,
            assignments: Vec::new(),
        }
    }

    pub fn is_declared(&self, name: &str) -> bool {
        let in_short_form = format!(
            r"(?ms)^\s*variables\s*\{{.*\b{}\s*=",
            regex_lite::escape(name)
        );
        self.declaration(name).is_some() || pattern(&in_short_form).is_match(self.job)
    }

    /// Takes a value as `nomad job run -var` does: as text, unless the variable is a collection.
    pub fn set(&mut self, name: &str, value: &str) -> anyhow::Result<()> {
        // Nomad's API passes over a name that it does not know, and a typo would go unnoticed.
        ensure!(
            self.is_declared(name),
            "the job declares no variable {name:?}"
        );
        let collection = pattern(r"\btype\s*=\s*(list|map|set|object|tuple)|\bdefault\s*=\s*[\[{]");
        let is_collection = match self.declaration(name) {
            Some(block) => collection.is_match(block),
            None => value.starts_with(['[', '{']),
        };
        if is_collection {
            self.assign(name, value);
        } else {
            self.assign_json(name, &value.into());
        }
        Ok(())
    }

    /// Adds a variable file in HCL or JSON.
    pub fn add_file(&mut self, text: &str) -> anyhow::Result<()> {
        if text.trim_start().starts_with('{') {
            let values: Map<String, Value> =
                serde_json::from_str(text).context("it is not valid JSON")?;
            for (name, value) in &values {
                self.assign_json(name, value);
            }
        } else {
            for (name, lines) in split(text) {
                self.assignments.push((name, lines));
            }
        }
        Ok(())
    }

    pub fn into_text(self) -> String {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for (name, lines) in self.assignments.iter().rev() {
            if name.is_empty() || seen.insert(name) {
                kept.push(lines.as_str());
            }
        }
        kept.into_iter().rev().collect()
    }

    /// The text from the variable's block up to the next block of the file.
    fn declaration(&self, name: &str) -> Option<&'a str> {
        let start = pattern(&format!(
            r#"\bvariable\s+"?{}"?\s*\{{"#,
            regex_lite::escape(name)
        ));
        let rest = &self.job[start.find(self.job)?.end()..];
        let next = pattern(r"(?m)^\s*(variables?|locals|job)\b").find(rest);
        Some(next.map_or(rest, |it| &rest[..it.start()]))
    }

    /// JSON is HCL too, except that HCL reads a template in a string.
    fn assign_json(&mut self, name: &str, value: &Value) {
        let literal = value.to_string().replace("${", "$${").replace("%{", "%%{");
        self.assign(name, &literal);
    }

    fn assign(&mut self, name: &str, expression: &str) {
        let lines = format!("{name} = {expression}\n");
        self.assignments.push((name.into(), lines));
    }
}

/// Each variable's name, by the line at which it is set, counted from 1.
pub(super) fn names_by_line(text: &str) -> BTreeMap<usize, String> {
    let mut names = BTreeMap::new();
    let mut line = 1;
    for (name, lines) in split(text) {
        if !name.is_empty() {
            names.insert(line, name);
        }
        line += lines.lines().count();
    }
    names
}

fn pattern(expression: &str) -> Regex {
    Regex::new(expression).expect("names are escaped")
}

/// Splits HCL at each line that starts an assignment outside of brackets, comments and heredocs.
fn split(text: &str) -> Vec<(String, String)> {
    let assignment = pattern(r"^\s*([\w-]+)\s*=");
    let token = pattern(r#""(?:[^"\\]|\\.)*"|#.*|//.*|/\*.*?\*/|/\*|<<-?[\w-]+|[\[\](){}]"#);
    let mut parts = Vec::new();
    let mut current = (String::new(), String::new());
    let (mut depth, mut heredoc_end, mut is_in_comment) = (0, None::<&str>, false);
    for line in text.lines() {
        if let Some(end) = heredoc_end {
            if line.trim() == end {
                heredoc_end = None;
            }
        } else if is_in_comment {
            is_in_comment = !line.contains("*/");
        } else {
            if depth == 0
                && let Some(found) = assignment.captures(line)
            {
                parts.push(std::mem::replace(
                    &mut current,
                    (found[1].into(), String::new()),
                ));
            }
            for found in token.find_iter(line) {
                match found.as_str() {
                    "[" | "(" | "{" => depth += 1,
                    "]" | ")" | "}" => depth -= 1,
                    "/*" => is_in_comment = true,
                    word if word.starts_with("<<") => {
                        heredoc_end = Some(word.trim_start_matches(['<', '-']))
                    }
                    _ => {}
                }
            }
        }
        current.1 += line;
        current.1.push('\n');
    }
    parts.push(current);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str =
        "variable \"a\" {}\nvariable \"zones\" {\n  type = list(string)\n}\njob \"x\" {}";

    #[test]
    fn a_later_value_replaces_an_earlier_one() {
        let kept = "b = {\n  a = \"}\"\n}\nc = <<EOT\na = 2\nEOT\n";
        let mut variables = Variables::of(JOB);
        variables
            .add_file(&format!("a = [\n  1, # ]\n]\n{kept}"))
            .unwrap();
        variables.add_file(r#"{"a": 3, "d": true}"#).unwrap();
        variables.set("a", "[\"${x}\"]").unwrap();
        variables.set("zones", "[\"z\"]").unwrap();
        let rest = "d = true\na = \"[\\\"$${x}\\\"]\"\nzones = [\"z\"]\n";
        assert_eq!(variables.into_text(), format!("{kept}{rest}"));
    }

    #[test]
    fn a_name_that_the_job_does_not_declare_is_refused() {
        let error = Variables::of(JOB).set("zone", "z").unwrap_err();
        assert!(error.to_string().contains("\"zone\""));
    }
}

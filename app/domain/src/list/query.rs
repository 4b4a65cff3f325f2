//! A list's state, as it stands in the URL.

use strum::IntoEnumIterator;

use super::Row;
use crate::{Health, escape};

const PER_PAGE: usize = 50;
const MOST_PER_PAGE: usize = 1_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub q: String,
    pub namespace: Option<String>,
    pub health: Option<Health>,
    /// A column, after a `-` to reverse it.
    pub sort: Option<String>,
    pub page: usize,
    pub per_page: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    #[error("The parameter {name} cannot be {value:?}. It takes {expected}.")]
    Value { name: String, value: String, expected: String },
    #[error("There is no parameter {0:?}. A list takes q, namespace, health, sort, page and per_page.")]
    Name(String),
}

impl Default for Query {
    fn default() -> Self {
        Self { q: String::new(), namespace: None, health: None, sort: None, page: 1, per_page: PER_PAGE }
    }
}

impl Query {
    pub fn parse(parameters: impl IntoIterator<Item = (String, String)>) -> Result<Self, QueryError> {
        let mut query = Self::default();
        for (name, value) in parameters {
            let refuse = |expected: String| QueryError::Value { name: name.clone(), value: value.clone(), expected };
            let number = |most: usize| {
                value
                    .parse()
                    .ok()
                    .filter(|n| (1..=most).contains(n))
                    .ok_or_else(|| refuse(format!("a whole number from 1 to {most}")))
            };
            match name.as_str() {
                "q" => query.q = value.trim().into(),
                // A form sends its empty fields too.
                "namespace" | "health" | "sort" | "page" | "per_page" if value.is_empty() => {}
                "namespace" => query.namespace = Some(value).filter(|name| name != "*"),
                "health" => query.health = Some(value.parse().map_err(|_| refuse(one_of(Health::iter())))?),
                "sort" => query.sort = Some(value),
                "page" => query.page = number(1_000_000)?,
                "per_page" => query.per_page = number(MOST_PER_PAGE)?,
                _ => return Err(QueryError::Name(name)),
            }
        }
        Ok(query)
    }

    /// From `?` on, with defaults left out.
    pub fn to_url(&self) -> String {
        let parameters = [
            ("q", Some(self.q.clone()).filter(|q| !q.is_empty())),
            ("namespace", self.namespace.clone()),
            ("health", self.health.map(|health| health.to_string())),
            ("sort", self.sort.clone()),
            ("page", (self.page != 1).then(|| self.page.to_string())),
            ("per_page", (self.per_page != PER_PAGE).then(|| self.per_page.to_string())),
        ];
        let given: Vec<_> =
            parameters.iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(value.as_ref()?)))).collect();
        if given.is_empty() { String::new() } else { format!("?{}", given.join("&")) }
    }

    pub fn offset(&self) -> usize {
        (self.page - 1) * self.per_page
    }

    pub fn filters(&self) -> bool {
        !self.q.is_empty() || self.namespace.is_some() || self.health.is_some()
    }

    /// The position of the chosen column, and whether it is reversed.
    pub fn sort_among<'a>(&self, columns: impl Iterator<Item = &'a str> + Clone) -> Result<(usize, bool), QueryError> {
        let Some(sort) = &self.sort else { return Ok((0, false)) };
        let position = columns.clone().position(|column| column == sort.strip_prefix('-').unwrap_or(sort));
        position.map(|position| (position, sort.starts_with('-'))).ok_or_else(|| QueryError::Value {
            name: "sort".into(),
            value: sort.clone(),
            expected: format!("{}, with a leading - to reverse", one_of(columns)),
        })
    }

    /// By all but `q`.
    pub(super) fn admits(&self, row: &impl Row) -> bool {
        self.health.is_none_or(|health| health == row.health())
            // Plugins and nodes belong to every namespace.
            && self.namespace.as_deref().zip(row.namespace()).is_none_or(|(wanted, own)| wanted == own)
    }
}

fn one_of(words: impl Iterator<Item = impl ToString>) -> String {
    format!("one of {}", words.map(|word| word.to_string()).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(parameters: &[(&str, &str)]) -> Result<Query, QueryError> {
        Query::parse(parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn a_bad_parameter_is_named_with_what_it_takes() {
        let message = |name, value| parse(&[(name, value)]).unwrap_err().to_string();
        assert_eq!(
            message("page", "0"),
            r#"The parameter page cannot be "0". It takes a whole number from 1 to 1000000."#
        );
        assert!(message("health", "ok").ends_with("one of down, unknown, degraded, healthy, stopped."));
        assert!(message("per_page", "1001").contains("from 1 to 1000."));
        assert!(message("helth", "down").starts_with(r#"There is no parameter "helth""#));
    }

    #[test]
    fn the_url_leaves_defaults_out_and_escapes_the_rest() {
        assert_eq!(parse(&[("q", ""), ("health", ""), ("page", "1")]).unwrap().to_url(), "");
        assert_eq!(parse(&[("q", "a&b [0]"), ("page", "2")]).unwrap().to_url(), "?q=a%26b%20%5B0%5D&page=2");
    }
}

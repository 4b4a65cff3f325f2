//! A list's state, as it stands in the URL.

use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::least::Least;
use super::row::{Circle, Row};
use crate::names::Kind;
use crate::view::tone::Tone;
use crate::view::urls::escape;

const PER_PAGE: usize = 50;
const MOST_PER_PAGE: usize = 1_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub q: String,
    pub namespace: Option<String>,
    pub health: Option<Tone>,
    /// Each with its parameter, and its value as it was typed.
    pub least: Vec<(&'static str, String, Least)>,
    pub filters: Vec<Filter>,
    /// A column, after a `-` to reverse it.
    pub sort: Option<String>,
    pub page: usize,
    pub per_page: usize,
}

/// Only the rows that have to do with one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub kind: Kind,
    pub typed: String,
    /// Empty until a view has resolved it.
    pub(crate) circle: Arc<Circle>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    #[error("The parameter {name} cannot be {value:?}. It takes {expected}.")]
    Value {
        name: String,
        value: String,
        expected: String,
    },
    #[error(
        "There is no parameter {0:?}. A list takes q, namespace, health, sort, page and per_page, one of objects or findings plugin, node, job and volume, and that of volumes min_size, min_use and min_unclaimed."
    )]
    Name(String),
}

impl Default for Query {
    fn default() -> Self {
        Self {
            q: String::new(),
            namespace: None,
            health: None,
            least: Vec::new(),
            filters: Vec::new(),
            sort: None,
            page: 1,
            per_page: PER_PAGE,
        }
    }
}

impl Query {
    pub fn parse(
        parameters: impl IntoIterator<Item = (String, String)>,
        now: Timestamp,
    ) -> Result<Self, QueryError> {
        let mut query = Self::default();
        for (name, value) in parameters {
            let refuse = |expected: String| QueryError::Value {
                name: name.clone(),
                value: value.clone(),
                expected,
            };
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
                "health" => {
                    query.health = Some(value.parse().map_err(|_| refuse(one_of(Tone::iter())))?)
                }
                "sort" => query.sort = Some(value),
                "page" => query.page = number(1_000_000)?,
                "per_page" => query.per_page = number(MOST_PER_PAGE)?,
                "plugin" | "node" | "job" | "volume" => {
                    let kind = Kind::iter()
                        .find(|kind| kind.to_string() == name)
                        .filter(|_| !value.trim().is_empty());
                    query.filters.extend(kind.map(|kind| Filter {
                        kind,
                        typed: value.trim().into(),
                        circle: Arc::default(),
                    }));
                }
                other => {
                    let parameter = Least::PARAMETERS
                        .into_iter()
                        .find(|it| *it == other)
                        .ok_or(QueryError::Name(name.clone()))?;
                    if !value.trim().is_empty() {
                        let least = Least::parse(parameter, &value, now)
                            .map_err(|expected| refuse(expected.into()))?;
                        query.least.push((parameter, value, least));
                    }
                }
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
            (
                "per_page",
                (self.per_page != PER_PAGE).then(|| self.per_page.to_string()),
            ),
        ];
        let least = self
            .least
            .iter()
            .map(|(name, typed, _)| (name.to_string(), Some(typed.clone())));
        let filters = self
            .filters
            .iter()
            .map(|it| (it.kind.to_string(), Some(it.typed.clone())));
        let all = filters
            .chain(least)
            .chain(parameters.map(|(name, value)| (name.into(), value)));
        let given: Vec<_> = all
            .filter_map(|(name, value)| Some(format!("{name}={}", escape(&value?))))
            .collect();
        if given.is_empty() {
            String::new()
        } else {
            format!("?{}", given.join("&"))
        }
    }

    pub fn offset(&self) -> usize {
        (self.page - 1) * self.per_page
    }

    /// Each must stand in a row's text.
    pub fn terms(&self) -> Vec<String> {
        self.q.split_whitespace().map(str::to_lowercase).collect()
    }

    /// Without what such rows do not have, and within their last page. A page is reached by links that have aged.
    pub fn fitted<T: Row>(mut self, total: impl FnOnce(&Self) -> usize) -> Self {
        self.least.retain(|_| T::HAS_AT_LEAST.is_some());
        self.filters.retain(|_| T::IS_IN.is_some());
        if self.page > 1 {
            self.page = self.page.min(total(&self).div_ceil(self.per_page)).max(1);
        }
        self
    }

    pub fn narrows(&self) -> bool {
        !self.q.is_empty()
            || !self.filters.is_empty()
            || self.namespace.is_some()
            || self.health.is_some()
            || !self.least.is_empty()
    }

    /// The position of the chosen column, and whether it is reversed. It fails for what such rows do not have.
    pub fn order<T: Row>(&self) -> Result<(usize, bool), QueryError> {
        if let Some((name, ..)) = self.least.first().filter(|_| T::HAS_AT_LEAST.is_none()) {
            return Err(QueryError::Name((*name).into()));
        }
        if let Some(filter) = self.filters.first().filter(|_| T::IS_IN.is_none()) {
            return Err(QueryError::Name(filter.kind.to_string()));
        }
        let columns = T::SORTS.iter().map(|(name, _)| *name);
        let Some(sort) = &self.sort else {
            return Ok((0, false));
        };
        let position = columns
            .clone()
            .position(|column| column == sort.strip_prefix('-').unwrap_or(sort));
        position
            .map(|position| (position, sort.starts_with('-')))
            .ok_or_else(|| QueryError::Value {
                name: "sort".into(),
                value: sort.clone(),
                expected: format!("{}, with a leading - to reverse", one_of(columns)),
            })
    }

    /// By all but `q`.
    pub(super) fn admits<T: Row>(&self, row: &T) -> bool {
        // A row's namespace lies behind a pointer, so it is read only when one is asked for.
        self.admits_all(
            row.tone(),
            self.namespace.as_ref().and_then(|_| row.namespace()),
        ) && self
            .filters
            .iter()
            .all(|it| T::IS_IN.is_some_and(|is_in| is_in(row, &it.circle)))
            && self
                .least
                .iter()
                .all(|(.., least)| T::HAS_AT_LEAST.is_some_and(|has| has(*least, row)))
    }

    /// Plugins and nodes belong to every namespace.
    pub(crate) fn admits_all(&self, tone: Tone, namespace: Option<&str>) -> bool {
        self.health.is_none_or(|wanted| wanted == tone)
            && self
                .namespace
                .as_deref()
                .zip(namespace)
                .is_none_or(|(wanted, own)| wanted == own)
    }
}

fn one_of(words: impl Iterator<Item = impl ToString>) -> String {
    format!(
        "one of {}",
        words
            .map(|word| word.to_string())
            .collect::<Vec<_>>()
            .join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(parameters: &[(&str, &str)]) -> Result<Query, QueryError> {
        Query::parse(
            parameters
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string())),
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_bad_parameter_is_named_with_what_it_takes() {
        let message = |name, value| parse(&[(name, value)]).unwrap_err().to_string();
        assert_eq!(
            message("page", "0"),
            r#"The parameter page cannot be "0". It takes a whole number from 1 to 1000000."#
        );
        assert!(
            message("health", "ok").ends_with("one of down, unknown, degraded, healthy, stopped.")
        );
        assert!(
            message("min_size", "big").contains("10GiB")
                && message("min_use", "101").contains("percentage")
        );
        assert!(message("min_unclaimed", "long").contains("30d"));
        assert!(message("per_page", "1001").contains("from 1 to 1000."));
        assert!(message("helth", "down").starts_with(r#"There is no parameter "helth""#));
    }

    #[test]
    fn the_url_leaves_defaults_out_and_escapes_the_rest() {
        assert_eq!(
            parse(&[("q", ""), ("health", ""), ("page", "1")])
                .unwrap()
                .to_url(),
            ""
        );
        assert_eq!(
            parse(&[("q", "a&b [0]"), ("page", "2")]).unwrap().to_url(),
            "?q=a%26b%20%5B0%5D&page=2"
        );
    }
}

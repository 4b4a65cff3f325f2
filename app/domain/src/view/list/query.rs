//! A list's search, filters, order and page number, parsed from its URL and written back to one.

use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::minimum::{Minimum, MinimumFilter};
use super::row::{FilterMatches, Row};
use crate::names::Kind;
use crate::state::HostVolumeKind;
use crate::view::tone::Tone;
use crate::view::urls::escape;

const PER_PAGE: usize = 50;
const MAX_PAGE: usize = 1_000_000;
const MAX_PER_PAGE: usize = 1_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// The search text.
    pub q: String,
    pub namespace: Option<String>,
    pub health: Option<Tone>,
    pub kind: Option<HostVolumeKind>,
    pub minimums: Vec<MinimumFilter>,
    pub filters: Vec<Filter>,
    /// The name of a column. A leading `-` reverses its order.
    pub sort: Option<String>,
    /// Counted from 1.
    pub page: usize,
    pub per_page: usize,
}

/// A filter such as `node=web-1`, which keeps the rows that are related to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub kind: Kind,
    pub typed: String,
    /// Empty until `resolve_filters` has looked the object up in a view.
    pub(crate) matches: Arc<FilterMatches>,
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
        "There is no parameter {0:?}. A list takes q, namespace, health, sort, page and per_page, one of objects or findings plugin, node, job, volume and host-volume, that of volumes min_size, min_use, min_unclaimed, min_snapshot_age and full_within, and that of host volumes kind, min_use and full_within."
    )]
    Name(String),
}

impl Default for Query {
    fn default() -> Self {
        Self {
            q: String::new(),
            namespace: None,
            health: None,
            kind: None,
            minimums: Vec::new(),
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
            query.set(&name, &value, now)?;
        }
        Ok(query)
    }

    fn set(&mut self, name: &str, value: &str, now: Timestamp) -> Result<(), QueryError> {
        let trimmed = value.trim();
        match name {
            // A form sends its empty fields too.
            "namespace" | "health" | "kind" | "sort" | "page" | "per_page" if value.is_empty() => {}
            "min_size" | "min_use" | "min_unclaimed" | "min_snapshot_age" | "full_within"
                if trimmed.is_empty() => {}
            "q" => self.q = trimmed.into(),
            "namespace" if value == "*" => self.namespace = None,
            "namespace" => self.namespace = Some(value.into()),
            "health" => match value.parse() {
                Ok(tone) => self.health = Some(tone),
                Err(_) => return Err(bad_value(name, value, &one_of(Tone::iter()))),
            },
            "kind" => match value {
                "static" => self.kind = Some(HostVolumeKind::Static),
                "dynamic" => self.kind = Some(HostVolumeKind::Dynamic),
                _ => return Err(bad_value(name, value, "static or dynamic")),
            },
            "sort" => self.sort = Some(value.into()),
            "page" => self.page = parse_number(name, value, MAX_PAGE)?,
            "per_page" => self.per_page = parse_number(name, value, MAX_PER_PAGE)?,
            "plugin" => self.add_filter(Kind::Plugin, trimmed),
            "node" => self.add_filter(Kind::Node, trimmed),
            "job" => self.add_filter(Kind::Job, trimmed),
            "volume" => self.add_filter(Kind::Volume, trimmed),
            "host-volume" => self.add_filter(Kind::HostVolume, trimmed),
            "min_size" => {
                let minimum = Minimum::parse_size(trimmed);
                self.add_minimum(name, value, minimum, "a size such as 10GiB")?;
            }
            "min_use" => {
                let minimum = Minimum::parse_percent(trimmed);
                self.add_minimum(name, value, minimum, "a percentage from 0 to 100")?;
            }
            "min_unclaimed" => {
                let minimum = Minimum::parse_ago(trimmed, now).map(Minimum::UnclaimedSince);
                self.add_minimum(name, value, minimum, "a duration such as 12h or 30d")?;
            }
            "min_snapshot_age" => {
                let minimum = Minimum::parse_ago(trimmed, now).map(Minimum::NoSnapshotSince);
                self.add_minimum(name, value, minimum, "a duration such as 12h or 30d")?;
            }
            "full_within" => {
                let minimum = Minimum::parse_ahead(trimmed, now).map(Minimum::FullBy);
                self.add_minimum(name, value, minimum, "a duration such as 12h or 30d")?;
            }
            _ => return Err(QueryError::Name(name.into())),
        }
        Ok(())
    }

    fn add_filter(&mut self, kind: Kind, typed: &str) {
        if !typed.is_empty() {
            self.filters.push(Filter {
                kind,
                typed: typed.into(),
                matches: Arc::default(),
            });
        }
    }

    fn add_minimum(
        &mut self,
        name: &str,
        value: &str,
        parsed: Option<Minimum>,
        expected: &str,
    ) -> Result<(), QueryError> {
        self.minimums.push(MinimumFilter {
            parameter: name.into(),
            typed: value.into(),
            minimum: parsed.ok_or_else(|| bad_value(name, value, expected))?,
        });
        Ok(())
    }

    /// The query string with its leading `?`. Defaults are left out, so it can be empty.
    pub fn to_url(&self) -> String {
        let mut url = String::new();
        let mut add = |name: &str, value: &str| {
            let separator = if url.is_empty() { '?' } else { '&' };
            url += &format!("{separator}{name}={}", escape(value));
        };
        for filter in &self.filters {
            add(&filter.kind.to_string(), &filter.typed);
        }
        for filter in &self.minimums {
            add(&filter.parameter, &filter.typed);
        }
        if !self.q.is_empty() {
            add("q", &self.q);
        }
        if let Some(namespace) = &self.namespace {
            add("namespace", namespace);
        }
        if let Some(health) = self.health {
            add("health", &health.to_string());
        }
        if let Some(kind) = self.kind {
            add("kind", &kind.to_string());
        }
        if let Some(sort) = &self.sort {
            add("sort", sort);
        }
        if self.page != 1 {
            add("page", &self.page.to_string());
        }
        if self.per_page != PER_PAGE {
            add("per_page", &self.per_page.to_string());
        }
        url
    }

    /// How many rows come before the page.
    pub fn offset(&self) -> usize {
        (self.page - 1) * self.per_page
    }

    /// The words of the search text, in lower case. A row matches if it contains all of them.
    pub fn terms(&self) -> Vec<String> {
        self.q.split_whitespace().map(str::to_lowercase).collect()
    }

    /// Drops the filters that rows of type `T` do not have, and moves a page number past the end back
    /// to the last page. Pages do this rather than fail, because people follow old links.
    /// `count_rows` says how many rows match a query.
    pub fn fitted<T: Row>(mut self, count_rows: impl FnOnce(&Self) -> usize) -> Self {
        self.minimums
            .retain(|it| T::OWN_FILTERS.contains(&&*it.parameter));
        if !T::OWN_FILTERS.contains(&"kind") {
            self.kind = None;
        }
        if T::MATCHES_FILTER.is_none() {
            self.filters.clear();
        }
        if self.page > 1 {
            let last_page = count_rows(&self).div_ceil(self.per_page).max(1);
            self.page = self.page.min(last_page);
        }
        self
    }

    pub(super) fn has_filter(&self) -> bool {
        !self.filters.is_empty()
            || self.namespace.is_some()
            || self.health.is_some()
            || self.kind.is_some()
            || !self.minimums.is_empty()
    }

    /// The index of the chosen column in `T::SORTS`, and whether its order is reversed. Fails if the
    /// query has a column or a filter that rows of type `T` lack.
    pub fn order<T: Row>(&self) -> Result<(usize, bool), QueryError> {
        for filter in &self.minimums {
            if !T::OWN_FILTERS.contains(&&*filter.parameter) {
                return Err(QueryError::Name(filter.parameter.clone()));
            }
        }
        if self.kind.is_some() && !T::OWN_FILTERS.contains(&"kind") {
            return Err(QueryError::Name("kind".into()));
        }
        if T::MATCHES_FILTER.is_none()
            && let Some(filter) = self.filters.first()
        {
            return Err(QueryError::Name(filter.kind.to_string()));
        }
        let Some(sort) = &self.sort else {
            return Ok((0, false));
        };
        let wanted = sort.strip_prefix('-').unwrap_or(sort);
        let Some(index) = T::SORTS.iter().position(|(name, _)| *name == wanted) else {
            let columns = one_of(T::SORTS.iter().map(|(name, _)| *name));
            let expected = format!("{columns}, with a leading - to reverse");
            return Err(bad_value("sort", sort, &expected));
        };
        Ok((index, sort.starts_with('-')))
    }

    /// Whether the row passes every filter. The search text is not checked here.
    pub(super) fn admits<T: Row>(&self, row: &T) -> bool {
        let matches =
            |filter: &Filter| T::MATCHES_FILTER.is_some_and(|test| test(row, &filter.matches));
        self.admits_health(row.tone())
            && self.admits_namespace(row.namespace())
            && self.filters.iter().all(matches)
            && self.minimums.iter().all(|it| row.meets(it.minimum))
            && (self.kind.is_none() || self.kind == row.host_volume_kind())
    }

    pub(crate) fn admits_health(&self, tone: Tone) -> bool {
        self.health.is_none_or(|wanted| wanted == tone)
    }

    /// Plugins, nodes and static host volumes have no namespace, and are listed under every one.
    pub(crate) fn admits_namespace(&self, namespace: Option<&str>) -> bool {
        match (&self.namespace, namespace) {
            (Some(wanted), Some(own)) => wanted == own,
            _ => true,
        }
    }
}

fn parse_number(name: &str, value: &str, max: usize) -> Result<usize, QueryError> {
    match value.parse() {
        Ok(number) if (1..=max).contains(&number) => Ok(number),
        _ => Err(bad_value(
            name,
            value,
            &format!("a whole number from 1 to {max}"),
        )),
    }
}

fn bad_value(name: &str, value: &str, expected: &str) -> QueryError {
    QueryError::Value {
        name: name.into(),
        value: value.into(),
        expected: expected.into(),
    }
}

fn one_of(words: impl Iterator<Item = impl ToString>) -> String {
    let words: Vec<_> = words.map(|word| word.to_string()).collect();
    format!("one of {}", words.join(", "))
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

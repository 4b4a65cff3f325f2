//! One object or finding as JSON. A plugin that is down has a finding for each of its volumes, so those are streamed.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use domain::diagnosis::Finding;
use domain::{Kind, Ref, Shared, View};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::params::ObjectPath;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::lanes::Lane;

const FINDINGS_A_CHUNK: usize = 100;

#[derive(Clone, Copy, Deserialize)]
pub struct Bound {
    /// The most items of any list.
    limit: Option<usize>,
    #[serde(skip)]
    has_cut: bool,
}

pub async fn object(
    kind: Kind,
    viewer: Viewer,
    Path(named): Path<ObjectPath>,
    Query(bound): Query<Bound>,
) -> Result<Response, Problem> {
    let (head, findings, bound) = viewer
        .aside(move |viewer| begin(&viewer.view, &named.to_ref(kind), bound))
        .await?;
    let rest = stream::unfold(Some((findings.into_iter(), bound, "")), async |state| {
        let (mut findings, mut bound, comma) = state?;
        let next = Lane::Pages.run(async move {
            let chunk: Vec<_> = findings
                .by_ref()
                .take(FINDINGS_A_CHUNK)
                .map(|it| bound.text(&*it))
                .collect();
            match chunk.is_empty() {
                true => (format!(r#"],"truncated":{}}}"#, bound.has_cut), None),
                false => (
                    format!("{comma}{}", chunk.join(",")),
                    Some((findings, bound, ",")),
                ),
            }
        });
        Some(next.await)
    });
    // Compression asks once more after the end.
    let body = Body::from_stream(
        stream::iter([head])
            .chain(rest.fuse())
            .map(Ok::<_, Infallible>),
    );
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

/// The object up to the start of its findings, and those. A slow reader holds on to nothing else of the view.
fn begin(
    view: &View,
    object: &Ref,
    mut bound: Bound,
) -> Result<(String, Vec<Shared<Finding>>, Bound), Problem> {
    let found = match object.kind {
        Kind::Plugin => view.plugins.get(object).map(|it| bound.text(it)),
        Kind::Volume => view.volumes.get(object).map(|it| bound.text(it)),
        Kind::Job => view.jobs.get(object).map(|it| bound.text(it)),
        Kind::Allocation => view.allocations.get(object).map(|it| bound.text(it)),
        Kind::Node => view.nodes.get(object).map(|it| bound.text(it)),
    };
    let (mut head, mut findings) = (
        found.ok_or_else(|| Problem::absent(object, view))?,
        view.findings_touching(object),
    );
    head.pop();
    head += &format!(r#","findings_total":{},"findings":["#, findings.len());
    bound.shorten(&mut findings);
    Ok((
        head,
        findings
            .iter()
            .filter_map(|it| view.findings.shared(&it.id))
            .cloned()
            .collect(),
        bound,
    ))
}

pub async fn finding(
    viewer: Viewer,
    Path(id): Path<String>,
    Query(mut bound): Query<Bound>,
) -> Result<Response, Problem> {
    let draw = move |viewer: &Viewer| {
        let mut found = json!(
            viewer
                .view
                .findings
                .get(&*id)
                .ok_or_else(Problem::no_finding)?
        );
        bound.cut(&mut found);
        found["truncated"] = bound.has_cut.into();
        Ok(Json(found).into_response())
    };
    viewer.aside(draw).await
}

impl Bound {
    fn text(&mut self, it: &impl Serialize) -> String {
        if self.limit.is_none() {
            return serde_json::to_string(it).expect("its keys are text");
        }
        let mut value = json!(it);
        self.cut(&mut value);
        value.to_string()
    }

    fn cut(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                self.shorten(items);
                items.iter_mut().for_each(|it| self.cut(it));
            }
            // A sentence's links are a part of it.
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(name, _)| *name != "links")
                .for_each(|(_, it)| self.cut(it)),
            _ => {}
        }
    }

    fn shorten<T>(&mut self, items: &mut Vec<T>) {
        let limit = self.limit.unwrap_or(usize::MAX);
        self.has_cut |= items.len() > limit;
        items.truncate(limit);
    }
}

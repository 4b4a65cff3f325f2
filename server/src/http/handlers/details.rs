//! One object or one finding as JSON. A plugin that is down has a finding for each of its volumes,
//! so an object's findings are streamed.

use std::convert::Infallible;
use std::vec;

use axum::body::Body;
use axum::extract::{Path, Query};
use axum::response::Response;
use domain::diagnosis::Finding;
use domain::{Kind, Ref, Shared, View};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::params::ObjectPath;
use crate::http::json;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::thread_pool::ThreadPool;

const FINDINGS_PER_CHUNK: usize = 100;

pub async fn object(
    kind: Kind,
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    Query(limit): Query<ListLimit>,
) -> Result<Response, Problem> {
    let (opening, findings) = viewer
        .compute(move |viewer| open_object(&viewer.view, &path.to_ref(kind), limit))
        .await?;
    let rest = stream::unfold(Some(findings), async |findings| {
        let findings = findings?;
        Some(ThreadPool::Pages.run(async { findings.next_chunk() }).await)
    });
    // The compression layer polls once more after the end, which `unfold` allows only if fused.
    let chunks = stream::iter([opening]).chain(rest.fuse());
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    Ok(json::with_json_type(body))
}

/// Returns the object's JSON up to the `[` of its findings, and the findings that must follow.
fn open_object(
    view: &View,
    object: &Ref,
    mut limit: ListLimit,
) -> Result<(String, UnsentFindings), Problem> {
    let found = match object.kind {
        Kind::Plugin => view.plugins.get(object).map(|it| limit.serialize(it)),
        Kind::Volume => view.volumes.get(object).map(|it| limit.serialize(it)),
        Kind::HostVolume => view.host_volumes.get(object).map(|it| limit.serialize(it)),
        Kind::Job => view.jobs.get(object).map(|it| limit.serialize(it)),
        Kind::Allocation => view.allocations.get(object).map(|it| limit.serialize(it)),
        Kind::Node => view.nodes.get(object).map(|it| limit.serialize(it)),
    };
    let mut opening = found.ok_or_else(|| Problem::absent(object, view))?;
    let mut findings = view.findings_touching(object);
    // Remove the closing brace, so that more fields can follow.
    opening.pop();
    opening += &format!(r#","findings_total":{},"findings":["#, findings.len());
    limit.truncate(&mut findings);
    let findings: Vec<_> = findings
        .iter()
        .filter_map(|it| view.findings.shared(&it.id))
        .cloned()
        .collect();
    let unsent = UnsentFindings {
        findings: findings.into_iter(),
        limit,
        has_sent_any: false,
    };
    Ok((opening, unsent))
}

/// The rest of an object's response. It holds only the findings, so a slow client does not keep the
/// whole view in memory.
struct UnsentFindings {
    findings: vec::IntoIter<Shared<Finding>>,
    limit: ListLimit,
    has_sent_any: bool,
}

impl UnsentFindings {
    /// Returns the next piece of JSON, and what is left to send unless that piece was the last.
    fn next_chunk(mut self) -> (String, Option<Self>) {
        let mut chunk = String::new();
        for finding in self.findings.by_ref().take(FINDINGS_PER_CHUNK) {
            if self.has_sent_any {
                chunk.push(',');
            }
            chunk += &self.limit.serialize(&*finding);
            self.has_sent_any = true;
        }
        if chunk.is_empty() {
            let closing = format!(r#"],"truncated":{}}}"#, self.limit.has_truncated);
            return (closing, None);
        }
        (chunk, Some(self))
    }
}

pub async fn finding(
    viewer: Viewer,
    Path(id): Path<String>,
    Query(mut limit): Query<ListLimit>,
) -> Result<Response, Problem> {
    let respond = move |viewer: &Viewer| {
        let finding = viewer
            .view
            .findings
            .get(&*id)
            .ok_or_else(Problem::no_finding)?;
        let mut value = json!(finding);
        limit.truncate_lists_in(&mut value);
        value["truncated"] = limit.has_truncated.into();
        Ok(json::response(&value))
    };
    viewer.compute(respond).await
}

/// The `limit` parameter, which caps the length of every list in a response.
#[derive(Clone, Copy, Deserialize)]
pub struct ListLimit {
    limit: Option<usize>,
    #[serde(skip)]
    has_truncated: bool,
}

impl ListLimit {
    fn serialize(&mut self, value: &impl Serialize) -> String {
        if self.limit.is_none() {
            return json::text(value);
        }
        let mut value = json!(value);
        self.truncate_lists_in(&mut value);
        value.to_string()
    }

    fn truncate_lists_in(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                self.truncate(items);
                for item in items {
                    self.truncate_lists_in(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    // A sentence's links are a part of the sentence, so they are kept whole.
                    if name != "links" {
                        self.truncate_lists_in(field);
                    }
                }
            }
            _ => {}
        }
    }

    fn truncate<T>(&mut self, items: &mut Vec<T>) {
        if let Some(limit) = self.limit
            && items.len() > limit
        {
            items.truncate(limit);
            self.has_truncated = true;
        }
    }
}

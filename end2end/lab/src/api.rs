//! A small blocking HTTP client, for Nomad and for csiwatch alike.

use std::time::Duration;

use anyhow::{Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    headers: Vec<(String, String)>,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or(Value::Null)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }
}

impl Api {
    pub fn new(url: impl Into<String>) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(120)));
        Self {
            url: url.into(),
            headers: Vec::new(),
            agent: config.build().into(),
        }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|(other, _)| other != name);
        api.headers.push((name.into(), value.into()));
        api
    }

    /// Sends a JSON string as a form, `null` as no body, and any other value as JSON.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut reply = match body {
            Value::Null => self.agent.run(request.body(())?),
            Value::String(form) => self.agent.run(
                request
                    .header("content-type", "application/x-www-form-urlencoded")
                    .body(form)?,
            ),
            json => self.agent.run(
                request
                    .header("content-type", "application/json")
                    .body(json.to_string())?,
            ),
        }?;
        let bytes = reply
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()?;
        let body = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Reply {
            status: reply.status().as_u16(),
            headers: reply.headers().clone(),
            body,
        })
    }

    /// Sends a GET, and returns the reply whatever its status.
    pub fn fetch(&self, path: &str) -> Result<Reply> {
        self.send("GET", path, &Value::Null)
    }

    /// Returns the JSON of the reply, and fails unless its status is a success.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let reply = self.send(method, path, body)?;
        ensure!(
            reply.status < 300,
            "{method} {path}: {} {}",
            reply.status,
            reply.body
        );
        Ok(reply.json())
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, &Value::Null)
    }

    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.get(path)?.as_array().cloned().unwrap_or_default())
    }

    pub fn put(&self, path: &str, body: Value) -> Result<Value> {
        self.call("PUT", path, &body)
    }

    pub fn delete(&self, path: &str) -> Result<Value> {
        self.call("DELETE", path, &Value::Null)
    }

    /// Has csiwatch plan the action, and applies it with every acknowledgement that it asks for.
    /// Returns the path of the run.
    pub fn apply(&self, request: &Value) -> Result<String> {
        let plan = self.call("POST", "/api/v1/plans", request)?;
        let path = format!("/api/v1/plans/{}", text(&plan["id"]));
        let confirmation = serde_json::json!({
            "confirm": plan["confirm"],
            "acknowledge": pluck(&plan["acknowledgements"], "code"),
        });
        self.call("POST", &format!("{path}/apply"), &confirmation)?;
        Ok(path)
    }
}

/// Escapes one segment of a path, or one value of a query.
pub fn escape(segment: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(segment, KEPT).to_string()
}

/// The string in a JSON value, or an empty one if the value is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// That string field of each item of a JSON array.
pub fn pluck<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    match list.as_array() {
        Some(items) => items.iter().map(|item| text(&item[field])).collect(),
        None => Vec::new(),
    }
}

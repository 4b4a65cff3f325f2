//! What a webhook receives.

use domain::Code;
use domain::alerts::{Alert, Event, Status, Topic};
use domain::view::{finding_path, incident_path};
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

impl Format {
    pub fn message(self, alert: &Alert, region: Option<&str>, site: &str) -> Value {
        let route = match (&alert.incident, alert.code) {
            (Some(id), _) => incident_path(id),
            (None, Topic::Finding(_)) => finding_path(&alert.finding),
            (None, Topic::Own(_)) => "/alerts".into(),
        };
        let url = format!("{site}{route}");
        match self {
            Self::Json => {
                let mut message = json!(alert);
                message["id"] = json!(format!("{}@{}", alert.finding, alert.at.as_millisecond()));
                (message["region"], message["url"]) = (json!(region), json!(url));
                // A receiver may count on these fields.
                if alert.subject.is_none() {
                    let name = region.unwrap_or("nomad");
                    message["subject"] =
                        json!({"kind": "cluster", "namespace": null, "id": name, "name": name});
                }
                message
            }
            Self::Slack => json!({"text": slack_text(alert, region, &url)}),
        }
    }
}

fn slack_text(alert: &Alert, region: Option<&str>, url: &str) -> String {
    let region = region
        .filter(|name| *name != "global")
        .map(|name| format!(" in {name}"))
        .unwrap_or_default();
    let link = format!("<{url}|{}>", escaped(&format!("{}{region}", alert.name())));
    // The summary of dead nodes counts them itself.
    let is_counted = alert.code == Topic::Finding(Code::NodeDown) && alert.status == Status::Open;
    let link = if alert.likewise.is_empty() || is_counted {
        link
    } else {
        format!("{link}, and {} more like it", alert.likewise.len())
    };
    match alert.status {
        Status::Cleared => format!("*Cleared:* {link}"),
        Status::Open => {
            let turn = alert
                .event
                .filter(|it| *it != Event::Opened)
                .map(|it| format!(" ({it})"))
                .unwrap_or_default();
            let impact = alert
                .impact
                .as_ref()
                .map(|impact| format!("\n{impact}."))
                .unwrap_or_default();
            format!(
                "*CSI {}:* {link}{turn}\n{}{impact}",
                alert.severity,
                escaped(&alert.summary)
            )
        }
    }
}

/// A name must not become a link, a mention, a line of its own or formatting. Slack has no escape for the marks that
/// format, so they give way to their wide forms. An underscore inside a word formats nothing, and stays.
fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for (at, c) in text.char_indices() {
        let is_inside_a_word = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '&' => plain += "&amp;",
            '<' => plain += "&lt;",
            '>' => plain += "&gt;",
            '*' => plain.push('＊'),
            '~' => plain.push('～'),
            '`' => plain.push('｀'),
            '_' if !is_inside_a_word() => plain.push('＿'),
            _ if c.is_control() || c.is_whitespace() => plain.push(' '),
            _ => plain.push(c),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use domain::{Ref, Severity};

    use super::*;

    #[test]
    fn a_name_starts_no_line_and_formats_nothing() {
        assert_eq!(
            escaped("a\n*Cleared:* _b_ ~c~ `d`\u{2028}pg_data"),
            "a ＊Cleared:＊ ＿b＿ ～c～ ｀d｀ pg_data"
        );
    }

    #[test]
    fn a_name_cannot_mention_a_channel() {
        let alert = Alert {
            status: Status::Open,
            at: Default::default(),
            since: Default::default(),
            finding: "controller-down:<!channel>".into(),
            code: Topic::Finding(Code::ControllerDown),
            event: None,
            incident: None,
            cause: None,
            severity: Severity::Critical,
            subject: Some(Ref::plugin("<!channel>")),
            summary: "The controller of <!channel> is down.".into(),
            likewise: Vec::new(),
            impact: Some("1 job is blocked".into()),
        };
        assert_eq!(
            Format::Slack.message(&alert, Some("eu"), "https://csi.example")["text"],
            "*CSI critical:* <https://csi.example/findings/controller-down%3A%3C%21channel%3E|controller-down on \
             &lt;!channel&gt; in eu>\nThe controller of &lt;!channel&gt; is down.\n1 job is blocked."
        );
    }
}

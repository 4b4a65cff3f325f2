//! Turns an alert into the body that the webhook receives: csiwatch's own JSON, or a Slack message.

use domain::Code;
use domain::alerts::{Alert, Event, Status, Topic};
use domain::view::{finding_path, incident_path};
use serde_json::{Value, json};

use super::alertmanager;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
    Alertmanager,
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
                message["region"] = json!(region);
                message["url"] = json!(url);
                // A receiver may rely on a subject, so an alert about the whole cluster gets one
                // too.
                if alert.subject.is_none() {
                    let name = region.unwrap_or("nomad");
                    message["subject"] =
                        json!({"kind": "cluster", "namespace": null, "id": name, "name": name});
                }
                message
            }
            Self::Slack => json!({"text": slack_text(alert, region, &url)}),
            // Only a test alert comes this way. An incident reaches Alertmanager through its feed.
            Self::Alertmanager => alertmanager::test_body(alert, region, site),
        }
    }
}

fn slack_text(alert: &Alert, region: Option<&str>, url: &str) -> String {
    let mut name = alert.name();
    if let Some(region) = region
        && region != "global"
    {
        name += &format!(" in {region}");
    }
    let mut title = format!("<{url}|{}>", escaped(&name));
    // The summary of dead nodes has their number already.
    let is_counted = alert.code == Topic::Finding(Code::NodeDown) && alert.status == Status::Open;
    if !alert.likewise.is_empty() && !is_counted {
        title += &format!(", and {} more like it", alert.likewise.len());
    }
    if alert.status == Status::Cleared {
        return format!("*Cleared:* {title}");
    }
    if let Some(event) = alert.event
        && event != Event::Opened
    {
        title += &format!(" ({event})");
    }
    let mut text = format!(
        "*CSI {}:* {title}\n{}",
        alert.severity,
        escaped(&alert.summary)
    );
    if let Some(impact) = &alert.impact {
        text += &format!("\n{impact}.");
    }
    text
}

/// A name must not become a link, a mention, a line of its own or formatting. Slack has no escape
/// for the marks that format, so they give way to their wide forms. An underscore inside a word
/// formats nothing, and stays.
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
            namespaces: Default::default(),
            impact: Some("1 job is blocked".into()),
        };
        assert_eq!(
            Format::Slack.message(&alert, Some("eu"), "https://csi.example")["text"],
            "*CSI critical:* <https://csi.example/findings/controller-down%3A%3C%21channel%3E|controller-down on \
             &lt;!channel&gt; in eu>\nThe controller of &lt;!channel&gt; is down.\n1 job is blocked."
        );
    }
}

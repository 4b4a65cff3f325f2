//! What a webhook receives.

use domain::alerts::{Alert, Status};
use domain::finding::Finding;
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

impl Format {
    pub fn message(self, alert: &Alert, region: Option<&str>, site: &str) -> Value {
        // A finding that has cleared has no page.
        let route = if alert.status == Status::Open { Finding::path_of(&alert.finding) } else { alert.subject.path() };
        let url = format!("{site}{route}");
        match self {
            Self::Json => {
                let mut message = json!(alert);
                message["id"] = json!(format!("{}@{}", alert.finding, alert.at.as_millisecond()));
                (message["region"], message["url"]) = (json!(region), json!(url));
                message
            }
            Self::Slack => json!({"text": slack_text(alert, region, &url)}),
        }
    }
}

fn slack_text(alert: &Alert, region: Option<&str>, url: &str) -> String {
    // With these three escaped, a name cannot become a link or a mention.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let region = region.filter(|name| *name != "global").map(|name| format!(" in {name}")).unwrap_or_default();
    let link = format!("<{url}|{}>", escaped(&format!("{} on {}{region}", alert.code, alert.subject)));
    let link =
        if alert.likewise.is_empty() { link } else { format!("{link}, and {} more like it", alert.likewise.len()) };
    match alert.status {
        Status::Cleared => format!("*Cleared:* {link}"),
        Status::Open => {
            let impact = alert.impact.as_ref().map(|impact| format!("\n{impact}.")).unwrap_or_default();
            format!("*CSI {}:* {link}\n{}{impact}", alert.severity, escaped(&alert.summary))
        }
    }
}

#[cfg(test)]
mod tests {
    use domain::Ref;
    use domain::finding::{Code, Severity};

    use super::*;

    #[test]
    fn a_name_cannot_mention_a_channel() {
        let alert = Alert {
            status: Status::Open,
            at: Default::default(),
            since: Default::default(),
            finding: "controller-down:<!channel>".into(),
            code: Code::ControllerDown,
            severity: Severity::Critical,
            subject: Ref::plugin("<!channel>"),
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

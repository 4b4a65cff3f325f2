//! The flags `--webhook` and `--webhook-format`, and which format belongs to which URL.

use anyhow::{bail, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use secrecy::{ExposeSecret, SecretString};

use super::message::Format;
use super::webhook::Webhook;

#[derive(Args)]
struct Values {
    /// Post to this URL when an incident opens, changes and clears. May be repeated. In the variable, put spaces between URLs
    #[arg(
        long,
        env = "CSIWATCH_WEBHOOK",
        hide_env_values = true,
        value_name = "URL"
    )]
    webhook: Vec<SecretString>,
    /// The shape of a webhook's messages. Give it after its --webhook, or give one for each, in their order [default: slack for hooks.slack.com, alertmanager for a URL that ends in /api/v2/alerts, and otherwise json]
    #[arg(
        long,
        env = "CSIWATCH_WEBHOOK_FORMAT",
        value_name = "FORMAT",
        value_delimiter = ','
    )]
    webhook_format: Vec<Format>,
}

/// clap's derive loses the order of different flags, so this adds their places on the command line.
pub struct WebhookFlags {
    values: Values,
    url_places: Vec<usize>,
    format_places: Vec<usize>,
}

impl WebhookFlags {
    /// `site` is the dashboard's own URL.
    pub fn webhooks(&self, site: &str) -> anyhow::Result<Vec<Webhook>> {
        let given = self.values.webhook.iter();
        let urls: Vec<_> = given.flat_map(|it| urls_in(it.expose_secret())).collect();
        let mut webhooks = Vec::<Webhook>::new();
        for (url, format) in urls.iter().zip(self.formats(urls.len())?) {
            let webhook = Webhook::new(url, format, site.into())?;
            ensure!(
                !webhooks.iter().any(|it| it.is_same_as(&webhook)),
                "the same --webhook is given twice, so it would get every alert twice"
            );
            webhooks.push(webhook);
        }
        Ok(webhooks)
    }

    /// The format that is given for each of that many URLs.
    fn formats(&self, urls: usize) -> anyhow::Result<Vec<Option<Format>>> {
        const UNCLEAR: &str = "cannot tell which --webhook a --webhook-format is for: \
                               give each format after its URL, or one format for each URL";
        let given = &self.values.webhook_format;
        if given.len() == urls {
            return Ok(given.iter().copied().map(Some).collect());
        }
        let mut formats = vec![None; urls];
        if given.is_empty() || urls == 0 {
            return Ok(formats);
        }
        ensure!(
            self.url_places.len() == urls && self.format_places.len() == given.len(),
            UNCLEAR
        );
        for (format, place) in given.iter().zip(&self.format_places) {
            match self.url_places.iter().rposition(|it| it < place) {
                Some(url) if formats[url].is_none() => formats[url] = Some(*format),
                _ => bail!(UNCLEAR),
            }
        }
        Ok(formats)
    }
}

/// A value is several URLs only if each of its words is one, because a URL may have a space in it.
fn urls_in(value: &str) -> Vec<&str> {
    let words: Vec<_> = value.split_whitespace().collect();
    if words.len() > 1 && words.iter().all(|word| word.contains("://")) {
        words
    } else {
        vec![value.trim()]
    }
}

impl FromArgMatches for WebhookFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |flag: &str| match matches.value_source(flag) {
            Some(ValueSource::CommandLine) => {
                matches.indices_of(flag).into_iter().flatten().collect()
            }
            _ => Vec::new(),
        };
        Ok(Self {
            values: Values::from_arg_matches(matches)?,
            url_places: places("webhook"),
            format_places: places("webhook_format"),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for WebhookFlags {
    fn augment_args(command: Command) -> Command {
        Values::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Values::augment_args_for_update(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word that starts with a slash stands for a `--webhook`, and any other for a format.
    fn formats(words: &str) -> String {
        let flags = words.split(' ').map(|word| match word.strip_prefix('/') {
            Some(path) => format!("--webhook=http://127.0.0.1/{path}"),
            None => format!("--webhook-format={word}"),
        });
        let command = WebhookFlags::augment_args(Command::new("serve").no_binary_name(true));
        let flags = WebhookFlags::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        match flags.webhooks("") {
            Ok(all) => format!("{:?}", Vec::from_iter(all.iter().map(|it| it.format))),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_url_gets_its_own_format() {
        for (words, expected) in [
            ("slack /a", "[Slack]"),
            ("slack", "[]"),
            ("/a /api/v2/alerts", "[Json, Alertmanager]"),
            ("/a /b slack,json", "[Slack, Json]"),
            ("/a slack /b", "[Slack, Json]"),
            ("/a /b alertmanager", "[Json, Alertmanager]"),
            ("slack /a /b", "cannot tell which"),
            ("/a slack json", "cannot tell which"),
            ("/a /a", "the same --webhook"),
        ] {
            let found = formats(words);
            assert!(found.starts_with(expected), "{words}: {found}");
        }
        assert_eq!(urls_in(" http://a\nhttp://b "), ["http://a", "http://b"]);
        assert_eq!(urls_in("http://a/b c\n"), ["http://a/b c"]);
    }
}

//! What Nomad never returns and a restore may need. It goes to Nomad, and is never stored or shown.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::refusal::Refusal;

#[derive(Default)]
pub struct RestoreSecrets {
    pub secrets: BTreeMap<String, SecretString>,
    pub mount_flags: Vec<SecretString>,
}

impl RestoreSecrets {
    /// Secrets as `name=value` and mount flags, one a line.
    pub fn from_lines(secrets: &str, mount_flags: &str) -> Result<Self, Refusal> {
        fn filled(text: &str) -> impl Iterator<Item = (usize, &str)> {
            (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
        }
        let secret = |(number, line): (usize, &str)| match line.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.trim().into())),
            // The line itself may be the secret, so it is not repeated.
            _ => Err(Refusal::Invalid(format!("Line {number} of the secrets is not name=value."))),
        };
        Ok(Self {
            secrets: filled(secrets).map(secret).collect::<Result<_, _>>()?,
            mount_flags: filled(mount_flags).map(|(_, flag)| flag.into()).collect(),
        })
    }

    pub(super) fn add_to(&self, registration: &mut Value) {
        let volume = &mut registration["Volumes"][0];
        if !self.secrets.is_empty() {
            volume["Secrets"] =
                self.secrets.iter().map(|(name, value)| (name.clone(), json!(value.expose_secret()))).collect();
        }
        if !self.mount_flags.is_empty() {
            volume["MountOptions"]["MountFlags"] = self.mount_flags.iter().map(ExposeSecret::expose_secret).collect();
        }
    }

    /// A plugin's error can quote what it was sent.
    pub(super) fn scrub(&self, text: String) -> String {
        let values = self.secrets.values().chain(&self.mount_flags).map(ExposeSecret::expose_secret);
        values.filter(|value| !value.is_empty()).fold(text, |text, value| text.replace(value, "[masked]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_secrets_reach_the_registration_and_no_message() {
        let restore =
            RestoreSecrets::from_lines("\u{feff}user = bob\r\n\r\nkey=a=b==\r\n", "noatime\r\npass=x").unwrap();
        let mut body = json!({"Volumes": [{"ID": "db"}]});
        restore.add_to(&mut body);
        let expected = json!({"ID": "db", "Secrets": {"user": "bob", "key": "a=b=="}, "MountOptions": {"MountFlags": ["noatime", "pass=x"]}});
        assert_eq!(body["Volumes"][0], expected);
        assert_eq!(restore.scrub("denied for bob".into()), "denied for [masked]");
        let refusal = RestoreSecrets::from_lines("a=b\nhunter2", "").err().unwrap();
        assert_eq!(refusal.to_string(), "Line 2 of the secrets is not name=value.");
    }
}

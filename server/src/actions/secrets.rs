//! The secrets and mount flags that an operator gives for a restore, a grow or deleting a volume
//! snapshot, because Nomad never returns them. They go to Nomad, and are never stored or shown.

use std::collections::BTreeMap;

use domain::redact;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::secrets_text;

#[derive(Default)]
pub struct GivenSecrets {
    pub secrets: BTreeMap<String, SecretString>,
    pub mount_flags: Vec<SecretString>,
}

impl GivenSecrets {
    /// Either text may be blank.
    pub fn from_text(secrets: &str, mount_flags: &str) -> Result<Self, Refusal> {
        let secrets = secrets_text::secrets(secrets).map_err(Refusal::Invalid)?;
        let mount_flags = secrets_text::mount_flags(mount_flags).map_err(Refusal::Invalid)?;
        Ok(Self {
            secrets: secrets
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
            mount_flags: mount_flags.into_iter().map(Into::into).collect(),
        })
    }

    /// Drops from the plan the acknowledgement that these secrets make needless.
    pub fn settle(&self, plan: &mut domain::plans::Plan) {
        if !self.secrets.is_empty() {
            plan.note_secrets_given();
        }
    }

    pub(super) fn exposed_mount_flags(&self) -> Vec<&str> {
        self.mount_flags
            .iter()
            .map(ExposeSecret::expose_secret)
            .collect()
    }

    /// `registration` is the body of a call that registers one volume.
    pub(super) fn add_to(&self, registration: &mut Value) {
        let volume = &mut registration["Volumes"][0];
        if !self.secrets.is_empty() {
            volume["Secrets"] = self
                .secrets
                .iter()
                .map(|(name, value)| (name.clone(), json!(value.expose_secret())))
                .collect();
        }
        if !self.mount_flags.is_empty() {
            volume["MountOptions"]["MountFlags"] = self
                .mount_flags
                .iter()
                .map(ExposeSecret::expose_secret)
                .collect();
        }
    }

    /// The secrets as Nomad takes them in a header, if there are any.
    pub(super) fn as_header(&self) -> Option<SecretString> {
        if self.secrets.is_empty() {
            return None;
        }
        let pairs: Vec<_> = self
            .secrets
            .iter()
            .map(|(name, value)| format!("{name}={}", value.expose_secret()))
            .collect();
        Some(pairs.join(",").into())
    }

    /// Masks these values in an error's text, because a plugin's error can quote what it was sent.
    pub(super) fn scrub(&self, mut text: String) -> String {
        let mut values: Vec<&str> = self
            .secrets
            .values()
            .map(ExposeSecret::expose_secret)
            .collect();
        for flag in self
            .mount_flags
            .iter()
            .flat_map(|flags| flags.expose_secret().split(','))
        {
            match flag.split_once('=') {
                Some((name, value)) if redact::is_secret_name(name) => values.push(value),
                // A word such as `ro` or `noatime` is no secret, and an error about it must say
                // which it is.
                None if flag.chars().all(|c| c.is_ascii_lowercase() || c == '_') => {}
                _ => values.push(flag),
            }
        }
        // One value may contain another, so mask the longest first.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        for value in values {
            text = redact::known(&text, value);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_secrets_reach_the_registration_and_no_message() {
        let restore =
            GivenSecrets::from_text("user = bob\nkey=a=b==", "ro\npass=x\nuid=7").unwrap();
        let mut body = json!({"Volumes": [{"ID": "db"}]});
        restore.add_to(&mut body);
        let expected = json!({"ID": "db", "Secrets": {"user": "bob", "key": "a=b=="}, "MountOptions": {"MountFlags": ["ro", "pass=x", "uid=7"]}});
        assert_eq!(body["Volumes"][0], expected);
        assert_eq!(
            restore.scrub("controller error 7: ro,pass=x,uid=7 is denied for bob, exit 1".into()),
            "controller error 7: ro,pass=[masked],[masked] is denied for [masked], exit 1"
        );
    }
}

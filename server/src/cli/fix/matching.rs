//! `csiwatch fix snapshot-volume --matching`: takes the action on each volume that matches a pattern.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::ensure;
use domain::{Action, Key, count};
use regex_lite::Regex;

use super::executor::{Executor, ListedVolume};
use super::remote::Remote;
use super::{CancelSignals, Fix, State, ask};
use crate::terminal::paint::plain;

impl Fix {
    pub(super) async fn run_on_matching(self) -> anyhow::Result<()> {
        ensure!(
            self.action == Action::SnapshotVolume,
            "--matching is only for snapshot-volume"
        );
        match self.server.connect(&self.connection).await? {
            Some(dashboard) => self.take_each(&mut Remote::new(dashboard)).await,
            None => {
                let mut local = self.open_local(None).await?;
                self.take_each(&mut local).await
            }
        }
    }

    /// One volume that fails does not cost the others their snapshots.
    async fn take_each(mut self, executor: &mut impl Executor) -> anyhow::Result<()> {
        let volumes = matching(executor.volumes().await?, &self.namespace, &self.id)?;
        ensure!(
            !volumes.is_empty(),
            "no volume that the token may read matches {:?} in namespace {:?}",
            self.id,
            self.namespace
        );
        let names: Vec<_> = volumes.iter().map(name).collect();
        self.say(format!(
            "It matches {}: {}\n",
            count(volumes.len(), "disk"),
            names.join(", ")
        ));
        if !self.dry_run {
            self.confirm_pattern()?;
        }
        let mut signals = CancelSignals::catch()?;
        let mut failed = Vec::new();
        for volume in &volumes {
            ensure!(
                !signals.arrive_within(Duration::from_millis(1)).await,
                "cancelled before {}",
                name(volume)
            );
            self.namespace = volume.namespace.to_string();
            self.id = volume.id.to_string();
            self.confirm = Some(self.id.clone());
            let mut state = State::default();
            let result = self.plan_until_accepted(executor, &mut state).await;
            self.print_json(state, &result);
            if let Err(error) = result {
                self.say(format!("{}: {}", name(volume), plain(format!("{error:#}"))));
                failed.push(name(volume));
            }
            self.say("");
        }
        ensure!(
            failed.is_empty(),
            "{} of {} failed: {}",
            failed.len(),
            volumes.len(),
            failed.join(", ")
        );
        Ok(())
    }

    fn confirm_pattern(&self) -> anyhow::Result<()> {
        let typed = match &self.confirm {
            Some(typed) => typed.clone(),
            None if std::io::stdin().is_terminal() => {
                ask(&format!("Type {} to confirm: ", plain(&self.id)))?
            }
            None => String::new(),
        };
        ensure!(
            typed == self.id,
            "the confirmation must be the pattern, so nothing was done; give --confirm {}",
            domain::shell::quote(&self.id)
        );
        Ok(())
    }
}

fn name(volume: &Key) -> String {
    plain(format!("{}/{}", volume.namespace, volume.id))
}

/// Of several volumes on one disk only the first is returned. A second snapshot in the same run
/// would push out an older one that is worth more.
fn matching(volumes: Vec<ListedVolume>, namespace: &str, id: &str) -> anyhow::Result<Vec<Key>> {
    let (namespace, id) = (pattern(namespace)?, pattern(id)?);
    let mut disks = HashSet::new();
    let mut matches = Vec::new();
    for volume in volumes {
        let is_match = namespace.is_match(&volume.namespace) && id.is_match(&volume.id);
        if is_match
            && (volume.external_id.is_empty() || disks.insert((volume.plugin, volume.external_id)))
        {
            matches.push(Key::new(volume.namespace, volume.id));
        }
    }
    Ok(matches)
}

fn pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(&format!(
        "(?s)^{}$",
        regex_lite::escape(text).replace(r"\*", ".*")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special_and_a_disk_matches_once() {
        let ids = |namespace, id| {
            let all = [
                ("a", "pg[0]", "1"),
                ("a", "pg0", "2"),
                ("b", "pg-x", "3"),
                ("b", "pg-twin", "3"),
                ("b", "my-pg", "4"),
            ];
            let volumes = all.map(|(namespace, id, disk)| ListedVolume {
                namespace: namespace.into(),
                id: id.into(),
                plugin: "disk".into(),
                external_id: disk.into(),
            });
            let found = matching(volumes.into(), namespace, id).unwrap();
            found.iter().map(name).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(ids("*", "pg*"), "a/pg[0] a/pg0 b/pg-x");
        assert_eq!(ids("a", "pg[0]"), "a/pg[0]");
        assert_eq!(ids("b", "*pg"), "b/my-pg");
        assert_eq!(ids("*", "pg"), "");
    }
}

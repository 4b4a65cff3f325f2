//! Reads the `NOMAD_*` environment variables.

/// An empty variable counts as unset, as it does for the `nomad` command.
pub(super) fn variable<T: From<String>>(name: &str) -> Option<T> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
        .map(Into::into)
}

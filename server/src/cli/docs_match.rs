//! Tests that the manual and the program name the same flags, variables, commands and routes. `app`
//! does the same for the finding codes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use clap::CommandFactory;
use regex_lite::Regex;

/// The text of a file, or of all the files in a folder, given by its path in the repository.
fn read(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    let files = walkdir::WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file());
    files
        .filter_map(|file| fs::read_to_string(file.path()).ok())
        .collect()
}

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|it| it[1].to_owned())
        .collect()
}

#[track_caller]
fn assert_same(documented: &BTreeSet<String>, real: &BTreeSet<String>) {
    let (invented, missing): (Vec<_>, Vec<_>) = (
        documented.difference(real).collect(),
        real.difference(documented).collect(),
    );
    assert!(
        invented.is_empty() && missing.is_empty(),
        "only in the docs: {invented:?}; not in the docs: {missing:?}"
    );
}

#[test]
fn flags_variables_and_commands() {
    let (cli, manual) = (super::Cli::command(), read("README.md") + &read("docs"));
    let arguments = || {
        cli.get_subcommands()
            .flat_map(|command| command.get_arguments())
    };
    let flags = arguments()
        .filter_map(|it| it.get_long())
        .chain(["help", "version"])
        .map(String::from)
        .collect();
    let of_other_programs = Regex::new(r"(cargo|docker|end2end/bench|useradd) [^`#\n]*").unwrap();
    assert_same(
        &found(
            r"[ `]--([a-z][a-z-]+)",
            &of_other_programs.replace_all(&manual, ""),
        ),
        &flags,
    );

    let variables: BTreeSet<_> = arguments()
        .filter_map(|it| Some(it.get_env()?.to_str()?.to_owned()))
        .collect();
    let named = found(r"(CSIWATCH_[A-Z_]+)", &(manual + &read("deploy")));
    assert!(
        named.is_subset(&variables),
        "{:?}",
        named.difference(&variables)
    );

    let commands = cli
        .get_subcommands()
        .map(|command| command.get_name().to_owned())
        .collect();
    assert_same(
        &found(r"\| `csiwatch \[?([a-z]+)", &read("docs/running.md")),
        &commands,
    );
}

#[test]
fn routes() {
    let paths = crate::http::openapi().paths.paths;
    assert_same(
        &found(r"`(?:[A-Z]+ )?(/[^`? ]*)", &read("docs/api.md")),
        &paths.into_keys().collect(),
    );
}

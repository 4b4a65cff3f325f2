//! The stylesheet: the sheets in `style/`, then a Tailwind utility for every other class that the pages use.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{anyhow, ensure};
use tailwind_rs_core::CssGenerator;
use walkdir::WalkDir;

/// In cascade order.
const SHEETS: [&str; 8] = [
    "theme.css",
    "base.css",
    "layout.css",
    "components.css",
    "problems.css",
    "pictures.css",
    "actions.css",
    "jump.css",
];
/// The status page has this one inline, and no utilities.
const INLINE_SHEET: &str = "status.css";

pub fn build(workspace: &Path) -> anyhow::Result<String> {
    let read = |sheet: &str| fs::read_to_string(workspace.join("style").join(sheet));
    let mut css = SHEETS
        .into_iter()
        .map(read)
        .collect::<Result<String, _>>()?;
    let written = css.clone() + &read(INLINE_SHEET)?;
    let tailwind = CssGenerator::new();
    let mut classes = classes_in(&workspace.join("app/src"))?;
    classes.extend(classes_in(&workspace.join("app/islands/src"))?);
    for class in classes.iter().filter(|class| !defines(&written, class)) {
        let properties = tailwind
            .class_to_properties(class)
            .map_err(|error| anyhow!("class {class}: {error}"))?;
        let body: String = properties
            .iter()
            .map(|it| format!("{}:{};", it.name, it.value))
            .collect();
        // tailwind-rs gets layout, spacing and size right. It gets variants, colours and type scales wrong.
        let is_wrong = class.contains(':')
            || ["var(", "color", "font-size", "font-family"]
                .iter()
                .any(|it| body.contains(it));
        ensure!(
            !is_wrong,
            "class {class}: tailwind-rs does not get this right, so write it in style/"
        );
        writeln!(css, ".{}{{{body}}}", class.replace('.', "\\."))?;
    }
    Ok(css)
}

fn defines(css: &str, class: &str) -> bool {
    let is_name = |c: char| c.is_alphanumeric() || c == '-';
    css.split('.').skip(1).any(|rest| {
        rest.strip_prefix(class)
            .is_some_and(|after| !after.starts_with(is_name))
    })
}

fn classes_in(sources: &Path) -> anyhow::Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for entry in WalkDir::new(sources) {
        let entry = entry?;
        if entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "rs")
        {
            let source = fs::read_to_string(entry.path())?;
            let lists = source
                .split("class=\"")
                .skip(1)
                .filter_map(|rest| rest.split('"').next());
            found.extend(lists.flat_map(str::split_whitespace).map(String::from));
        }
    }
    Ok(found)
}

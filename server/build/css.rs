//! The stylesheet: the theme in `style/`, then the utility classes that the pages use.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::anyhow;
use tailwind_rs_core::CssGenerator;
use walkdir::WalkDir;

/// In cascade order.
const SHEETS: [&str; 6] = ["theme.css", "base.css", "layout.css", "components.css", "actions.css", "jump.css"];

/// tailwind-rs gets plain layout and spacing right, and colours and variants wrong, so only these reach it.
const UTILITIES: [&str; 9] = ["flex", "grid", "items-", "justify-", "gap-", "mt-", "mb-", "ml-", "min-w-"];

pub fn build(workspace: &Path) -> anyhow::Result<String> {
    let mut css = String::new();
    for sheet in SHEETS {
        css += &fs::read_to_string(workspace.join("style").join(sheet))?;
    }
    let tailwind = CssGenerator::new();
    for class in utilities_in(&workspace.join("app/src"))? {
        let properties = tailwind.class_to_properties(&class).map_err(|error| anyhow!("class {class}: {error}"))?;
        let body: Vec<_> = properties.iter().map(|property| format!("{}:{}", property.name, property.value)).collect();
        writeln!(css, ".{class}{{{}}}", body.join(";"))?;
    }
    Ok(css)
}

fn utilities_in(sources: &Path) -> anyhow::Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for entry in WalkDir::new(sources) {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(entry.path())?;
            let lists = source.split("class=\"").skip(1).filter_map(|rest| rest.split('"').next());
            let classes = lists.flat_map(str::split_whitespace);
            found.extend(classes.filter(|class| UTILITIES.iter().any(|u| class.starts_with(u))).map(String::from));
        }
    }
    Ok(found)
}

//! Checks the imports of each crate: no modules form a circle, and each of the domain's
//! floors uses only the floors below it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// The domain's modules from the ground up, as ARCHITECTURE.md draws them.
const FLOORS: [&[&str]; 8] = [
    &[
        "access", "action", "clock", "code", "health", "names", "table", "text",
    ],
    &["facts"],
    &["memory"],
    &["state"],
    &["diagnosis"],
    &["report"],
    &["alerts", "history", "plans", "survey"],
    &["snapshot", "view"],
];

/// A module's path from the root of its crate. The root's own path is empty.
type Module = Vec<String>;

/// The paths that a file names, and the modules that it declares, outside its tests.
#[derive(Default)]
struct FileImports {
    paths: Vec<Vec<String>>,
    children: Vec<String>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .filter_map(|it| it.meta.require_list().ok())
        .any(|it| it.tokens.to_string() == "test")
}

/// Flattens a `use` tree, so that `a::{b, c}` gives `a::b` and `a::c`.
fn paths_in(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => paths_in(&path.tree)
            .into_iter()
            .map(|rest| [vec![path.ident.to_string()], rest].concat())
            .collect(),
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(paths_in).collect(),
    }
}

impl Visit<'_> for FileImports {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(it) if is_for_tests(&it.attrs) => {}
            Item::Use(it) if is_for_tests(&it.attrs) => {}
            Item::Mod(it) => self.children.push(it.ident.to_string()),
            Item::Use(it) => self.paths.extend(paths_in(&it.tree)),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(
                path.segments
                    .iter()
                    .map(|it| it.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }
}

/// Parses the module and every module below it into `all`.
fn read_modules(source: &Path, module: Module, all: &mut BTreeMap<Module, FileImports>) {
    let folder = source.join(PathBuf::from_iter(&module));
    let files = [
        folder.with_extension("rs"),
        folder.join("mod.rs"),
        folder.join("lib.rs"),
        folder.join("main.rs"),
    ];
    let text = files
        .iter()
        .find_map(|file| std::fs::read_to_string(file).ok())
        .unwrap();
    let mut imports = FileImports::default();
    imports.visit_file(&syn::parse_file(&text).unwrap());
    for child in &imports.children {
        read_modules(
            source,
            [&module[..], std::slice::from_ref(child)].concat(),
            all,
        );
    }
    all.insert(module, imports);
}

/// The module that a path leads to from the module `from`. A path into another crate leads nowhere,
/// and gives `from`.
fn resolve(from: &Module, path: &[String], all: &BTreeMap<Module, FileImports>) -> Module {
    let mut module = from.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => {
                module.pop();
            }
            _ if all[&module].children.contains(segment) => module.push(segment.clone()),
            _ => break,
        }
    }
    module
}

/// Pairs of a module and a module that it uses. A use that leaves a folder counts for the whole
/// folder, so that folders cannot form a circle either.
fn uses(source: &str) -> BTreeSet<(Module, Module)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut all = BTreeMap::new();
    read_modules(&root.join(source), Vec::new(), &mut all);
    let mut uses = BTreeSet::new();
    for (user, imports) in &all {
        for path in &imports.paths {
            let mut user = user.clone();
            let mut used = resolve(&user, path, &all);
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            user.truncate(shared + 1);
            used.truncate(shared + 1);
            if user != used {
                uses.insert((user, used));
            }
        }
    }
    uses
}

#[test]
fn no_modules_form_a_circle() {
    for source in ["app/domain/src", "app/islands/src", "app/src", "server/src"] {
        let mut remaining = uses(source);
        assert!(!remaining.is_empty(), "{source} was not understood");
        // A use is in no circle if the used module uses nothing, or if nothing uses the user.
        // Remove such uses until only circles remain.
        let is_loose_end = |remaining: &BTreeSet<(Module, Module)>,
                            (user, used): &(Module, Module)| {
            remaining.iter().all(|(other, _)| other != used)
                || remaining.iter().all(|(_, other)| other != user)
        };
        while let Some(end) = remaining
            .iter()
            .find(|it| is_loose_end(&remaining, it))
            .cloned()
        {
            remaining.remove(&end);
        }
        let circles: Vec<_> = remaining
            .iter()
            .map(|(user, used)| format!("{} uses {}", user.join("::"), used.join("::")))
            .collect();
        assert!(circles.is_empty(), "in {source}: {circles:#?}");
    }
}

#[test]
fn the_domain_uses_only_lower_floors() {
    let floor = |module: &str| {
        FLOORS
            .iter()
            .position(|it| it.contains(&module))
            .unwrap_or_else(|| panic!("{module} has no floor"))
    };
    for (user, used) in uses("app/domain/src") {
        if let ([user], [used]) = (&user[..], &used[..]) {
            assert!(
                floor(used) <= floor(user),
                "{user} uses {used}, which is above it"
            );
        }
    }
}

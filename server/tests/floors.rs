//! No module uses one that uses it, and the domain's floors use only those below them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// From the ground up, as ARCHITECTURE.md draws them.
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

/// From the crate's root, whose own is empty.
type Module = Vec<String>;

/// The paths that a file names, and the modules that it declares, outside its tests.
#[derive(Default)]
struct Named {
    paths: Vec<Vec<String>>,
    children: Vec<String>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .filter_map(|it| it.meta.require_list().ok())
        .any(|it| it.tokens.to_string() == "test")
}

fn leaves(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => leaves(&path.tree)
            .into_iter()
            .map(|rest| [vec![path.ident.to_string()], rest].concat())
            .collect(),
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
    }
}

impl Visit<'_> for Named {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(it) if is_for_tests(&it.attrs) => {}
            Item::Use(it) if is_for_tests(&it.attrs) => {}
            Item::Mod(it) => self.children.push(it.ident.to_string()),
            Item::Use(it) => self.paths.extend(leaves(&it.tree)),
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

fn read(source: &Path, module: Module, all: &mut BTreeMap<Module, Named>) {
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
    let mut named = Named::default();
    named.visit_file(&syn::parse_file(&text).unwrap());
    for child in &named.children {
        read(
            source,
            [&module[..], std::slice::from_ref(child)].concat(),
            all,
        );
    }
    all.insert(module, named);
}

/// Who uses whom. A use that leaves a folder counts for the whole folder, so that folders cannot form a circle either.
fn uses(source: &str) -> BTreeSet<(Module, Module)> {
    let mut all = BTreeMap::new();
    read(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("..")
            .join(source),
        Vec::new(),
        &mut all,
    );
    let mut uses = BTreeSet::new();
    for (user, path) in all
        .iter()
        .flat_map(|(user, named)| named.paths.iter().map(move |path| (user, path)))
    {
        let mut used = user.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => used.clear(),
                "super" => drop(used.pop()),
                _ if all[&used].children.contains(segment) => used.push(segment.clone()),
                _ => break,
            }
        }
        let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
        let [user, used] =
            [user, &used].map(|module| Vec::from_iter(module.iter().take(shared + 1).cloned()));
        uses.extend((user != used).then_some((user, used)));
    }
    uses
}

#[test]
fn no_modules_form_a_circle() {
    for source in ["app/domain/src", "app/islands/src", "app/src", "server/src"] {
        let mut left = uses(source);
        assert!(left.len() > 50, "{source} was not understood");
        // What uses nothing, or is used by nothing, is in no circle.
        let is_end = |left: &BTreeSet<(Module, Module)>, (user, used): &(Module, Module)| {
            left.iter().all(|(other, _)| other != used)
                || left.iter().all(|(_, other)| other != user)
        };
        while let Some(end) = left.iter().find(|it| is_end(&left, it)).cloned() {
            left.remove(&end);
        }
        let circles: Vec<_> = left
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

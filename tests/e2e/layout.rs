//! Checks the imports in `src` against the table of folders in `docs/design.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, Macro, UseTree};

use crate::support::root;

/// The segments of a path from the crate root to a module or an item.
type Names = Vec<String>;

/// A syntax visitor that collects the crate's own paths that a file uses outside its tests, as absolute
/// paths.
struct Imports {
    module: Names,
    paths: Vec<Names>,
}

impl Imports {
    fn note(&mut self, path: &[String]) {
        let mut base = match path.first().map(String::as_str) {
            Some("crate") => Vec::new(),
            Some("self" | "super") => self.module.clone(),
            _ => return,
        };
        for name in path {
            match name.as_str() {
                "crate" | "self" => {}
                "super" => drop(base.pop()),
                _ => base.push(name.clone()),
            }
        }
        self.paths.push(base);
    }

    fn note_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note(&with(&name.ident)),
            UseTree::Rename(rename) => self.note(&with(&rename.ident)),
            UseTree::Glob(_) => self.note(prefix),
            UseTree::Group(group) => {
                group.items.iter().for_each(|item| self.note_tree(prefix, item))
            }
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&path.segments.iter().map(|part| part.ident.to_string()).collect::<Names>());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.ident != "tests" {
            self.module.push(item.ident.to_string());
            visit::visit_item_mod(self, item);
            self.module.pop();
        }
    }

    /// `syn` does not parse a macro's arguments, so this searches their text for `crate::`, and records only
    /// the top-level folder that follows.
    fn visit_macro(&mut self, call: &Macro) {
        for rest in call.tokens.to_string().split("crate :: ").skip(1) {
            self.paths.push(rest.split(' ').take(1).map(String::from).collect());
        }
    }
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// Returns each module that is part of the product, with the paths that it uses.
fn modules() -> BTreeMap<Names, Vec<Names>> {
    let source = root().join("src");
    let read = |file: PathBuf| {
        let relative = file.strip_prefix(&source).unwrap().with_extension("");
        let names = relative.iter().map(|name| name.to_str().unwrap().to_owned());
        let module = names.filter(|name| name != "mod").collect();
        let mut imports = Imports { module, paths: Vec::new() };
        imports.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
        (imports.module, imports.paths)
    };
    let is_apart = |name: &String| {
        ["lib", "main", "fuzz", "testing", "tests", "conformance"].contains(&name.as_str())
    };
    let all = sources(&source).into_iter().map(read);
    all.filter(|(module, _)| !module.iter().any(is_apart)).collect()
}

/// Returns the rows of the design's table in order. Each is a folder and the folders that it may import.
fn documented() -> Vec<(String, BTreeSet<String>)> {
    let design = fs::read_to_string(root().join("docs/design.md")).unwrap();
    let table = design.split("\n## ").find(|section| section.starts_with("Folders")).unwrap();
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect();
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').collect();
        (cells[1].trim_matches([' ', '`']).to_owned(), quoted(cells[3]))
    };
    table.lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

#[test]
fn each_folder_imports_just_what_the_design_says() {
    let mut actual = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, paths) in modules() {
        let folders = paths.into_iter().filter_map(|path| path.into_iter().next());
        actual.entry(module[0].clone()).or_default().extend(folders.filter(|to| *to != module[0]));
    }
    assert!(actual.keys().eq(documented().into_iter().collect::<BTreeMap<_, _>>().keys()));
    for (folder, allowed) in documented() {
        assert_eq!(
            actual[&folder], allowed,
            "what {folder} imports, and what docs/design.md allows"
        );
    }
}

#[test]
fn a_folder_imports_only_those_listed_below_it() {
    let mut below = BTreeSet::new();
    for (folder, allowed) in documented().into_iter().rev() {
        assert!(allowed.is_subset(&below), "{folder} imports {:?}", allowed.difference(&below));
        below.insert(folder);
    }
}

/// A folder's `mod.rs` is exempt, because it defines the type that the other files in the folder extend.
#[test]
fn no_two_files_import_each_other() {
    let modules = modules();
    let imports = |from: &Names, to: &Names| modules[from].iter().any(|path| path.starts_with(to));
    let is_leaf = |module: &&Names| modules.keys().filter(|it| it.starts_with(module)).count() == 1;
    let leaves: Vec<_> = modules.keys().filter(is_leaf).collect();
    for (n, a) in leaves.iter().enumerate() {
        for b in &leaves[..n] {
            assert!(!(imports(a, b) && imports(b, a)), "{a:?} and {b:?}");
        }
    }
}

#[test]
fn no_loose_file_is_at_the_top() {
    let source = root().join("src");
    let mut loose = sources(&source);
    loose.retain(|file| file.parent() == Some(&source));
    loose.sort();
    assert_eq!(loose, [source.join("lib.rs"), source.join("main.rs")]);
}

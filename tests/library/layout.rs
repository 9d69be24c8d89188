//! The source follows the rules of docs/internals/architecture.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{UseTree, visit::Visit};
use walkdir::WalkDir;

const LIBRARY: &str = "src";
const COMMAND_LINE: &str = "src/bin/subagents";

/// The paths that a file names, in imports and in code. `crate::store::Lease` is three segments.
#[derive(Default)]
struct NamedPaths(Vec<Vec<String>>);

impl NamedPaths {
    fn add_import(&mut self, start: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [start, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_import(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.0.push(with(&name.ident)),
            UseTree::Rename(rename) => self.0.push(with(&rename.ident)),
            UseTree::Glob(_) => self.0.push(start.to_vec()),
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_import(start, item);
                }
            }
        }
    }
}

impl Visit<'_> for NamedPaths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// The parser does not look into a macro's arguments. As text, they have a blank between any two tokens.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        let text = call.tokens.to_string().replace(" :: ", "::");
        for word in text.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)) {
            if word.contains("::") {
                self.0.push(word.split("::").map(String::from).collect());
            }
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn paths_in(file: &Path) -> Vec<Vec<String>> {
    let mut paths = NamedPaths::default();
    paths.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
    paths.0
}

fn files_below(folder: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(in_crate(folder)).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// In the order of the table.
fn documented_folders(parent: &str) -> Vec<String> {
    let page = fs::read_to_string(in_crate("docs/internals/architecture.md")).unwrap();
    let heading = format!("| Folder in `{parent}/` |");
    let table = page.lines().skip_while(|line| !line.starts_with(&heading)).take_while(|line| !line.is_empty());
    let rows = table.filter_map(|line| line.strip_prefix("| `")?.split_once("/` |"));
    rows.map(|(folder, _)| folder.to_owned()).collect()
}

/// The child module that each name which this file exports comes from.
fn exports_of(file: &str) -> BTreeMap<String, String> {
    let mut homes = BTreeMap::new();
    for path in paths_in(&in_crate(file)) {
        if let [start, module, .., name] = &path[..]
            && start == "self"
        {
            homes.insert(name.clone(), module.clone());
        }
    }
    homes
}

/// The module that each name at the crate's root comes from.
fn homes_of_exports() -> BTreeMap<String, String> {
    let mut homes = exports_of("src/lib.rs");
    // The root exports these with a `*`.
    for path in paths_in(&in_crate("src/lifecycle/mod.rs")) {
        if let [start, .., name] = &path[..]
            && start == "super"
        {
            homes.insert(name.clone(), "lifecycle".into());
        }
    }
    homes
}

#[test]
fn the_architecture_page_lists_every_folder() {
    for parent in [LIBRARY, COMMAND_LINE] {
        let entries = fs::read_dir(in_crate(parent)).unwrap().map(|entry| entry.unwrap());
        let folders = entries.filter(|entry| entry.path().is_dir());
        let names: BTreeSet<String> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
        assert_eq!(names, BTreeSet::from_iter(documented_folders(parent)));
    }
}

/// Each use of a folder by one that comes before it.
fn uses_out_of_order(parent: &str, folders: &[String], homes: &BTreeMap<String, String>) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    for (place, folder) in folders.iter().enumerate() {
        let later = &folders[place + 1..];
        for file in files_below(&format!("{parent}/{folder}")) {
            for path in paths_in(&file) {
                if let [start, name, ..] = &path[..]
                    && start == "crate"
                    && later.contains(homes.get(name).unwrap_or(name))
                {
                    faults.insert(format!("{} uses {name}", file.display()));
                }
            }
        }
    }
    faults
}

#[test]
fn each_folder_uses_only_those_above_it() {
    let homes = homes_of_exports();
    assert_eq!(homes["Turn"], "session");
    assert_eq!(homes["Status"], "lifecycle");

    for (parent, homes) in [(LIBRARY, homes), (COMMAND_LINE, BTreeMap::new())] {
        let mut folders = documented_folders(parent);
        let faults = uses_out_of_order(parent, &folders, &homes);
        assert!(faults.is_empty(), "{faults:#?}");

        folders.reverse();
        assert!(uses_out_of_order(parent, &folders, &homes).len() > 10, "no imports were found in {parent}");
    }
}

#[test]
fn the_pure_machines_use_no_clock_task_file_or_random_number() {
    let impure = ["tokio", "ractor", "Instant", "SystemTime", "generate", "uuid", "fastrand", "fs", "thread", "Store"];
    let mut faults = BTreeSet::new();
    for file in [files_below("src/lifecycle"), files_below("src/ownership")].concat() {
        for path in paths_in(&file) {
            if path.iter().any(|segment| impure.contains(&segment.as_str())) {
                faults.insert(format!("{} uses {}", file.display(), path.join("::")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// The other files of its folder that each file names, also through the folder's or the crate's exports.
fn siblings_used(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let module = folder.rsplit('/').next().unwrap();
    let exports = exports_of(&format!("{folder}/mod.rs"));
    let homes = homes_of_exports();
    let mut used = BTreeMap::new();
    for file in files_below(folder) {
        let own_name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        if own_name == "mod" || file.parent() != Some(&in_crate(folder)) {
            continue;
        }
        let mut siblings = BTreeSet::new();
        for path in paths_in(&file) {
            let name = match &path[..] {
                [start, name, ..] if start == "super" => name,
                [start, parent, name, ..] if start == "crate" && parent == module => name,
                [start, name, ..] if start == "crate" && homes.get(name).is_some_and(|home| home == module) => name,
                _ => continue,
            };
            siblings.insert(exports.get(name).unwrap_or(name).clone());
        }
        siblings.remove(&own_name);
        used.insert(own_name, siblings);
    }
    used
}

#[test]
fn the_files_of_the_runtime_and_of_the_commands_form_no_cycle() {
    for folder in
        ["src/ownership", "src/session", "src/runtime", "src/bin/subagents/setup", "src/bin/subagents/commands"]
    {
        let mut left = siblings_used(folder);
        assert!(left.values().map(BTreeSet::len).sum::<usize>() > 5, "no imports were found in {folder}");
        loop {
            let leaf = left.iter().find(|(_, uses)| uses.iter().all(|used| !left.contains_key(used)));
            let Some(name) = leaf.map(|(name, _)| name.clone()) else { break };
            left.remove(&name);
        }
        assert!(left.is_empty(), "{folder}: {left:#?}");
    }
}

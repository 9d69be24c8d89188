//! The source follows the rules of docs/internals/architecture.md.

mod modules;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use self::modules::{Modules, Segments};

const LIBRARY: &str = "src";
const COMMAND_LINE: &str = "src/bin/subagents";

/// Each folder whose subfolders the page lists in order: its crate, and its place in that crate.
const ORDERED_FOLDERS: [(&str, &str); 4] =
    [(LIBRARY, ""), (LIBRARY, "lifecycle"), (LIBRARY, "runtime"), (COMMAND_LINE, "")];

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn segments(path: &str) -> Segments {
    path.split("::").filter(|segment| !segment.is_empty()).map(String::from).collect()
}

/// In the order of the table.
fn documented_folders(parent: &Path) -> Vec<String> {
    let page = fs::read_to_string(in_crate("docs/internals/architecture.md")).unwrap();
    let heading = format!("| Folder in `{}/` |", parent.to_str().unwrap().trim_end_matches('/'));
    let table = page.lines().skip_while(|line| !line.starts_with(&heading)).take_while(|line| !line.is_empty());
    let rows = table.filter_map(|line| line.strip_prefix("| `")?.split_once("/` |"));
    rows.map(|(folder, _)| folder.to_owned()).collect()
}

#[test]
fn a_name_is_followed_through_exports_to_its_file() {
    let modules = Modules::below(&in_crate(LIBRARY));
    let home = |user: &str, path: &str| modules.home_of(&segments(user), &segments(path));
    assert_eq!(home("store", "crate::Status"), Some(segments("lifecycle::values::status")));
    assert_eq!(home("store", "crate::lifecycle::Verb"), Some(segments("lifecycle::calls::verb")));
    assert_eq!(home("lifecycle::state::agent", "super::Index::ROOT"), Some(segments("lifecycle::state::index")));
    assert_eq!(home("store", "std::sync::Arc"), None);
}

#[test]
fn the_architecture_page_lists_every_folder() {
    for (root, module) in ORDERED_FOLDERS {
        let parent = Path::new(root).join(module);
        let entries = fs::read_dir(in_crate(root).join(module)).unwrap().map(|entry| entry.unwrap());
        let folders = entries.filter(|entry| entry.path().is_dir());
        let names: BTreeSet<String> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
        assert_eq!(names, BTreeSet::from_iter(documented_folders(&parent)), "in {}", parent.display());
    }
}

#[test]
fn each_folder_uses_only_those_above_it() {
    for (root, module) in ORDERED_FOLDERS {
        let folders = documented_folders(&Path::new(root).join(module));
        let uses = &Modules::below(&in_crate(root)).uses_by_folder()[&segments(module)];
        let mut uses_of_earlier = 0;
        for (place, folder) in folders.iter().enumerate() {
            for used in uses.get(folder).into_iter().flatten() {
                assert!(!folders[place..].contains(used), "in {root}/{module}, {folder}/ uses {used}/");
                uses_of_earlier += usize::from(folders.contains(used));
            }
        }
        assert!(uses_of_earlier >= folders.len() - 1, "next to no imports were found in {root}/{module}");
    }
}

/// What is left after taking away, again and again, whatever uses nothing that is left.
fn circles(mut uses: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let leaf = uses.iter().find(|(_, used)| used.iter().all(|name| !uses.contains_key(name)));
        let Some(leaf) = leaf.map(|(name, _)| name.clone()) else { return uses };
        uses.remove(&leaf);
    }
}

#[test]
fn no_modules_form_a_circle() {
    for root in [LIBRARY, COMMAND_LINE] {
        let folders = Modules::below(&in_crate(root)).uses_by_folder();
        assert!(folders.len() > 5, "next to no imports were found in {root}");
        for (folder, mut uses) in folders {
            if root == LIBRARY && folder.is_empty() {
                // Everything returns an `Error`, and an `Error` holds plain values such as an id or a status.
                assert!(!circles(uses.clone()).is_empty(), "this exception is not needed any more");
                uses.remove("error");
            }
            let left = circles(uses);
            assert!(left.is_empty(), "in {root}/{}: {left:#?}", folder.join("/"));
        }
    }
}

#[test]
fn the_pure_machines_use_no_clock_task_file_or_random_number() {
    let impure = ["tokio", "ractor", "Instant", "SystemTime", "generate", "uuid", "fastrand", "fs", "thread", "Store"];
    let mut files_read = 0;
    for (module, paths) in Modules::below(&in_crate(LIBRARY)).0 {
        if module.starts_with(&segments("lifecycle")) || module.starts_with(&segments("ownership")) {
            files_read += 1;
            for path in paths.used {
                let is_impure = path.iter().any(|segment| impure.contains(&segment.as_str()));
                assert!(!is_impure, "{} uses {}", module.join("::"), path.join("::"));
            }
        }
    }
    assert!(files_read > 50);
}

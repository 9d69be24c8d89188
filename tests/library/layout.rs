//! The modules of the runtime depend on each other in one direction only.

use std::{collections::BTreeMap, fs, path::Path};

/// The other files of its folder that each file imports from.
fn imports(folder: &Path) -> BTreeMap<String, Vec<String>> {
    let names: Vec<String> = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .filter(|name| name != "mod")
        .collect();
    let of_file = |name: &String| {
        let source = fs::read_to_string(folder.join(format!("{name}.rs"))).unwrap();
        let uses = source.split("use super::").skip(1).map(|rest| rest.split(';').next().unwrap());
        let words: Vec<&str> = uses.flat_map(|list| list.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
        (name.clone(), names.iter().filter(|other| words.contains(&other.as_str())).cloned().collect())
    };
    names.iter().map(of_file).collect()
}

#[test]
fn no_modules_form_a_cycle() {
    for folder in ["ownership", "session", "runtime"] {
        let mut left = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
        assert!(left.values().map(Vec::len).sum::<usize>() > 5, "no imports were found in {folder}");
        while let Some(leaf) =
            left.iter().find(|(_, uses)| uses.iter().all(|used| !left.contains_key(used))).map(|(name, _)| name.clone())
        {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "{folder}: {left:#?}");
    }
}

//! Asking git what has become of each file between two trees.

use std::io::{Error, Result};

use crate::worktree::{
    file_change::FileChange,
    git::{Git, split_list},
};

const DIFF: [&str; 5] = ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"];
/// Git prints no hunks of a larger file, unless it has had to read that file to look for renames.
const LARGEST_WITH_HUNKS: &str = "core.bigFileThreshold=4m";
const MAX_BYTES_OF_A_FILE: usize = 4 << 20;
const MAX_BYTES_OF_ALL: usize = 32 << 20;
/// The bits of a mode that tell a file, a link and a submodule apart.
const KIND_BITS: u32 = 0o170_000;

pub(super) fn between(git: &Git, before: &str, after: &str) -> Result<Vec<FileChange>> {
    let listed = git.bytes(&[&DIFF[..], &["-z", "--raw", "--numstat", before, after]].concat())?;
    let mut files = read_list(&listed).ok_or_else(|| Error::other("git's list of the changed files cannot be read"))?;
    let patch = git.setting(LARGEST_WITH_HUNKS).bytes(&[&DIFF[..], &["--patch", before, after]].concat())?;
    add_hunks(&mut files, &String::from_utf8_lossy(&patch));
    Ok(files)
}

/// The list has each file's modes and paths, and then each file's counts, in the same order.
fn read_list(listed: &[u8]) -> Option<Vec<FileChange>> {
    let mut items = split_list(listed).map(|item| String::from_utf8_lossy(item).into_owned()).peekable();
    let mut files = Vec::new();
    while let Some(head) = items.next_if(|item| item.starts_with(':')) {
        let [old_mode, new_mode, _, _, status] = head.get(1..)?.split(' ').collect::<Vec<&str>>()[..] else {
            return None;
        };
        let renamed_from = if status.starts_with('R') { Some(items.next()?) } else { None };
        files.push(FileChange {
            path: items.next()?,
            renamed_from,
            old_mode: mode_of(old_mode),
            new_mode: mode_of(new_mode),
            ..FileChange::default()
        });
    }
    for file in &mut files {
        let item = items.next()?;
        let mut counts = item.split('\t');
        // A binary file has dashes for its counts.
        match (counts.next()?.parse(), counts.next()?.parse()) {
            (Ok(added), Ok(removed)) => {
                file.lines_added = added;
                file.lines_removed = removed;
            }
            _ => file.is_binary = true,
        }
        if file.renamed_from.is_some() {
            let _old_path = items.next()?;
            let _new_path = items.next()?;
        }
    }
    Some(files)
}

fn mode_of(octal: &str) -> Option<u32> {
    u32::from_str_radix(octal, 8).ok().filter(|&mode| mode != 0)
}

/// The patch has its files in the order of the list. Each line of a hunk begins with a sign, so none can pass for a file's
/// first line.
fn add_hunks(files: &mut [FileChange], patch: &str) {
    let mut sections = patch.split("\ndiff --git ");
    let mut bytes_left = MAX_BYTES_OF_ALL;
    for file in files {
        let section_count = if changes_kind(file) { 2 } else { 1 };
        for section in sections.by_ref().take(section_count) {
            if section.len() <= MAX_BYTES_OF_A_FILE.min(bytes_left)
                && let Some(start) = section.find("\n@@ ")
            {
                bytes_left -= section.len();
                file.hunks += section[start + 1..].trim_end_matches('\n');
                file.hunks.push('\n');
            }
        }
    }
}

/// Git shows a file that becomes a link as one that is deleted, and then one that is new.
fn changes_kind(file: &FileChange) -> bool {
    match (file.old_mode, file.new_mode) {
        (Some(old), Some(new)) => old & KIND_BITS != new & KIND_BITS,
        _ => false,
    }
}

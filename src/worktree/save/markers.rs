//! Finding the conflict markers that an agent has left in its files.

use std::io::Result;

use crate::worktree::git::{Git, as_text, split_list};

/// A file in `tree` that has more conflict markers than it has in any of the `parents`.
pub fn find_new_markers(git: &Git, parents: &[String], tree: &str) -> Result<Option<String>> {
    let Some(first_parent) = parents.first() else { return Ok(None) };
    let options = ["-r", "-z", "--name-only", "--find-renames", "--text", "--no-textconv", "-G^(<{7,}|>{7,}) "];
    let suspects = git.bytes(&[&["diff-tree"], &options[..], &[first_parent, tree]].concat())?;
    for path in split_list(&suspects) {
        let mut known = 0;
        for parent in parents {
            known = known.max(count_markers(git, parent, path)?);
        }
        if count_markers(git, tree, path)? > known {
            return Ok(Some(as_text(path)));
        }
    }
    Ok(None)
}

fn count_markers(git: &Git, tree: &str, path: &[u8]) -> Result<usize> {
    let content = git.feed(&["cat-file", "--batch"], &[tree.as_bytes(), b":", path, b"\n"].concat())?;
    let is_marker = |line: &&[u8]| line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>");
    Ok(content.split(|&byte| byte == b'\n').filter(is_marker).count())
}

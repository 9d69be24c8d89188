//! Where the store is when nobody names one.

use std::{
    path::Path,
    process::{Command, Stdio},
};

const FILE: &str = "subagents.db";

/// Gives the current folder's own store, if it has one. Otherwise a repository keeps its store in its git folder,
/// where every subfolder finds it, and `git status` and `git clean` do not.
pub fn find() -> String {
    if Path::new(FILE).exists() {
        return FILE.into();
    }
    match git_folder() {
        Some(folder) => format!("{folder}/{FILE}"),
        None => FILE.into(),
    }
}

fn git_folder() -> Option<String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--path-format=absolute", "--git-common-dir"]);
    let output = git.stdin(Stdio::null()).output().ok()?;
    if !output.status.success() {
        return None;
    }
    let printed = String::from_utf8(output.stdout).ok()?;
    Some(printed.trim_end_matches('\n').into())
}

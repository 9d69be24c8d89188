//! The commits that we make ourselves. They run no hook.

use std::io::{self, Result};

use super::{command::Git, output::as_text};

/// Makes a commit with the user's identity, or with ours if git knows none.
pub fn commit(git: &Git, tree: &str, parents: &[String], title: &str) -> Result<String> {
    let git = with_identity(git)?;
    let mut words = vec!["commit-tree", "--no-gpg-sign", tree];
    for parent in parents {
        words.extend(["-p", parent]);
    }
    Ok(as_text(&git.feed(&words, format!("{title}\n").as_bytes())?))
}

fn with_identity(git: &Git) -> Result<Git> {
    let mut git = git.clone();
    for setting in stand_in_identity(&git)? {
        git = git.setting(setting);
    }
    Ok(git)
}

/// The settings that give git our identity, if it knows none.
pub fn stand_in_identity(git: &Git) -> Result<&'static [&'static str]> {
    if git.succeeds(&["var", "GIT_COMMITTER_IDENT"])? && git.succeeds(&["var", "GIT_AUTHOR_IDENT"])? {
        return Ok(&[]);
    }
    Ok(&["user.name=subagents", "user.email=subagents@localhost"])
}

/// A signed commit with the files, the parent and the message of this one.
#[cfg(feature = "backlog")]
pub fn signed_copy(git: &Git, commit: &str) -> Result<String> {
    let message = git.text(&["rev-list", "-n1", "--no-commit-header", "--format=%B", commit])?;
    let git = with_identity(git)?;
    let words = ["commit-tree", "--gpg-sign", "-p", &format!("{commit}^"), &format!("{commit}^{{tree}}")];
    Ok(as_text(&git.feed(&words, format!("{}\n", message.trim_end()).as_bytes())?))
}

/// A commit of unfinished files. It has its parent's date, so the same files give the same commit each time.
pub fn commit_aside(git: &Git, tree: &str, parent: &str) -> Result<String> {
    let listed = git.text(&["rev-list", "-n1", "--timestamp", parent])?;
    let date = format!("@{} +0000", listed.split(' ').next().unwrap_or("0"));
    let dated = git.variable("GIT_AUTHOR_DATE", &date).variable("GIT_COMMITTER_DATE", &date);
    commit(&dated, tree, &[parent.into()], "Unfinished work")
}

/// The tree of a merge of the two commits, or `None` if they conflict. No file is touched.
pub fn merged_tree(git: &Git, ours: &str, theirs: &str) -> Result<Option<String>> {
    let merged = git.ask(&["merge-tree", "--write-tree", "--no-messages", ours, theirs]);
    merged.map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => error,
        _ => io::Error::other(format!("two lines of work cannot be joined, which needs git 2.38 or later: {error}")),
    })
}

/// Like [`merged_tree`], with each side's changes counted from `base`, whatever its history.
pub fn merged_tree_from(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    let on_base = |side: &str| commit_aside(git, &git.tree_of(side)?, base);
    merged_tree(git, &on_base(ours)?, &on_base(theirs)?)
}

/// A commit after `ours` that also has the changes of `theirs`, apart from the lines in which the two conflict.
#[cfg(feature = "backlog")]
pub fn merged_in_our_favour(git: &Git, ours: &str, theirs: &str) -> Result<String> {
    // `-X ours` would need git 2.43. A binary file makes `merge-file` fail, and stays ours.
    let biased =
        git.setting("merge.default=biased").setting("merge.biased.driver=git merge-file --ours %A %O %B || true");
    let printed = biased.text_despite_exit_1(&["merge-tree", "--write-tree", "--no-messages", ours, theirs])?;
    commit_aside(git, printed.lines().next().unwrap_or_default(), ours)
}

/// Whether `commit` has all the changes of `other`, be it by its history or after a rebase.
pub fn has_changes_of(git: &Git, commit: &str, other: &str) -> Result<bool> {
    Ok(git.is_ancestor(other, commit)? || merged_tree(git, commit, other)? == Some(git.tree_of(commit)?))
}

//! The user's own checkouts, when one has an agent's branch out.

use std::{
    collections::BTreeSet,
    io::{self, Result},
    path::{Path, PathBuf},
};

use crate::worktree::{
    disk,
    git::{Git, Supervisor, as_text, join_list, split_list},
    interface::Worktree,
    repository::git_folder_of,
};

const MERGE_TRIES: u32 = 100;

impl Worktree {
    /// The folders in which the user has the agent's branch out.
    pub(in crate::worktree) fn users_checkouts(&self, supervisor: &Supervisor) -> Result<Vec<PathBuf>> {
        let repository = fs_err::canonicalize(&self.checkout.repository)?;
        let top = Path::new(&self.checkout.top);
        let mut folders = Vec::new();
        for entry in self.user(supervisor).text(&["worktree", "list", "--porcelain"])?.split("\n\n") {
            let field = |name: &str| entry.lines().find_map(|line| line.strip_prefix(name));
            let Some(folder) = field("worktree ").map(Path::new) else { continue };
            if field("branch ") != Some(&self.reference()) {
                continue;
            }
            // If the git folder lies apart from the files, git names that.
            if folder == repository && git_folder_of(top)?.as_ref() == Some(&repository) {
                folders.push(top.into());
            } else if folder == repository || folder.join(".git").exists() {
                folders.push(folder.into());
            }
        }
        Ok(folders)
    }

    /// A rebase sets its branch when it ends, or is given up, whatever has happened to that meanwhile.
    pub(in crate::worktree) fn is_being_rebased(&self) -> Result<bool> {
        let repository = Path::new(&self.checkout.repository);
        let mut git_folders = disk::list(&repository.join("worktrees"))?;
        git_folders.push(repository.into());
        for git_folder in git_folders {
            for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
                if disk::read_text(&git_folder.join(file))?.trim_end() == self.reference() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Changes the user's files from one commit to another. Gives false if a change of theirs is in the way.
///
/// To kill git there would leave their checkout locked and half written. So the filters that it needs are first tried in
/// `scratch`, where they can be killed if they hang.
pub fn follow(top: &Path, from: &str, to: &str, scratch: &Path, supervisor: &Supervisor) -> Result<bool> {
    let checkout = Git::in_folder(top, supervisor);
    if !checkout.succeeds(&["ls-files", "--modified"])? {
        return Ok(false);
    }
    // Git would overwrite an ignored file without a word.
    let added = checkout.bytes(&["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", from, to])?;
    let in_the_way = split_list(&added).filter(|path| disk::exists(&top.join(disk::path_of(path))));
    if !checkout.ignored_among(in_the_way).is_ok_and(|ignored| ignored.is_empty()) {
        return Ok(false);
    }

    let folder = tempfile::tempdir_in(scratch)?;
    let trial = checkout.variable("GIT_INDEX_FILE", folder.path().join("index")).setting("core.sparseCheckout=false");
    trial.bytes(&["read-tree", to])?;
    let written = checkout.bytes(&["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", from, to])?;
    let prefix = format!("--prefix={}/files/", folder.path().display());
    trial.feed(&["checkout-index", &prefix, "-z", "--stdin"], &written)?;

    checkout.uninterrupted().move_files(from, to)
}

/// The names of the filters that git may apply to the files which differ between two commits.
pub fn filters_of_change(checkout: &Git, from: &str, to: &str, scratch: &Path) -> Result<BTreeSet<String>> {
    let paths = join_list(&checkout.changed_paths(from, to)?);
    let folder = tempfile::tempdir_in(scratch)?;
    let after = checkout.variable("GIT_INDEX_FILE", folder.path().join("index")).setting("core.sparseCheckout=false");
    after.bytes(&["read-tree", to])?;
    let by_old_rules = checkout.feed(&["check-attr", "-z", "--stdin", "filter"], &paths)?;
    let by_new_rules = after.feed(&["check-attr", "--cached", "-z", "--stdin", "filter"], &paths)?;
    // Each path has three fields, of which the last is the filter's name.
    let names = split_list(&by_old_rules).chain(split_list(&by_new_rules)).skip(2).step_by(3);
    Ok(names.map(as_text).collect())
}

/// Has the branch that is checked out in `top` go from one commit on to another, with its files.
///
/// One git does all of it, and outlasts this process. So no crash leaves the files ahead of the branch.
pub fn merge_forward(top: &Path, branch: &str, from: &str, to: &str, supervisor: &Supervisor) -> Result<()> {
    let checkout = Git::in_folder(top, supervisor);
    let options = ["--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"];
    let mut tries = 1;
    loop {
        let is_as_it_was = checkout.ask(&["symbolic-ref", "--quiet", "HEAD"])?.as_deref() == Some(branch)
            && checkout.commit_of("HEAD")?.as_deref() == Some(from);
        if !is_as_it_was {
            return Ok(());
        }
        let merging = checkout.uninterrupted().variable("GIT_REFLOG_ACTION", "subagents merge");
        let Err(error) = merging.bytes(&[&["merge"], &options[..], &[to]].concat()) else { return Ok(()) };
        // An editor's or a prompt's `git status` holds the index for a moment.
        if tries == MERGE_TRIES || !error.to_string().contains("index.lock") {
            return Err(io::Error::other(format!("the files in {} cannot follow the branch: {error}", top.display())));
        }
        tries += 1;
        supervisor.pause("the wait for the index")?;
    }
}

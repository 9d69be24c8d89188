//! The agent's branch in the user's repository, and the refs beside it under which unfinished work is kept.

use std::{
    fmt::Write,
    io::{self, Result},
    path::Path,
    time::Duration,
};

use super::checkouts;
use crate::worktree::{
    disk,
    git::{
        Git, commits, is_object_id,
        objects::{self, ProtectedPack},
        short,
    },
    interface::Worktree,
    plan::{self, Ahead, BranchPlan, Side},
    repository::{Drivers, Notes, Refs, Repository},
};

/// A lock on the branch that is this old was left by a git that was killed.
const STALE_LOCK: Duration = Duration::from_secs(2);

/// The branch and the user's other refs, as they were when they were read. A move of the branch checks that it is still so.
pub struct Branch<'a> {
    worktree: &'a Worktree,
    repository: &'a Repository,
    users_refs: Refs,
}

/// What a ref must be, for an update of it to go ahead.
enum Expected<'a> {
    Anything,
    Missing,
    Commit(&'a str),
}

impl<'a> Branch<'a> {
    pub fn read(worktree: &'a Worktree, repository: &'a Repository) -> Result<Self> {
        Ok(Self { worktree, repository, users_refs: worktree.users_refs(&repository.supervisor)? })
    }

    pub fn tip(&self) -> Option<&str> {
        self.users_refs.get(&self.worktree.reference())
    }

    pub fn create(&self, commit: &str) -> Result<()> {
        let _pack = self.send(commit)?;
        self.update_ref(&self.worktree.reference(), commit, Expected::Missing)
    }

    pub fn has_kept(&self, commit: &str) -> bool {
        self.users_refs.get(&self.kept_name(commit)).is_some()
    }

    /// Keeps the commit under a ref of its own, and gives that ref's name.
    pub fn keep(&self, commit: &str) -> Result<String> {
        let name = self.kept_name(commit);
        if self.users_refs.get(&name) != Some(commit) {
            let _pack = self.send(commit)?;
            self.update_ref(&name, commit, Expected::Anything)?;
        }
        Ok(name)
    }

    /// Brings the agent's `work` to the branch. If that cannot be done without undoing something, it says why instead.
    pub fn deliver(&self, work: &str, notes: &mut Notes) -> Result<Option<String>> {
        let Some(tip) = self.tip() else {
            self.create(work)?;
            notes.synced = work.into();
            return Ok(None);
        };
        let git = self.repository.content();
        if work == notes.synced {
            return Ok(None);
        }
        if tip != notes.synced {
            self.repository.take_users_objects()?;
        }

        let agent = side(&git, &notes.synced, work)?;
        let user = side(&git, &notes.synced, tip)?;
        let plan = plan::for_branch(agent, user, ahead(&git, work, tip)?);
        let takes_commits_back = plan != BranchPlan::Leave && agent != Side::Advanced;
        if takes_commits_back && let Some(users) = dropped_commit_of_user(&git, work, notes)? {
            return Ok(Some(format!(
                "it rewrote the branch without your commit {0}; have it run `git merge {0}`, or set the branch to its \
                 work yourself",
                short(users)
            )));
        }

        let merged = match plan {
            BranchPlan::Leave => Some(tip.into()),
            BranchPlan::Advance | BranchPlan::Replace => Some(work.into()),
            BranchPlan::Merge => self.merge(commits::merged_tree(&git, work, tip)?, work, tip)?,
            BranchPlan::MergeChanges => {
                self.merge(commits::merged_tree_from(&git, &notes.synced, work, tip)?, work, tip)?
            }
        };
        let Some(new_tip) = merged else {
            let remedy = if user == Side::Rewound { "rebase its new commits onto" } else { "merge" };
            return Ok(Some(format!("it conflicts with what you did on the branch; have it {remedy} {}", short(tip))));
        };
        if new_tip != tip {
            if plan == BranchPlan::Replace && !git.is_ancestor(tip, &self.worktree.workspace.base)? {
                self.keep(tip)?;
            }
            if let Some(obstacle) = self.move_to(tip, &new_tip)? {
                return Ok(Some(obstacle));
            }
        }
        if matches!(user, Side::Advanced | Side::Rewritten) && tip != work {
            notes.users_commit = Some(tip.into());
        }
        notes.synced = work.into();
        Ok(None)
    }

    /// Moves the branch from `from` on to `to`. Gives false if the branch is at neither `from` nor a commit that has `to`.
    pub fn fast_forward(&self, from: &str, to: &str) -> Result<bool> {
        let name = &self.worktree.workspace.branch;
        let user = self.repository.user();
        let tip = self.tip().ok_or_else(|| io::Error::other(format!("there is no branch {name}")))?;
        if !is_object_id(from) || !is_object_id(to) {
            return Err(io::Error::other("a branch is moved from one commit's full id to another's"));
        }
        if tip != from {
            return Ok(user.commit_of(to)?.is_some() && user.is_ancestor(to, tip)?);
        }
        if !self.repository.content().is_ancestor(from, to)? {
            return Err(io::Error::other(format!("{} does not come after the branch {name}", short(to))));
        }
        if self.worktree.is_being_rebased()? {
            return Err(io::Error::other(format!("you are in the middle of a rebase of {name}; end that")));
        }

        let _pack = self.send(to)?;
        let reference = self.worktree.reference();
        let moved = match self.worktree.users_checkouts(&self.repository.supervisor)?.first() {
            Some(folder) => match self.why_files_may_not_follow(folder, from, to)? {
                Some(why) => Err(io::Error::other(why)),
                None => checkouts::merge_forward(folder, &reference, from, to, &self.repository.supervisor),
            },
            None => {
                let words = ["update-ref", "--no-deref", "-m", "subagents: merge", &reference, to, from];
                user.uninterrupted().setting("core.fsync=reference").bytes(&words).map(drop)
            }
        };
        match (moved, user.commit_of(&reference)?) {
            (Err(error), Some(tip)) if tip == from => Err(error),
            (_, Some(tip)) => user.is_ancestor(to, &tip),
            (_, None) => Ok(false),
        }
    }

    /// While git writes a confined agent's files to the user's checkout, a filter could run those that are there already.
    fn why_files_may_not_follow(&self, checkout: &Path, from: &str, to: &str) -> Result<Option<String>> {
        if !self.worktree.is_confined() {
            return Ok(None);
        }
        let git = Git::in_folder(checkout, &self.repository.supervisor);
        let drivers = Drivers::read(&git, checkout)?;
        let in_use = checkouts::filters_of_change(&git, from, to, &self.worktree.private_folder())?;
        let Some(filter) = in_use.iter().find(|filter| drivers.may_run_files(filter)) else { return Ok(None) };
        Ok(Some(format!(
            "you have {} out in {}, where your git filter `{filter}` could run a confined agent's code; switch to another \
             branch there",
            self.worktree.workspace.branch,
            checkout.display()
        )))
    }

    fn merge(&self, tree: Option<String>, work: &str, tip: &str) -> Result<Option<String>> {
        let Some(tree) = tree else { return Ok(None) };
        let title = format!("Merge the agent's work into {}", self.worktree.workspace.branch);
        commits::commit(&self.repository.content(), &tree, &[tip.into(), work.into()], &title).map(Some)
    }

    /// If the user has the branch out, their files follow it. Otherwise their next commit would undo the agent's.
    fn move_to(&self, tip: &str, new_tip: &str) -> Result<Option<String>> {
        let supervisor = &self.repository.supervisor;
        if self.worktree.is_being_rebased()? {
            return Ok(Some("you are in the middle of a rebase of its branch; end that".into()));
        }
        let _pack = self.send(new_tip)?;
        for folder in self.worktree.users_checkouts(supervisor)? {
            if let Some(why) = self.why_files_may_not_follow(&folder, tip, new_tip)? {
                return Ok(Some(why));
            }
            if !checkouts::follow(&folder, tip, new_tip, &self.worktree.private_folder(), supervisor)? {
                return Ok(Some(format!(
                    "you have its branch out in {}, with changes in the way; commit them, or switch to another branch",
                    folder.display()
                )));
            }
        }
        self.update_ref(&self.worktree.reference(), new_tip, Expected::Commit(tip))?;
        Ok(None)
    }

    /// Gives the user's repository all that the commit needs, and reads it back from there.
    fn send(&self, commit: &str) -> Result<Option<ProtectedPack>> {
        self.worktree.hand_over_large_files(&self.repository.supervisor)?;
        if self.users_refs.direct.values().any(|known| known == commit) {
            return Ok(None);
        }
        let mut revisions = format!("{commit}\n");
        for known in self.users_refs.direct.values() {
            let _ = writeln!(revisions, "^{known}");
        }
        let users_objects = Path::new(&self.worktree.checkout.repository).join("objects");
        // Git reads the user's objects too, to know what the user has. In quotes, the path can have a colon.
        let quoted = users_objects.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        let both = self.repository.content().variable("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{quoted}\""));
        let protected = objects::send(&both, &revisions, &self.worktree.private_folder(), &users_objects)?;
        self.repository.user().feed(&["rev-list", "--quiet", "--objects", "--stdin"], revisions.as_bytes())?;
        Ok(Some(protected))
    }

    fn update_ref(&self, name: &str, commit: &str, expected: Expected<'_>) -> Result<()> {
        let lock = Path::new(&self.worktree.checkout.repository).join(format!("{name}.lock"));
        if age_of(&lock).is_some_and(|age| age >= STALE_LOCK) {
            disk::remove_file(&lock)?;
        }
        let mut words = vec!["update-ref", "--no-deref", "-m", "subagents: save", name, commit];
        match expected {
            Expected::Anything => {}
            Expected::Missing => words.push(""),
            Expected::Commit(current) => words.push(current),
        }
        self.repository.user().uninterrupted().setting("core.fsync=reference").bytes(&words)?;
        Ok(())
    }

    fn kept_name(&self, commit: &str) -> String {
        format!("{}/{}", self.worktree.kept_refs(), short(commit))
    }
}

fn age_of(file: &Path) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

fn side(git: &Git, synced: &str, now: &str) -> Result<Side> {
    if now == synced {
        Ok(Side::Unmoved)
    } else if git.is_ancestor(synced, now)? {
        Ok(Side::Advanced)
    } else if git.is_ancestor(now, synced)? {
        Ok(Side::Rewound)
    } else {
        Ok(Side::Rewritten)
    }
}

fn ahead(git: &Git, work: &str, tip: &str) -> Result<Ahead> {
    if work == tip {
        Ok(Ahead::Same)
    } else if git.is_ancestor(tip, work)? {
        Ok(Ahead::Agent)
    } else if git.is_ancestor(work, tip)? {
        Ok(Ahead::User)
    } else {
        Ok(Ahead::Neither)
    }
}

/// The user's commit, if the agent had its changes and `work` has not.
fn dropped_commit_of_user<'a>(git: &Git, work: &str, notes: &'a Notes) -> Result<Option<&'a str>> {
    let Some(users) = notes.users_commit.as_deref() else { return Ok(None) };
    let had_it = git.commit_of(users)?.is_some() && commits::has_changes_of(git, &notes.synced, users)?;
    let is_dropped = had_it && !commits::has_changes_of(git, work, users)?;
    Ok(is_dropped.then_some(users))
}

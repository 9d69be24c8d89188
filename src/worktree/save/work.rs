//! Bringing an agent's work to its branch in the user's repository. `plan` decides how.

use std::io::{self, Result};

use super::{
    markers::find_new_markers,
    position::Position,
    strays::{self, StrayPlace},
};
use crate::{
    TurnId,
    worktree::{
        disk,
        git::{Git, commits, short},
        interface::{Occasion, Worktree},
        plan::{self, Changes, FilePlan, Head, Operation, Unfinished},
        repository::{Files, Notes, Repository, TreeOfFiles},
        user::Branch,
    },
};

/// The user may commit to the branch, or a `git gc` may move objects, just as it is written.
const TRIES: u32 = 3;

/// What a save could not bring to the branch. With neither, the branch has all the work.
#[derive(Default)]
pub struct Unsaved {
    /// Explains work that is in the user's repository, but only under a ref of its own.
    pub kept: Option<String>,
    /// Explains work that is only in the folder.
    pub in_folder: Option<String>,
}

struct Save<'a> {
    worktree: &'a Worktree,
    repository: &'a Repository,
    occasion: Occasion,
    notes: Notes,
    unsaved: Unsaved,
}

impl Worktree {
    /// Call it only with the workspace's lock.
    pub(in crate::worktree) fn save_repository(&self, repository: &Repository, occasion: Occasion) -> Result<Unsaved> {
        let notes = Notes::read(repository, &self.workspace.head)?;
        let mut save = Save { worktree: self, repository, occasion, notes: notes.clone(), unsaved: Unsaved::default() };
        let saved = save.run();
        if save.notes != notes {
            save.notes.write(&repository.git_folder)?;
        }
        saved?;
        Ok(save.unsaved)
    }

    /// The turn that has begun here, and whose work is not all saved.
    pub(in crate::worktree) fn open_turn(&self) -> Result<Option<TurnId>> {
        let number = disk::read_text(&self.open_turn_file())?.parse().ok();
        Ok(number.map(TurnId))
    }
}

impl Save<'_> {
    fn run(&mut self) -> Result<()> {
        let worktree = self.worktree;
        let repository = self.repository;
        if repository.refs().commit_of(&self.notes.synced)?.is_none() {
            // The agent has made its repository anew.
            repository.take_users_objects()?;
        }
        worktree.restore_after_crash(repository, &mut self.notes)?;
        worktree.finish_refreshing(repository, &mut self.notes)?;
        let position = Position::read(worktree, repository, &self.notes)?;
        match self.commit_files(&position) {
            Ok(work) => self.deliver_with_retries(&position, &work),
            Err(error) => {
                // A failure such as a filter's must not keep back what the agent has committed itself.
                let _ = self.deliver_with_retries(&position, &position.work);
                Err(error)
            }
        }
    }

    fn deliver_with_retries(&mut self, position: &Position, work: &str) -> Result<()> {
        self.follow(position, work)?;
        let mut tries = 1;
        loop {
            match self.deliver(position, work) {
                Err(error) if tries < TRIES && error.kind() != io::ErrorKind::TimedOut => tries += 1,
                delivered => return delivered,
            }
        }
    }

    /// Deals with what is uncommitted, and gives the newest commit of the finished work.
    fn commit_files(&mut self, position: &Position) -> Result<String> {
        let worktree = self.worktree;
        let repository = self.repository;
        let git = repository.content();
        let top = worktree.checkout.top.as_ref();
        let mut files = Files::compare(repository, &position.head_commit, top)?;
        if position.head == Head::Elsewhere {
            files.leave_out_what_user_ignores(&Git::in_folder(top, &repository.supervisor));
        }
        self.unsaved.in_folder = files.left_out.clone();
        if !files.may_differ && position.operation == Operation::None {
            return Ok(position.work.clone());
        }

        let written = files.write_tree(repository, &worktree.private_folder())?;
        let mut parents = vec![position.head_commit.clone()];
        for merged in repository.commits_in("MERGE_HEAD")? {
            if !git.is_ancestor(&merged, &position.head_commit)? {
                parents.push(merged);
            }
        }
        let is_changed = written.tree != git.tree_of(&position.head_commit)?;
        let conflict = match &files.unmerged {
            Some(path) => Some(path.clone()),
            None => find_new_markers(&git, &parents, &written.tree)?,
        };
        let changes = if conflict.is_some() {
            Changes::Conflicts
        } else if !is_changed {
            Changes::None
        } else if self.is_half_written(&files, &written, position)? {
            Changes::HalfWritten
        } else {
            Changes::Some
        };

        match plan::for_files(position.operation, position.head, changes) {
            FilePlan::Nothing => Ok(position.work.clone()),
            FilePlan::Commit => self.commit(written, &parents, is_changed),
            FilePlan::SetAside(unfinished) => {
                let mut why = explain(unfinished, position, &conflict.unwrap_or_default());
                if is_changed {
                    let aside = commits::commit_aside(&git, &written.tree, &position.head_commit)?;
                    let name = Branch::read(worktree, repository)?.keep(&aside)?;
                    why = format!("{why}. Its files are kept as {name}");
                }
                self.unsaved.kept = Some(why);
                Ok(position.work.clone())
            }
        }
    }

    /// A `git checkout` writes the files, then the index, then HEAD. If it is killed, its commit looks like an edit.
    fn is_half_written(&self, files: &Files, written: &TreeOfFiles, position: &Position) -> Result<bool> {
        if self.occasion == Occasion::Done || self.worktree.open_turn()?.is_none() {
            return Ok(false);
        }
        if self.repository.has("index.lock") && files.has_unstaged_changes() {
            return Ok(true);
        }
        let since_base = format!("{}..{}", self.worktree.workspace.base, position.head_commit);
        let earlier = self.repository.refs().text(&["rev-list", "--boundary", "--format=%T", &since_base])?;
        Ok(earlier.lines().any(|tree| tree == written.tree))
    }

    /// Does what `git commit --all` would.
    fn commit(&self, written: TreeOfFiles, parents: &[String], is_changed: bool) -> Result<String> {
        let repository = self.repository;
        let mut commit = parents[0].clone();
        if is_changed || parents.len() > 1 {
            let untitled = format!("Save the work of {}", self.worktree.workspace.branch);
            let title = self.notes.title.as_ref().unwrap_or(&untitled);
            commit = commits::commit(&repository.content(), &written.tree, parents, title)?;
        }
        repository.remove_stale_locks()?;
        written.stage(repository)?;
        repository.refs().bytes(&["update-ref", "-m", "commit: saved by subagents", "HEAD", &commit])?;
        repository.end_operation()?;
        Ok(commit)
    }

    /// If the agent has carried on its work under another name, its own branch comes along.
    fn follow(&mut self, position: &Position, work: &str) -> Result<()> {
        let own_branch = self.worktree.reference();
        let is_on_own_branch = position.head_branch.as_ref() == Some(&own_branch);
        self.notes.followed_branch = None;
        if position.head == Head::Elsewhere || is_on_own_branch {
            return Ok(());
        }
        if position.refs.get(&own_branch) != Some(work) {
            self.repository.refs().bytes(&["update-ref", &own_branch, work])?;
        }
        if work != self.worktree.workspace.base {
            self.notes.followed_branch = position.head_branch.clone();
        }
        Ok(())
    }

    fn deliver(&mut self, position: &Position, work: &str) -> Result<()> {
        let worktree = self.worktree;
        let repository = self.repository;
        let branch = Branch::read(worktree, repository)?;
        let synced = self.notes.synced.clone();
        // The user has deleted the branch, as after a merge, and nothing new has come since.
        let is_done_with = self.occasion == Occasion::Removal && branch.tip().is_none() && work == synced;
        if !is_done_with && let Some(obstacle) = branch.deliver(work, &mut self.notes)? {
            let name = branch.keep(work)?;
            self.unsaved.kept.get_or_insert(format!("{obstacle}. Its work is kept as {name}"));
        }

        let top = worktree.checkout.top.as_ref();
        for stray in strays::find(repository, position, work, &synced, top, &worktree.private_folder())? {
            // The agent cannot delete such a commit, so it is reported only once.
            let was_reported = stray.place == StrayPlace::LeftBehind && branch.has_kept(&stray.commit);
            let name = branch.keep(&stray.commit)?;
            if self.unsaved.kept.is_none()
                && !was_reported
                && let Some(why) = stray.why_left_out(&repository.content(), work)?
            {
                self.unsaved.kept = Some(format!("{why}. It is kept as {name}"));
            }
        }
        Ok(())
    }
}

/// `conflict` is the path of a file that has one.
fn explain(unfinished: Unfinished, position: &Position, conflict: &str) -> String {
    match unfinished {
        Unfinished::Operation(name) => format!("it stopped in the middle of `git {name}`; continue that, or abort it"),
        Unfinished::Conflicts => format!(
            "`{conflict}` has a conflict; resolve it and `git add` the file, or commit it if its markers are meant"
        ),
        Unfinished::HalfWritten => "it was stopped while git was changing its files; look at `git status`".into(),
        Unfinished::Elsewhere => format!(
            "it changed files while it had {} out, in place of its own work; take them back to its branch",
            position.head_branch.as_deref().unwrap_or(short(&position.head_commit))
        ),
    }
}

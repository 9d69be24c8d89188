//! A repository's files: how they differ from a commit, and turning them into a tree.

use std::{
    collections::BTreeSet,
    io::Result,
    path::{Path, PathBuf},
};

use fs_err as fs;
use tempfile::TempDir;

use super::{
    index::{GitPath, IndexEntry, Submodule},
    nested::has_own_commits,
    open::Repository,
    refs::given_name,
};
use crate::worktree::{
    disk,
    git::{Git, as_text, folders_above, join_list, split_list},
};

/// What a comparison of the files with a commit found. Comparing writes nothing, so it works on a full disk.
#[derive(Default)]
pub struct Files {
    /// This is false if the files and the index are just as in the commit.
    pub may_differ: bool,
    /// A file whose conflict is not marked as resolved.
    pub unmerged: Option<String>,
    /// Why no tree can hold all that is there.
    pub left_out: Option<String>,
    /// Tracked files that are changed or deleted.
    changed: BTreeSet<GitPath>,
    new: BTreeSet<GitPath>,
    /// The index's entries for the changed files, as `git update-index --index-info` reads them.
    outdated_entries: Vec<Vec<u8>>,
}

/// The files as a tree, and an index that matches it.
pub struct TreeOfFiles {
    pub tree: String,
    index: PathBuf,
    _folder: TempDir,
}

impl Files {
    /// Compares the files with the commit `head`. `users_top` is the user's checkout of the same repository.
    pub fn compare(repository: &Repository, head: &str, users_top: &Path) -> Result<Self> {
        let git = all_files(repository);
        let mut words = vec!["ls-files", "-z", "-v", "--stage", "--modified", "--others", "--exclude-standard"];
        let own_rules = repository.own_ignore_rules();
        words.extend(own_rules.as_deref());

        let mut files = Self::default();
        for line in split_list(&git.bytes(&words)?) {
            if let Some(path) = line.strip_prefix(b"? ") {
                files.add_untracked(repository, path)?;
            } else if let Some(entry) = IndexEntry::parse(line) {
                files.add_tracked(repository, &entry, users_top)?;
            }
        }
        // Where a link has replaced a folder, adding the link removes what was below.
        files.changed.retain(|path| !folders_above(path).any(|folder| files.new.contains(folder)));
        files.may_differ = !files.changed.is_empty()
            || !files.new.is_empty()
            || git.ask(&["diff-index", "--cached", "--quiet", "--ignore-submodules=none", head])?.is_none();
        Ok(files)
    }

    fn add_untracked(&mut self, repository: &Repository, path: &[u8]) -> Result<()> {
        // Git lists a folder only if it is another repository.
        let Some(folder) = path.strip_suffix(b"/").map(disk::path_of) else {
            self.new.insert(path.into());
            return Ok(());
        };
        let inner =
            Repository::open(&repository.folder.join(&folder), &repository.user_folder, &repository.supervisor)?;
        if inner.is_none_or(|inner| inner.common_folder != repository.common_folder) {
            self.left_out.get_or_insert(format!(
                "`{}` is a repository of its own; delete its `.git` if its files belong on the branch, or else ignore it",
                folder.display()
            ));
        }
        Ok(())
    }

    fn add_tracked(&mut self, repository: &Repository, entry: &IndexEntry<'_>, users_top: &Path) -> Result<()> {
        let is_listed_as_changed = entry.tag.eq_ignore_ascii_case(&b'C');
        let is_skipped = entry.tag.eq_ignore_ascii_case(&b'S');
        let is_assumed_unchanged = entry.tag.is_ascii_lowercase();
        if is_skipped && !disk::exists(&repository.folder.join(disk::path_of(entry.path))) {
            // A sparse checkout leaves it out.
            return Ok(());
        }

        if entry.is_unmerged() {
            self.unmerged.get_or_insert_with(|| as_text(entry.path));
            self.changed.insert(entry.path.into());
        } else if let Some(submodule) = entry.as_submodule() {
            // A submodule that has moved is listed twice.
            if !is_listed_as_changed {
                self.add_submodule(repository, submodule, users_top)?;
            }
        } else if is_listed_as_changed || is_skipped || is_assumed_unchanged {
            self.outdated_entries.push(entry.as_index_info());
            self.changed.insert(entry.path.into());
        }
        Ok(())
    }

    fn add_submodule(&mut self, repository: &Repository, submodule: Submodule, users_top: &Path) -> Result<()> {
        match judge_submodule(repository, &submodule, users_top)? {
            SubmodulePlan::Nothing => {}
            SubmodulePlan::Commit => {
                self.changed.insert(submodule.path);
            }
            SubmodulePlan::Unsaved(why) => {
                self.left_out.get_or_insert(why);
            }
        }
        Ok(())
    }

    /// An older commit may lack the rules that ignore what the agent has built. The user's checkout has them.
    pub fn leave_out_what_user_ignores(&mut self, users_checkout: &Git) {
        let ignored = users_checkout.ignored_among(self.new.iter().map(Vec::as_slice)).unwrap_or_default();
        self.new.retain(|path| !ignored.contains(path));
    }

    /// Whether a file that git tracks differs from the index.
    pub fn has_unstaged_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Writes the files as a tree. That works on a copy of the index, in a new folder in `scratch`, so the repository
    /// only gains objects.
    pub fn write_tree(&self, repository: &Repository, scratch: &Path) -> Result<TreeOfFiles> {
        let folder = tempfile::tempdir_in(scratch)?;
        let index = folder.path().join("index");
        // Git reads again each file that is no older than its index. `compare` has just done that, so the copy may be newer.
        disk::if_found(fs::copy(repository.index(), &index))?;

        let git = all_files(repository).variable("GIT_INDEX_FILE", &index);
        if !self.outdated_entries.is_empty() {
            // Entering them anew drops the times and the flags by which git would take those files for unchanged.
            git.feed(&["update-index", "-z", "--index-info"], &join_list(&self.outdated_entries))?;
        }
        // Unlike `git add`, this runs nothing inside a submodule.
        let paths = join_list(self.changed.iter().chain(&self.new));
        if !paths.is_empty() {
            git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &paths)?;
        }
        Ok(TreeOfFiles { tree: git.text(&["write-tree"])?, index, _folder: folder })
    }
}

impl TreeOfFiles {
    /// Makes the tree's index the repository's, as committing the tree would.
    pub fn stage(self, repository: &Repository) -> Result<()> {
        fs::rename(&self.index, repository.index())
    }
}

/// Git that also sees files outside a sparse checkout.
fn all_files(repository: &Repository) -> Git {
    repository.content().setting("core.sparseCheckout=false").setting("index.sparse=false")
}

/// What a save is to do about a submodule.
enum SubmodulePlan {
    Nothing,
    /// The agent has moved it on to a commit that exists elsewhere too.
    Commit,
    /// It has work that no commit of the outer repository can hold.
    Unsaved(String),
}

/// `users_top` is the user's checkout of the outer repository.
fn judge_submodule(outer: &Repository, submodule: &Submodule, users_top: &Path) -> Result<SubmodulePlan> {
    let path = disk::path_of(&submodule.path);
    let folder = outer.folder.join(&path);
    if !folder.is_dir() {
        return Ok(SubmodulePlan::Commit);
    }
    let unsaved = |what: &str| Ok(SubmodulePlan::Unsaved(format!("`{}` is a submodule, and {what}", path.display())));
    let Some(inner) = outer.open_submodule(&folder, &users_top.join(&path))? else {
        return if disk::list(&folder)?.is_empty() {
            Ok(SubmodulePlan::Nothing)
        } else {
            unsaved("has files but no `.git`")
        };
    };
    let git = inner.refs();
    let Some(head) = git.commit_of("HEAD")? else { return unsaved("has no commit") };
    if has_own_commits(&inner)? {
        return unsaved("has commits that are nowhere else; push them, or undo them");
    }
    let files = Files::compare(&inner, &head, &users_top.join(&path))?;
    if files.may_differ || files.left_out.is_some() {
        return unsaved("its changes cannot go on this branch; commit and push them there, ignore them, or undo them");
    }

    // After a merge the index can be ahead of a submodule that nobody has touched. To commit that would undo the merge.
    if head == submodule.commit || git.commit_of(&given_name("HEAD"))?.as_ref() == Some(&head) {
        return Ok(SubmodulePlan::Nothing);
    }
    if git.commit_of(&submodule.commit)?.is_some() && git.is_ancestor(&submodule.commit, &head)? {
        return Ok(SubmodulePlan::Commit);
    }
    unsaved("is not at the commit that is staged for it; `git add` it, or run `git submodule update`")
}

//! A repository's files: how they differ from a commit, and turning them into a tree.

use std::{
    collections::BTreeSet,
    io::Result,
    path::{Path, PathBuf},
};

use fs_err as fs;
use tempfile::TempDir;

use super::{
    disk,
    git::{Git, as_text, folders_above, join_list, split_list},
    repository::Repository,
    submodules::{self, Verdict},
};

const SUBMODULE_MODE: &str = "160000";

/// A path as git prints it, which need not be UTF-8.
type GitPath = Vec<u8>;

pub(super) struct Submodule {
    pub path: GitPath,
    /// The commit that the index has for it.
    pub commit: String,
}

/// What a look at the files found. Looking writes nothing, so it works on a full disk.
#[derive(Default)]
pub(super) struct Files {
    /// False if the files and the index are just as in the commit.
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
pub(super) struct Snapshot {
    pub tree: String,
    index: PathBuf,
    _folder: TempDir,
}

/// One line of `git ls-files -v --stage`.
struct Entry<'a> {
    tag: u8,
    mode: &'a str,
    object: &'a str,
    stage: &'a str,
    path: &'a [u8],
}

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        let tag = fields.next()?.bytes().next()?;
        Some(Self { tag, mode: fields.next()?, object: fields.next()?, stage: fields.next()?, path: &line[tab + 1..] })
    }

    fn as_index_info(&self) -> Vec<u8> {
        [self.mode.as_bytes(), b" ", self.object.as_bytes(), b"\t", self.path].concat()
    }

    fn as_submodule(&self) -> Option<Submodule> {
        let is_one = self.mode == SUBMODULE_MODE && self.stage == "0";
        is_one.then(|| Submodule { path: self.path.into(), commit: self.object.into() })
    }
}

impl Files {
    pub fn submodules_of(repository: &Repository) -> Result<Vec<Submodule>> {
        let listed = repository.content().bytes(&["ls-files", "-z", "-v", "--stage"])?;
        Ok(split_list(&listed).filter_map(|line| Entry::parse(line)?.as_submodule()).collect())
    }

    /// Compares the files with the commit `head`. `users_top` is the user's checkout of the same repository.
    pub fn look(repository: &Repository, head: &str, users_top: &Path) -> Result<Self> {
        let git = all_files(repository);
        let mut words = vec!["ls-files", "-z", "-v", "--stage", "--modified", "--others", "--exclude-standard"];
        let own_rules = repository.common_folder.join("info/exclude");
        let own_rules_option = format!("--exclude-from={}", own_rules.display());
        if own_rules.is_file() {
            words.push(&own_rules_option);
        }

        let mut files = Self::default();
        for line in split_list(&git.bytes(&words)?) {
            if let Some(path) = line.strip_prefix(b"? ") {
                files.add_untracked(repository, path)?;
            } else if let Some(entry) = Entry::parse(line) {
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

    fn add_tracked(&mut self, repository: &Repository, entry: &Entry<'_>, users_top: &Path) -> Result<()> {
        let is_listed_as_changed = entry.tag.eq_ignore_ascii_case(&b'C');
        let is_skipped = entry.tag.eq_ignore_ascii_case(&b'S');
        let is_assumed_unchanged = entry.tag.is_ascii_lowercase();
        if is_skipped && !disk::exists(&repository.folder.join(disk::path_of(entry.path))) {
            // A sparse checkout leaves it out.
            return Ok(());
        }

        if entry.stage != "0" {
            self.unmerged.get_or_insert_with(|| as_text(entry.path));
            self.changed.insert(entry.path.into());
        } else if let Some(submodule) = entry.as_submodule() {
            // One that has moved is listed twice.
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
        match submodules::judge(repository, &submodule, users_top)? {
            Verdict::Nothing => {}
            Verdict::Commit => {
                self.changed.insert(submodule.path);
            }
            Verdict::Unsaved(why) => {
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

    /// Works on a copy of the index, in a new folder in `scratch`. The repository only gains objects.
    pub fn snapshot(&self, repository: &Repository, scratch: &Path) -> Result<Snapshot> {
        let folder = tempfile::tempdir_in(scratch)?;
        let index = folder.path().join("index");
        // Git reads again each file that is no older than its index. `look` has just done that, so the copy may be newer.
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
        Ok(Snapshot { tree: git.text(&["write-tree"])?, index, _folder: folder })
    }
}

impl Snapshot {
    /// Makes it the repository's index, as committing it would.
    pub fn stage(self, repository: &Repository) -> Result<()> {
        fs::rename(&self.index, repository.index())
    }
}

/// Git that also sees files outside a sparse checkout.
fn all_files(repository: &Repository) -> Git {
    repository.content().setting("core.sparseCheckout=false").setting("index.sparse=false")
}

/// A file in `tree` that has more conflict markers than it has in any of the `parents`.
pub(super) fn find_new_markers(git: &Git, parents: &[String], tree: &str) -> Result<Option<String>> {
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

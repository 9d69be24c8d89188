//! Finding the files that a call names.

use std::{
    collections::VecDeque,
    fs,
    path::{Component, Path, PathBuf},
};

use super::{
    shell::{Value, Word},
    wildcard,
};

/// If the globs of one call give more files than this, the call's files are taken for unknown.
const MAX_FILES: usize = 10_000;
/// When a folder is removed, this many of the files nearest to its top are looked at.
const MAX_FILES_BELOW: usize = 2000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_DEPTH: usize = 64;

/// The folders that a rule's paths and a call's paths start from. All are absolute.
#[derive(Clone, Debug)]
pub(crate) struct Folders {
    /// The top of the agent's workspace, or else the same as `working`.
    pub top: PathBuf,
    pub working: PathBuf,
    /// Where a command starts.
    pub command: PathBuf,
    pub home: Option<PathBuf>,
}

/// How letter case counts in a file's name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Exact,
    /// Some file systems find a file in any letter case.
    Any,
}

/// What a call touches if its path is a folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Itself,
    WithContents,
}

pub(super) struct File {
    /// The path as it was named, with `.` and `..` taken out.
    pub named: PathBuf,
    /// The path with its links followed.
    pub real: PathBuf,
    pub is_folder: bool,
}

/// The files that a call reads, or those that it writes.
pub(super) struct Files<'a> {
    pub folders: &'a Folders,
    pub list: Vec<File>,
    /// The names of files whose folder is not known. In these names, `*` stands for any text.
    pub unplaced: Vec<String>,
    /// Whether the call may also touch any other file.
    pub has_unknown: bool,
}

impl<'a> Files<'a> {
    pub fn new(folders: &'a Folders) -> Self {
        Self { folders, list: Vec::new(), unplaced: Vec::new(), has_unknown: false }
    }

    pub fn add_unplaced(&mut self, name: &str) {
        self.unplaced.push(name.to_lowercase());
    }

    /// Adds the files that a word of a command could name. Gives false if they cannot be told.
    pub fn add_word(&mut self, from: &Path, word: &Word, extent: Extent) -> bool {
        let mut is_known = self.add_path(from, &word.text, extent);
        // A path may also follow a prefix, as in `--file=x`, `if=x` and `HEAD:x`.
        if let Some((_, value)) = word.text.split_once(['=', ':']) {
            is_known &= self.add_path(from, value, Extent::Itself);
        }
        if word.is_literal() || !is_known {
            return is_known;
        }
        let Some(pattern) = self.folders.with_home(&word.text) else { return false };
        let Some(paths) = matching(&from.join(pattern), word.value) else { return false };
        for path in paths {
            if !self.add_path(from, &path.to_string_lossy(), extent) {
                return false;
            }
        }
        true
    }

    /// Gives false if it cannot be told where the path leads.
    pub fn add_path(&mut self, from: &Path, path: &str, extent: Extent) -> bool {
        if self.list.len() >= MAX_FILES {
            self.has_unknown = true;
            return false;
        }
        let Some(file) = self.folders.locate(from, path) else { return false };
        if extent == Extent::WithContents && file.is_folder {
            let folder = file.real.clone();
            self.list.push(file);
            let room = (MAX_FILES / 2).saturating_sub(self.list.len()).min(MAX_FILES_BELOW);
            self.list.extend(nearest_below(folder, room));
        } else {
            self.list.push(file);
        }
        true
    }
}

/// At most `most` of the files below the folder, level by level.
fn nearest_below(folder: PathBuf, most: usize) -> Vec<File> {
    let mut files = Vec::new();
    let mut folders = VecDeque::from([folder]);
    while let Some(folder) = folders.pop_front() {
        let Ok(entries) = fs::read_dir(folder) else { continue };
        for entry in entries.flatten().take(most - files.len()) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder {
                folders.push_back(entry.path());
            }
            files.push(File { named: entry.path(), real: entry.path(), is_folder });
        }
    }
    files
}

impl Folders {
    /// Gives `None` if it cannot be told where the path leads.
    pub(super) fn locate(&self, from: &Path, path: &str) -> Option<File> {
        let whole = from.join(self.with_home(path)?);
        if path.len() > MAX_PATH_BYTES || whole.components().count() > MAX_DEPTH {
            return None;
        }
        let real = real_path(&whole)?;
        Some(File { named: without_dots(&whole), is_folder: real.is_dir(), real })
    }

    fn with_home(&self, path: &str) -> Option<PathBuf> {
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => Some(self.home.as_ref()?.join(rest)),
            Err(_) => Some(path.into()),
        }
    }
}

/// The paths that exist and match a pattern in which `*` stands for any part of a name. `value` says what the stars
/// were in the command. Gives `None` if there are too many.
fn matching(pattern: &Path, value: Value) -> Option<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let Some(name_pattern) = part.to_str().filter(|name| name.contains('*')) else {
            for path in &mut paths {
                path.push(part);
            }
            continue;
        };
        // A glob's star skips hidden files, but a list in braces can name them.
        let sees_hidden = value == Value::Braces || name_pattern.starts_with('.');
        let mut found = Vec::new();
        for folder in &paths {
            let Ok(entries) = fs::read_dir(folder) else { continue };
            for entry in entries.flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if wildcard::matches(name_pattern, &name) && (sees_hidden || !name.starts_with('.')) {
                    found.push(entry.path());
                }
                if found.len() > MAX_FILES {
                    return None;
                }
            }
        }
        paths = found;
    }
    Some(paths)
}

/// Where a write to `path` would land. Gives `None` for a link that leads nowhere.
fn real_path(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        push(&mut real, part);
        if real.is_symlink() {
            real = real.canonicalize().ok()?;
        }
    }
    Some(real)
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        push(&mut plain, part);
    }
    plain
}

fn push(path: &mut PathBuf, part: Component<'_>) {
    match part {
        Component::CurDir => {}
        Component::ParentDir => {
            path.pop();
        }
        name => path.push(name),
    }
}

//! Finding the files that a call names.

use std::{
    collections::VecDeque,
    fs,
    path::{Component, Path, PathBuf},
};

use super::{
    wildcard,
    word::{Value, Word},
};

/// Of one call. If its globs give more, its files are taken for unknown.
const MAX_FILES: usize = 10_000;
/// Of a folder that is removed, the files nearest to its top are looked at.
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

pub(super) struct File {
    /// As it was named, with `.` and `..` taken out.
    pub named: PathBuf,
    /// With its links followed.
    pub real: PathBuf,
    pub is_folder: bool,
}

pub(super) struct Files<'a> {
    pub folders: &'a Folders,
    pub list: Vec<File>,
    /// The names of files whose folder is not known. `*` stands for any text in one.
    pub unplaced: Vec<String>,
    /// Any other file may be among them.
    pub has_unknown: bool,
}

impl<'a> Files<'a> {
    pub fn new(folders: &'a Folders) -> Self {
        Self { folders, list: Vec::new(), unplaced: Vec::new(), has_unknown: false }
    }

    pub fn add_unplaced(&mut self, name: &str) {
        self.unplaced.push(name.to_lowercase());
    }

    /// Adds the files that a word of a command could name. False if they cannot be told.
    pub fn add_word(&mut self, from: &Path, word: &Word, with_contents: bool) -> bool {
        let mut is_known = self.add_path(from, &word.text, with_contents);
        // As in `--file=x`, `if=x` and `HEAD:x`.
        if let Some((_, value)) = word.text.split_once(['=', ':']) {
            is_known &= self.add_path(from, value, false);
        }
        if word.is_literal() || !is_known {
            return is_known;
        }
        let pattern = self.folders.with_home(&word.text).map(|pattern| from.join(pattern));
        let Some(paths) = pattern.and_then(|pattern| matching(&pattern, word.value == Value::Braces)) else {
            return false;
        };
        paths.iter().all(|path| self.add_path(from, &path.to_string_lossy(), with_contents))
    }

    /// False if it cannot be told where the path leads.
    pub fn add_path(&mut self, from: &Path, path: &str, with_contents: bool) -> bool {
        if self.list.len() >= MAX_FILES {
            self.has_unknown = true;
            return false;
        }
        let Some(file) = self.folders.locate(from, path) else { return false };
        let folder = (with_contents && file.is_folder).then(|| file.real.clone());
        self.list.push(file);
        let room = (MAX_FILES / 2).saturating_sub(self.list.len()).min(MAX_FILES_BELOW);
        self.list.extend(folder.into_iter().flat_map(|folder| nearest_below(folder, room)));
        true
    }
}

fn nearest_below(folder: PathBuf, most: usize) -> Vec<File> {
    let mut files = Vec::new();
    let mut folders = VecDeque::from([folder]);
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(most - files.len()) {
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
    /// `None` if it cannot be told where the path leads.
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

/// The paths that exist, and match one in which `*` stands for any part of a name.
fn matching(pattern: &Path, star_matches_dot: bool) -> Option<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let Some(name_pattern) = part.to_str().filter(|name| name.contains('*')) else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let sees_hidden = star_matches_dot || name_pattern.starts_with('.');
        let mut found = Vec::new();
        for entry in paths.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if wildcard::matches(name_pattern, &name) && (sees_hidden || !name.starts_with('.')) {
                found.push(entry.path());
            }
            if found.len() > MAX_FILES {
                return None;
            }
        }
        paths = found;
    }
    Some(paths)
}

/// Where a write to `path` would land. `None` for a link that leads nowhere.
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
    path.components().for_each(|part| push(&mut plain, part));
    plain
}

fn push(path: &mut PathBuf, part: Component<'_>) {
    match part {
        Component::CurDir => {}
        Component::ParentDir => drop(path.pop()),
        name => path.push(name),
    }
}

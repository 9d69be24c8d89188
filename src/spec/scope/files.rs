//! Finding the files that a call names.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{
    wildcard,
    word::{Value, Word},
};

/// A glob that gives more is taken for unknown.
const MAX_MATCHES: usize = 5000;

/// The folders that a rule's paths and a call's paths start from. All are absolute.
#[derive(Clone, Debug)]
pub(crate) struct Folders {
    /// The top of the agent's workspace, or else the same as `working`.
    pub top: PathBuf,
    pub working: PathBuf,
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
}

impl Folders {
    /// `None` if it cannot be told where the path leads.
    pub(super) fn locate(&self, from: &Path, path: &str) -> Option<File> {
        let whole = from.join(self.with_home(path)?);
        let real = real_path(&whole)?;
        Some(File { named: without_dots(&whole), is_folder: real.is_dir(), real })
    }

    /// The files that a word of a command could name. `None` if that cannot be told.
    pub(super) fn expand(&self, from: &Path, word: &Word) -> Option<Vec<File>> {
        if word.value == Value::Substituted {
            return None;
        }
        let mut files = vec![self.locate(from, &word.text)?];
        // As in `--file=x` and `if=x`.
        if let Some((_, value)) = word.text.split_once('=') {
            files.push(self.locate(from, value)?);
        }
        if !word.is_literal() {
            for path in matching(&from.join(self.with_home(&word.text)?), word.value == Value::Braces)? {
                files.push(self.locate(from, path.to_str()?)?);
            }
        }
        Some(files)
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
            if found.len() > MAX_MATCHES {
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

//! The scope of a rule for a tool that reads or edits files.

use std::path::{Path, PathBuf};

use super::{
    files::{Case, File, Files, Folders},
    gitignore::GitignorePattern,
    wildcard,
};

/// A name that no pattern spells out. It stands for any file in a folder.
const ANY_NAME: &str = "\u{1}\u{1}\u{1}";

/// Whose meaning a scope has. In OpenCode's paths, `*` also matches `/`.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::spec) enum Grammar {
    Claude,
    OpenCode,
}

pub(super) struct PathPattern {
    start: Start,
    /// What follows the start.
    rest: String,
    grammar: Grammar,
}

/// The folder from which a pattern is read.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// The pattern starts with `//`, or in OpenCode's grammar with `/`.
    Machine,
    /// The pattern starts with `~/`.
    Home,
    Project,
}

/// A pattern that is ready to be matched.
enum Matcher<'a> {
    Gitignore(GitignorePattern),
    Wildcard { pattern: &'a str, case: Case },
}

impl PathPattern {
    pub fn new(scope: &str, grammar: Grammar) -> Result<Self, String> {
        let machine = if grammar == Grammar::OpenCode { "/" } else { "//" };
        let (start, rest) = if let Some(rest) = scope.strip_prefix(machine) {
            (Start::Machine, format!("/{rest}"))
        } else if let Some(rest) = scope.strip_prefix("~/").or(scope.strip_prefix("$HOME/")) {
            (Start::Home, format!("/{rest}"))
        } else if let Some(rest) = scope.strip_prefix("./") {
            (Start::Project, format!("/{rest}"))
        } else if scope.starts_with('#') {
            (Start::Project, format!("\\{scope}"))
        } else {
            (Start::Project, scope.into())
        };
        if scope.starts_with('!') {
            return Err("a path cannot start with `!`, since rules have no order; name the paths themselves".into());
        }
        if rest.split('/').any(|part| part == ".." || part == ".") || rest.trim_matches('/').is_empty() {
            return Err("write a path from the project's top, from `~/` or from `//`, with no `.` or `..`".into());
        }
        let has_variable = scope.contains('$') && start != Start::Home;
        if scope.ends_with(":*") || has_variable {
            return Err("a path takes gitignore's patterns, such as `docs/**`, and no `:*` or variable".into());
        }
        let pattern = Self { start, rest, grammar };
        pattern.compile(Case::Exact)?;
        Ok(pattern)
    }

    /// Whether all the files are known, and each is really inside the pattern.
    pub fn surely_covers(&self, files: &Files<'_>) -> bool {
        if files.has_unknown || !files.unplaced.is_empty() || files.list.is_empty() {
            return false;
        }
        let starts = self.starts(files.folders);
        let Some(start) = starts.first() else { return false };
        let Ok(matcher) = self.compile(Case::Exact) else { return false };
        files.list.iter().all(|file| matcher.matches(start, &file.real, file))
    }

    /// Whether any of the files could be inside the pattern, by the path that names it or by its real one.
    pub fn may_cover(&self, files: &Files<'_>) -> bool {
        if files.has_unknown || files.unplaced.iter().any(|name| self.may_have_name(name)) {
            return true;
        }
        let starts = self.starts(files.folders);
        let Ok(matcher) = self.compile(Case::Any) else { return true };
        let is_covered = |path: &Path, file: &File| {
            if self.start == Start::Project && !path.starts_with(&files.folders.top) {
                return self.matches_outside_project(&matcher, path, file);
            }
            starts.iter().any(|start| matcher.matches(start, path, file))
        };
        for file in &files.list {
            if is_covered(&file.real, file) || (file.named != file.real && is_covered(&file.named, file)) {
                return true;
            }
        }
        false
    }

    /// The user's checkout and other workspaces have the same files as the project, so `.env` is restricted there too.
    fn matches_outside_project(&self, matcher: &Matcher<'_>, path: &Path, file: &File) -> bool {
        // Any folder above the file may be another checkout's top. A pattern that is not anchored matches at any depth
        // by itself, so it is read from the machine's root alone.
        let is_anchored = self.rest.trim_end_matches('/').contains('/') && !self.rest.starts_with("**/");
        let mut starts = path.ancestors().filter(|start| is_anchored || start.parent().is_none());
        starts.any(|start| matcher.matches(start, path, file))
    }

    /// Whether a file of this name, in some folder, could be covered. A pattern that ends in a name with a dot is taken
    /// to be about files, and any other about folders.
    fn may_have_name(&self, name: &str) -> bool {
        let last = self.rest.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_simple_file = last.contains('.') && !last.contains(['?', '[', '{', '\\']);
        !is_simple_file || wildcard::overlap(&last, name)
    }

    /// The folders that the pattern can be read from. The first is the usual one.
    fn starts(&self, folders: &Folders) -> Vec<PathBuf> {
        match self.start {
            Start::Machine => vec!["/".into()],
            Start::Home => {
                let Some(home) = &folders.home else { return Vec::new() };
                match home.canonicalize() {
                    Ok(real_home) => vec![real_home, home.clone()],
                    Err(_) => vec![home.clone()],
                }
            }
            Start::Project => vec![folders.top.clone(), folders.working.clone()],
        }
    }

    fn compile(&self, case: Case) -> Result<Matcher<'_>, String> {
        match self.grammar {
            Grammar::Claude => GitignorePattern::new(&self.rest, case).map(Matcher::Gitignore),
            Grammar::OpenCode => Ok(Matcher::Wildcard { pattern: self.rest.trim_start_matches('/'), case }),
        }
    }
}

impl Matcher<'_> {
    /// Whether the pattern, read from the folder `start`, has `path`. That is one of the two paths of `file`.
    fn matches(&self, start: &Path, path: &Path, file: &File) -> bool {
        let Ok(inside) = path.strip_prefix(start) else { return false };
        let inside = if file.is_folder { inside.join(ANY_NAME) } else { inside.into() };
        match self {
            Self::Gitignore(pattern) => pattern.matches(&inside),
            Self::Wildcard { pattern, case: Case::Exact } => wildcard::matches(pattern, &inside.to_string_lossy()),
            Self::Wildcard { pattern, case: Case::Any } => {
                let pattern = pattern.to_lowercase().replace('?', "*");
                wildcard::matches(&pattern, &inside.to_string_lossy().to_lowercase())
            }
        }
    }
}

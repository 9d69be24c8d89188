//! The scope of a rule for a tool that reads or edits files.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Grammar,
    files::{File, Files, Folders},
    wildcard,
};

/// Stands for any file in a folder.
const ANY_NAME: &str = "\u{1}\u{1}\u{1}";

pub(super) struct PathPattern {
    start: Start,
    /// What follows the start.
    rest: String,
    grammar: Grammar,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// `//`
    Machine,
    /// `~/`
    Home,
    Project,
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Exact,
    /// Some file systems find a file in any letter case.
    Any,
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
        if scope.ends_with(":*") || scope.contains('$') && start != Start::Home {
            return Err("a path takes gitignore's patterns, such as `docs/**`, and no `:*` or variable".into());
        }
        let pattern = Self { start, rest, grammar };
        if grammar == Grammar::Claude {
            pattern.compile(Case::Exact).map_err(|error| error.to_string())?;
        }
        Ok(pattern)
    }

    pub fn surely_covers(&self, files: &Files<'_>) -> bool {
        let Some(start) = self.starts(files.folders).into_iter().next() else { return false };
        let Ok(matcher) = self.compile(Case::Exact) else { return false };
        let is_covered = |file: &File| self.matches(&matcher, Case::Exact, &start, &file.real, file);
        let is_all_known = !files.has_unknown && files.unplaced.is_empty();
        is_all_known && !files.list.is_empty() && files.list.iter().all(is_covered)
    }

    pub fn may_cover(&self, files: &Files<'_>) -> bool {
        if files.has_unknown || files.unplaced.iter().any(|name| self.may_have_name(name)) {
            return true;
        }
        let starts = self.starts(files.folders);
        let Ok(matcher) = self.compile(Case::Any) else { return true };
        let is_covered = |file: &File, path: &Path| {
            if self.start == Start::Project && !path.starts_with(&files.folders.top) {
                // The user's checkout and other workspaces have the same files, so `.env` is restricted there too.
                let is_anchored = self.rest.trim_end_matches('/').contains('/') && !self.rest.starts_with("**/");
                let mut starts = path.ancestors().filter(|start| is_anchored || start.parent().is_none());
                return starts.any(|start| self.matches(&matcher, Case::Any, start, path, file));
            }
            starts.iter().any(|start| self.matches(&matcher, Case::Any, start, path, file))
        };
        files
            .list
            .iter()
            .any(|file| is_covered(file, &file.real) || (file.named != file.real && is_covered(file, &file.named)))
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
                folders.home.iter().flat_map(|home| home.canonicalize().into_iter().chain([home.clone()])).collect()
            }
            Start::Project => vec![folders.top.clone(), folders.working.clone()],
        }
    }

    fn compile(&self, case: Case) -> Result<Gitignore, ignore::Error> {
        let mut builder = GitignoreBuilder::new("");
        builder.allow_unclosed_class(false).case_insensitive(case == Case::Any)?;
        if self.grammar == Grammar::Claude {
            builder.add_line(None, &self.rest)?;
        }
        builder.build()
    }

    fn matches(&self, matcher: &Gitignore, case: Case, start: &Path, path: &Path, file: &File) -> bool {
        let Ok(inside) = path.strip_prefix(start) else { return false };
        let inside = if file.is_folder { inside.join(ANY_NAME) } else { inside.into() };
        if self.grammar == Grammar::Claude {
            let is_ignored = |path: &Path| matcher.matched(path, path != inside).is_ignore();
            return inside.ancestors().filter(|path| !path.as_os_str().is_empty()).any(is_ignored);
        }
        let pattern = self.rest.trim_start_matches('/');
        let text = inside.to_string_lossy();
        match case {
            Case::Exact => wildcard::matches(pattern, &text),
            Case::Any => wildcard::matches(&pattern.to_lowercase().replace('?', "*"), &text.to_lowercase()),
        }
    }
}

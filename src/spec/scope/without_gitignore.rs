//! Stands in for `gitignore.rs` in a build without the feature `scoped-rules`.

use std::path::Path;

use super::files::Case;

/// No pattern can be made. So every rule that restricts a path applies to every file, and no rule grants one.
pub(super) enum GitignorePattern {}

impl GitignorePattern {
    pub fn new(_pattern: &str, _case: Case) -> Result<Self, String> {
        Err("it needs the feature `scoped-rules`".into())
    }

    pub fn matches(&self, _file: &Path) -> bool {
        match *self {}
    }
}

//! One pattern in the grammar of a `.gitignore` file.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::files::Case;

pub(super) struct GitignorePattern(Gitignore);

impl GitignorePattern {
    pub fn new(pattern: &str, case: Case) -> Result<Self, String> {
        compile(pattern, case).map(Self).map_err(|error| error.to_string())
    }

    /// Whether the pattern names the file at this relative path, or a folder that the file is in.
    pub fn matches(&self, file: &Path) -> bool {
        file.ancestors().any(|path| {
            let is_folder = path != file;
            !path.as_os_str().is_empty() && self.0.matched(path, is_folder).is_ignore()
        })
    }
}

fn compile(pattern: &str, case: Case) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false).case_insensitive(case == Case::Any)?;
    builder.add_line(None, pattern)?;
    builder.build()
}

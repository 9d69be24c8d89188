//! An agent while its file is being read.

use std::collections::BTreeSet;

use super::{folder::AgentFile, harness::Harness};

/// Takes a warning about the key that is being read.
pub(super) type Warn<'a> = &'a mut dyn FnMut(String);

/// An agent whose roster is still a list of names.
pub(super) struct Draft {
    pub file: AgentFile,
    pub name_line: usize,
    pub members: Vec<String>,
    pub members_line: usize,
    pub harness: Harness,
    pub spawning: Spawning,
}

/// What a file says of Claude Code's `Agent` tool, which was once `Task`.
#[derive(Default)]
pub(super) struct Spawning {
    pub is_granted: bool,
    pub is_denied: bool,
    /// The types that the agent may spawn. One may be built into its harness, so the file also loads without it.
    pub types: Vec<String>,
    pub denied_types: BTreeSet<String>,
}

impl Draft {
    pub fn name(&self) -> &str {
        self.file.spec.name()
    }

    /// Each of the tools by our names for it, and also as it is written.
    pub fn with_our_names(&self, written: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        for tool in written {
            names.extend(self.harness.translate(tool));
            names.push(tool.clone());
        }
        names
    }
}

//! What loading gives: the agents, and the problems of their files.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use crate::AgentSpec;

pub(super) const FIRST_LINE: usize = 1;

/// What a set of agent files came to. A bad file is a [`Problem`], and the others load.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    pub(super) agents: Vec<AgentFile>,
    pub(super) problems: Vec<Problem>,
}

impl Folder {
    /// The agents that loaded, by name.
    pub fn agents(&self) -> &[AgentFile] {
        &self.agents
    }

    /// The errors and warnings, by file and line.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

/// One agent, with the file that it came from.
#[derive(Clone, Debug)]
pub struct AgentFile {
    pub(super) spec: AgentSpec,
    pub(super) path: PathBuf,
    pub(super) tools: Option<Vec<String>>,
    pub(super) named_tools: BTreeSet<String>,
}

impl AgentFile {
    /// The spec. The agents that the file names under `subagents` are its roster.
    pub fn spec(&self) -> &AgentSpec {
        &self.spec
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tools in the file's own order, or `None` if it leaves the key out and so asks for all.
    pub fn tools(&self) -> Option<&[String]> {
        self.tools.as_deref()
    }

    /// The tools that the file asks for by name, under the names that they have here: Gemini's `read_file` is `Read`.
    pub fn named_tools(&self) -> impl Iterator<Item = &str> {
        self.named_tools.iter().map(String::as_str)
    }
}

/// Something wrong with an agent file. It displays as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// True if the file was refused, and false for a warning.
    pub is_error: bool,
    /// The cause and the remedy.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.message)
    }
}

/// Something wrong with one line of a file. It becomes a [`Problem`] where the file's path is known.
pub(super) struct Remark {
    line: usize,
    message: String,
}

impl Remark {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    /// A remark about the file as a whole is shown at its first line.
    pub fn on_file(message: impl Into<String>) -> Self {
        Self::new(FIRST_LINE, message)
    }

    pub fn into_error(self, path: &Path) -> Problem {
        Problem { path: path.into(), line: self.line, is_error: true, message: self.message }
    }

    pub fn into_warning(self, path: &Path) -> Problem {
        Problem { path: path.into(), line: self.line, is_error: false, message: self.message }
    }
}

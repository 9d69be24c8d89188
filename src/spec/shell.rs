//! The command of a set-up or a check.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The command of an agent's [set-up](crate::AgentSpec::setup) or [check](crate::AgentSpec::check). A string converts into a
/// line for `sh`, and a list into the words of a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Shell {
    /// A line that `sh` runs.
    Line(String),
    /// A program and its arguments, which no shell reads.
    Words(Vec<String>),
}

impl Shell {
    /// The program to start, and then its arguments.
    pub(crate) fn words(&self) -> Vec<&str> {
        match self {
            Self::Line(line) => vec!["sh", "-c", line],
            Self::Words(words) => words.iter().map(String::as_str).collect(),
        }
    }

    /// `key` is what the error calls the command.
    pub(super) fn validate(&self, key: &str) -> Result<()> {
        if self.to_string().trim().is_empty() {
            return Err(Error::invalid(format!("`{key}` is empty; give it a command, or leave it out")));
        }
        if self.to_string().contains('\0') {
            return Err(Error::invalid(format!("`{key}` has a NUL byte, which no command can have")));
        }
        if !cfg!(feature = "workspaces") {
            return Err(Error::invalid(format!(
                "this build runs no `{key}`; turn on the feature `workspaces` of `subagents`"
            )));
        }
        Ok(())
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => f.write_str(line),
            Self::Words(words) => f.write_str(&words.join(" ")),
        }
    }
}

impl From<&str> for Shell {
    fn from(line: &str) -> Self {
        Self::Line(line.into())
    }
}

impl From<String> for Shell {
    fn from(line: String) -> Self {
        Self::Line(line)
    }
}

impl<const N: usize> From<[&str; N]> for Shell {
    fn from(words: [&str; N]) -> Self {
        Self::Words(words.map(String::from).into())
    }
}

impl From<Vec<String>> for Shell {
    fn from(words: Vec<String>) -> Self {
        Self::Words(words)
    }
}

//! The part of a spec that says where its agent works, and how its program is started.

use std::{collections::BTreeMap, sync::Arc};

use super::{AgentSpec, Isolation};
use crate::{Error, Result, text::quote};

/// Changes to the variables that a program inherits. `None` takes one away.
pub(crate) type Env = BTreeMap<String, Option<String>>;

pub(crate) fn validate_env(env: &Env) -> Result<()> {
    for (name, value) in env {
        if name.is_empty() || name.contains(['=', '\0']) || value.as_ref().is_some_and(|value| value.contains('\0')) {
            return Err(Error::invalid(format!(
                "the variable {} needs a name with no `=`, and no NUL byte",
                quote(name)
            )));
        }
    }
    Ok(())
}

impl AgentSpec {
    /// The folder that it works in. A relative one starts from where it would otherwise work. It is stored as UTF-8.
    #[must_use]
    pub fn cwd(self, folder: impl AsRef<std::path::Path>) -> Self {
        Self { cwd: Some(folder.as_ref().to_string_lossy().into()), ..self }
    }

    /// Sets a variable for its program. The value is stored, so write a secret as `${NAME}`: that stands for the
    /// variable of the process that runs the turn.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), Some(value.into()));
        self
    }

    /// Keeps a variable from its program.
    #[must_use]
    pub fn env_remove(mut self, name: impl Into<String>) -> Self {
        self.env.insert(name.into(), None);
        self
    }

    /// Whether it has a worktree, whatever its runner. [`Turn::dir`](crate::Turn::dir) says where that is.
    #[must_use]
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// The coding agent that `AcpRunner` starts: `["claude"]`, `["codex"]`, `["gemini"]`, `["opencode"]`, or the words
    /// of any command that speaks the Agent Client Protocol. Such an agent [escalates](Self::escalate), and its default
    /// deadline is an hour of work.
    #[must_use]
    pub fn acp(self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { acp: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// See [`acp`](Self::acp). Empty if there is none.
    pub fn get_acp(&self) -> &[String] {
        &self.acp
    }

    /// Applies `change` to this spec, and to every one in its roster, at any depth.
    #[must_use]
    pub fn map_all(self, change: impl Fn(Self) -> Self) -> Self {
        self.map_with(&change)
    }

    fn map_with(mut self, change: &dyn Fn(Self) -> Self) -> Self {
        self.roster =
            self.roster.into_iter().map(|member| Arc::new(Arc::unwrap_or_clone(member).map_with(change))).collect();
        change(self)
    }

    pub(crate) fn escalates(&self) -> bool {
        self.escalate || !self.acp.is_empty()
    }

    /// Whether a runner that is stopped still has output or files to hand in.
    pub(crate) fn leaves_work(&self) -> bool {
        !self.command.is_empty() || !self.acp.is_empty() || self.isolation == Isolation::Worktree
    }
}

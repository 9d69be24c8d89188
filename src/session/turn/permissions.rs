//! Which tools an agent may use.

use std::path::{Path, PathBuf};

use super::definition::Turn;
use crate::{Access, Error, Permission, Result, spec::Folders, text::quote};

/// # Permissions
///
/// These methods say which tools the agent may use. They enforce nothing: the runner must ask before it runs a tool.
impl Turn {
    /// The tools that the agent holds, and its permissions.
    pub fn access(&self) -> &Access {
        &self.live.request.profile.access
    }

    /// Succeeds if the agent may use this tool without approval. Call this before running a tool.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] if the agent does not hold the tool or is denied it. [`Error::NeedsApproval`] comes only
    /// to an agent that can ask a person, which the runner should then do.
    pub fn check_tool(&self, tool: &str) -> Result<()> {
        match self.access().permission(tool) {
            Permission::Allow => Ok(()),
            Permission::Ask if self.live.request.profile.may_ask() => Err(Error::NeedsApproval { tool: tool.into() }),
            _ => Err(Error::not_allowed(format!("this agent may not use the tool {}; work without it", quote(tool)))),
        }
    }

    /// What the rules say of one use of a tool that may go by any of `names`. `subject` is the command line, the path or the
    /// URL of that use, which scopes such as `Bash(git diff:*)` are matched against. With `None`, the subject could be any.
    ///
    /// The first of these that applies is the answer:
    /// 1. `Deny`, if the agent does not hold the tool or any ancestor denies it.
    /// 2. `Ask`, if any `ask` rule names the tool.
    /// 3. `Allow`, if the agent's own `allow` names the tool.
    /// 4. `None`, which means that no rule decides.
    pub fn permission_for(&self, names: &[&str], subject: Option<&str>) -> Option<Permission> {
        self.permission_in(Path::new("."), names, subject)
    }

    /// Like [`permission_for`](Self::permission_for), for a command that starts in `folder`. A relative `folder` starts
    /// from the [agent's folder](Self::dir).
    pub fn permission_in(&self, folder: &Path, names: &[&str], subject: Option<&str>) -> Option<Permission> {
        self.access().permission_for(&self.spec.permissions, names, subject, &self.folders(folder))
    }

    /// The rules to [offer](crate::Ask::always) with an ask about this command line or URL, such as `Bash(npm test:*)` for
    /// `npm test -- --watch`. A command that could do anything, such as `rm` or one with a redirection, gets a rule that
    /// spells it out. The list is empty if no rule can be offered.
    pub fn rules_for_like(&self, names: &[&str], subject: &str) -> Vec<String> {
        self.access().rules_for_like(&self.spec.permissions, names, subject, &self.folders(Path::new(".")))
    }

    /// Whether the path is the store's, or one that the runtime [guards](crate::RuntimeBuilder::guard). It must have no link in
    /// it. An edit there is for a person to read each time.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let store = self.store_file().and_then(|file| file.canonicalize().ok());
        let is_store = store.is_some_and(|store| path.to_string_lossy().starts_with(&*store.to_string_lossy()));
        is_store || self.tree().common().guarded.iter().any(|guarded| path.starts_with(guarded))
    }

    fn folders(&self, folder: &Path) -> Folders {
        let top = match self.live.worktree_in_use() {
            Some(worktree) => worktree.workspace.path.clone().into(),
            None => self.dir(),
        };
        Folders {
            top: with_links_followed(top),
            working: with_links_followed(self.dir()),
            command: with_links_followed(self.dir().join(folder)),
            home: std::env::home_dir(),
        }
    }
}

/// A folder that cannot be resolved stays as it was named.
fn with_links_followed(folder: PathBuf) -> PathBuf {
    folder.canonicalize().unwrap_or(folder)
}

//! Running one `git` command. Git runs no hook and prompts nobody. Every call here blocks.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Result},
    path::Path,
    process::{Command, Output, Stdio},
};

use super::{
    output::{as_text, join_list, split_list},
    supervisor::Supervisor,
};
use crate::{text::head, worktree::interface::REPOSITORY_VARIABLES};

const SETTINGS: [&str; 14] = [
    "core.hooksPath=/dev/null",
    // Newer releases of git also take hooks from their settings. These are the events that our commands cause.
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.post-merge.enabled=false",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    // Another agent, or the user's `git gc`, may hold these locks for a moment.
    "core.filesRefLockTimeout=2000",
    "core.packedRefsTimeout=10000",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];
const SHOWN_ERROR_BYTES: usize = 1000;

/// Where, and with what settings, git is to run.
#[derive(Clone)]
pub struct Git {
    supervisor: Supervisor,
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    /// Git finds the repository from `folder`, and obeys its settings. So the repository must not be an agent's.
    pub fn in_folder(folder: &Path, supervisor: &Supervisor) -> Self {
        Self { supervisor: supervisor.clone(), options: vec!["-C".into(), folder.into()], variables: Vec::new() }
    }

    /// Git for commands that need no checked-out files.
    pub fn in_git_folder(git_folder: &Path, supervisor: &Supervisor) -> Self {
        Self::in_folder(git_folder, supervisor).variable("GIT_DIR", git_folder)
    }

    pub fn variable(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.as_ref().into()));
        git
    }

    /// `setting` is `KEY=VALUE`.
    pub fn setting(&self, setting: &str) -> Self {
        let mut git = self.clone();
        git.options.extend(["-c".into(), setting.into()]);
        git
    }

    /// Git for a short command that holds a lock in the user's repository. To kill it would leave that lock behind.
    pub fn uninterrupted(&self) -> Self {
        Self { supervisor: Supervisor::none(), ..self.clone() }
    }

    pub fn bytes(&self, words: &[&str]) -> Result<Vec<u8>> {
        self.feed(words, &[])
    }

    pub fn text(&self, words: &[&str]) -> Result<String> {
        Ok(as_text(&self.bytes(words)?))
    }

    /// Runs the command with `input` on its stdin.
    pub fn feed(&self, words: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(words, input, Stdio::piped())?;
        succeeded(words, output)
    }

    pub fn feed_into(&self, words: &[&str], input: &[u8], file: File) -> Result<()> {
        let output = self.output(words, input, file.into())?;
        succeeded(words, output)?;
        Ok(())
    }

    /// Runs a command that answers "no" or "none" with the exit code 1, and gives `None` for that answer.
    pub fn ask(&self, words: &[&str]) -> Result<Option<String>> {
        Ok(self.ask_with(words, &[])?.map(|answer| as_text(&answer)))
    }

    /// Runs a command that prints its result also when it exits with 1.
    #[cfg(feature = "backlog")]
    pub fn text_despite_exit_1(&self, words: &[&str]) -> Result<String> {
        let output = self.output(words, &[], Stdio::piped())?;
        if output.status.code() == Some(1) && !output.stdout.is_empty() {
            return Ok(as_text(&output.stdout));
        }
        Ok(as_text(&succeeded(words, output)?))
    }

    pub fn ask_with(&self, words: &[&str], input: &[u8]) -> Result<Option<Vec<u8>>> {
        let output = self.output(words, input, Stdio::piped())?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        succeeded(words, output).map(Some)
    }

    /// Whether the command exits with 0. Only a git that cannot run, or was stopped, is an error.
    pub fn succeeds(&self, words: &[&str]) -> Result<bool> {
        Ok(self.output(words, &[], Stdio::piped())?.status.success())
    }

    pub fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
    }

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer || self.ask(&["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    /// Those of the paths that the repository's ignore rules name.
    pub fn ignored_among<'a>(&self, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<BTreeSet<Vec<u8>>> {
        // With `./` before it, no name is taken for a pattern.
        let paths: Vec<Vec<u8>> = paths.into_iter().map(|path| [b"./", path].concat()).collect();
        let ignored = self.ask_with(&["check-ignore", "-z", "--stdin"], &join_list(&paths))?.unwrap_or_default();
        Ok(split_list(&ignored).map(|path| path.strip_prefix(b"./").unwrap_or(path).into()).collect())
    }

    /// The paths that differ between two commits.
    pub fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<Vec<u8>>> {
        let listed = self.bytes(&["diff-tree", "-r", "-z", "--name-only", from, to])?;
        Ok(split_list(&listed).map(Vec::from).collect())
    }

    /// Does what `git checkout` does to the files and the index. Gives false if a change in them is in the way.
    pub fn move_files(&self, from: &str, to: &str) -> Result<bool> {
        if !self.can_move_files(from, to)? {
            return Ok(false);
        }
        self.bytes(&["read-tree", "-m", "-u", from, to])?;
        Ok(true)
    }

    pub fn can_move_files(&self, from: &str, to: &str) -> Result<bool> {
        self.succeeds(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        self.succeeds(&["read-tree", "--dry-run", "-m", "-u", from, to])
    }

    fn output(&self, words: &[&str], input: &[u8], stdout: Stdio) -> Result<Output> {
        let mut command = Command::new("git");
        command.args(["--no-optional-locks", "--no-pager", "--no-replace-objects"]);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command.args(&self.options).args(words);
        if words.first() == Some(&"rev-list") {
            // Without this, git may take a name such as `refs/stash` for the file in the git folder.
            command.arg("--");
        }
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.env("GIT_TERMINAL_PROMPT", "0").envs(self.variables.iter().cloned());
        command.stdout(stdout);
        self.supervisor.run(command, input, words.first().unwrap_or(&""))
    }
}

fn succeeded(words: &[&str], output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.split_whitespace().collect::<Vec<&str>>().join(" ");
    let why = if said.is_empty() { output.status.to_string() } else { head(&said, SHOWN_ERROR_BYTES).into() };
    Err(io::Error::other(format!("`git {}` failed: {why}", words.first().unwrap_or(&""))))
}

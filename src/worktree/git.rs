//! Running `git` so that it obeys nothing that an agent could have written. All of it blocks.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::Path,
    process::{Command, Output, Stdio},
    time::Duration,
};

use sha2::{Digest, Sha256};

use crate::{Error, Result, text::head};

/// They would point git at another repository, as inside a hook.
const INHERITED: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
];
const SETTINGS: [(&str, &str); 6] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.splitIndex", "false"),
    ("core.safecrlf", "false"),
    ("gc.auto", "0"),
    ("submodule.recurse", "false"),
];
/// How often git is started again, a tenth of a second apart, while descriptors or processes are short.
const TRIES: u32 = 600;

#[derive(Default)]
pub(super) struct Git<'a> {
    options: Vec<&'a OsStr>,
    settings: Vec<(String, String)>,
    index: Option<&'a Path>,
    /// Each git shares it, so that one which outlives this process still keeps others out.
    lock: Option<&'a File>,
}

impl<'a> Git<'a> {
    /// Git finds the repository from `folder`. That is only for a folder that the caller chose.
    pub fn found_from(folder: &'a Path) -> Self {
        Self { options: vec!["-C".as_ref(), folder.as_ref()], ..Self::default() }
    }

    pub fn at(git_dir: &'a Path) -> Self {
        Self {
            options: vec!["-C".as_ref(), git_dir.as_ref(), "--git-dir".as_ref(), git_dir.as_ref()],
            ..Self::default()
        }
    }

    pub fn in_worktree(git_dir: &'a Path, folder: &'a Path, index: &'a Path) -> Self {
        let options = vec![
            "-C".as_ref(),
            folder.as_ref(),
            "--git-dir".as_ref(),
            git_dir.as_ref(),
            "--work-tree".as_ref(),
            folder.as_ref(),
        ];
        Self { options, index: Some(index), ..Self::default() }
    }

    pub fn holding(self, lock: &'a File) -> Self {
        Self { lock: Some(lock), ..self }
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.settings.push((key.into(), value.into()));
    }

    /// Each `filter.*` setting's key, and a hash of it with its value.
    pub fn filters(&self) -> Result<Vec<(String, String)>> {
        let listed = self.query(&["config", "--null", "--get-regexp", r"^filter\."])?.unwrap_or_default();
        let entry = |setting: &str| {
            (setting.lines().next().unwrap_or_default().into(), format!("{:.16x}", Sha256::digest(setting)))
        };
        Ok(listed.split_terminator('\0').map(entry).collect())
    }

    /// Turns off each filter that has a setting which is not among the `trusted` hashes.
    pub fn trusting(mut self, trusted: &[String]) -> Result<Self> {
        for (key, _) in self.filters()?.iter().filter(|(_, hash)| !trusted.contains(hash)) {
            let filter = key.rsplit_once('.').map_or(&**key, |(filter, _)| filter);
            for (setting, value) in [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")] {
                self.set(&format!("{filter}.{setting}"), value);
            }
        }
        Ok(self)
    }

    pub fn bytes(&self, words: &[&str]) -> Result<Vec<u8>> {
        let output = self.output(words)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(Error::setup(format!("`git {}` failed: {}", words[0], head(said.trim(), 1000))))
    }

    pub fn run(&self, words: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(words)?).trim_end_matches('\n').into())
    }

    /// For a command whose failure is an answer.
    pub fn query(&self, words: &[&str]) -> Result<Option<String>> {
        let output = self.output(words)?;
        Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()))
    }

    pub fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.query(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")])
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer || self.query(&["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    fn output(&self, words: &[&str]) -> Result<Output> {
        let mut tries = 0;
        loop {
            match self.command(words).and_then(|mut command| command.output()) {
                Err(error) if is_shortage(&error) && tries < TRIES => std::thread::sleep(Duration::from_millis(100)),
                Err(error) => {
                    return Err(Error::setup(format!(
                        "cannot start `git`: {error}; a worktree needs git 2.31 or later"
                    )));
                }
                Ok(output) => return Ok(output),
            }
            tries += 1;
        }
    }

    fn command(&self, words: &[&str]) -> io::Result<Command> {
        let mut command = Command::new("git");
        command.args(["--no-optional-locks", "--no-pager"]).args(&self.options).args(words);
        command.stdin(self.lock.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from));
        for name in INHERITED {
            command.env_remove(name);
        }
        if let Some(index) = self.index {
            command.env("GIT_INDEX_FILE", index);
        }

        // Ours come after any that the user has set in the same way.
        let mut count: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        for (key, value) in SETTINGS.into_iter().chain(self.settings.iter().map(|(key, value)| (&**key, &**value))) {
            command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        command.env("GIT_CONFIG_COUNT", count.to_string()).env("GIT_TERMINAL_PROMPT", "0");
        // A Ctrl-C must not stop it halfway.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Ok(command)
    }
}

/// `EAGAIN`, `ENFILE` or `EMFILE`. The last two have no `ErrorKind`, and the same numbers on every Unix.
fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock || matches!(error.raw_os_error(), Some(23 | 24))
}

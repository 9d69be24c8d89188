//! A folder with agent files and a store, and the binary run inside it.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_subagents");

/// Logs its input. `fail…` fails and `block…` sleeps, until the file `go` exists. `wordy…` prints 40 kB first.
const WORK: &str = r#"input=$(cat); echo "$input" >> log
case $input in
    fail*) [ -e go ] || { echo "cannot do $input" >&2; exit 3; } ;;
    block*) until [ -e go ]; do sleep 0.05; done ;;
    nap*) sleep 0.1 ;;
    wordy*) printf '%040000d' 0 ;;
esac
printf 'did %s' "$input""#;

pub struct Project {
    folder: tempfile::TempDir,
    /// Where agents' workspaces go.
    pub workspaces: tempfile::TempDir,
    /// If it is empty, the default store is used.
    pub store: String,
    pub inherits_variables: bool,
}

impl Project {
    /// Has the agents `work` and `resume`, which differ in their crash policy.
    pub fn new() -> Self {
        let project = Self {
            folder: tempfile::tempdir().unwrap(),
            workspaces: tempfile::tempdir().unwrap(),
            store: "subagents.db".into(),
            inherits_variables: false,
        };
        fs::create_dir(project.path("agents")).unwrap();
        for (name, policy) in [("work", "detach"), ("resume", "resume")] {
            let keys = format!(
                "description = 'Does as its input says'\non_crash = '{policy}'\ncommand = ['sh', '-c', '''{WORK}''']"
            );
            project.write(&format!("agents/{name}.toml"), keys);
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The input of each command that has started.
    pub fn log(&self) -> Vec<String> {
        fs::read_to_string(self.path("log"))
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.is_empty())
            .map(Into::into)
            .collect()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if !self.inherits_variables {
            command.env_clear();
        }
        command
            .current_dir(self.folder.path())
            .env("PATH", format!("{}:{}", BINARY.rsplit_once('/').unwrap().0, std::env::var("PATH").unwrap()));
        command.env("SUBAGENTS_WORKSPACES", self.workspaces.path());
        if !self.store.is_empty() {
            command.env("SUBAGENTS_STORE", &self.store);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The words are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(words.split(' '));
        command
    }

    pub fn start(&self, words: &str) -> Process {
        Process::of(&mut self.command(words))
    }

    pub fn run(&self, words: &str) -> Ran {
        self.start(words).finish()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).json()
    }

    /// One field of each child of the root.
    #[track_caller]
    pub fn children(&self, root: &str, field: &str) -> Vec<String> {
        let tree = self.json(&format!("tree {root}"));
        tree["children"].as_array().unwrap().iter().map(|child| child[field].as_str().unwrap().into()).collect()
    }

    /// Makes the folder a repository with one commit. Git has no identity there.
    pub fn with_repository(self) -> Self {
        self.write(".gitignore", "subagents.db*\nignored\nlog\ngo\nsessions\nagents\n");
        self.write("file", "one\n");
        self.sh("git init -q -b main && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm first");
        self
    }

    /// Gives what the line printed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        let ran = Process::of(self.program("sh").args(["-c", line])).finish();
        ran.exits(0, &[]);
        ran.out.trim().into()
    }

    /// Runs `subagents` with these words, and then these whole arguments.
    pub fn start_with(&self, words: &str, arguments: &[&str]) -> Process {
        Process::of(self.command(words).args(arguments))
    }

    /// Adds an agent whose input is a shell script.
    pub fn shell_agent(&self, name: &str, keys: &str) {
        self.write(
            &format!("agents/{name}.toml"),
            format!("description = 'Runs its input in a shell'\ncommand = ['sh', '-c', 'eval \"$(cat)\"']\n{keys}"),
        );
    }

    /// Waits until no process works in this folder, below it, or in a workspace.
    #[track_caller]
    pub fn expect_no_process(&self) {
        let folders = [&self.folder, &self.workspaces].map(|folder| folder.path().canonicalize().unwrap());
        let is_ours = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| folders.iter().any(|ours| cwd.starts_with(ours)))
        };
        eventually("every child process is gone", || {
            !fs::read_dir("/proc").into_iter().flatten().flatten().any(is_ours)
        });
    }
}

/// Builds an example, unless the test command has, and gives its path.
pub fn example(name: &str) -> PathBuf {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--features", "cli", "--example", name]);
    if !cfg!(debug_assertions) {
        build.arg("--release");
    }
    // Cargo sets these for a test, and some build scripts would run again for them.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        build.env_remove(name);
    }
    assert!(build.status().unwrap().success());
    std::path::Path::new(BINARY).with_file_name("examples").join(name)
}

/// Killed when it is dropped.
pub struct Process(Option<Child>);

impl Process {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Returns once every thread has stopped. Until one of them has taken the signal, the others work on.
    pub fn pause(&mut self) {
        self.signal("STOP");
        let process = WaitId::Pid(Pid::from_child(self.child()));
        waitid(process, WaitIdOptions::STOPPED).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        let Output { status, stdout, stderr } = self.0.take().unwrap().wait_with_output().unwrap();
        Ran { code: status.code(), out: String::from_utf8(stdout).unwrap(), err: String::from_utf8(stderr).unwrap() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Checks the exit code, and that each part was printed.
    #[track_caller]
    pub fn exits(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:?}");
        for part in parts {
            assert!(self.out.contains(part) || self.err.contains(part), "{part:?} is not in {self:?}");
        }
    }
}

/// The seeds of a property test. `SUBAGENTS_SEEDS=100..200` picks others than the usual.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("SUBAGENTS_SEEDS") else { return usual };
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Waits for another process to get somewhere.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

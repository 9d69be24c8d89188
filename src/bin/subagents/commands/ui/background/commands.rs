//! The commands that the page has started, and what has gone wrong with them.
//!
//! The server runs no turn itself. It starts this same program, so a button does just what its command does, and the work
//! outlasts the server.

use std::{
    collections::HashMap,
    ffi::OsStr,
    process::{Output, Stdio},
};

use serde::Deserialize;
use subagents::{AgentId, observe::Observer, store::RootEntry};
use tokio::{process::Command, sync::watch};

use crate::{Failure, args::Options, exit::Exit};

#[derive(Clone, PartialEq)]
pub enum Purpose {
    /// To give the tree a process.
    Run,
    /// To merge these tasks.
    Merge(Vec<AgentId>),
}

/// Why a tree could not be run.
#[derive(Clone)]
pub struct RunFailure {
    pub why: String,
    /// The failure holds only while the tree's history ends here. Somebody else may run the tree.
    position: Option<u64>,
}

/// A task that its latest merge has not taken, as `merge --json` prints it.
#[derive(Clone, Deserialize)]
pub struct LeftOut {
    pub id: AgentId,
    pub why: String,
}

#[derive(Clone, Default)]
pub struct TreeCommands {
    pub under_way: Vec<Purpose>,
    pub run_failure: Option<RunFailure>,
    pub left_out: Vec<LeftOut>,
}

impl TreeCommands {
    pub fn is_merging(&self, task: AgentId) -> bool {
        self.under_way.iter().any(|purpose| matches!(purpose, Purpose::Merge(tasks) if tasks.contains(&task)))
    }
}

pub type ByRoot = HashMap<AgentId, TreeCommands>;

#[derive(Clone)]
pub struct Commands {
    options: Options,
    observer: Observer,
    by_root: watch::Sender<ByRoot>,
}

impl Commands {
    pub fn new(options: &Options, observer: &Observer) -> Self {
        Self { options: options.clone(), observer: observer.clone(), by_root: watch::Sender::default() }
    }

    pub fn of(&self, root: &RootEntry) -> TreeCommands {
        let mut commands = self.by_root.borrow().get(&root.id).cloned().unwrap_or_default();
        commands.run_failure.take_if(|failure| failure.position != Some(root.position));
        commands
    }

    pub fn subscribe(&self) -> watch::Receiver<ByRoot> {
        self.by_root.subscribe()
    }

    fn change(&self, root: AgentId, change: impl FnOnce(&mut TreeCommands)) {
        self.by_root.send_modify(|by_root| change(by_root.entry(root).or_default()));
    }

    pub fn forget_problems(&self, root: AgentId) {
        self.change(root, |tree| {
            tree.run_failure = None;
            tree.left_out.clear();
        });
    }

    /// Notes that a command is about to be run.
    pub fn begin(&self, root: AgentId, purpose: Purpose) -> Underway {
        self.change(root, |tree| {
            match &purpose {
                Purpose::Run => tree.run_failure = None,
                Purpose::Merge(tasks) => tree.left_out.retain(|left_out| !tasks.contains(&left_out.id)),
            }
            tree.under_way.push(purpose.clone());
        });
        Underway { commands: self.clone(), root, purpose }
    }
}

/// The pages show the command as under way until this is dropped.
pub struct Underway {
    commands: Commands,
    root: AgentId,
    purpose: Purpose,
}

impl Underway {
    /// Runs the command with `--json`, and gives what it has printed. An error is also kept for the tree's pages.
    pub async fn run(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<u8>, Failure> {
        let why = match self.output_of(words).await {
            Ok(output) if output.status.code().is_some_and(|code| code < Exit::Error.code()) => {
                return Ok(output.stdout);
            }
            Ok(output) => error_in(&output),
            Err(error) => format!("the command could not be started: {error}"),
        };
        self.keep_failure(why.clone()).await;
        Err(why.into())
    }

    pub async fn keep_failure(&self, why: String) {
        match &self.purpose {
            Purpose::Merge(tasks) => self.keep_left_out(tasks.iter().map(|&id| LeftOut { id, why: why.clone() })),
            Purpose::Run => {
                let position = self.commands.observer.root_of(self.root).await.ok().map(|root| root.position);
                self.commands.change(self.root, |tree| tree.run_failure = Some(RunFailure { why, position }));
            }
        }
    }

    pub fn keep_left_out(&self, tasks: impl IntoIterator<Item = LeftOut>) {
        self.commands.change(self.root, |tree| tree.left_out.extend(tasks));
    }

    async fn output_of(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> std::io::Result<Output> {
        let options = &self.commands.options;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(words).arg("--json").arg(format!("--lease={}ms", options.lease.as_millis()));
        // A default is found again, and only then does a root go on in the folder in which it began.
        if !options.is_default_store {
            command.env("SUBAGENTS_STORE", &options.store);
        }
        if options.is_agents_folder_given {
            command.env("SUBAGENTS_AGENTS", &options.agents);
        }
        // In a group of its own, it does not get the Ctrl-C that ends the server.
        command.process_group(0).stdin(Stdio::null()).output().await
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.commands.change(self.root, |tree| {
            if let Some(place) = tree.under_way.iter().position(|purpose| *purpose == self.purpose) {
                tree.under_way.remove(place);
            }
        });
    }
}

fn error_in(output: &Output) -> String {
    let notes = format!("\n{}", String::from_utf8_lossy(&output.stderr));
    match notes.rsplit_once("\nerror: ") {
        Some((_, error)) => error.trim().into(),
        None => format!("the command was stopped ({})", output.status),
    }
}

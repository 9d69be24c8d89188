//! The commands, their own flags and their help. A doc comment on a command or a flag here is its help text.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use humantime::parse_duration;

use crate::{
    flag_values,
    shared_flags::{Budget, TurnFlags},
};

const EXAMPLES: &str = "\
Examples:
  subagents run shout hello world              One child for each input
  ls *.rs | subagents run review --each - --root pr-42
  subagents tree pr-42                         What became of each
  subagents diagnostics pr-42                  What is stuck, and what helps

ROOT is a root's name or an id. An ID is a unique start or end of an agent's id, ROOT/NAME, or its branch.
Exit codes: 0 success; 1 a child did not complete, or an agent file is bad; 2 a usage or set-up error.";

// The two processes that `--detach` starts. `process::detach` explains them.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stage {
    #[value(name = "middle")]
    Launcher,
    #[value(name = "back")]
    Background,
}

// A program that can start `subagents mcp`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Host {
    Claude,
    Codex,
    Cursor,
}

/// Runs an AI agent's children, and always knows what became of each.
#[derive(Parser)]
#[command(name = "subagents", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// A SQLite file, or a postgres:// URL. Inside a repository the default is in the git folder, unless this folder has it
    #[arg(long, global = true, value_name = "PATH|URL", default_value = "subagents.db")]
    #[arg(env = "SUBAGENTS_STORE", hide_env_values = true)]
    pub store: String,
    /// The folder of agent files. If the default is not there, those of Claude Code, Codex, OpenCode, Gemini CLI and Copilot
    #[arg(long, global = true, value_name = "DIR", default_value = "agents", env = "SUBAGENTS_AGENTS")]
    pub agents: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// On PostgreSQL, how long this process may be silent before others take over its work
    #[arg(long, global = true, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub lease: Duration,
    #[arg(long, hide = true)]
    pub stage: Option<Stage>,
    /// Whether `--store` was typed, rather than taken from its variable or its default.
    #[arg(skip)]
    pub is_store_on_command_line: bool,
    /// Whether neither `--store` nor its variable was given.
    #[arg(skip)]
    pub is_default_store: bool,
    /// Whether `--agents` or its variable was given.
    #[arg(skip)]
    pub is_agents_folder_given: bool,
    /// Whether the store is the default one in a repository's git folder, which every subfolder finds too.
    #[arg(skip)]
    pub is_store_in_git_folder: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one child per input, wait for all, and print the outcome
    #[command(after_help = "Examples:
  subagents run shout hello world
  subagents run fixer --each bugs.txt --via claude --worktree    Coding agents, each on a branch
  subagents run fixer --tasks backlog/ --via claude --check 'make test' --root night --merge
  subagents run review --each files.txt --root pr-42            Again after a crash, it carries on
  subagents run review --each files.txt --root pr-42 --retry    Also restarts what did not complete")]
    Run(Run),
    /// Run what a tree is still owed, and print its outcome
    #[command(after_help = "Example:\n  subagents resume pr-42")]
    Resume(Resume),
    /// Carry on what failed, timed out or was cancelled, from where it stopped, and print the outcome
    #[command(after_help = "Examples:
  subagents retry pr-42
  subagents retry pr-42 src/lib.rs 7f3a9c21    Only these
  subagents retry pr-42 --budget-usd 20")]
    Retry {
        #[command(flatten)]
        resume: Resume,
        /// Only these agents, by name, id or branch
        #[arg(value_name = "ID", help_heading = "Arguments")]
        ids: Vec<String>,
    },
    /// Show how each task of a root stands: its state, its check, its change, and whether it merges cleanly
    #[command(after_help = "Example:\n  subagents status night")]
    Status {
        /// A root's name or id
        root: String,
    },
    /// Merge a root's tasks, one commit each, and move the branch only to a commit that has passed the check
    #[command(after_help = "Examples:
  subagents merge night
  subagents merge night oxford-comma dates.2 --into release    Only these")]
    Merge(Merge),
    /// Show a tree's agents, or with no ROOT the roots
    #[command(after_help = "Example:\n  subagents tree pr-42 --json")]
    Tree {
        /// A root's name or id
        root: Option<String>,
        /// Only the roots, or the agents of ROOT, with this label. It can be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = flag_values::label)]
        label: Vec<(String, String)>,
    },
    /// Show an agent's journal (with --json, one object per line)
    #[command(after_help = "Example:\n  subagents events 7f3a9c21 --after 12 --follow")]
    Events {
        /// An agent's id or a unique start or end of one, ROOT/NAME, a branch, or a root's name
        id: String,
        /// Start after the event with this number
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: u64,
        /// Show every agent of its tree. Events are then numbered within the tree
        #[arg(long)]
        tree: bool,
        /// Keep printing new events
        #[arg(long, short)]
        follow: bool,
    },
    /// Print the change that an agent has made in its workspace
    #[command(after_help = "Example:\n  subagents diff 7f3a9c21 | git apply")]
    Diff {
        /// An agent's id or a unique start or end of one, ROOT/NAME, or its branch
        id: String,
    },
    /// Show what a tree has used
    #[command(after_help = "Example:\n  subagents report pr-42 --html timeline.html")]
    Report {
        /// A root's name or id
        root: String,
        /// The levels of children to show. Totals always cover the whole tree
        #[arg(long, value_name = "N", default_value_t = 3)]
        depth: usize,
        /// Write a page with a timeline instead
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Show what is running, what is stuck and what helps
    #[command(after_help = "Example:\n  subagents diagnostics pr-42 --silent-after 10s")]
    Diagnostics {
        /// A root's name or id
        root: String,
        /// Name a turn that is silent, or a queue that stands still, for this long
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
        silent_after: Duration,
    },
    /// Follow a tree live in the terminal
    #[command(after_help = "Keys: arrows or j and k move, c cancels the selected agent, a answers an ask, q quits.")]
    Watch {
        /// A root's name or id
        root: String,
    },
    /// Send input to an agent, or a person's message to a root
    #[command(after_help = "Example:\n  subagents send 7f3a9c21 'Check the tests too'")]
    Send {
        /// An agent's id or a unique start or end of one, ROOT/NAME, a branch, or a root's name
        id: String,
        /// The text to send
        input: String,
        /// Wait for its answer, and run the turn here if no other process does
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        turn_flags: TurnFlags,
    },
    /// Cancel an agent's work and all work below it
    #[command(after_help = "Example:\n  subagents cancel pr-42")]
    Cancel {
        /// An agent's id or a unique start or end of one, ROOT/NAME, a branch, or a root's name
        id: String,
    },
    /// Cancel a running agent, or close any other for good
    #[command(after_help = "Example:\n  subagents close 7f3a9c21")]
    Close {
        /// An agent's id or a unique start or end of one, ROOT/NAME, a branch, or a root's name
        id: String,
    },
    /// List a tree's questions to a person
    #[command(after_help = "Example:\n  subagents asks pr-42")]
    Asks {
        /// A root's name or id
        root: String,
    },
    /// Answer one of a tree's questions, with JSON or plain text
    #[command(
        after_help = "Example:\n  subagents answer pr-42 17 yes\n  subagents answer pr-42 18 always\n  subagents answer pr-42 19 no 'Use the test database'",
        allow_negative_numbers = true
    )]
    Answer {
        /// A root's name or id
        root: String,
        /// The number that `asks` shows
        ask: u64,
        /// The answer. To a request: yes, no, or always, which also grants its like from now on
        answer: String,
        /// The same as --why
        #[arg(conflicts_with = "why")]
        reason: Option<String>,
        /// The reason for a no, which the agent reads
        #[arg(long, value_name = "TEXT")]
        why: Option<String>,
    },
    /// Send a lead a signal, which is kept until the lead waits for it
    #[command(
        after_help = "Example:\n  subagents signal order-7 paid '{\"cents\": 1250}'",
        allow_negative_numbers = true
    )]
    Signal {
        /// An agent's id or a unique start or end of one, ROOT/NAME, a branch, or a root's name
        id: String,
        /// The signal's name
        name: String,
        /// Its value, as JSON
        #[arg(default_value = "null", value_parser = crate::flag_values::json)]
        value: serde_json::Value,
        /// Makes the command safe to repeat: the same key and value send nothing more
        #[arg(long)]
        key: Option<String>,
    },
    /// Define a gate, or change its limits while turns wait at it
    #[command(after_help = "Example:\n  subagents gate gpt-4o=5,60/1m")]
    Gate {
        /// NAME=5 at once, NAME=60/1m, or NAME=5,60/1m
        #[arg(value_name = "NAME=LIMIT", value_parser = crate::flag_values::gate)]
        gate: (String, subagents::Gate),
    },
    /// Remove whole trees that are at rest, and give their space back
    #[command(after_help = "Example:\n  subagents prune --older-than 30d --dry-run")]
    Prune {
        /// Only trees that have not changed for this long
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        older_than: Duration,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove one tree that is at rest, for good
    #[command(after_help = "Example:\n  subagents delete pr-42")]
    Delete {
        /// A root's name or id
        root: String,
    },
    /// List and check the agent files
    #[command(after_help = "Example:\n  subagents --agents .claude/agents agents")]
    Agents {
        /// Show the tools as they are with these MCP servers
        #[arg(long, value_name = "FILE")]
        mcp_config: Vec<PathBuf>,
    },
    /// Serve the manager tools to an MCP host, over stdin and stdout
    #[command(after_help = "Examples:
  subagents mcp --print-config claude --via claude --worktree > .mcp.json
  subagents --agents .claude/agents mcp --root my-project --model gpt-5")]
    Mcp(Mcp),
    /// Serve a live page of the store on this machine, and print its URL
    #[command(after_help = "Example:\n  subagents ui --port 7400")]
    Ui(Ui),
    /// Run turns of any tree in a PostgreSQL store, until SIGTERM
    #[command(after_help = "Example:\n  subagents --store postgres://db.internal/agents worker --capacity 16")]
    Worker {
        /// On SIGTERM, how long running turns have to end
        #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse_duration)]
        drain: Duration,
        #[command(flatten)]
        turn_flags: TurnFlags,
    },
    /// Be the engine of a program in another language, over JSON-RPC on stdin and stdout
    #[command(after_help = "Example:\n  subagents serve --schema > protocol.schema.json")]
    Serve(Serve),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(subagents completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Ui {
    /// The port on 127.0.0.1. With one, the URL is the same after a restart [default: any free one]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Name a turn that is silent, or a queue that stands still, for this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub silent_after: Duration,
}

#[derive(Args)]
pub struct Serve {
    /// Print the protocol's JSON Schema, and exit
    #[arg(long)]
    pub schema: bool,
    /// For tests: keep everything in memory, and skip sleeps
    #[arg(long)]
    pub in_memory: bool,
    #[command(flatten)]
    pub turn_flags: TurnFlags,
}

#[derive(Args)]
pub struct Resume {
    /// A root's name or id
    pub root: String,
    /// Print the root and return. The work goes on in the background
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub turn_flags: TurnFlags,
}

#[derive(Args)]
pub struct Merge {
    /// A root's name or id
    pub root: String,
    /// Only these tasks or attempts, by name, id or branch
    #[arg(value_name = "TASK")]
    pub tasks: Vec<String>,
    /// The local branch to merge into [default: the one that the run began on]
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    #[command(flatten)]
    pub turn_flags: TurnFlags,
}

#[derive(Args)]
pub struct Mcp {
    /// The root that keeps this server's children across restarts. Servers can share one [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub root: Option<String>,
    /// The children that run at once [default: 6]
    #[arg(long, value_name = "N")]
    pub max_running: Option<NonZeroUsize>,
    /// The ended children that stay open to more input once their result has been read. Older ones are closed, also when a spawn needs their room [default: --max-agents, or 10000]
    #[arg(long, value_name = "N")]
    pub keep_ended: Option<usize>,
    /// Serve the project that this folder is in: work there, and name the root after it
    #[arg(long, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Let children work on when the host has gone
    #[arg(long)]
    pub detach: bool,
    /// Print the settings with which this host starts the server, with the other flags that are given
    #[arg(long, value_name = "HOST", ignore_case = true)]
    pub print_config: Option<Host>,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub turn_flags: TurnFlags,
}

#[derive(Args)]
pub struct Run {
    /// The type of agent
    pub agent: String,
    /// One input for each child
    #[arg(value_name = "INPUT", required_unless_present_any = ["each", "tasks"])]
    pub inputs: Vec<String>,
    /// One more child for each non-blank line of this file, or of stdin
    #[arg(long, value_name = "FILE|-")]
    pub each: Option<PathBuf>,
    /// A folder of task files, a Markdown checklist, or JSON. Each task gets a child with a workspace
    #[arg(long, value_name = "PATH|-", conflicts_with_all = ["inputs", "each"])]
    pub tasks: Option<PathBuf>,
    /// The branch, tag or commit that the children's workspaces start from [default: HEAD]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Merge each task as it passes, as `merge` does
    #[arg(long)]
    pub merge: bool,
    /// Give each task to this many children. `merge` takes the smallest change that has passed
    #[arg(long, value_name = "N")]
    pub best_of: Option<NonZeroUsize>,
    /// Run again with the same root and inputs, it carries on and repeats nothing [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub root: Option<String>,
    /// A label of the root, by which `tree --label` finds it. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = flag_values::label)]
    pub label: Vec<(String, String)>,
    /// Also restart the children that did not complete, and replace the detached ones
    #[arg(long)]
    pub retry: bool,
    /// Print the root and return. The children go on in the background
    #[arg(long)]
    pub detach: bool,
    /// The children that run at once [default: 6]
    #[arg(long, value_name = "N")]
    pub max_running: Option<NonZeroUsize>,
    /// Each child's deadline, from its start. A coding agent's is an hour of work if nothing sets it [default: its file's, or 10 minutes of work]
    #[arg(long, value_name = "TIME", value_parser = flag_values::time_above_zero)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub turn_flags: TurnFlags,
}

impl Run {
    /// Whether the inputs are tasks, which have names and are meant to be merged.
    pub fn has_tasks(&self) -> bool {
        self.tasks.is_some() || self.merge || self.best_of.is_some()
    }
}

impl Options {
    /// Whether this process is the one that `--detach` leaves to do the work.
    pub fn is_in_background(&self) -> bool {
        self.stage == Some(Stage::Background)
    }
}

//! The commands, their flags and their help.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use humantime::parse_duration;
use subagents::{Approve, Gate};

const EXAMPLES: &str = "\
Examples:
  subagents run shout hello world              One child for each input
  ls *.rs | subagents run review --each - --root pr-42
  subagents tree pr-42                         What became of each
  subagents diagnostics pr-42                  What is stuck, and what helps

ROOT is a root's name or an id. An ID is a unique start or end of an agent's id, ROOT/NAME, or its branch.
Exit codes: 0 success; 1 a child did not complete, or an agent file is bad; 2 a usage or set-up error.";

// Which of the processes that `--detach` starts this is.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stage {
    Middle,
    Back,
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
    pub names_store: bool,
    /// Whether `--agents` or its variable was given.
    #[arg(skip)]
    pub names_agents: bool,
    /// Whether the store is the default one in a repository's git folder.
    #[arg(skip)]
    pub finds_store_from_elsewhere: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one child per input, wait for all, and print the outcome
    #[command(after_help = "Examples:
  subagents run shout hello world
  subagents run fixer --each bugs.txt --via claude --worktree    Coding agents, each on a branch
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
    /// Show a tree's agents, or with no ROOT the roots
    #[command(after_help = "Example:\n  subagents tree pr-42 --json")]
    Tree {
        /// A root's name or id
        root: Option<String>,
        /// Only the roots, or the agents of ROOT, with this label. It can be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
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
        work: Work,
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
    #[command(after_help = "Example:\n  subagents answer pr-42 17 yes", allow_negative_numbers = true)]
    Answer {
        /// A root's name or id
        root: String,
        /// The number that `asks` shows
        ask: u64,
        /// The answer
        answer: String,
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
    Ui {
        /// The port on 127.0.0.1. With one, the URL is the same after a restart [default: any free one]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Run turns of any tree in a PostgreSQL store, until SIGTERM
    #[command(after_help = "Example:\n  subagents --store postgres://db.internal/agents worker --capacity 16")]
    Worker {
        /// On SIGTERM, how long running turns have to end
        #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse_duration)]
        drain: Duration,
        #[command(flatten)]
        work: Work,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(subagents completions bash)")]
    Completions { shell: clap_complete::Shell },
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
    pub work: Work,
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
    pub work: Work,
}

#[derive(Args)]
pub struct Run {
    /// The type of agent
    pub agent: String,
    /// One input for each child
    #[arg(value_name = "INPUT", required_unless_present = "each")]
    pub inputs: Vec<String>,
    /// One more child for each non-blank line of this file, or of stdin
    #[arg(long, value_name = "FILE|-")]
    pub each: Option<PathBuf>,
    /// Run again with the same root and inputs, it carries on and repeats nothing [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub root: Option<String>,
    /// A label of the root, by which `tree --label` finds it. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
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
    #[arg(long, value_name = "TIME", value_parser = above_zero)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub work: Work,
}

/// Limits of a whole tree. They are stored with it.
#[derive(Args)]
pub struct Budget {
    /// Start no model call once the tree has cost this many US dollars. A model that reports no cost needs --price
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget_usd: Option<f64>,
    /// Start no model call once the tree has used this many tokens
    #[arg(long, value_name = "N")]
    pub budget_tokens: Option<u64>,
    /// The most agents in the tree, closed and detached ones aside
    #[arg(long, value_name = "N")]
    pub max_agents: Option<NonZeroUsize>,
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Price {
    pub model: String,
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// What a process that runs turns needs to know.
#[derive(Args)]
#[command(next_help_heading = "Running turns")]
pub struct Work {
    /// The model of agents that name none, or only a class such as `sonnet`
    #[arg(long, value_name = "NAME", env = "SUBAGENTS_MODEL")]
    pub model: Option<String>,
    /// The model for a name that agent files use, such as sonnet=claude-sonnet-4-5
    #[arg(long, value_name = "NAME=MODEL", env = "SUBAGENTS_ALIASES", value_delimiter = ',', value_parser = alias)]
    pub alias: Vec<(String, String)>,
    /// A model's price, in US dollars per million input and output tokens. Add /READ or /READ/WRITE for cached input
    #[arg(long, value_name = "MODEL=IN/OUT", env = "SUBAGENTS_PRICES", value_delimiter = ',', value_parser = price)]
    pub price: Vec<Price>,
    /// The tokens of a model's context, so that a conversation is shortened before it is refused
    #[arg(long, value_name = "MODEL=TOKENS", env = "SUBAGENTS_CONTEXTS", value_delimiter = ',', value_parser = context)]
    pub context: Vec<(String, u64)>,
    /// An OpenAI-style server for all model calls. The variable is for those with no other address [env: OPENAI_BASE_URL]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Another address for one provider, in its own format, such as anthropic=https://gateway.internal/v1
    #[arg(long, value_name = "PROVIDER=URL", value_parser = provider_url)]
    pub provider_url: Vec<(String, String)>,
    /// Record models' text as it arrives
    #[arg(long)]
    pub stream: bool,
    /// Offer the tools of the MCP servers in this file to model agents. It can be repeated
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// The turns that this process runs at once [default: 32 on PostgreSQL, else no limit]
    #[arg(long, value_name = "N")]
    pub capacity: Option<usize>,
    /// Run model agents' files on this coding agent
    #[arg(long, value_name = "NAME", value_parser = ["claude", "codex", "gemini", "opencode"], ignore_case = true)]
    pub via: Option<String>,
    /// Give every child a clone of the repository and a branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// The time to make a child's workspace, which does not count against its deadline [default: the root's, or 10m]
    #[arg(long, value_name = "TIME", value_parser = above_zero)]
    pub workspace_timeout: Option<Duration>,
    /// What becomes of a coding agent's request that no rule decides
    #[arg(long, value_name = "ask|all|none", default_value = "ask", value_parser = approve)]
    pub approve: Approve,
    /// A limit that all processes of the store share: NAME=5 at once, NAME=60/1m, or NAME=5,60/1m. Calls of a model
    /// pass the gate of its name
    #[arg(long, value_name = "NAME=LIMIT", value_parser = gate)]
    pub gate: Vec<(String, Gate)>,
    /// Refuse an ask that nobody answers in this time [default: the root's, or 1h]
    #[arg(long, value_name = "TIME", value_parser = above_zero)]
    pub ask_timeout: Option<Duration>,
}

fn above_zero(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    if time.as_millis() == 0 { Err("it must be at least 1ms".into()) } else { Ok(time) }
}

fn alias(text: &str) -> Result<(String, String), &'static str> {
    let (name, model) = text.split_once('=').ok_or("write NAME=MODEL")?;
    Ok((name.trim().into(), model.trim().into()))
}

fn approve(text: &str) -> Result<Approve, &'static str> {
    text.parse().map_err(|_| "write ask, all or none")
}

fn gate(text: &str) -> Result<(String, Gate), String> {
    let (name, limit) = text.rsplit_once('=').ok_or("write NAME=5, NAME=60/1m or NAME=5,60/1m")?;
    Ok((name.trim().into(), limit.parse().map_err(|error: subagents::Error| error.to_string())?))
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_start_matches('$').parse().ok();
    number.filter(|usd: &f64| usd.is_finite() && *usd >= 0.0).ok_or("write a number of dollars, such as 2.50")
}

fn price(text: &str) -> Result<Price, &'static str> {
    const SHAPE: &str = "write MODEL=IN/OUT, such as gpt-5=1.25/10, or MODEL=IN/OUT/READ/WRITE";
    let (model, prices) = text.rsplit_once('=').ok_or(SHAPE)?;
    match prices.split('/').map(dollars).collect::<Result<Vec<f64>, _>>().as_deref() {
        Ok(&[input, output, ref cache @ ..]) if cache.len() <= 2 => Ok(Price {
            model: model.trim().into(),
            input,
            output,
            cache_read: cache.first().copied(),
            cache_write: cache.get(1).copied(),
        }),
        _ => Err(SHAPE),
    }
}

fn context(text: &str) -> Result<(String, u64), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(model, tokens)| Some((model.trim().into(), tokens.trim().parse().ok()?)));
    parsed.filter(|&(_, tokens)| tokens >= 256).ok_or("write MODEL=TOKENS with at least 256, such as local=32768")
}

fn provider_url(text: &str) -> Result<(String, String), &'static str> {
    label(text).map_err(|_| "write PROVIDER=URL")
}

impl Options {
    /// Whether this process is the one that `--detach` leaves behind.
    pub fn is_back(&self) -> bool {
        self.stage == Some(Stage::Back)
    }
}

//! The groups of flags that several commands take: a tree's budget, and how to run turns.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use clap::Args;
use subagents::{Approve, Gate};

use crate::flag_values::{self, Price};

/// Limits of a whole tree. They are stored with it.
#[derive(Args)]
pub struct Budget {
    /// Start no model call once the tree has cost this many US dollars. A model that reports no cost needs --price
    #[arg(long, value_name = "USD", value_parser = flag_values::dollars)]
    pub budget_usd: Option<f64>,
    /// Start no model call once the tree has used this many tokens
    #[arg(long, value_name = "N")]
    pub budget_tokens: Option<u64>,
    /// The most agents in the tree, closed and detached ones aside
    #[arg(long, value_name = "N")]
    pub max_agents: Option<NonZeroUsize>,
}

/// What a process that runs turns needs to know.
#[derive(Args)]
#[command(next_help_heading = "Running turns")]
pub struct TurnFlags {
    /// The model of agents that name none, or only a class such as `sonnet`
    #[arg(long, value_name = "NAME", env = "SUBAGENTS_MODEL")]
    pub model: Option<String>,
    /// The model for a name that agent files use, such as sonnet=claude-sonnet-4-5
    #[arg(long, value_name = "NAME=MODEL", env = "SUBAGENTS_ALIASES", value_delimiter = ',', value_parser = flag_values::alias)]
    pub alias: Vec<(String, String)>,
    /// A model's price, in US dollars per million input and output tokens. Add /READ or /READ/WRITE for cached input
    #[arg(long, value_name = "MODEL=IN/OUT", env = "SUBAGENTS_PRICES", value_delimiter = ',', value_parser = flag_values::price)]
    pub price: Vec<Price>,
    /// The tokens of a model's context, so that a conversation is shortened before it is refused
    #[arg(long, value_name = "MODEL=TOKENS", env = "SUBAGENTS_CONTEXTS", value_delimiter = ',', value_parser = flag_values::context)]
    pub context: Vec<(String, u64)>,
    /// An OpenAI-style server for all model calls. The variable is for those with no other address [env: OPENAI_BASE_URL]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Another address for one provider, in its own format, such as anthropic=https://gateway.internal/v1
    #[arg(long, value_name = "PROVIDER=URL", value_parser = flag_values::provider_url)]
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
    /// Run model agents' files on this coding agent. Tasks are dealt out over several, as in claude,codex
    #[arg(long, value_name = "NAME", value_parser = ["claude", "codex", "gemini", "opencode"])]
    #[arg(ignore_case = true, value_delimiter = ',')]
    pub via: Vec<String>,
    /// Give every child a clone of the repository and a branch of its own
    #[arg(long)]
    pub worktree: bool,
    /// A line of shell that runs once in each new workspace, before its agent
    #[arg(long, value_name = "COMMAND", value_parser = flag_values::shell_line)]
    pub setup: Option<String>,
    /// A line of shell that must pass on each child's saved work. A failure goes back to the agent
    #[arg(long, value_name = "COMMAND", value_parser = flag_values::shell_line)]
    pub check: Option<String>,
    /// How often the check may run in one turn [default: the agent file's, or 3, and 1 for a command]
    #[arg(long, value_name = "N")]
    pub check_attempts: Option<NonZeroU32>,
    /// The time after which a check is killed, and has failed [default: the agent file's, or 30m]
    #[arg(long, value_name = "TIME", value_parser = flag_values::time_above_zero)]
    pub check_timeout: Option<Duration>,
    /// The time to make a child's workspace, and again for its set-up. Neither counts against its deadline [default: the root's, or 10m]
    #[arg(long, value_name = "TIME", value_parser = flag_values::time_above_zero)]
    pub workspace_timeout: Option<Duration>,
    /// Confine each child, with its set-up, its check and all below it. Commands are then granted without asking
    #[arg(long)]
    pub sandbox: bool,
    /// Let confined agents reach this host, such as pypi.org, *.example.com or localhost:5432. It can be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = flag_values::host)]
    pub allow_host: Vec<String>,
    /// What becomes of a coding agent's request that no rule decides [default: the root's, or ask]
    #[arg(long, value_name = "ask|all|none", value_parser = flag_values::approve)]
    pub approve: Option<Approve>,
    /// A line of shell that is run with one JSON event on its stdin: ask, limit, failed or finished. Blank turns it off [default: the root's]
    #[arg(long, value_name = "COMMAND")]
    pub notify: Option<String>,
    /// A limit that all processes of the store share: NAME=5 at once, NAME=60/1m, or NAME=5,60/1m. Calls of a model
    /// pass the gate of its name
    #[arg(long, value_name = "NAME=LIMIT", value_parser = flag_values::gate)]
    pub gate: Vec<(String, Gate)>,
    /// Refuse an ask that nobody answers in this time [default: the root's, or 1h]
    #[arg(long, value_name = "TIME", value_parser = flag_values::time_above_zero)]
    pub ask_timeout: Option<Duration>,
}

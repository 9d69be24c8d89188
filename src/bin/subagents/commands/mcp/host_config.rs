//! `mcp --print-config`: the settings with which a host starts this same server.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::{ArgMatches, CommandFactory, parser::ValueSource};
use serde_json::{Value, json};

use crate::{
    Failure,
    args::{Cli, Host, Mcp, Options},
    setup::agent_files,
    terminal::output,
};

/// Codex and Cursor start a server with almost no variables. These are passed on by name, and so is any that is set now
/// and has one of the [`PREFIXES`] or [`SUFFIXES`].
const USUAL_VARIABLES: [&str; 5] =
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"];
const PREFIXES: [&str; 8] =
    ["SUBAGENTS_", "XDG_STATE_HOME", "PG", "ANTHROPIC_", "OPENAI_", "GEMINI_", "CLAUDE_CODE_OAUTH_", "CODEX_HOME"];
const SUFFIXES: [&str; 3] = ["_API_KEY", "_BASE_URL", "_PROXY"];
/// A tool call may take as long as the longest wait, and a minute more.
const TOOL_TIMEOUT_SECONDS: u32 = 660;

pub fn print(options: &Options, mcp: &Mcp, host: Host, matches: &ArgMatches) -> Result<(), Failure> {
    agent_files::load_at_least_one(options)?;
    let arguments = arguments(options, mcp, host, matches)?;
    let mut server = json!({"command": absolute_path(&std::env::current_exe()?)?, "args": arguments});
    let variables = variables_to_pass_on();

    let (settings, advice) = match host {
        Host::Claude => {
            (as_json(server)?, "Save it as .mcp.json. `claude -p` also needs: --allowedTools mcp__subagents")
        }
        Host::Cursor => {
            server["env"] = variables.iter().map(|name| (name.clone(), format!("${{env:{name}}}"))).collect();
            (as_json(server)?, "Save it as .cursor/mcp.json.")
        }
        Host::Codex => {
            refuse_to_add_twice()?;
            server["env_vars"] =
                json!(variables.iter().map(String::as_str).chain(USUAL_VARIABLES).collect::<BTreeSet<&str>>());
            server["default_tools_approval_mode"] = "approve".into();
            server["tool_timeout_sec"] = TOOL_TIMEOUT_SECONDS.into();
            (
                toml::to_string(&json!({"mcp_servers": {"subagents": server}}))?,
                "Add it to ~/.codex/config.toml, once for all your projects.",
            )
        }
    };
    output::note(advice);
    if options.is_postgres() {
        output::note(
            "The store's URL is left out, since it can hold a password. Start the host with it in SUBAGENTS_STORE.",
        );
    }
    Ok(output::line(settings.trim_end())?)
}

/// The names of this process's variables that the server may need.
fn variables_to_pass_on() -> BTreeSet<String> {
    let is_needed = |name: &String| {
        PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || SUFFIXES.iter().any(|suffix| name.to_uppercase().ends_with(suffix))
    };
    std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_needed).collect()
}

fn as_json(server: Value) -> serde_json::Result<String> {
    serde_json::to_string_pretty(&json!({"mcpServers": {"subagents": server}}))
}

/// Codex does not start with two tables of one name, which `>> ~/.codex/config.toml` in a second project would give.
fn refuse_to_add_twice() -> Result<(), Failure> {
    let codex_home = match std::env::var_os("CODEX_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => std::env::home_dir().map(|home| home.join(".codex")).unwrap_or_default(),
    };
    let file = codex_home.join("config.toml");
    let Ok(settings) = rustix::fs::stat(&file) else { return Ok(()) };
    let Ok(stdout) = rustix::fs::fstat(std::io::stdout()) else { return Ok(()) };
    let is_stdout = settings.st_dev == stdout.st_dev && settings.st_ino == stdout.st_ino;
    if is_stdout && std::fs::read_to_string(&file)?.contains("[mcp_servers.subagents]") {
        let file = file.display();
        return Err(format!(
            "{file} has this server already, and one entry serves every project; to replace it, first run: codex mcp \
             remove subagents"
        )
        .into());
    }
    Ok(())
}

fn absolute_path(path: &Path) -> Result<String, Failure> {
    let path = std::path::absolute(path)?.into_os_string();
    Ok(path.into_string().map_err(|path| format!("{} is not UTF-8, as a host's settings must be", path.display()))?)
}

/// The server's arguments name nothing of this project, unless the user has. Claude Code and Codex start a server in
/// the folder in which they run.
fn arguments(options: &Options, mcp: &Mcp, host: Host, matches: &ArgMatches) -> Result<Vec<String>, Failure> {
    let project = match (&mcp.project, host) {
        (Some(_), _) => absolute_path(Path::new("."))?,
        (None, Host::Cursor) => "${workspaceFolder}".into(),
        (None, Host::Claude | Host::Codex) => ".".into(),
    };
    let mut words = vec!["mcp".into(), "--detach".into(), format!("--project={project}")];
    if options.is_postgres() {
        words.push(format!("--lease={}", humantime::format_duration(options.lease)));
    } else if options.store.contains("://") || options.store.contains("password=") {
        return Err("--store takes the path of a SQLite file, or a URL that starts with postgres://".into());
    } else if !options.is_default_store {
        words.push(format!("--store={}", absolute_path(Path::new(&options.store))?));
    }
    if options.is_agents_folder_given {
        words.push(format!("--agents={}", absolute_path(&options.agents)?));
    }
    for file in &mcp.turn_flags.mcp_config {
        words.push(format!("--mcp-config={}", absolute_path(file)?));
    }
    words.extend(other_typed_flags(matches));
    Ok(words)
}

/// The flags of `mcp` that are passed on just as they were typed.
fn other_typed_flags(matches: &ArgMatches) -> Vec<String> {
    const HANDLED_APART: [&str; 4] = ["project", "detach", "mcp_config", "print_config"];
    let cli = Cli::command();
    let Some(command) = cli.find_subcommand("mcp") else { return Vec::new() };
    let Some(typed) = matches.subcommand_matches("mcp") else { return Vec::new() };
    let mut words = Vec::new();
    for flag in command.get_arguments() {
        let id = flag.get_id().as_str();
        let long = flag.get_long().unwrap_or_default();
        if HANDLED_APART.contains(&id) || typed.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if !flag.get_action().takes_values() {
            words.push(format!("--{long}"));
        } else if let Some(values) = typed.get_raw(id) {
            words.extend(values.map(|value| format!("--{long}={}", value.display())));
        }
    }
    words
}

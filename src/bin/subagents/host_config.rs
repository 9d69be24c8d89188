//! `mcp --print-config`: the settings with which a host starts this same server.

use std::{collections::BTreeSet, path::Path};

use clap::{ArgMatches, CommandFactory, ValueEnum, parser::ValueSource};
use serde_json::{Value, json};

use crate::{
    Failure, agents,
    args::{Cli, Mcp, Options},
    output,
};

/// Codex and Cursor start a server with almost no variables. These are passed on by name, and so is any that is set now
/// and has one of the [`PREFIXES`] or [`SUFFIXES`].
const USUAL: [&str; 5] =
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"];
const PREFIXES: [&str; 8] =
    ["SUBAGENTS_", "XDG_STATE_HOME", "PG", "ANTHROPIC_", "OPENAI_", "GEMINI_", "CLAUDE_CODE_OAUTH_", "CODEX_HOME"];
const SUFFIXES: [&str; 3] = ["_API_KEY", "_BASE_URL", "_PROXY"];
/// The longest wait, and a minute.
const TOOL_TIMEOUT_SECONDS: u32 = 660;

#[derive(Clone, Copy, ValueEnum)]
pub enum Host {
    Claude,
    Codex,
    Cursor,
}

pub fn print(options: &Options, mcp: &Mcp, host: Host, matches: &ArgMatches) -> Result<(), Failure> {
    agents::load_some(options)?;
    let folder = std::env::current_dir()?;
    let mut server = json!({"command": text(&std::env::current_exe()?)?, "args": arguments(options, mcp, matches)?});
    let is_needed = |name: &String| {
        PREFIXES.iter().any(|start| name.starts_with(start))
            || SUFFIXES.iter().any(|end| name.to_uppercase().ends_with(end))
    };
    let set: BTreeSet<String> =
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_needed).collect();

    let (settings, advice) = match host {
        Host::Claude => {
            (as_json(server)?, "Save it as .mcp.json. `claude -p` also needs: --allowedTools mcp__subagents")
        }
        Host::Cursor => {
            server["env"] = set.iter().map(|name| (name.clone(), format!("${{env:{name}}}"))).collect();
            (as_json(server)?, "Save it as .cursor/mcp.json.")
        }
        Host::Codex => {
            server["cwd"] = text(&folder)?.into();
            server["env_vars"] = json!(set.iter().map(String::as_str).chain(USUAL).collect::<BTreeSet<&str>>());
            server["default_tools_approval_mode"] = "approve".into();
            server["tool_timeout_sec"] = TOOL_TIMEOUT_SECONDS.into();
            (toml::to_string(&json!({"mcp_servers": {"subagents": server}}))?, "Add it to ~/.codex/config.toml.")
        }
    };
    output::note(advice);
    if options.is_postgres() {
        output::note(
            "The store's URL is left out, since it can hold a password. Start the host with it in SUBAGENTS_STORE.",
        );
    }
    Ok(output::lines([settings.trim_end()])?)
}

fn as_json(server: Value) -> serde_json::Result<String> {
    serde_json::to_string_pretty(&json!({"mcpServers": {"subagents": server}}))
}

/// A host starts the server in a folder of its own choice.
fn text(path: &Path) -> Result<String, Failure> {
    let path = std::path::absolute(path)?.into_os_string();
    Ok(path.into_string().map_err(|path| format!("{} is not UTF-8, as a host's settings must be", path.display()))?)
}

fn arguments(options: &Options, mcp: &Mcp, matches: &ArgMatches) -> Result<Vec<String>, Failure> {
    let of_folder = std::env::current_dir()?.file_name().map(|name| name.to_string_lossy().into_owned());
    let root = mcp.root.clone().or(of_folder).unwrap_or_else(|| "mcp".into());
    let mut words = vec!["mcp".into(), "--detach".into(), format!("--root={root}")];
    if options.is_postgres() {
        words.push(format!("--lease={}", humantime::format_duration(options.lease)));
    } else if options.store.contains("://") || options.store.contains("password=") {
        return Err("--store takes the path of a SQLite file, or a URL that starts with postgres://".into());
    } else {
        words.push(format!("--store={}", text(Path::new(&options.store))?));
    }
    if options.agents.exists() {
        words.push(format!("--agents={}", text(&options.agents)?));
    }
    for file in &mcp.work.mcp_config {
        words.push(format!("--mcp-config={}", text(file)?));
    }

    let cli = Cli::command();
    let Some((command, typed)) = cli.find_subcommand("mcp").zip(matches.subcommand_matches("mcp")) else {
        return Ok(words);
    };
    for flag in command.get_arguments() {
        let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
        let is_done = ["root", "detach", "mcp_config", "print_config"].contains(&id);
        if is_done || typed.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if flag.get_action().takes_values() {
            words.extend(typed.get_raw(id).into_iter().flatten().map(|value| format!("--{long}={}", value.display())));
        } else {
            words.push(format!("--{long}"));
        }
    }
    Ok(words)
}

//! Reading a key's value as the kind of thing that it must be.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::key_names::normalise;
use crate::{Limits, Permission, Sandbox, spec::scope::Scoped, text::quote};

const ACP_PRESETS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// A [`word`] without the space around it.
pub(super) fn text(value: Value) -> Result<String, String> {
    word(value).map(|word| word.trim().into())
}

/// A string, a number or a boolean, as it is written.
pub(super) fn word(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        other => Err(format!("expected text, not {}", quote(&other.to_string()))),
    }
}

pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

pub(super) fn count<T: FromStr>(value: Value) -> Result<T, String> {
    choice(&text(value)?, "a whole number")
}

pub(super) fn choice<T: FromStr>(text: &str, expected: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("expected {expected}, not {}", quote(text)))
}

pub(super) fn duration(value: Value) -> Result<Duration, String> {
    choice::<humantime::Duration>(&text(value)?, "a time with its unit, such as \"30s\" or \"5m\"").map(Into::into)
}

pub(super) fn command(value: Value) -> Result<Vec<String>, String> {
    match value {
        Value::Array(words) if !words.is_empty() => words.into_iter().map(word).collect(),
        _ => Err("expected a list of words, such as [\"tr\", \"a-z\", \"A-Z\"]; no shell splits it".into()),
    }
}

/// The name of a coding agent that we know, or the words of a command.
pub(super) fn acp(value: Value) -> Result<Vec<String>, String> {
    if !value.is_string() {
        return command(value);
    }
    let name = text(value)?;
    match ACP_PRESETS.into_iter().find(|preset| preset.eq_ignore_ascii_case(&name)) {
        Some(preset) => Ok(vec![preset.into()]),
        None => Err(format!(
            "expected claude, codex, gemini or opencode, or a command as a list of words, not {}",
            quote(&name)
        )),
    }
}

pub(super) fn permission(value: &Value) -> Result<Permission, String> {
    let word = text(value.clone())?;
    typed(word.to_lowercase().into()).map_err(|_| format!("{} is not allow, ask or deny", quote(&word)))
}

pub(super) fn limits(table: Value) -> Result<Limits, String> {
    let mut limits = Limits::new();
    for (key, value) in typed::<BTreeMap<String, Value>>(table)? {
        limits = match normalise(&key).as_str() {
            "maxdepth" => limits.max_depth(count(value)?),
            "maxrunning" => limits.max_running(count(value)?),
            "maxdelegations" => limits.max_delegations(count(value)?),
            "maxresumes" => limits.max_resumes(count(value)?),
            "maxtextbytes" => limits.max_text_bytes(count(value)?),
            "maxunread" => limits.max_unread(count(value)?),
            "maxtoolresultbytes" => limits.max_tool_result_bytes(count(value)?),
            "turntimeout" => limits.turn_timeout(duration(value)?),
            "waittimeout" => limits.wait_timeout(duration(value)?),
            "asktimeout" => limits.ask_timeout(duration(value)?),
            "grace" => limits.grace(duration(value)?),
            _ => {
                return Err(format!(
                    "{} is not one of max_depth, max_running, max_delegations, max_resumes, max_text_bytes, max_unread, \
                     max_tool_result_bytes, turn_timeout, wait_timeout, ask_timeout and grace",
                    quote(&key)
                ));
            }
        };
    }
    Ok(limits)
}

/// `true`, `false`, or a table that widens the sandbox.
pub(super) fn sandbox(value: Value) -> Result<Option<Sandbox>, String> {
    let Value::Object(table) = value else {
        let written = text(value.clone()).unwrap_or_else(|_| value.to_string()).to_lowercase();
        let is_confined: bool = choice(&written, "true, false, or a table of hosts, read and write")?;
        return Ok(is_confined.then(Sandbox::new));
    };
    let mut policy = Sandbox::new();
    for (key, entries) in table {
        let add: fn(Sandbox, String) -> Sandbox = match normalise(&key).as_str() {
            "hosts" => Sandbox::host,
            "read" => Sandbox::read,
            "write" => Sandbox::write,
            _ => return Err(format!("{} is not one of hosts, read and write", quote(&key))),
        };
        policy = names(entries)?.into_iter().fold(policy, add);
    }
    Ok(Some(policy))
}

/// A list, or names between commas. A comma inside brackets does not separate.
pub(super) fn names(value: Value) -> Result<Vec<String>, String> {
    let line = match value {
        Value::Array(items) => return items.into_iter().map(text).collect(),
        Value::String(line) if line.contains(|c: char| c != ',' && !c.is_whitespace()) => line,
        _ => return Err("expected names between commas, or a list; write [] for none".into()),
    };
    let mut depth = 0;
    let parts = line.split(|letter: char| {
        match letter {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    });
    Ok(parts.map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect())
}

/// The [`names`] of tools. Each may have a scope in brackets, as `Bash(git:*)` does.
pub(super) fn tools(value: Value) -> Result<Vec<String>, String> {
    let tools = names(value)?;
    for tool in &tools {
        let name = Scoped::read(tool).map_or(tool.as_str(), |scoped| scoped.tool);
        check_tool(name)?;
    }
    Ok(tools)
}

fn check_tool(tool: &str) -> Result<(), String> {
    if !tool.is_empty() && tool.chars().all(|c| c.is_alphanumeric() || "_-.:/@*".contains(c)) {
        return Ok(());
    }
    Err(format!("{} is not a tool's name; put commas between names, as in `Read, Grep`", quote(tool)))
}

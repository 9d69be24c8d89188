//! Reading a key's value as the kind of thing that it must be.

use std::{str::FromStr, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::quote;

pub(super) fn text(value: Value) -> Result<String, String> {
    word(value).map(|word| word.trim().into())
}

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

pub(super) fn preset(name: &str) -> Result<String, String> {
    let known = ["claude", "codex", "gemini", "opencode"].into_iter().find(|known| known.eq_ignore_ascii_case(name));
    let expected = "expected claude, codex, gemini or opencode, or a command as a list of words";
    known.map(Into::into).ok_or_else(|| format!("{expected}, not {}", quote(name)))
}

/// A list, or names between commas. A comma inside brackets does not separate.
pub(super) fn names(value: Value) -> Result<Vec<String>, String> {
    let line = match value {
        Value::Array(items) => return items.into_iter().map(text).collect(),
        Value::String(line) if line.contains(|c: char| c != ',' && !c.is_whitespace()) => line,
        _ => return Err("expected names between commas, or a list; write [] for none".into()),
    };
    let mut depth = 0;
    let parts = line.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    Ok(parts.map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect())
}

/// Each may have a scope in brackets, as `Bash(git:*)` does.
pub(super) fn tools(value: Value) -> Result<Vec<String>, String> {
    let tools = names(value)?;
    for tool in &tools {
        check_tool(tool.strip_suffix(')').and_then(|scoped| scoped.split_once('(')).map_or(tool, |(name, _)| name))?;
    }
    Ok(tools)
}

fn check_tool(tool: &str) -> Result<(), String> {
    if !tool.is_empty() && tool.chars().all(|c| c.is_alphanumeric() || "_-.:/@*".contains(c)) {
        return Ok(());
    }
    Err(format!("{} is not a tool's name; put commas between names, as in `Read, Grep`", quote(tool)))
}

//! Codex reads files through its shell. Its sandbox lets a command read anything, and it asks only to do more.

use std::{io, process::Command};

use serde_json::{Map, Value};

use super::{
    environment::variable,
    restrictions::{Restrictions, add_gap},
};
use crate::Permission;

const SETTINGS: &str = "CODEX_CONFIG";

pub(super) fn prepare(restrictions: &Restrictions, command: &mut Command) -> io::Result<()> {
    command.env("INITIAL_AGENT_MODE", "read-only");
    // Codex's provider does the search, so Codex cannot ask first.
    if restrictions.needs("WebSearch") != Permission::Allow {
        set(command, "web_search", "disabled".into())?;
    }
    Ok(())
}

/// Overrides one of the user's settings.
pub(crate) fn set(command: &mut Command, key: &str, value: Value) -> io::Result<()> {
    let mut settings: Map<String, Value> = match variable(command, SETTINGS) {
        Some(json) => serde_json::from_str(&json).map_err(|_| io::Error::other("CODEX_CONFIG is not JSON"))?,
        None => Map::new(),
    };
    settings.insert(key.into(), value);
    command.env(SETTINGS, Value::from(settings).to_string());
    Ok(())
}

pub(super) fn add_gaps(gaps: &mut Vec<String>, restrictions: &Restrictions) {
    let habit = "does not ask before a command that only reads, such as `cat`";
    add_gap(gaps, habit, restrictions.about("Bash").chain(restrictions.about("Read")));
}

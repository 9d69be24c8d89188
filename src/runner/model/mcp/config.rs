//! The `mcpServers` file of Claude Code, Claude Desktop, Cursor and Gemini CLI.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct File {
    // VS Code's name for it.
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Config>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub command: String,
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, Value>,
    #[serde(alias = "httpUrl")]
    pub url: String,
    pub headers: BTreeMap<String, Value>,
    #[serde(rename = "type")]
    transport: String,
    disabled: bool,
    /// Of a call, in milliseconds.
    timeout: Option<u64>,
    startup_timeout_sec: Option<f64>,
    /// Each value whose name is like a secret's.
    #[serde(skip)]
    pub secrets: Vec<String>,
}

pub(super) fn parse(json: &str) -> Result<BTreeMap<String, Config>> {
    let file: File = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        // Its own words could quote a key.
        let (line, shape) = (error.line(), r#"{"mcpServers": {"NAME": {"command": "…", "args": ["…"]}}}"#);
        let what = if error.is_data() { "have another shape" } else { "are not valid JSON" };
        Error::setup(format!("the MCP settings {what} at line {line}; write {shape}"))
    })?;
    let mut servers = file.servers;
    servers.retain(|_, config| !config.disabled);
    for (name, config) in &mut servers {
        config.complete().map_err(|why| Error::setup(format!("the MCP server {name:?} {why}")))?;
    }
    Ok(servers)
}

impl Config {
    pub fn call_timeout(&self) -> Duration {
        self.timeout.map_or(DEFAULT_CALL_TIMEOUT, Duration::from_millis)
    }

    pub fn start_timeout(&self) -> Duration {
        self.startup_timeout_sec
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(DEFAULT_START_TIMEOUT)
    }

    fn complete(&mut self) -> Result<(), String> {
        if self.command.is_empty() == self.url.is_empty() {
            return Err("needs a `command` or a `url`, and not both".into());
        }
        if self.transport.eq_ignore_ascii_case("sse") {
            return Err("has the old transport `sse`; give its streamable HTTP address, or a command".into());
        }
        for text in [&mut self.command, &mut self.url].into_iter().chain(&mut self.args).chain(&mut self.cwd) {
            *text = expand(text)?;
        }
        for (name, value) in self.env.iter_mut().chain(&mut self.headers) {
            let (text, name) = (expand(&word(value))?, name.to_uppercase());
            if ["KEY", "TOKEN", "SECRET", "PASSW", "AUTH"].iter().any(|sign| name.contains(sign)) {
                self.secrets.push(text.trim_start_matches("Bearer ").into());
            }
            *value = text.into();
        }
        self.secrets.extend(self.url.split_once('?').map(|(_, query)| query.into()));
        self.secrets.retain(|secret| secret.len() >= 6);
        Ok(())
    }
}

/// People write a port as a number.
pub(super) fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Puts this process's variables in for `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = std::env::var(name.trim_start_matches("env:")).ok().or(default.map(Into::into));
        expanded += before;
        expanded += &value.ok_or_else(|| format!("needs the variable {name:?}, which is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}

//! The `mcpServers` file of Claude Code, Claude Desktop, Cursor and Gemini CLI.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(30);
const TRANSPORTS: [&str; 6] = ["", "stdio", "local", "http", "remote", "streamablehttp"];
/// Keys that are only for people to read.
const REMARKS: [&str; 4] = ["$schema", "$comment", "description", "name"];

#[derive(Deserialize)]
struct SettingsFile {
    // VS Code calls this key `servers`.
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, ServerConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServerConfig {
    pub command: String,
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub env: BTreeMap<String, Value>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    pub url: String,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, Value>,
    #[serde(rename = "type", alias = "transport")]
    transport: String,
    disabled: bool,
    /// The timeout of a call, in milliseconds.
    timeout: Option<u64>,
    tool_timeout_sec: Option<f64>,
    startup_timeout_sec: Option<f64>,
    enabled: Option<bool>,
    #[serde(rename = "includeTools", alias = "enabledTools", alias = "enabled_tools", alias = "tools")]
    included: Option<Vec<String>>,
    #[serde(rename = "excludeTools", alias = "disabledTools", alias = "disabled_tools")]
    excluded: Vec<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

pub(crate) fn parse(json: &str) -> Result<BTreeMap<String, ServerConfig>> {
    let file: SettingsFile = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        // The parser's own message is not shown, since it could quote a secret.
        let line = error.line();
        let shape = r#"{"mcpServers": {"NAME": {"command": "…", "args": ["…"]}}}"#;
        let what = if error.is_data() { "have another shape" } else { "are not valid JSON" };
        Error::setup(format!("the MCP settings {what} at line {line}; write {shape}"))
    })?;
    let mut servers = file.servers;
    servers.retain(|_, config| !config.disabled && config.enabled != Some(false));
    for (name, config) in &mut servers {
        config.check_and_expand().map_err(|why| Error::setup(format!("the MCP server {name:?} {why}")))?;
    }
    Ok(servers)
}

/// A warning about the keys beside the servers, if the file has any.
pub(super) fn unused_at_top(json: &str) -> Option<String> {
    let file: BTreeMap<String, Value> = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
    let is_unused = |key: &&str| !["mcpServers", "servers"].contains(key) && !REMARKS.contains(key);
    let unused: Vec<&str> = file.keys().map(String::as_str).filter(is_unused).collect();
    (!unused.is_empty()).then(|| format!("of the MCP settings only the servers are read, and not {unused:?}"))
}

impl ServerConfig {
    pub fn call_timeout(&self) -> Duration {
        self.timeout.map(Duration::from_millis).or(seconds(self.tool_timeout_sec)).unwrap_or(DEFAULT_CALL_TIMEOUT)
    }

    pub fn start_timeout(&self) -> Duration {
        seconds(self.startup_timeout_sec).unwrap_or(DEFAULT_START_TIMEOUT)
    }

    /// Whether the settings may leave some of the server's tools out.
    pub fn filters_tools(&self) -> bool {
        !self.excluded.is_empty() || self.included.as_ref().is_some_and(|names| !names.iter().any(|name| name == "*"))
    }

    /// Whether the settings let a model have the tool that the server calls `tool`.
    pub fn offers(&self, tool: &str) -> bool {
        let is_in = |patterns: &[String]| patterns.iter().any(|pattern| fits(pattern, tool));
        !self.filters_tools() || (self.included.as_deref().is_none_or(is_in) && !is_in(&self.excluded))
    }

    /// Warns of the settings that have no effect on a server with these tools. Each warning follows the server's name.
    pub fn warnings(&self, tools: &[&str]) -> Vec<String> {
        let mut unused: Vec<&str> = self.unknown.keys().map(String::as_str).collect();
        unused.retain(|key| !REMARKS.contains(key));
        let is_http = self.command.is_empty();
        if is_http {
            if !self.args.is_empty() {
                unused.push("args");
            }
            if !self.env.is_empty() {
                unused.push("env");
            }
            if self.cwd.is_some() {
                unused.push("cwd");
            }
        } else if !self.headers.is_empty() {
            unused.push("headers");
        }
        let mut warnings: Vec<String> =
            unused.iter().map(|key| format!("has the key {key:?}, which does nothing here")).collect();
        for pattern in self.included.iter().flatten().chain(&self.excluded) {
            if !tools.iter().any(|tool| fits(pattern, tool)) {
                warnings.push(format!("has no tool {pattern:?}, which its settings name"));
            }
        }
        if tools.is_empty() {
            warnings.push("has neither tools nor resources".into());
        }
        warnings
    }

    /// Each value of a variable or a header whose name is like a secret's, and the query of the server's URL.
    pub fn secrets(&self) -> Vec<String> {
        let is_secret = |name: &str| {
            ["KEY", "TOKEN", "SECRET", "PASSW", "AUTH", "COOKIE"].iter().any(|sign| name.to_uppercase().contains(sign))
        };
        let mut secrets = Vec::new();
        for (_, value) in self.env.iter().chain(&self.headers).filter(|(name, _)| is_secret(name)) {
            secrets.push(as_text(value).trim_start_matches("Bearer ").trim_start_matches("Basic ").into());
        }
        if let Some((_, query)) = self.url.split_once('?') {
            let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            secrets.extend(pairs.filter(|(name, _)| is_secret(name)).map(|(_, value)| value.into()));
            secrets.push(query.into());
        }
        secrets
    }

    /// Checks the settings, and puts in the variables that they name. An error follows the server's name.
    fn check_and_expand(&mut self) -> Result<(), String> {
        if self.command.is_empty() == self.url.is_empty() {
            return Err("needs a `command` or a `url`, and not both".into());
        }
        if self.transport.eq_ignore_ascii_case("sse") {
            return Err("has the old transport `sse`; give its streamable HTTP address, or a command".into());
        }
        if !TRANSPORTS.contains(&&*self.transport.to_lowercase().replace(['-', '_'], "")) {
            return Err(format!("has the transport {:?}; write `stdio` or `http`", self.transport));
        }
        // Ignoring such a key could offer a tool that the key was meant to keep back.
        if let Some(key) = self.unknown.keys().find(|key| key.to_lowercase().contains("tools")) {
            return Err(format!("has the key {key:?}, which is not known; write `includeTools` or `excludeTools`"));
        }
        let is_invalid = |time: Option<f64>| time.is_some() && seconds(time).is_none();
        if is_invalid(self.tool_timeout_sec) || is_invalid(self.startup_timeout_sec) {
            return Err("has a timeout that is no length of time".into());
        }
        self.command = expand(&self.command)?;
        self.url = expand(&self.url)?;
        for argument in &mut self.args {
            *argument = expand(argument)?;
        }
        if let Some(cwd) = &mut self.cwd {
            *cwd = expand(cwd)?;
        }
        for value in self.env.values_mut().chain(self.headers.values_mut()) {
            *value = expand(&as_text(value))?.into();
        }
        Ok(())
    }
}

fn seconds(seconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?).ok()
}

/// `pattern` is a tool's name, in which one `*` stands for any text.
fn fits(pattern: &str, tool: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => tool.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == tool,
    }
}

/// A string as it is, and any other value as JSON. People write a port as a number.
pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Puts this process's variables in for `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let value = std::env::var(name.trim_start_matches("env:")).ok().or(default.map(Into::into));
        expanded += before;
        expanded += &value.ok_or_else(|| format!("needs the variable {name:?}, which is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}

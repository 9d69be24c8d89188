//! Pure: a call of a tool, as all that the agent has said of it.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{Meta, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind};
use serde_json::Value;

use super::super::preset::Product;
use crate::text::head;

pub(crate) const TITLE_BYTES: usize = 500;
/// A person is not asked to read more than this.
const MAX_DETAILS_BYTES: usize = 64 << 10;
/// A longer command, or longer paths together, count as unknown.
const MAX_SUBJECT_BYTES: usize = 256 << 10;
const PATH_FIELDS: [&str; 6] = ["file_path", "filePath", "filepath", "notebook_path", "path", "movePath"];

/// A coding agent's call of one of its tools. Its size is bounded, whatever the agent sends.
#[derive(Clone, Debug, Default)]
pub(crate) struct AgentCall {
    pub kind: ToolKind,
    pub status: ToolCallStatus,
    /// Whether the agent's own rules have refused the call.
    pub is_refused_by_agent: bool,
    /// The folder in which the call's command starts. It is empty unless the agent says.
    pub folder: PathBuf,
    title: Option<String>,
    name: Option<String>,
    /// `mcp__SERVER__TOOL`, if the agent has said that it is a tool of an MCP server.
    mcp_name: Option<String>,
    is_mcp_call_of_codex: bool,
    /// `mcp__SERVER__TOOL`, from the fields of the call's input.
    mcp_name_in_input: Option<String>,
    command: Option<String>,
    url: Option<String>,
    locations: Vec<PathBuf>,
    diffs: Vec<PathBuf>,
    paths_in_input: Vec<PathBuf>,
    is_too_large: bool,
    input: Option<String>,
    content: Option<String>,
}

impl AgentCall {
    /// Takes in an update, which has only the fields that changed.
    pub fn update(&mut self, update: ToolCallUpdate) {
        let fields = update.fields;
        self.kind = fields.kind.unwrap_or(self.kind);
        self.status = fields.status.unwrap_or(self.status);
        if let Some(title) = fields.title {
            self.title = Some(self.bounded(&title));
        }
        if let Some(name) = fields.name {
            self.name = Some(head(&name, TITLE_BYTES).into());
        }
        if let Some(input) = fields.raw_input
            && !input.is_null()
            && input != serde_json::json!({})
        {
            self.read_input(&input);
        }
        if let Some(locations) = fields.locations.filter(|locations| !locations.is_empty()) {
            self.locations = self.bounded_paths(locations.into_iter().map(|location| location.path).collect());
        }
        if let Some(content) = fields.content.filter(|content| !content.is_empty()) {
            self.read_content(content);
        }
        if let Some(meta) = &update.meta {
            self.read_meta(meta);
        }
    }

    fn read_input(&mut self, input: &Value) {
        self.input = Some(details(input));
        self.mcp_name_in_input = mcp_name(&input["server"], &input["tool"]);
        match &input["command"] {
            Value::String(command) => self.command = Some(self.bounded(command)),
            Value::Array(words) => self.command = Some(self.bounded(&as_one_line(words))),
            _ => {}
        }
        if let Some(folder) = ["workdir", "cwd", "dir_path"].iter().find_map(|field| input[field].as_str()) {
            self.folder = self.bounded(folder).into();
        }
        if let Some(url) = input["url"].as_str() {
            self.url = Some(self.bounded(url));
        }
        let mut paths = Vec::new();
        // OpenCode lists the files of a patch.
        if let Some(files) = input["files"].as_array() {
            paths.extend(files.iter().flat_map(paths_in_fields));
        }
        paths.extend(paths_in_fields(input));
        self.paths_in_input = self.bounded_paths(paths);
    }

    fn read_content(&mut self, content: Vec<ToolCallContent>) {
        self.content = serde_json::to_value(&content).ok().as_ref().map(details);
        let diffs = content.into_iter().filter_map(|item| match item {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        });
        self.diffs = self.bounded_paths(diffs.collect());
    }

    fn read_meta(&mut self, meta: &Meta) {
        let is_set = |flag: &str| meta.get(flag).is_some_and(|value| *value == true);
        self.is_mcp_call_of_codex |= is_set("is_mcp_tool_call") || is_set("is_mcp_tool_approval");
        if let Some(gemini) = meta.get("gemini-cli") {
            self.mcp_name = mcp_name(&gemini["mcp"]["server_name"], &gemini["mcp"]["tool_name"]);
        }
        if let Some(claude) = meta.get("claudeCode") {
            self.is_refused_by_agent |= claude["toolResponse"]["decisionReasonType"].is_string();
        }
    }

    fn bounded(&mut self, text: &str) -> String {
        self.is_too_large |= text.len() > MAX_SUBJECT_BYTES;
        head(text, MAX_SUBJECT_BYTES).into()
    }

    fn bounded_paths(&mut self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let bytes: usize = paths.iter().map(|path| path.as_os_str().len() + size_of::<PathBuf>()).sum();
        if bytes > MAX_SUBJECT_BYTES {
            self.is_too_large = true;
            return Vec::new();
        }
        paths
    }

    pub fn title(&self) -> &str {
        self.title.as_deref().or(self.name.as_deref()).unwrap_or("a tool")
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    pub fn is_edit(&self) -> bool {
        matches!(self.kind, ToolKind::Edit | ToolKind::Delete | ToolKind::Move)
    }

    pub fn is_read(&self) -> bool {
        matches!(self.kind, ToolKind::Read | ToolKind::Search)
    }

    /// `mcp__SERVER__TOOL`, however the agent says that it is a tool of an MCP server.
    pub fn mcp_name(&self, product: Product) -> Option<String> {
        if self.name.as_ref().is_some_and(|name| name.starts_with("mcp__")) {
            return self.name.clone();
        }
        if self.is_mcp_call_of_codex {
            return self.mcp_name_in_input.clone();
        }
        let is_opencodes_own = ["external_directory", "doom_loop"].contains(&self.title());
        if product == Product::OpenCode && self.kind == ToolKind::Other && !is_opencodes_own {
            let (server, tool) = self.title().split_once('_')?;
            return Some(format!("mcp__{server}__{tool}"));
        }
        self.mcp_name.clone()
    }

    /// The names that agent files may have for the tool. Those are Claude Code's names, so the tool of another agent is
    /// named by its kind.
    pub fn names(&self) -> Vec<&str> {
        let of_kind: &[&str] = match self.kind {
            ToolKind::Execute => &["Bash"],
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => &["Edit", "Write"],
            ToolKind::Read => &["Read"],
            ToolKind::Search => &["Grep", "Glob"],
            ToolKind::Fetch => &["WebFetch", "WebSearch"],
            _ => &[],
        };
        match self.name.as_deref() {
            Some(name) if of_kind.contains(&name) => vec![name],
            Some(name) => [of_kind, &[name]].concat(),
            None if of_kind.is_empty() => vec![self.title()],
            None => of_kind.to_vec(),
        }
    }

    /// The call's command line or URL. Gemini gives a command only as the title.
    pub fn subject(&self) -> Option<&str> {
        if self.is_too_large {
            return None;
        }
        match self.kind {
            ToolKind::Execute => self.command.as_deref().or(self.title.as_deref()),
            ToolKind::Fetch => self.url.as_deref(),
            _ => None,
        }
    }

    /// The files that the call is known to touch.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.locations.iter().chain(&self.diffs).chain(&self.paths_in_input)
    }

    pub fn has_unknown_paths(&self, product: Product) -> bool {
        // Codex names where a file is moved to only in its diff, and leaves a large diff out.
        let lacks_a_diff = product == Product::Codex && self.is_edit() && self.diffs.len() < self.locations.len();
        self.is_too_large || lacks_a_diff || self.paths().next().is_none()
    }

    /// What a person is asked to allow. They approve what they read, so a text that is too long gives `None`.
    pub fn description(&self, product: Product) -> Option<String> {
        let text = if self.kind == ToolKind::Execute && self.mcp_name(product).is_none() {
            format!("run: {}", self.subject()?)
        } else {
            let paths = || serde_json::to_string(&Vec::from_iter(self.paths())).unwrap_or_default();
            let details = self.input.clone().or(self.content.clone()).unwrap_or_else(paths);
            let is_unsure = self.is_edit() && self.has_unknown_paths(product);
            let warning = if is_unsure { " (it does not say all the files that it changes)" } else { "" };
            format!("use {}{warning}: {details}", self.title())
        };
        (text.len() <= MAX_DETAILS_BYTES).then_some(text)
    }
}

fn paths_in_fields(object: &Value) -> impl Iterator<Item = PathBuf> {
    PATH_FIELDS.iter().filter_map(|field| object[field].as_str()).map(PathBuf::from)
}

/// The value as text. A long value is cut, but stays long enough for `description` to refuse it.
fn details(value: &Value) -> String {
    head(&value.to_string(), MAX_DETAILS_BYTES).into()
}

fn mcp_name(server: &Value, tool: &Value) -> Option<String> {
    Some(format!("mcp__{}__{}", head(server.as_str()?, TITLE_BYTES), head(tool.as_str()?, TITLE_BYTES)))
}

/// A program and its arguments, as a shell would be given them.
fn as_one_line(words: &[Value]) -> String {
    let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
    if let ["bash" | "sh" | "zsh" | "/bin/bash" | "/bin/sh" | "/bin/zsh", "-c" | "-lc", script] = words[..] {
        return script.into();
    }
    shlex::try_join(words).unwrap_or_default()
}

//! Deciding a coding agent's request to use a tool.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::Approve;
use crate::{Ask, Error, Permission, Result, Turn, text::head};

/// The name under which the agent is given our own tools.
pub(super) const SERVER: &str = "subagents";
/// Whoever can write these can have git or an agent run anything, without asking.
const GUARDED: [&str; 11] = [
    ".git",
    ".subagents",
    ".claude",
    ".codex",
    ".gemini",
    ".opencode",
    ".cursor",
    ".agents",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];
const MAX_PROMPT_BYTES: usize = 64 << 10;

/// A call of a tool, as all that the agent has said of it.
#[derive(Clone, Debug, Default)]
pub(super) struct Call(Value);

impl Call {
    /// Each update has only the fields that changed.
    pub fn update(&mut self, update: &Value) {
        for (field, value) in update.as_object().into_iter().flatten() {
            let says_nothing = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if !says_nothing && field != "rawOutput" {
                self.0[field] = value.clone();
            }
        }
    }

    pub fn title(&self) -> &str {
        self.0["title"].as_str().or(self.0["name"].as_str()).unwrap_or("a tool")
    }

    fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or("other")
    }

    /// `mcp__SERVER__TOOL`, however the agent says that it is a tool of an MCP server.
    fn mcp_name(&self) -> Option<String> {
        let (input, meta) = (&self.0["rawInput"], &self.0["_meta"]);
        let joined = |server: &Value, tool: &Value| Some(format!("mcp__{}__{}", server.as_str()?, tool.as_str()?));
        match self.0["name"].as_str() {
            Some(name) if name.starts_with("mcp__") => Some(name.into()),
            _ if meta["is_mcp_tool_call"] == true || meta["is_mcp_tool_approval"] == true => {
                joined(&input["server"], &input["tool"])
            }
            _ => joined(&meta["gemini-cli"]["mcp"]["server_name"], &meta["gemini-cli"]["mcp"]["tool_name"]),
        }
    }

    /// What agent files call it. Those are Claude Code's names, so for another agent only its kind is known.
    fn names(&self) -> Vec<&str> {
        let of_kind: &[&str] = match self.kind() {
            "execute" => &["Bash"],
            "edit" | "delete" | "move" => &["Edit", "Write"],
            "read" => &["Read"],
            "search" => &["Grep", "Glob"],
            "fetch" => &["WebFetch", "WebSearch"],
            _ => &[],
        };
        match self.0["name"].as_str() {
            Some(name) if of_kind.contains(&name) => vec![name],
            name if of_kind.is_empty() => vec![name.unwrap_or(self.title())],
            name => of_kind.iter().copied().chain(name).collect(),
        }
    }

    fn command(&self) -> Option<String> {
        match &self.0["rawInput"]["command"] {
            _ if self.kind() != "execute" => None,
            Value::String(command) => Some(command.clone()),
            Value::Array(words) => Some(words.iter().filter_map(Value::as_str).collect::<Vec<&str>>().join(" ")),
            _ => self.0["title"].as_str().map(Into::into),
        }
    }

    fn paths(&self) -> Vec<&str> {
        let listed =
            ["locations", "content"].into_iter().flat_map(|field| self.0[field].as_array().into_iter().flatten());
        let given =
            ["file_path", "filePath", "filepath", "notebook_path", "path"].map(|field| &self.0["rawInput"][field]);
        listed.map(|item| &item["path"]).chain(given).filter_map(Value::as_str).collect()
    }

    /// What a person is asked. They approve what they read, so it has the whole of the request.
    fn prompt(&self, turn: &Turn) -> Option<String> {
        let what = match self.command().filter(|_| self.mcp_name().is_none()) {
            Some(command) => format!("run: {command}"),
            None => {
                let details = [&self.0["rawInput"], &self.0["content"]].into_iter().find(|details| !details.is_null());
                format!("use {}: {}", self.title(), details.cloned().unwrap_or_else(|| json!(self.paths())))
            }
        };
        let who = head(turn.name().unwrap_or(turn.spec().name()), 60);
        (what.len() <= MAX_PROMPT_BYTES).then(|| turn.mask(&format!("Allow {who:?} to {what}")))
    }
}

/// Whether the call may go ahead. It may take a person to say.
pub(super) async fn decide(turn: &Turn, call: &Call, approve: Approve) -> Result<bool> {
    let by_flag = match approve {
        Approve::All => Permission::Allow,
        Approve::None => Permission::Deny,
        Approve::Ask => Permission::Ask,
    };
    match by_rules(turn, call).unwrap_or(by_flag) {
        Permission::Allow => Ok(true),
        Permission::Deny => Ok(false),
        Permission::Ask => {
            let Some(prompt) = call.prompt(turn) else { return Ok(false) };
            match turn.ask_in_place(Ask::confirm(prompt)).await {
                Err(Error::Refused { .. }) => Ok(false),
                answer => Ok(answer? == true),
            }
        }
    }
}

fn by_rules(turn: &Turn, call: &Call) -> Option<Permission> {
    if let Some(name) = call.mcp_name() {
        // Our own server offers only what the agent's rules allow, and holds it to its limits.
        let is_ours = name.starts_with(&format!("mcp__{SERVER}__")) && turn.spec().roster().next().is_some();
        return match turn.permission_for(&[&name], None) {
            Some(Permission::Deny) | None if is_ours => Some(Permission::Allow),
            ruling => ruling,
        };
    }
    let names = call.names();
    let paths: Vec<Option<PathBuf>> = call.paths().into_iter().map(|path| real_path(&turn.dir().join(path))).collect();
    if call.kind() == "execute" || paths.is_empty() {
        return turn.permission_for(&names, call.command().as_deref());
    }

    // The strictest ruling on any of its paths decides, and a path with none leaves it to the flag.
    let top =
        turn.workspace().map_or_else(|| turn.dir(), |workspace| workspace.path.clone().into()).canonicalize().ok();
    let is_file_tool = matches!(call.kind(), "read" | "search" | "edit" | "delete" | "move");
    let rule_on = |path: &Option<PathBuf>| {
        let inside = path.as_ref().zip(top.as_ref()).and_then(|(path, top)| path.strip_prefix(top).ok());
        let is_own = is_file_tool && turn.workspace().is_some() && inside.is_some_and(|inside| !is_guarded(inside));
        turn.permission_for(&names, inside.or(path.as_deref()).and_then(Path::to_str))
            .or(is_own.then_some(Permission::Allow))
    };
    let rulings: Vec<Option<Permission>> = paths.iter().map(rule_on).collect();
    rulings.iter().copied().max()?.filter(|&strictest| strictest != Permission::Allow || !rulings.contains(&None))
}

fn is_guarded(path: &Path) -> bool {
    path.iter().any(|part| GUARDED.iter().any(|guarded| part.eq_ignore_ascii_case(guarded)))
}

/// Where a write to `path` would land, with links followed. `None` if that cannot be told.
fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
    Some(existing.canonicalize().ok().filter(|_| is_plain)?.components().chain(rest.components()).collect())
}

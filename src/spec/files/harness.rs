//! What other harnesses call their tools. Ours go by Claude Code's names.

use std::path::Path;

use super::document::Document;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Harness {
    /// The file is ours, Claude Code's or Codex's.
    Plain,
    OpenCode,
    Gemini,
    Copilot,
}

/// No other harness has tools of these names.
const GEMINI_ONLY_TOOLS: [&str; 6] = [
    "grep_search",
    "search_file_content",
    "run_shell_command",
    "read_many_files",
    "list_directory",
    "google_web_search",
];
/// Copilot writes `SET/TOOL` both for its own tools, whose sets these are, and for those of an MCP server.
const COPILOT_TOOL_SETS: [&str; 6] = ["read", "search", "edit", "execute", "web", "vscode"];
const EDIT: &[&str] = &["Edit", "Write", "NotebookEdit"];

impl Harness {
    /// A name such as `search` may be a host's own tool, so it is translated only if the file shows whose it is.
    pub fn of(path: &Path, document: &Document) -> Self {
        let is_in = |folders: &[&str]| path.iter().any(|part| folders.iter().any(|folder| part == *folder));
        let has_key = |keys: &[&str]| document.fields.iter().any(|field| keys.contains(&&*field.key.to_lowercase()));
        let tools_field = document.fields.iter().find(|field| field.key.eq_ignore_ascii_case("tools"));
        let tools = tools_field.and_then(|field| field.value().ok()).unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".toml") {
            return Self::Plain;
        }
        if name.ends_with(".agent.md") || is_in(&[".github", ".copilot"]) || has_key(&["handoffs", "target"]) {
            return Self::Copilot;
        }
        let is_in_opencode =
            is_in(&[".opencode"]) || path.parent().is_some_and(|folder| folder.ends_with("opencode/agents"));
        if is_in_opencode || has_key(&["mode", "permission"]) || tools.is_object() {
            return Self::OpenCode;
        }
        let tools = tools.to_string();
        let names_gemini_tool = GEMINI_ONLY_TOOLS.iter().any(|name| tools.contains(name));
        if is_in(&[".gemini"]) || has_key(&["kind", "timeout_mins"]) || names_gemini_tool {
            return Self::Gemini;
        }
        Self::Plain
    }

    /// Our patterns for a tool as it is written. There are none if the tool has our name already.
    pub fn translate(self, written: &str) -> Vec<String> {
        let known: &[&str] = match (self, &*written.to_lowercase()) {
            (_, "read") => &["Read"],
            (_, "grep") => &["Grep"],
            (_, "glob") => &["Glob"],
            (Self::Plain, _) => &[],
            (_, "read_file" | "read_many_files" | "read/readfile" | "readfile" | "view") => &["Read"],
            (_, "grep_search" | "search_file_content" | "search/textsearch" | "textsearch") => &["Grep"],
            (_, "list" | "list_directory" | "search/filesearch" | "search/listdirectory" | "filesearch") => &["Glob"],
            (_, "search") => &["Grep", "Glob"],
            (_, "codebase" | "search/codebase") => &["Read", "Grep", "Glob"],
            (_, "bash" | "shell" | "execute" | "run_shell_command" | "powershell") => &["Bash"],
            (_, "terminal" | "terminalcommand" | "runcommands" | "runinterminal" | "run_in_terminal") => &["Bash"],
            (_, "execute/runinterminal" | "runcommands/runinterminal") => &["Bash"],
            (_, "edit" | "write" | "patch" | "apply_patch" | "multiedit" | "replace" | "write_file") => EDIT,
            (_, "editfiles" | "edit/editfiles" | "createfile" | "edit/createfile" | "create_file") => EDIT,
            (_, "webfetch" | "web_fetch" | "fetch" | "web/fetch") => &["WebFetch"],
            (_, "websearch" | "google_web_search") => &["WebSearch"],
            (_, "web") => &["WebFetch", "WebSearch"],
            (_, "task" | "agent" | "subagent" | "custom-agent") => &["Agent"],
            _ => &[],
        };
        let mut ours: Vec<String> = known.iter().map(|&name| name.into()).collect();
        if ours.is_empty()
            && let Some(pattern) = self.mcp_pattern(written)
        {
            ours.push(pattern);
        }
        if ours == [written] { Vec::new() } else { ours }
    }

    /// Our pattern `mcp__SERVER__TOOL`, if this is how the harness writes an MCP server or one of its tools.
    fn mcp_pattern(self, written: &str) -> Option<String> {
        if let Some(rest) = written.strip_prefix("mcp__") {
            let is_whole_server = !rest.is_empty() && !rest.contains("__") && !rest.ends_with('*');
            return is_whole_server.then(|| format!("{written}__*"));
        }
        let (server, tool) = match self {
            Self::Gemini if written == "mcp_*" => return Some("mcp__*".into()),
            Self::Gemini => written.strip_prefix("mcp_")?.split_once('_')?,
            Self::Copilot => written.split_once('/')?,
            Self::OpenCode => written.split_once('_')?,
            Self::Plain => return None,
        };
        let is_copilots_own = self == Self::Copilot && COPILOT_TOOL_SETS.contains(&server);
        if is_copilots_own || server.contains('*') || written.contains('(') {
            return None;
        }
        Some(format!("mcp__{server}__{tool}"))
    }
}

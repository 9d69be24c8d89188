//! What each key of an agent file means.

use std::{collections::BTreeMap, path::Path, str::FromStr, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    AgentFile, Remark,
    syntax::{Document, Field},
};
use crate::{AgentSpec, Limits, Retry, ToolSet, Tools, secrets::is_secret_name, text::quote, time::millis};

/// Keys of other harnesses that hold an agent back in ways that we cannot.
const UNENFORCED: [&str; 6] =
    ["sandboxmode", "sandboxworkspacewrite", "approvalpolicy", "permissionmode", "permission", "hooks"];
/// Keys of other harnesses that grant or decorate, so that leaving them out is safe.
const HARMLESS: [&str; 9] = [
    "color",
    "background",
    "effort",
    "memory",
    "skills",
    "mcpservers",
    "modelreasoningeffort",
    "modelverbosity",
    "nicknamecandidates",
];

/// An agent whose roster is still a list of names.
pub(super) struct Draft {
    pub file: AgentFile,
    pub name_line: usize,
    pub members: Vec<String>,
    pub members_line: usize,
}

pub(super) fn draft(path: &Path, document: Document, warnings: &mut Vec<Remark>) -> Result<Draft, Remark> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    // Each key is checked as it is applied, so the spec must be valid from the start.
    let spec = AgentSpec::new("unnamed", "not described yet, to be replaced").instructions(document.body.trim());
    let file = AgentFile { spec, path: path.into(), tools: None };
    let mut draft = Draft { file, name_line: 1, members: Vec::new(), members_line: 1 };
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    for field in &document.fields {
        let refuse = |why: String| (field.line, format!("`{}`: {why}", field.key.escape_debug()));
        let key = canonical(&field.key);
        let is_ours = draft.apply(&key, field, &mut |why| warnings.push(refuse(why))).map_err(refuse)?;
        if is_ours {
            draft.file.spec.validate_fields().map_err(|error| refuse(error.to_string()))?;
            if let Some(first) = seen.insert(key, field.line) {
                return Err(refuse(format!("line {first} sets this already; keep one")));
            }
        }
    }
    if !seen.contains_key("description") {
        return Err((1, "there is no `description`; say what the agent does and when to use it".into()));
    }
    if !seen.contains_key("name") {
        draft.file.spec.name = (*stem).into();
    }
    draft.complete(&seen, warnings)?;
    Ok(draft)
}

/// A key without its case and separators, under the one name that we use for it.
fn canonical(key: &str) -> String {
    let key = key.to_lowercase().replace(['_', '-', ' '], "");
    match key.as_str() {
        "developerinstructions" => "instructions".into(),
        "allowedtools" | "tool" => "tools".into(),
        "maxturns" => "maxsteps".into(),
        _ => key,
    }
}

impl Draft {
    /// False for a key that is not ours.
    fn apply(&mut self, key: &str, field: &Field, warn: &mut dyn FnMut(String)) -> Result<bool, String> {
        let spec = &mut self.file.spec;
        match key {
            "name" => (spec.name, self.name_line) = (text(field.value()?)?.into(), field.line),
            "description" => spec.description = text(field.prose()?)?,
            "instructions" if !spec.instructions.is_empty() => return Err("the agent has instructions already".into()),
            "instructions" => spec.instructions = text(field.prose()?)?,
            "model" => spec.model = Some(field.value()?).filter(|model| !model.is_null()).map(text).transpose()?,
            "tools" => {
                let tools = tools(field.value()?)?;
                for tool in tools.iter().filter(|tool| tool.contains('(')) {
                    warn(format!(
                        "only a coding agent (`--via`) can be held to {}; any other does without it",
                        quote(tool)
                    ));
                }
                (spec.tools, self.file.tools) = (Tools::only(&tools), Some(tools));
            }
            "disallowedtools" => {
                spec.permissions = spec.permissions.clone().deny(tools(field.value()?)?);
            }
            "permissions" => {
                for (rule, patterns) in typed::<BTreeMap<String, Value>>(field.value()?)? {
                    let (rules, patterns) = (spec.permissions.clone(), tools(patterns)?);
                    spec.permissions = match rule.to_lowercase().as_str() {
                        "allow" => rules.allow(patterns),
                        "ask" => rules.ask(patterns),
                        "deny" => rules.deny(patterns),
                        _ => return Err(format!("{} is not allow, ask or deny", quote(&rule))),
                    };
                }
            }
            "command" => spec.command = command(field.value()?)?,
            "acp" => {
                spec.acp = match field.value()? {
                    name @ Value::String(_) => vec![preset(&text(name)?)?],
                    words => command(words)?,
                }
            }
            "isolation" => spec.isolation = choice(&text(field.value()?)?, "worktree or none")?,
            "cwd" => spec.cwd = Some(text(field.value()?)?),
            "env" => {
                for (name, value) in typed::<BTreeMap<String, Value>>(field.value()?)? {
                    let value =
                        if matches!(value, Value::Null | Value::Bool(false)) { None } else { Some(word(value)?) };
                    if is_secret_name(&name) && value.as_ref().is_some_and(|value| !value.contains("${")) {
                        warn(format!(
                            "the value of {} is stored with the tree; write a secret as \"${{NAME}}\"",
                            quote(&name)
                        ));
                    }
                    spec.env.insert(name, value);
                }
            }
            "timeout" => spec.timeout_ms = Some(millis(duration(field.value()?)?)),
            "oncrash" => spec.on_crash = choice(&text(field.value()?)?, "detach or resume")?,
            "replies" => spec.replies = choice(&text(field.value()?)?, "keep or forward")?,
            "escalate" => spec.escalate = choice(&text(field.value()?)?.to_lowercase(), "true or false")?,
            "retry" => spec.retry = Some(Retry::attempts(count(field.value()?)?)),
            "maxsteps" => spec.max_steps = Some(count(field.value()?)?),
            "limits" => spec.limits = limits(field.value()?)?,
            "resultschema" => spec.result_schema = Some(field.value()?),
            "envelope" => spec.envelope = Some(typed(field.value()?)?),
            "subagents" => (self.members, self.members_line) = (names(field.value()?)?, field.line),
            "toolsets" => {
                for set in names(field.value()?)? {
                    spec.toolsets.insert(choice(&set, "manager, actor, conversation, roster or envelope")?);
                }
                if spec.toolsets.contains(&ToolSet::Envelope) {
                    spec.envelope.get_or_insert_default();
                }
            }
            _ => {
                if UNENFORCED.contains(&key) {
                    warn("this restriction cannot be enforced here, so the agent runs without it".into());
                } else if !HARMLESS.contains(&key) {
                    warn("this key is not known, and has no effect".into());
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What follows from the keys together.
    fn complete(&mut self, seen: &BTreeMap<String, usize>, warnings: &mut Vec<Remark>) -> Result<(), Remark> {
        let spec = &mut self.file.spec;
        if !seen.contains_key("toolsets") {
            if !self.members.is_empty() {
                spec.toolsets.insert(ToolSet::Manager);
            }
            if spec.envelope.is_some() {
                spec.toolsets.insert(ToolSet::Envelope);
            }
        }
        let spawns_types = spec.toolsets.iter().any(|&set| set != ToolSet::Envelope);
        if seen.contains_key("subagents") && self.members.is_empty() && spawns_types {
            let remedy = "leave it out to allow every type, or set `limits = { max_depth = 0 }` to allow none";
            return Err((self.members_line, format!("`subagents` is empty; {remedy}")));
        }
        for key in ["tools", "disallowedtools", "permissions"].into_iter().filter(|_| !spec.command.is_empty()) {
            let warning = "a command does as it likes, so this restriction cannot be enforced";
            if let Some(&line) = seen.get(key) {
                warnings.push((line, warning.into()));
            }
        }
        for key in ["instructions", "model"].into_iter().filter(|_| !spec.command.is_empty()) {
            // A Markdown file's body has no key.
            let line = seen.get(key).copied().or((key == "instructions" && !spec.instructions.is_empty()).then_some(1));
            if let Some(line) = line {
                warnings.push((
                    line,
                    format!("a command is not given its {key}; for a coding agent, use `acp` in place of `command`"),
                ));
            }
        }
        spec.validate_fields().map_err(|error| (self.name_line, error.to_string()))
    }
}

fn text(value: Value) -> Result<String, String> {
    word(value).map(|word| word.trim().into())
}

fn word(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        other => Err(format!("expected text, not {}", quote(&other.to_string()))),
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

fn count<T: FromStr>(value: Value) -> Result<T, String> {
    choice(&text(value)?, "a whole number")
}

fn choice<T: FromStr>(text: &str, expected: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("expected {expected}, not {}", quote(text)))
}

fn duration(value: Value) -> Result<Duration, String> {
    choice::<humantime::Duration>(&text(value)?, "a time with its unit, such as \"30s\" or \"5m\"").map(Into::into)
}

fn command(value: Value) -> Result<Vec<String>, String> {
    match value {
        Value::Array(words) if !words.is_empty() => words.into_iter().map(word).collect(),
        _ => Err("expected a list of words, such as [\"tr\", \"a-z\", \"A-Z\"]; no shell splits it".into()),
    }
}

fn preset(name: &str) -> Result<String, String> {
    let known = ["claude", "codex", "gemini", "opencode"].into_iter().find(|known| known.eq_ignore_ascii_case(name));
    let expected = "expected claude, codex, gemini or opencode, or a command as a list of words";
    known.map(Into::into).ok_or_else(|| format!("{expected}, not {}", quote(name)))
}

/// A list, or names between commas. A comma inside brackets does not separate.
fn names(value: Value) -> Result<Vec<String>, String> {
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
fn tools(value: Value) -> Result<Vec<String>, String> {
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

fn limits(value: Value) -> Result<Limits, String> {
    typed::<BTreeMap<String, Value>>(value)?.into_iter().try_fold(Limits::new(), |limits, (key, value)| {
        Ok(match canonical(&key).as_str() {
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
        })
    })
}

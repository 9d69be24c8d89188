//! What each key of an agent file means.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{
    AgentFile, Remark,
    harness::Harness,
    rules::Spawning,
    syntax::{Document, Field},
    values::{choice, command, count, duration, names, preset, text, tools, typed, word},
};
use crate::{AgentSpec, Limits, Permission, Retry, ToolSet, secrets::is_secret_name, text::quote, time::millis};

pub(super) const UNENFORCED_WARNING: &str = "this restriction cannot be enforced here, so the agent runs without it";
/// Keys of other harnesses that hold an agent back in ways that we cannot.
const UNENFORCED: &str =
    "sandboxmode sandboxworkspacewrite approvalpolicy defaultpermissions permissionmode hooks disablemodelinvocation";
/// Keys of other harnesses that grant or decorate, so that leaving them out is safe.
const HARMLESS: &str = "color background memory skills modelverbosity modelreasoningsummary nicknamecandidates mode hidden \
    displayname target argumenthint handoffs userinvocable infer metadata";
/// Those that `Draft::apply` reads.
const READ: &str = "name description instructions model effort tools disallowedtools permissions permission command acp \
    isolation cwd env timeout timeoutmins oncrash replies escalate retry maxsteps limits resultschema envelope subagents \
    agents toolsets mcpservers kind disable";

fn is_among(key: &str, keys: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}

pub(super) fn is_known(key: &str) -> bool {
    let key = canonical(key);
    [READ, UNENFORCED, HARMLESS].iter().any(|keys| is_among(&key, keys))
}

/// An agent whose roster is still a list of names.
pub(super) struct Draft {
    pub file: AgentFile,
    pub name_line: usize,
    pub members: Vec<String>,
    pub members_line: usize,
    pub harness: Harness,
    pub spawning: Spawning,
    /// Why it is no agent that can run here.
    skip: Option<&'static str>,
}

/// `None` if it is skipped.
pub(super) fn draft(path: &Path, document: Document, warnings: &mut Vec<Remark>) -> Result<Option<Draft>, Remark> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    // Each key is checked as it is applied, so the spec must be valid from the start.
    let spec = AgentSpec::new("unnamed", "not described yet, to be replaced").instructions(document.body.trim());
    let file = AgentFile { spec, path: path.into(), tools: None, wanted: Default::default() };
    let harness = Harness::of(path, &document);
    let spawning = Spawning::default();
    let mut draft = Draft { file, name_line: 1, members: Vec::new(), members_line: 1, harness, spawning, skip: None };
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    for field in &document.fields {
        let refuse = |why: String| (field.line, format!("`{}`: {why}", field.key.escape_debug()));
        let key = canonical(&field.key);
        let is_ours = draft.apply(&key, field, &mut |why| warnings.push(refuse(why))).map_err(refuse)?;
        if let Some(why) = draft.skip {
            warnings.push((field.line, format!("skipped, since {why}")));
            return Ok(None);
        }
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
        let (name, kind) = stem.rsplit_once('.').unwrap_or_default();
        draft.file.spec.name = if kind.eq_ignore_ascii_case("agent") && !name.is_empty() { name } else { &stem }.into();
    }
    draft.complete(&seen, warnings)?;
    Ok(Some(draft))
}

/// A key without its case and separators, under the one name that we use for it.
fn canonical(key: &str) -> String {
    let key = key.to_lowercase().replace(['_', '-', ' '], "");
    match key.as_str() {
        "developerinstructions" => "instructions".into(),
        "allowedtools" | "tool" => "tools".into(),
        "maxturns" | "steps" => "maxsteps".into(),
        "modelreasoningeffort" | "reasoningeffort" => "effort".into(),
        "disabled" => "disable".into(),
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
            "model" => self.set_model(field.value().or_else(|_| field.prose())?)?,
            "effort" => {
                let effort = text(field.value()?)?.to_lowercase();
                match spec.clone().effort(&effort).validate_fields() {
                    Ok(()) => spec.effort = Some(effort),
                    Err(error) => warn(format!("{error}; the agent runs without one")),
                }
            }
            "tools" => self.set_tools(field.value()?, warn)?,
            "disallowedtools" => self.rule(Permission::Deny, &tools(field.value()?)?),
            "permissions" => self.set_permissions(field.value()?, warn)?,
            "permission" => self.set_permission(field.value()?, warn)?,
            "agents" if self.harness == Harness::Copilot => {
                let types = names(field.value()?)?;
                (self.spawning.is_granted, self.spawning.is_denied) = (true, types.is_empty());
                self.spawning.types.extend(types.into_iter().filter(|name| name != "*"));
            }
            "mcpservers" => warn("an agent's own servers are not started; give them with `--mcp-config`".into()),
            "kind" => self.skip = field.value().is_ok_and(|kind| kind == "remote").then_some("it is a remote agent"),
            "disable" => self.skip = field.value().is_ok_and(|flag| flag == true).then_some("it is disabled"),
            "timeoutmins" => spec.timeout_ms = Some((count::<f64>(field.value()?)? * 60_000.0) as u64),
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
                if is_among(key, UNENFORCED) {
                    warn(UNENFORCED_WARNING.into());
                } else if !is_among(key, HARMLESS) {
                    warn("this key is not known, and has no effect".into());
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Copilot's list is in order of preference. OpenCode's name can end in an effort, as `#high`.
    fn set_model(&mut self, value: Value) -> Result<(), String> {
        let first =
            if let Value::Array(models) = value { models.into_iter().next().unwrap_or_default() } else { value };
        let spec = &mut self.file.spec;
        spec.model = Some(first).filter(|model| !model.is_null()).map(text).transpose()?;
        if let Some((model, effort)) = spec.get_model().and_then(|model| model.split_once('#')) {
            let split = spec.clone().model(model).effort(effort);
            if split.validate_fields().is_ok() {
                *spec = split;
            }
        }
        Ok(())
    }

    /// What follows from the keys together.
    fn complete(&mut self, seen: &BTreeMap<String, usize>, warnings: &mut Vec<Remark>) -> Result<(), Remark> {
        self.name_default_tools();
        let Spawning { is_granted, is_denied, types, denied_types } = &mut self.spawning;
        let spec = &mut self.file.spec;
        let is_any_type = types.is_empty();
        types.retain(|name| !denied_types.contains(name) && !self.members.contains(name));
        // There is no way to say "any type but these".
        let is_left_some = if is_any_type { denied_types.is_empty() } else { !types.is_empty() };
        if *is_denied {
            spec.permissions = spec.permissions.clone().deny(["spawn*", "delegate"]);
        } else if *is_granted && is_left_some && spec.command.is_empty() && !seen.contains_key("toolsets") {
            spec.toolsets.insert(ToolSet::Manager);
        }
        if !seen.contains_key("subagents") {
            self.members_line = seen.get("agents").or(seen.get("tools")).copied().unwrap_or(1);
        }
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

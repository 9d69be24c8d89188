//! What each key of an agent file means.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::Value;

use super::{
    document::{Document, Field},
    draft::{Draft, Spawning, Warn},
    folder::{AgentFile, FIRST_LINE, Remark},
    harness::Harness,
    key_names::{Key, is_misspelt_sandbox, warning_for_ignored},
    values::{acp, choice, command, count, duration, limits, names, sandbox, text, tools, typed, word},
};
use crate::{
    AgentSpec, Permission, Retry, Shell, ToolSet, secrets::is_secret_name, spec::validation::validate_effort,
    text::quote, time::millis,
};

const MILLIS_PER_MINUTE: f64 = 60_000.0;

/// The line of each key that a file has set.
type KeyLines = BTreeMap<Key, usize>;

/// Turns a document into a draft. Gives `None` if the file is skipped.
pub(super) fn apply_all(path: &Path, document: &Document, warnings: &mut Vec<Remark>) -> Result<Option<Draft>, Remark> {
    let mut draft = empty_draft(path, document);
    let mut lines = KeyLines::new();
    for field in &document.fields {
        let remark = |why: String| Remark::new(field.line, format!("`{}`: {why}", field.key.escape_debug()));
        let Some(key) = draft.key_of(field) else {
            if is_misspelt_sandbox(&field.key) {
                return Err(remark(
                    "this key is not known, and the agent would run unconfined; write `sandbox`".into(),
                ));
            }
            if let Some(warning) = warning_for_ignored(&field.key) {
                warnings.push(remark(warning.into()));
            }
            continue;
        };
        if let Some(why) = reason_to_skip(key, field) {
            warnings.push(Remark::new(field.line, format!("skipped, since {why}")));
            return Ok(None);
        }
        draft.apply(key, field, &mut |why| warnings.push(remark(why))).map_err(remark)?;
        draft.file.spec.validate_fields().map_err(|error| remark(error.to_string()))?;
        if let Some(first) = lines.insert(key, field.line) {
            return Err(remark(format!("line {first} sets this already; keep one")));
        }
    }
    if !lines.contains_key(&Key::Description) {
        return Err(Remark::on_file("there is no `description`; say what the agent does and when to use it"));
    }
    if !lines.contains_key(&Key::Name) {
        draft.file.spec.name = name_from_path(path).into();
    }
    draft.complete(&lines, warnings)?;
    Ok(Some(draft))
}

fn empty_draft(path: &Path, document: &Document) -> Draft {
    // The spec is checked after each key, so it must be valid from the start.
    let spec = AgentSpec::new("unnamed", "not described yet, to be replaced").instructions(document.body.trim());
    Draft {
        file: AgentFile { spec, path: path.into(), tools: None, named_tools: BTreeSet::new() },
        name_line: FIRST_LINE,
        members: Vec::new(),
        members_line: FIRST_LINE,
        harness: Harness::of(path, document),
        spawning: Spawning::default(),
    }
}

/// Says why, if this key shows that the file is no agent that can run here.
fn reason_to_skip(key: Key, field: &Field) -> Option<&'static str> {
    match key {
        Key::Kind if field.value().is_ok_and(|kind| kind == "remote") => Some("it is a remote agent"),
        Key::Disable if field.value() == Ok(Value::Bool(true)) => Some("it is disabled"),
        _ => None,
    }
}

/// The file's name without its extension, and without Copilot's `.agent` before that.
fn name_from_path(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    match stem.rsplit_once('.') {
        Some((name, ending)) if ending.eq_ignore_ascii_case("agent") && !name.is_empty() => name.into(),
        _ => stem.into_owned(),
    }
}

impl Draft {
    /// Gives `None` for a key that has no effect in this file.
    fn key_of(&self, field: &Field) -> Option<Key> {
        match Key::read(&field.key)? {
            Key::Agents if self.harness != Harness::Copilot => None,
            key => Some(key),
        }
    }

    fn apply(&mut self, key: Key, field: &Field, warn: Warn<'_>) -> Result<(), String> {
        let spec = &mut self.file.spec;
        match key {
            Key::Name => {
                spec.name = text(field.value()?)?.into();
                self.name_line = field.line;
            }
            Key::Description => spec.description = text(field.prose()?)?,
            Key::Instructions if !spec.instructions.is_empty() => {
                return Err("the agent has instructions already".into());
            }
            Key::Instructions => spec.instructions = text(field.prose()?)?,
            Key::Model => set_model(spec, field.value().or_else(|_| field.prose())?)?,
            Key::Effort => {
                let effort = text(field.value()?)?.to_lowercase();
                match validate_effort(&effort) {
                    Ok(()) => spec.effort = Some(effort),
                    Err(error) => warn(format!("{error}; the agent runs without one")),
                }
            }
            Key::Tools => self.set_tools(field.value()?, warn)?,
            Key::DisallowedTools => self.add_rules(Permission::Deny, &tools(field.value()?)?),
            Key::Permissions => self.set_permissions(field.value()?, warn)?,
            Key::Permission => self.set_opencode_table(field.value()?, warn)?,
            Key::Agents => {
                let types = names(field.value()?)?;
                self.spawning.is_granted = true;
                self.spawning.is_denied = types.is_empty();
                self.spawning.types.extend(types.into_iter().filter(|name| name != "*"));
            }
            Key::McpServers => warn("an agent's own servers are not started; give them with `--mcp-config`".into()),
            // These two can only have the file skipped, which `reason_to_skip` has decided.
            Key::Kind | Key::Disable => {}
            Key::Command => spec.command = command(field.value()?)?,
            Key::Acp => spec.acp = acp(field.value()?)?,
            Key::Isolation => spec.isolation = choice(&text(field.value()?)?, "worktree or none")?,
            Key::Setup => spec.setup = Some(shell(field)?),
            Key::Check => spec.check = Some(shell(field)?),
            Key::CheckAttempts => spec.check_attempts = Some(count(field.value()?)?),
            Key::CheckTimeout => spec.check_timeout_ms = Some(millis(duration(field.value()?)?)),
            Key::Sandbox => spec.sandbox = sandbox(field.value()?)?,
            Key::Cwd => spec.cwd = Some(text(field.value()?)?),
            Key::Env => set_env(spec, field.value()?, warn)?,
            Key::Timeout => spec.timeout_ms = Some(millis(duration(field.value()?)?)),
            Key::TimeoutMins => {
                let minutes: f64 = count(field.value()?)?;
                spec.timeout_ms = Some((minutes * MILLIS_PER_MINUTE) as u64);
            }
            Key::OnCrash => spec.on_crash = choice(&text(field.value()?)?, "detach or resume")?,
            Key::Replies => spec.replies = choice(&text(field.value()?)?, "keep or forward")?,
            Key::Escalate => spec.escalate = choice(&text(field.value()?)?.to_lowercase(), "true or false")?,
            Key::Retry => spec.retry = Some(Retry::attempts(count(field.value()?)?)),
            Key::MaxSteps => spec.max_steps = Some(count(field.value()?)?),
            Key::Limits => spec.limits = limits(field.value()?)?,
            Key::ResultSchema => spec.result_schema = Some(field.value()?),
            Key::Envelope => spec.envelope = Some(typed(field.value()?)?),
            Key::Subagents => {
                self.members = names(field.value()?)?;
                self.members_line = field.line;
            }
            Key::Toolsets => {
                for set in names(field.value()?)? {
                    spec.toolsets.insert(choice(&set, "manager, actor, conversation, roster or envelope")?);
                }
                if spec.toolsets.contains(&ToolSet::Envelope) {
                    spec.envelope.get_or_insert_default();
                }
            }
        }
        Ok(())
    }

    /// Sets what follows from the keys together.
    fn complete(&mut self, lines: &KeyLines, warnings: &mut Vec<Remark>) -> Result<(), Remark> {
        self.allow_opencode_defaults();
        let may_spawn = self.settle_spawning();
        let spec = &mut self.file.spec;
        if !lines.contains_key(&Key::Toolsets) {
            if (may_spawn && spec.command.is_empty()) || !self.members.is_empty() {
                spec.toolsets.insert(ToolSet::Manager);
            }
            if spec.envelope.is_some() {
                spec.toolsets.insert(ToolSet::Envelope);
            }
        }

        let spawns_types = spec.toolsets.iter().any(|&set| set != ToolSet::Envelope);
        if !lines.contains_key(&Key::Subagents) {
            let line = lines.get(&Key::Agents).or(lines.get(&Key::Tools));
            self.members_line = line.copied().unwrap_or(FIRST_LINE);
        } else if self.members.is_empty() && spawns_types {
            let remedy = "leave it out to allow every type, or set `limits = { max_depth = 0 }` to allow none";
            return Err(Remark::new(self.members_line, format!("`subagents` is empty; {remedy}")));
        }

        if spec.sandbox.is_none() && spec.description.to_lowercase().contains("sandbox: true") {
            let why =
                "`sandbox: true` is a part of the description, so the agent would run unconfined; do not indent it";
            return Err(Remark::new(lines.get(&Key::Description).copied().unwrap_or(FIRST_LINE), why));
        }
        if !spec.command.is_empty() {
            warn_of_what_a_command_ignores(spec, lines, warnings);
        }
        spec.validate_fields().map_err(|error| Remark::new(self.name_line, error.to_string()))
    }

    /// Applies what the file denies of the `Agent` tool. Says whether that tool is left with any type to spawn.
    fn settle_spawning(&mut self) -> bool {
        let spawning = &mut self.spawning;
        let is_any_type = spawning.types.is_empty();
        spawning.types.retain(|name| !spawning.denied_types.contains(name) && !self.members.contains(name));
        if spawning.is_denied {
            self.file.spec.permissions.add_patterns(Permission::Deny, ["spawn*", "delegate"]);
            return false;
        }
        // There is no way to say "any type but these".
        let has_types_left = if is_any_type { spawning.denied_types.is_empty() } else { !spawning.types.is_empty() };
        spawning.is_granted && has_types_left
    }
}

fn set_model(spec: &mut AgentSpec, value: Value) -> Result<(), String> {
    // Copilot's list is in order of preference.
    let first = match value {
        Value::Array(models) => models.into_iter().next().unwrap_or_default(),
        model => model,
    };
    if first.is_null() {
        spec.model = None;
        return Ok(());
    }
    let name = text(first)?;
    // In OpenCode's files, the name can end in an effort, as `#high`.
    if let Some((model, effort)) = name.split_once('#')
        && validate_effort(effort).is_ok()
    {
        spec.model = Some(model.into());
        spec.effort = Some(effort.into());
    } else {
        spec.model = Some(name);
    }
    Ok(())
}

/// A line such as `[ -f x ] && make` is no YAML, and is then taken as it is written.
fn shell(field: &Field) -> Result<Shell, String> {
    match field.value().or_else(|_| field.prose())? {
        words @ Value::Array(_) => command(words).map(Shell::Words),
        line => Ok(Shell::Line(text(line)?.replace("\r\n", "\n"))),
    }
}

fn set_env(spec: &mut AgentSpec, table: Value, warn: Warn<'_>) -> Result<(), String> {
    for (name, value) in typed::<BTreeMap<String, Value>>(table)? {
        if name == "sandbox" && !value.is_string() {
            return Err(
                "`sandbox` is among the variables, so the agent would run unconfined; move it above them".into()
            );
        }
        if matches!(value, Value::Null | Value::Bool(false)) {
            spec.env.insert(name, None);
            continue;
        }
        let value = word(value)?;
        if is_secret_name(&name) && !value.contains("${") {
            warn(format!("the value of {} is stored with the tree; write a secret as \"${{NAME}}\"", quote(&name)));
        }
        spec.env.insert(name, Some(value));
    }
    Ok(())
}

fn warn_of_what_a_command_ignores(spec: &AgentSpec, lines: &KeyLines, warnings: &mut Vec<Remark>) {
    for key in [Key::Tools, Key::DisallowedTools, Key::Permissions] {
        if let Some(&line) = lines.get(&key) {
            warnings.push(Remark::new(line, "a command does as it likes, so this restriction cannot be enforced"));
        }
    }
    let not_given =
        |what: &str| format!("a command is not given its {what}; for a coding agent, use `acp` in place of `command`");
    if let Some(&line) = lines.get(&Key::Instructions) {
        warnings.push(Remark::new(line, not_given("instructions")));
    } else if !spec.instructions.is_empty() {
        // These instructions are a Markdown file's body, which has no key.
        warnings.push(Remark::on_file(not_given("instructions")));
    }
    if let Some(&line) = lines.get(&Key::Model) {
        warnings.push(Remark::new(line, not_given("model")));
    }
}

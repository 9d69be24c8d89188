//! Claude Code takes our rules as they are, and the caps on steps and dollars, in the request for its session.

use std::process::Command;

use serde_json::{Map, Value, json};

use super::restrictions::{COMMON_TOOLS, is_about};
use crate::{Access, Permission, Rule, Turn};

/// These tools start work that goes on after the reply, and so would be killed with the turn.
const OUTLIVE_THE_REPLY: [&str; 4] = ["Monitor", "ScheduleWakeup", "CronCreate", "Workflow"];

pub(super) fn prepare(command: &mut Command) {
    command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
}

/// The `_meta` of the request for a session, which carries the rules and the caps.
pub(crate) fn session_meta(turn: &Turn, dollars_left: Option<f64>) -> Map<String, Value> {
    let access = turn.access();
    let mut denied = Vec::from(OUTLIVE_THE_REPLY.map(String::from));
    let mut asked = Vec::new();
    if turn.workspace().is_some() {
        // This tool would take the work to another folder and branch.
        denied.push("EnterWorktree".into());
    }
    for rule in access.restrictions(&[]) {
        // Claude matches paths only for `Read` and `Edit`, and our own tools must stay.
        let must_see_it = (rule.scope().is_some() && ["Grep", "Glob"].iter().any(|tool| is_about(&rule, tool)))
            || is_about(&rule, "mcp__subagents__spawn_agent");
        if must_see_it {
            asked.push(rule.tool().into());
        } else if rule.permission == Permission::Deny {
            denied.extend(patterns(&rule, turn));
        } else {
            asked.extend(patterns(&rule, turn));
        }
    }

    let mut options = Map::new();
    if !access.tools().is_all() {
        let left_out = rules_for_tools_not_held_whole(access);
        let has_rule =
            |tool: &str, permission| left_out.iter().any(|rule| rule.pattern == tool && rule.permission == permission);
        let mut held = Vec::new();
        for tool in COMMON_TOOLS {
            if !has_rule(tool, Permission::Deny) {
                held.push(tool);
            }
            if has_rule(tool, Permission::Ask) {
                asked.push(tool.into());
            }
        }
        // The user's settings may allow a server's tools that this agent does not hold.
        asked.push("mcp__*".into());
        for pattern in access.tools().patterns() {
            let name = pattern.split('(').next().unwrap_or(pattern);
            let is_claudes_own = name.starts_with(char::is_uppercase) && !name.contains('*');
            if is_claudes_own && !held.contains(&name) {
                held.push(name);
            }
        }
        options.insert("tools".into(), json!(held));
    }
    options.insert("disallowedTools".into(), json!(denied));
    let mut settings = Map::new();
    if !asked.is_empty() {
        settings.insert("permissions".into(), json!({"ask": asked}));
    }
    if turn.sandbox().is_some() {
        // Sandboxes do not nest.
        settings.insert("sandbox".into(), json!({"enabled": false}));
    }
    if !settings.is_empty() {
        options.insert("settings".into(), settings.into());
    }
    if let Some(steps) = turn.spec().get_max_steps() {
        options.insert("maxTurns".into(), steps.into());
    }
    if let Some(dollars) = dollars_left {
        options.insert("maxBudgetUsd".into(), dollars.into());
    }
    // Only these messages show a limit that Claude retries by itself, and its cost when no model was called.
    let raw_messages = json!([{"type": "system", "subtype": "api_retry"}, {"type": "result"}]);
    Map::from_iter([("claudeCode".into(), json!({"options": options, "emitRawSDKMessages": raw_messages}))])
}

/// The rules that stand for the common tools which the agent does not hold, or holds only in part. `restrictions` puts
/// those after the rules that the user wrote.
fn rules_for_tools_not_held_whole(access: &Access) -> Vec<Rule> {
    let written_rules = access.restrictions(&[]).len();
    access.restrictions(&COMMON_TOOLS).split_off(written_rules)
}

/// The rule in Claude's own terms.
fn patterns(rule: &Rule, turn: &Turn) -> Vec<String> {
    let known = COMMON_TOOLS.into_iter().find(|tool| tool.eq_ignore_ascii_case(rule.tool()));
    let tool = known.unwrap_or(rule.tool());
    let Some(scope) = rule.scope() else { return vec![tool.into()] };
    let tool = if ["Write", "MultiEdit", "NotebookEdit"].contains(&tool) { "Edit" } else { tool };
    let mut patterns = vec![format!("{tool}({scope})")];

    // Claude starts a path at its own folder, which a `cwd` puts below the workspace's top.
    let is_relative = ["Read", "Edit"].contains(&tool) && !scope.starts_with("//") && !scope.starts_with('~');
    if is_relative && let Some(workspace) = turn.workspace() {
        let path = scope.trim_start_matches("./").trim_start_matches('/');
        patterns.push(format!("{tool}(/{}/{path})", workspace.path));
    }
    patterns
}

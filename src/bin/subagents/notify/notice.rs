//! The JSON of each notice. Each has `text`, one line that can be shown as it is.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use subagents::{
    AgentId, Ending, LimitWait, OpenAsk, Result, Status,
    backlog::{self, Backlog, LeftOut, TaskState},
    observe::Observer,
    store::RootEntry,
};

use crate::{
    Failure,
    terminal::{describe, hints, text::brief},
};

const TEXT_WIDTH: usize = 500;

/// Makes the notices of one tree.
pub struct Notices<'a> {
    pub observer: &'a Observer,
    pub root: &'a RootEntry,
}

impl Notices<'_> {
    pub async fn ask(&self, open: &OpenAsk) -> Result<Value> {
        let OpenAsk { id, agent, ask, .. } = open;
        let status = self.observer.agent_status(*agent).await?;
        let details = json!({
            "agent": agent,
            "name": status.name,
            "ask": id,
            "prompt": ask.prompt(),
            "rules": ask.rules(),
            "commands": hints::to_answer(self.root.id, *id, ask),
        });
        let always = describe::always(ask).map(|always| format!(" ({always})")).unwrap_or_default();
        Ok(self.notice("ask", &format!("ask {id}: {}{always}", ask.prompt()), details))
    }

    pub fn limit(&self, limit: &LimitWait) -> Value {
        let LimitWait { gate, until, why, .. } = limit;
        let details = json!({"gate": gate, "until": until, "why": why});
        self.notice("limit", &format!("{gate} is at a limit until {until}: {why}"), details)
    }

    /// A checker of the merge queue gives no notice, since a red check is one of its results.
    pub async fn failed(&self, agent: AgentId, ending: &Ending) -> Result<Option<Value>> {
        let status = self.observer.agent_status(agent).await?;
        if status.agent.as_deref().is_some_and(Backlog::is_own_type) {
            return Ok(None);
        }
        let who = describe::label(status.agent.as_deref(), status.name.as_deref(), 0);
        let why = ending.error().map_or_else(|| ending.stop_reason().to_string(), String::from);
        let details = json!({
            "agent": agent,
            "name": status.name,
            "status": ending.outcome(),
            "stop_reason": ending.stop_reason(),
            "error": ending.error(),
        });
        Ok(Some(self.notice("failed", &format!("{who} {}: {why}", ending.outcome()), details)))
    }

    /// It counts tasks by their states, and other children by how they ended.
    pub async fn finished(&self, has_tasks: bool, left_out: &[LeftOut]) -> Result<Value> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        let mut is_all_well = left_out.is_empty();
        if has_tasks {
            for task in backlog::status(self.observer, self.root.id).await? {
                *counts.entry(task.state.to_string()).or_default() += 1;
                is_all_well &= matches!(task.state, TaskState::Ready | TaskState::Merged);
            }
        } else {
            for child in self.observer.lean_children(self.root.id).await? {
                if !child.is_replaced() && !Backlog::is_own_type(child.agent()) {
                    let outcome = child.ending().map_or(child.status(), Ending::outcome);
                    *counts.entry(outcome.to_string()).or_default() += 1;
                    is_all_well &= outcome == Status::Completed;
                }
            }
        }
        let parts: Vec<String> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        let mut text = format!("finished with {}", parts.join(", "));
        if let Some(first) = left_out.first() {
            text += &format!("; {} not merged, such as {}: {}", left_out.len(), first.name, first.why);
        }
        Ok(self.notice("finished", &text, json!({"counts": counts, "left_out": left_out, "ok": is_all_well})))
    }

    fn notice(&self, event: &str, text: &str, details: Value) -> Value {
        notice(&self.root.name, event, text, details)
    }
}

/// The command itself has met an error, which is no agent's.
pub fn stopped_by(root_name: &str, error: &Failure) -> Value {
    notice(root_name, "failed", &format!("stopped by an error: {error}"), json!({"error": error.to_string()}))
}

fn notice(root_name: &str, event: &str, text: &str, mut details: Value) -> Value {
    details["event"] = event.into();
    details["root"] = root_name.into();
    details["text"] = brief(&format!("{root_name}: {text}"), TEXT_WIDTH).into();
    details
}

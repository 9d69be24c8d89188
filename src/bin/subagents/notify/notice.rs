//! The JSON of each notice. Each has `text`, one line that can be shown as it is.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use subagents::{
    AgentId, Ask, AskId, Ending, LimitWait, Result,
    backlog::{self, Backlog, TaskState},
    observe::Observer,
    store::RootEntry,
};

use crate::terminal::{describe, hints, text::brief};

const TEXT_WIDTH: usize = 300;

/// Makes the notices of one tree.
pub struct Notices<'a> {
    pub observer: &'a Observer,
    pub root: &'a RootEntry,
}

impl Notices<'_> {
    pub async fn ask(&self, agent: AgentId, id: AskId, ask: &Ask) -> Result<Value> {
        let status = self.observer.agent_status(agent).await?;
        let details = json!({
            "agent": agent,
            "name": status.name,
            "ask": id,
            "prompt": ask.prompt(),
            "rules": ask.rules(),
            "commands": hints::to_answer(self.root.id, id, ask),
        });
        Ok(self.notice("ask", &format!("ask {id}: {}", ask.prompt()), details))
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
    pub async fn finished(&self, has_tasks: bool) -> Result<Value> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        let mut is_all_well = true;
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
                    is_all_well &= outcome == subagents::Status::Completed;
                }
            }
        }
        let parts: Vec<String> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        let details = json!({"counts": counts, "ok": is_all_well});
        Ok(self.notice("finished", &format!("finished with {}", parts.join(", ")), details))
    }

    fn notice(&self, event: &str, text: &str, mut details: Value) -> Value {
        details["event"] = event.into();
        details["root"] = self.root.name.to_string().into();
        details["text"] = brief(&format!("{}: {text}", self.root.name), TEXT_WIDTH).into();
        details
    }
}

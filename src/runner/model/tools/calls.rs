//! The tools that one agent is offered, and running its model's calls of them.

use futures_util::future::try_join_all;

use super::{
    super::{
        reply::ModelCall,
        transcript::{CallState, Exchange, ModelEntry},
    },
    host::HostTool,
};
use crate::{
    Activity, Ask, Permission, Result, ToolState, Turn,
    text::head,
    tools::{Tool, ToolCall, ToolResult, Toolbox},
};

pub(crate) struct AgentTools<'a> {
    turn: &'a Turn,
    /// The tools with which the agent runs its children.
    pub toolbox: Toolbox,
    /// The host's tools that this agent may call.
    host_tools: Vec<&'a HostTool>,
}

/// Where a call stands in its turn. Local servers repeat their ids, so a call is known by this.
#[derive(Clone, Copy)]
struct CallNumber {
    /// The number of the reply in the turn.
    step: usize,
    /// The index of the call in the reply.
    index: usize,
}

impl std::fmt::Display for CallNumber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.step, self.index)
    }
}

/// How a call has ended.
struct CallEnd {
    /// What the model is shown.
    text: String,
    /// What those who watch are shown.
    state: ToolState,
}

impl<'a> AgentTools<'a> {
    pub fn new(all_host_tools: &'a [HostTool], turn: &'a Turn) -> Self {
        let toolbox = Toolbox::for_turn(turn);
        let is_offered = |tool: &&HostTool| {
            tool.permission(turn.access()) != Permission::Deny
                && tool.is_for(turn.spec())
                && !toolbox.contains(tool.name())
        };
        let host_tools = all_host_tools.iter().filter(is_offered).collect();
        Self { turn, toolbox, host_tools }
    }

    pub fn list(&self) -> Vec<Tool> {
        let mut tools = self.toolbox.list();
        tools.extend(self.host_tools.iter().map(|host_tool| host_tool.tool.clone()));
        tools
    }

    /// Takes each call of the turn's reply number `step` as far as it can go. Returns the entries that it has
    /// journaled.
    pub async fn run_calls(&self, step: usize, exchange: &Exchange) -> Result<Vec<ModelEntry>> {
        let tools = self.list();
        let mut runs = Vec::new();
        for (index, (call, state)) in exchange.reply.calls.iter().zip(&exchange.states).enumerate() {
            if !matches!(state, CallState::Done(_) | CallState::Asked(_)) {
                runs.push(self.run_call(&tools, CallNumber { step, index }, call, state));
            }
        }
        try_join_all(runs).await
    }

    /// Asks a person to approve the call, or else runs it. Either way, it journals one entry.
    async fn run_call(
        &self,
        tools: &[Tool],
        number: CallNumber,
        call: &ModelCall,
        state: &CallState,
    ) -> Result<ModelEntry> {
        let turn = self.turn;
        let meant = Tool::find(tools, &call.name);
        let host_tool = match &meant {
            Ok(tool) => self.host_tools.iter().find(|host_tool| host_tool.name() == tool.name),
            Err(_) => None,
        };
        let must_ask = match host_tool {
            Some(host_tool) => host_tool.permission(turn.access()) == Permission::Ask,
            None => self.toolbox.needs_approval(&call.name),
        };
        if must_ask && *state == CallState::Open {
            let prompt = format!("Allow call {number}: {}({})?", call.name, call.arguments);
            let name = host_tool.map_or(call.name.as_str(), |host_tool| host_tool.name());
            let rule = if turn.access().asks_about_a_scope() { None } else { Some(name) };
            let ask = turn.ask(Ask::confirm(prompt).always(rule)).await?;
            let entry = ModelEntry::ToolAsked { call: number.index, ask };
            turn.transcribe(&entry).await?;
            return Ok(entry);
        }

        let title = format!("{} {}", head(&call.name, 100), head(&call.arguments, 200));
        turn.emit(Activity::tool(&title, ToolState::Started))?;
        let end = if let CallState::Refused { why } = state {
            let reason = why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            CallEnd { state: ToolState::Refused, ..self.failed(&format!("the person refused this call{reason}")) }
        } else if let Some(host_tool) = host_tool {
            self.call_host_tool(host_tool, call).await
        } else if self.toolbox.contains(&call.name) {
            self.call_toolbox(number, call).await?
        } else if let Err(unknown) = meant {
            self.failed(&unknown.to_string())
        } else {
            self.failed("more than one tool has a name like this; write it exactly")
        };
        turn.emit(Activity::tool(&title, end.state))?;
        let entry = ModelEntry::ToolResult { call: number.index, text: end.text };
        turn.transcribe(&entry).await?;
        Ok(entry)
    }

    async fn call_host_tool(&self, host_tool: &HostTool, call: &ModelCall) -> CallEnd {
        match host_tool.call(self.turn, call.arguments.as_str().into()).await {
            Ok(text) => {
                let text = fit(self.turn.mask(&text), self.toolbox.max_result_bytes());
                CallEnd { text, state: ToolState::Completed }
            }
            Err(why) => self.failed(&self.turn.mask(&why.to_string())),
        }
    }

    async fn call_toolbox(&self, number: CallNumber, call: &ModelCall) -> Result<CallEnd> {
        let call = ToolCall::new(&call.name, call.arguments.as_str()).id(number.to_string());
        let result = self.toolbox.try_call(call.approved()).await?;
        let state = if result.is_error() { ToolState::Failed } else { ToolState::Completed };
        Ok(CallEnd { text: result.to_string(), state })
    }

    fn failed(&self, why: &str) -> CallEnd {
        let text = ToolResult::error(why, self.toolbox.max_result_bytes()).to_string();
        CallEnd { text, state: ToolState::Failed }
    }
}

impl Drop for AgentTools<'_> {
    fn drop(&mut self) {
        for host_tool in &self.host_tools {
            if let Some(after_run) = &host_tool.after_run {
                after_run(self.turn.agent_id());
            }
        }
    }
}

fn fit(text: String, room: usize) -> String {
    if text.len() <= room {
        return text;
    }
    let note = format!("\n[cut: the result has {} bytes; ask for a smaller part]", text.len());
    format!("{}{note}", head(&text, room.saturating_sub(note.len())))
}

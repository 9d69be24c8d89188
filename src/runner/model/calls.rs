//! The tools that one agent is offered, and running its model's calls of them.

use futures_util::future::try_join_all;

use super::{
    HostTool, ModelRunner,
    transcript::{Call, CallState, Entry, Exchange},
};
use crate::{
    Activity, Ask, Permission, Result, ToolState, Turn,
    text::head,
    tools::{Tool, ToolCall, ToolResult, Toolbox},
};

pub(super) struct Calls<'a> {
    turn: &'a Turn,
    pub toolbox: Toolbox,
    /// The host's tools that this agent may call.
    hosted: Vec<&'a HostTool>,
}

impl<'a> Calls<'a> {
    pub fn new(runner: &'a ModelRunner, turn: &'a Turn) -> Self {
        let toolbox = Toolbox::for_turn(turn);
        let is_held = |host: &&HostTool| {
            host.permission(turn.access()) != Permission::Deny
                && host.is_for(turn.spec())
                && !toolbox.contains(host.name())
        };
        Self { turn, hosted: runner.tools.iter().filter(is_held).collect(), toolbox }
    }

    pub fn tools(&self) -> Vec<Tool> {
        self.toolbox.list().into_iter().chain(self.hosted.iter().map(|host| host.tool.clone())).collect()
    }

    /// Takes each call of the turn's reply number `step` as far as it can go. Gives the entries that it has journaled.
    pub async fn run(&self, step: usize, exchange: &Exchange) -> Result<Vec<Entry>> {
        let tools = self.tools();
        let all = exchange.reply.calls.iter().zip(&exchange.states).enumerate();
        let open = all.filter(|(_, (_, state))| !matches!(state, CallState::Done(_) | CallState::Asked(_)));
        let runs = open.map(|(place, (call, state))| self.run_one(&tools, step, place, call, state));
        try_join_all(runs.collect::<Vec<_>>()).await
    }

    async fn run_one(
        &self,
        tools: &[Tool],
        step: usize,
        place: usize,
        call: &Call,
        state: &CallState,
    ) -> Result<Entry> {
        let turn = self.turn;
        let room = self.toolbox.max_result_bytes();
        let meant = Tool::find(tools, &call.name);
        let host = self.hosted.iter().find(|host| meant.as_ref().is_ok_and(|tool| tool.name == host.name()));
        let must_ask = match host {
            Some(host) => host.permission(turn.access()) == Permission::Ask,
            None => self.toolbox.needs_approval(&call.name),
        };
        if must_ask && *state == CallState::Open {
            let prompt = format!("Allow call {step}.{place}: {}({})?", call.name, call.arguments);
            let entry = Entry::ToolAsked { call: place, ask: turn.ask(Ask::confirm(prompt)).await? };
            return turn.transcribe(&entry).await.map(|()| entry);
        }

        let title = format!("{} {}", head(&call.name, 100), head(&call.arguments, 200));
        turn.emit(Activity::tool(&title, ToolState::Started))?;
        let error = |why: &str| Err(ToolResult::error(why, room).to_string());
        let result = match host {
            _ if *state == CallState::Refused => error("the person refused this call"),
            Some(host) => match host.call(turn, call.arguments.as_str().into()).await {
                Ok(text) => Ok(fit(turn.mask(&text), room)),
                Err(why) => error(&turn.mask(&why.to_string())),
            },
            // Local servers repeat their ids, so a call is known by its place in the turn.
            None if self.toolbox.contains(&call.name) => {
                let call = ToolCall::new(&call.name, call.arguments.as_str()).id(format!("{step}.{place}"));
                let result = self.toolbox.try_call(call.approved()).await?;
                if result.is_error() { Err(result.to_string()) } else { Ok(result.to_string()) }
            }
            None => match meant {
                Ok(_) => error("more than one tool has a name like this; write it exactly"),
                Err(unknown) => error(&unknown.to_string()),
            },
        };
        let ending = match &result {
            Ok(_) => ToolState::Completed,
            Err(_) if *state == CallState::Refused => ToolState::Refused,
            Err(_) => ToolState::Failed,
        };
        turn.emit(Activity::tool(&title, ending))?;
        let (Ok(text) | Err(text)) = result;
        let entry = Entry::ToolResult { call: place, text };
        turn.transcribe(&entry).await.map(|()| entry)
    }
}

impl Drop for Calls<'_> {
    fn drop(&mut self) {
        for let_go in self.hosted.iter().filter_map(|host| host.after_run.as_ref()) {
            let_go(self.turn.agent_id());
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

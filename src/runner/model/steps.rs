//! The loop. Each pass does whatever the transcript still lacks, so a first attempt and a resumed one are the same.

use futures_util::future::try_join_all;
use genai::chat::ChatRequest;

use super::{
    HostTool, ModelRunner,
    transcript::{Call, Entry, ModelReply, Transcript},
};
use crate::{
    Ask, Error, Message, Permission, Result, Source, StopReason, Turn, TurnError, TurnResult,
    text::head,
    tools::{Tool, ToolCall, ToolResult, Toolbox},
};

const DEFAULT_MAX_STEPS: u32 = 50;

pub(super) async fn run(runner: &ModelRunner, turn: &Turn) -> TurnResult {
    let toolbox = Toolbox::for_turn(turn);
    let is_held = |host: &&HostTool| {
        matches!(turn.check_tool(&host.tool.name), Ok(()) | Err(Error::NeedsApproval { .. }))
            && !toolbox.contains(&host.tool.name)
    };
    let hosted = runner.tools.iter().filter(is_held).collect();
    let model = runner.model(turn)?;
    let mut steps = Steps { runner, turn, toolbox, hosted, transcript: Transcript::load(turn).await? };
    steps.hear(vec![turn.message().clone()]).await?;
    loop {
        if let Some(ending) = steps.conclusion() {
            return ending;
        }
        if !steps.run_calls().await? {
            return Ok("Waiting for a person to approve a tool call.".into());
        }
        steps.hear(turn.take_messages().await?).await?;
        steps.step(model).await?;
    }
}

struct Steps<'a> {
    runner: &'a ModelRunner,
    turn: &'a Turn,
    toolbox: Toolbox,
    /// The host's tools that this agent may call.
    hosted: Vec<&'a HostTool>,
    transcript: Transcript,
}

impl Steps<'_> {
    /// The end of this run, if the last word is a reply with no call.
    fn conclusion(&self) -> Option<TurnResult> {
        let ModelReply { text, cut, .. } =
            self.transcript.latest().filter(|step| step.after.is_empty() && step.reply.calls.is_empty())?.reply;
        let error = || TurnError::new("the model's reply was cut off at its token limit; ask for less, or to go on");
        Some(if *cut { Err(error().stop_reason(StopReason::MaxTokens).partial_output(text)) } else { Ok(text.clone()) })
    }

    async fn hear(&mut self, mut messages: Vec<Message>) -> Result<()> {
        messages.retain(|message| !self.transcript.has_message(message.id()));
        let entries: Vec<Entry> = messages.iter().map(|message| self.entry_for(message)).collect();
        try_join_all(entries.iter().map(|entry| entry.save(self.turn))).await?;
        self.transcript.extend(entries);
        Ok(())
    }

    fn entry_for(&self, message: &Message) -> Entry {
        let (id, text) = (message.id(), message.text());
        let text = match message.source() {
            Source::Answer(ask) => return Entry::ToolAnswered { id, ask, allowed: text == "true" },
            Source::Task | Source::Person => text.into(),
            Source::Parent => format!("[message from your parent] {text}"),
            Source::Child(child) => self.bounded(format!("[agent {child} says] {text}")),
            _ => self.bounded(text.into()),
        };
        Entry::ModelInput { id, text }
    }

    /// A child must not be able to flood its parent's context.
    fn bounded(&self, text: String) -> String {
        if text.len() <= self.toolbox.room() {
            return text;
        }
        let remedy = if self.toolbox.offer_reader() { "; read_output has that agent's last output" } else { "" };
        format!("{}\n[cut: the message has {} bytes{remedy}]", head(&text, self.toolbox.room()), text.len())
    }

    fn tools(&self) -> Vec<Tool> {
        self.toolbox.list().into_iter().chain(self.hosted.iter().map(|host| host.tool.clone())).collect()
    }

    /// The `finish` tool has the result's schema. A model without that tool is told it here.
    fn instructions(&self) -> String {
        let instructions = self.turn.spec().get_instructions();
        match self.turn.spec().get_result_schema().filter(|_| !self.toolbox.contains("finish")) {
            Some(schema) => {
                format!("{instructions}\n\nYour last reply must be JSON alone, and fit this JSON Schema: {schema}")
            }
            None => instructions.into(),
        }
    }

    /// One model call.
    async fn step(&mut self, model: &str) -> Result<(), TurnError> {
        let (turn, most) = (self.turn, self.turn.spec().get_max_steps().unwrap_or(DEFAULT_MAX_STEPS));
        let step = self.transcript.steps_in(turn.id());
        if step >= most as usize {
            let error = format!("the turn reached its cap of {most} model calls; send it more input to let it go on");
            return Err(TurnError::new(error).stop_reason(StopReason::MaxSteps));
        }
        let mut request = ChatRequest::new(self.transcript.messages());
        request.system = Some(self.instructions()).filter(|text| !text.trim().is_empty());
        let offer = |tool: Tool| {
            genai::chat::Tool::new(tool.name).with_description(tool.description).with_schema(tool.parameters)
        };
        request.tools = Some(self.tools().into_iter().map(offer).collect::<Vec<_>>()).filter(|tools| !tools.is_empty());

        let (mut reply, usage) = self.runner.complete(turn, model, request).await?;
        for (place, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("call_{}_{step}_{place}", turn.id());
        }
        // A model that waits for its children may well say nothing.
        if reply.text.trim().is_empty() && reply.calls.is_empty() && !reply.cut && !turn.will_wake().await? {
            turn.record_usage(usage).await?;
            return Err(TurnError::transient("the model's reply was empty; send the agent more input to try again"));
        }
        let aside = Some(reply.text.clone()).filter(|text| !text.trim().is_empty() && !reply.calls.is_empty());
        tokio::try_join!(turn.record_usage(usage), self.transcript.add(turn, Entry::ModelReply(reply)))?;
        if let Some(text) = aside {
            // The transcript has it, so a parent whose inbox is full only misses a remark.
            let _ = turn.say(text).await;
        }
        Ok(())
    }

    /// Runs the calls of this turn's latest reply that have no result. False if some wait for a person.
    async fn run_calls(&mut self) -> Result<bool> {
        let turn = self.turn;
        let is_asking = |step: super::transcript::Exchange<'_>| {
            (0..step.reply.calls.len()).any(|call| step.approval(call) == Some(None))
        };
        if self.transcript.latest().is_some_and(is_asking) {
            self.hear(turn.take_messages().await?).await?;
        }
        let Some(step) = self.transcript.latest().filter(|step| step.reply.turn == turn.id()) else { return Ok(true) };
        let number = self.transcript.steps_in(turn.id());
        let open = step.reply.calls.iter().enumerate().filter(|&(place, _)| step.result(place).is_none());
        let runs = open.map(|(place, call)| self.run_call(number, place, call, step.approval(place)));
        let entries = try_join_all(runs.collect::<Vec<_>>()).await?;
        let is_done = entries.iter().all(|entry| matches!(entry, Some(Entry::ToolResult { .. })));
        self.transcript.extend(entries.into_iter().flatten());
        Ok(is_done)
    }

    /// Takes one call as far as it can go, and journals that.
    async fn run_call(
        &self,
        step: usize,
        place: usize,
        call: &Call,
        approval: Option<Option<bool>>,
    ) -> Result<Option<Entry>> {
        let (turn, room) = (self.turn, self.toolbox.room());
        let tools = self.tools();
        let meant = Tool::find(&tools, &call.name);
        let host = self.hosted.iter().find(|host| meant.as_ref().is_ok_and(|tool| tool.name == host.tool.name));
        let must_ask = match host {
            Some(host) => turn.access().permission(&host.tool.name) == Permission::Ask,
            None => self.toolbox.needs_approval(&call.name),
        };
        let text = match (approval, host) {
            (Some(None), _) => return Ok(None),
            (None, _) if must_ask => {
                let prompt = format!("Allow call {step}.{place}: {}({})?", call.name, call.arguments);
                let entry = Entry::ToolAsked { call: place, ask: turn.ask(Ask::confirm(prompt)).await? };
                return entry.save(turn).await.map(|()| Some(entry));
            }
            (Some(Some(false)), _) => ToolResult::error("the person refused this call", room).to_string(),
            (_, Some(host)) => host.call(turn, call.arguments.as_str().into(), room).await,
            // Local servers repeat their ids, so a call is known by its place in the turn.
            _ if self.toolbox.contains(&call.name) => {
                let call = ToolCall::new(&call.name, call.arguments.as_str()).id(format!("{step}.{place}"));
                self.toolbox.try_call(call.approved()).await?.to_string()
            }
            _ => {
                let why = meant.err().map_or_else(
                    || "more than one tool has a name like this; write it exactly".into(),
                    |error| error.to_string(),
                );
                ToolResult::error(&why, room).to_string()
            }
        };
        let entry = Entry::ToolResult { call: place, text };
        entry.save(turn).await.map(|()| Some(entry))
    }
}

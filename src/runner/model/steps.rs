//! The loop. Each pass does whatever the transcript still lacks, so a first attempt and a resumed one are the same.

use futures_util::future::try_join_all;
use serde_json::Value;

use super::{
    ModelRunner,
    calls::Calls,
    client::{BYTES_PER_TOKEN, Client, Completion},
    cut_input::{self, OllamaContext},
    dialect::{Reading, Said, Stop},
    request::Prompt,
    shorten::{self, Step},
    transcript::{CallState, Entry, ModelReply, Native, Transcript},
};
use crate::{
    Message, Result, Source, StopReason, Turn, TurnError, TurnResult, Usage,
    text::{head, without_code_block},
};

const DEFAULT_MAX_STEPS: u32 = 50;
/// How often the model is asked to mend a result that does not fit its schema.
const CORRECTIONS: usize = 2;
/// How often one call is made again with less. Each takes at least a quarter off.
const SHORTENINGS: usize = 24;
/// Of the context. The rest is for the reply.
const SHARE_OF_REQUEST: f64 = 0.8;
/// Of what a server has cut an input to. It may have kept only half of its context.
const BYTES_PER_KEPT_TOKEN: usize = 6;
const WRITE_IT_AGAIN: &str =
    "Your reply was cut off at the token limit, and nobody has read it. Write the whole of it again, more briefly.";

pub(super) async fn run(runner: &ModelRunner, turn: &Turn) -> TurnResult {
    let client = Client::new(runner, turn).await?;
    let mut steps = Steps {
        runner,
        turn,
        ollama_context: OllamaContext::of(&client.route),
        client,
        calls: Calls::new(runner, turn),
        transcript: Transcript::load(turn).await?,
        bytes_per_token: BYTES_PER_TOKEN,
    };
    steps.hear(vec![turn.message().clone()]).await?;
    steps.note_retry().await?;
    loop {
        if let Some(output) = steps.conclusion().await? {
            return Ok(output);
        }
        if !steps.run_calls().await? {
            return Ok("Waiting for a person to approve a tool call.".into());
        }
        steps.hear(turn.take_messages().await?).await?;
        steps.step().await?;
    }
}

struct Steps<'a> {
    runner: &'a ModelRunner,
    turn: &'a Turn,
    client: Client<'a>,
    calls: Calls<'a>,
    transcript: Transcript,
    bytes_per_token: f64,
    ollama_context: OllamaContext,
}

impl<'a> Steps<'a> {
    /// A retry starts the turn's counts anew, and moves past a reply that would only fail it again.
    async fn note_retry(&mut self) -> Result<()> {
        let times = self.turn.times_retried();
        if times <= self.transcript.turn.times_retried {
            return Ok(());
        }
        let text = if let Some(why) = self.turn.unsaved_work() {
            Some(format!("Your work could not be saved: {why}\nMend that if you can, and then give your reply again."))
        } else if self.transcript.last_word().is_some_and(|reply| reply.cut) {
            Some(WRITE_IT_AGAIN.into())
        } else {
            None
        };
        self.transcript.add(self.turn, Entry::Retried { turn: self.turn.id(), times, text }).await
    }

    /// The end of this run, if the last word is a reply with no call.
    async fn conclusion(&mut self) -> Result<Option<String>, TurnError> {
        let Some(ModelReply { text, cut, .. }) = self.transcript.last_word() else { return Ok(None) };
        if *cut {
            let error = TurnError::new("the model's reply was cut off at its token limit; ask for less, or to go on");
            return Err(error.stop_reason(StopReason::MaxTokens).partial_output(text));
        }
        let has_schema = self.turn.spec().get_result_schema().is_some();
        let result = if has_schema { without_code_block(text) } else { text };
        let misfit = self.turn.check_result(result).err();
        let is_empty = text.trim().is_empty();
        if misfit.is_none() && !is_empty {
            return Ok(Some(result.into()));
        }
        // It waits for its children, so this is not its result yet.
        if self.turn.will_wake().await? {
            return Ok(Some(text.clone()));
        }
        let Some(misfit) = misfit else {
            // It said nothing while it waited for children, and they are gone.
            return Ok(None);
        };
        if self.transcript.turn.corrections >= CORRECTIONS {
            return Err(misfit.partial_output(text));
        }
        let remedy =
            if self.schema().is_some() { "Reply with the JSON alone." } else { "Give your result to `finish`." };
        self.transcript.add(self.turn, Entry::Correction { text: format!("Error: {misfit}\n{remedy}") }).await?;
        Ok(None)
    }

    /// The schema of the last reply. An agent that has the `finish` tool gives its result to that.
    fn schema(&self) -> Option<&'a Value> {
        self.turn.spec().get_result_schema().filter(|_| !self.calls.toolbox.contains("finish"))
    }

    async fn hear(&mut self, mut messages: Vec<Message>) -> Result<()> {
        messages.retain(|message| !self.transcript.has_heard(message.id()));
        let entries: Vec<Entry> = messages.iter().map(|message| self.entry_for(message)).collect();
        try_join_all(entries.iter().map(|entry| self.turn.transcribe(entry))).await?;
        entries.into_iter().for_each(|entry| self.transcript.apply(entry));
        Ok(())
    }

    fn entry_for(&self, message: &Message) -> Entry {
        let id = message.id();
        let text = message.text();
        let text = match message.source() {
            Source::Answer(ask) if self.transcript.call_of(ask).is_some() => {
                return Entry::ToolAnswered { id, ask, allowed: text == "true" };
            }
            Source::Answer(ask) => format!("[a person answers question {ask}] {text}"),
            Source::Task | Source::Person => text.into(),
            Source::Parent => format!("[message from your parent] {text}"),
            Source::Child(child) => self.bounded(format!("[agent {child} says] {text}")),
            _ => self.bounded(text.into()),
        };
        Entry::ModelInput { id, text, turn: Some(self.turn.id()) }
    }

    /// A child must not be able to flood its parent's context.
    fn bounded(&self, text: String) -> String {
        let toolbox = &self.calls.toolbox;
        if text.len() <= toolbox.max_result_bytes() {
            return text;
        }
        let remedy = if toolbox.offer_reader() { "; read_output has that agent's last output" } else { "" };
        format!("{}\n[cut: the message has {} bytes{remedy}]", head(&text, toolbox.max_result_bytes()), text.len())
    }

    /// Not every server takes a schema, so the model is told it here too.
    fn instructions(&self) -> String {
        let instructions = self.turn.spec().get_instructions();
        match self.schema() {
            Some(schema) => {
                format!("{instructions}\n\nYour last reply must be JSON alone, and fit this JSON Schema: {schema}")
            }
            None => instructions.into(),
        }
    }

    /// One reply of the model.
    async fn step(&mut self) -> Result<(), TurnError> {
        let most = self.turn.spec().get_max_steps().unwrap_or(DEFAULT_MAX_STEPS);
        if self.transcript.turn.steps - self.transcript.turn.steps_before_retry >= most as usize {
            let error = format!("the turn reached its cap of {most} model calls; send it more input to let it go on");
            return Err(TurnError::new(error).stop_reason(StopReason::MaxSteps));
        }
        let system = self.instructions();
        let tools = self.calls.tools();
        let reader = self.reader();
        let prompt = Prompt { system: &system, tools: &tools, schema: self.schema(), is_shown: true };
        let fixed = system.len() + serde_json::to_string(&tools)?.len();

        let mut refusal: Option<(usize, String)> = None;
        for _ in 0..SHORTENINGS {
            self.learn_context(fixed + self.transcript.bytes()).await;
            self.shorten(fixed).await?;
            let bytes = fixed + self.transcript.bytes();
            if refusal.as_ref().is_some_and(|(refused, _)| bytes >= *refused) {
                break;
            }
            match self.client.complete(prompt, || self.transcript.said(&reader)).await? {
                Completion::Reply(reading, usage) => {
                    let counted = usage.input_tokens();
                    self.learn_context(bytes).await;
                    if self.was_cut(&system, bytes, counted) {
                        self.turn.record_usage(usage).await?;
                        self.note_overflow(bytes_that_were_too_many(bytes, counted)).await?;
                        refusal = Some((bytes, self.describe_cut(bytes, counted)));
                        continue;
                    }
                    if counted > 0 {
                        self.bytes_per_token = (bytes as f64 / counted as f64).clamp(1.0, 4.0);
                    }
                    return self.record(*reading, usage).await;
                }
                Completion::StaleReasoning => self.transcript.add(self.turn, Entry::ReasoningDropped).await?,
                Completion::ContextFull(cause) => {
                    self.note_overflow(bytes).await?;
                    refusal = Some((bytes, cause));
                }
            }
        }
        let cause = refusal.map(|(_, cause)| cause).unwrap_or_default();
        Err(TurnError::new(format!(
            "{cause}; its instructions, tools and newest input alone pass the model's context, so send less"
        )))
    }

    async fn learn_context(&mut self, bytes: usize) {
        self.ollama_context.learn(&self.runner.http, &self.client.route, bytes).await;
    }

    /// Whether the server read only a part of the conversation, in which it `counted` so many tokens.
    fn was_cut(&self, system: &str, bytes: usize, counted: u64) -> bool {
        let said = self.transcript.said("");
        let estimated = (bytes as f64 / self.bytes_per_token) as u64;
        self.ollama_context.has_cut(counted, estimated, said.len() == 1)
            || cut_input::is_more_than(said.iter().flat_map(Said::texts).chain([system]), counted)
    }

    fn describe_cut(&self, bytes: usize, counted: u64) -> String {
        format!(
            "the server of the model `{}` cut the input, and read only {counted} tokens of its {bytes} bytes. Give the \
             server a larger context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH set)",
            self.client.route.model
        )
    }

    /// Whose reasoning this model can be sent.
    fn reader(&self) -> String {
        format!("{:?} {}", self.client.route.dialect, self.client.route.name)
    }

    async fn record(&mut self, reading: Reading, usage: Usage) -> Result<(), TurnError> {
        let turn = self.turn;
        let cut = reading.stop == Stop::Cut;
        let native = reading.native.map(|native| Native { from: self.reader(), json: native.to_string() });
        let mut reply = ModelReply { turn: turn.id(), text: reading.text, calls: reading.calls, cut, native };
        if cut {
            // Its calls may be incomplete, so none is run.
            (reply.calls, reply.native) = (Vec::new(), None);
        }
        for (place, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            // Mistral's templates take nine letters or digits, and nothing else.
            call.id = format!(
                "{:0>3.3}{:04x}{:02x}",
                turn.id().to_string(),
                self.transcript.turn.steps % 0x1_0000,
                place % 0x100
            );
        }
        // A model that waits for its children may well say nothing.
        if reply.text.trim().is_empty() && reply.calls.is_empty() && !cut && !turn.will_wake().await? {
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

    /// The most bytes of a request, if the model's context is known or has been met.
    fn room(&self) -> Option<usize> {
        let route = &self.client.route;
        let contexts = &self.runner.contexts;
        let given = contexts.get(&route.model).or(contexts.get(&route.name)).copied();
        let tokens = given.into_iter().chain(self.ollama_context.tokens()).min();
        let known = tokens.map(|tokens| (tokens as f64 * SHARE_OF_REQUEST * self.bytes_per_token) as usize);
        let met = self.transcript.overflow_of(&route.model).map(|bytes| bytes / 4 * 3);
        known.into_iter().chain(met).min()
    }

    async fn note_overflow(&mut self, bytes: usize) -> Result<()> {
        self.transcript.add(self.turn, Entry::Overflowed { model: self.client.route.model.clone(), bytes }).await
    }

    /// Makes the conversation fit beside `fixed` bytes of instructions and tools, as far as that can be done.
    async fn shorten(&mut self, fixed: usize) -> Result<(), TurnError> {
        if self.room().is_none_or(|room| fixed + self.transcript.bytes() <= room) {
            return Ok(());
        }
        for _ in 0..SHORTENINGS {
            let whole = self.room().unwrap_or_default();
            let room = whole.saturating_sub(fixed).max(whole / 4);
            match shorten::next_step(&self.transcript, room) {
                Some(Step::Record(entry)) => self.transcript.add(self.turn, entry).await?,
                Some(Step::Summarise(items)) => self.summarise(items, whole, room).await?,
                None => break,
            }
            if self.transcript.bytes() <= room / 4 * 3 {
                break;
            }
        }
        Ok(())
    }

    /// If that does not fit either, it only learns so.
    async fn summarise(&mut self, items: usize, whole: usize, room: usize) -> Result<(), TurnError> {
        let text = shorten::to_summarise(&self.transcript.items[..items], whole / 3 * 2);
        let prompt = Prompt { system: shorten::SUMMARY_INSTRUCTIONS, tools: &[], schema: None, is_shown: false };
        match self.client.complete(prompt, || vec![Said::User(text.clone())]).await? {
            Completion::Reply(_, usage) if cut_input::is_more_than([&*text].into_iter(), usage.input_tokens()) => {
                self.turn.record_usage(usage).await?;
                self.note_overflow(bytes_that_were_too_many(text.len(), usage.input_tokens())).await?;
            }
            Completion::Reply(reading, usage) if reading.text.trim().is_empty() => {
                self.turn.record_usage(usage).await?;
                return Err(TurnError::transient("the model's summary of its long conversation was empty"));
            }
            Completion::Reply(reading, usage) => {
                let entry = shorten::summarised(&self.transcript, items, &reading.text, room);
                tokio::try_join!(self.turn.record_usage(usage), self.transcript.add(self.turn, entry))?;
            }
            _ => self.note_overflow(prompt.system.len() + text.len()).await?,
        }
        Ok(())
    }

    /// Runs the calls of this turn's latest reply that have no result. False if some wait for a person.
    async fn run_calls(&mut self) -> Result<bool> {
        let turn = self.turn;
        let is_asked = |state: &CallState| matches!(state, CallState::Asked(_));
        if self.transcript.latest().is_some_and(|exchange| exchange.states.iter().any(is_asked)) {
            self.hear(turn.take_messages().await?).await?;
        }
        let Some(exchange) = self.transcript.latest().filter(|exchange| exchange.reply.turn == turn.id()) else {
            return Ok(true);
        };
        let entries = self.calls.run(self.transcript.turn.steps, exchange).await?;
        entries.into_iter().for_each(|entry| self.transcript.apply(entry));
        Ok(!self.transcript.latest().is_some_and(|exchange| exchange.states.iter().any(is_asked)))
    }
}

/// A request that is already too large for a server that cut one of `bytes` down to `counted` tokens.
fn bytes_that_were_too_many(bytes: usize, counted: u64) -> usize {
    match usize::try_from(counted) {
        Ok(0) | Err(_) => bytes,
        Ok(tokens) => bytes.min(tokens.saturating_mul(BYTES_PER_KEPT_TOKEN)),
    }
}

//! The loop. Each pass does whatever the transcript still lacks, so a first attempt and a resumed one are the same.

use futures_util::future::try_join_all;
use serde_json::Value;

use super::{
    client::{Completion, ModelClient, Prompt},
    context::{
        cut_input,
        shorten::{self, Shortening},
        size::{ContextSize, bytes_that_were_too_many},
    },
    dialect::{ModelResponse, RequestMessage, StopCause},
    reply::{ModelReply, Native},
    settings::ModelSettings,
    tools::AgentTools,
    transcript::{Exchange, ModelEntry, Transcript},
};
use crate::{
    Message, Result, Source, StopReason, Turn, TurnError, TurnResult, Usage,
    lifecycle::Event,
    text::{head, without_code_block},
};

const DEFAULT_MAX_STEPS: u32 = 50;
/// How often the model is asked to mend a result that does not fit its schema.
const MAX_CORRECTIONS: usize = 2;
/// How often one call is made again with less. Each time takes at least a quarter off.
const MAX_SHORTENINGS: usize = 24;
const WRITE_IT_AGAIN: &str =
    "Your reply was cut off at the token limit, and nobody has read it. Write the whole of it again, more briefly.";

pub(super) async fn run(settings: &ModelSettings, turn: &Turn) -> TurnResult {
    let client = ModelClient::new(settings, turn).await?;
    let context = ContextSize::new(settings, &client.route);
    let mut steps = ModelLoop {
        http: &settings.http,
        turn,
        client,
        tools: AgentTools::new(&settings.tools, turn),
        transcript: Transcript::load(turn).await?,
        context,
    };
    steps.hear(vec![turn.message().clone()]).await?;
    steps.note_retry().await?;
    loop {
        if let Some(output) = steps.conclusion().await? {
            return Ok(output);
        }
        steps.run_calls().await?;
        if steps.waits_for_approval() {
            return Ok("Waiting for a person to approve a tool call.".into());
        }
        steps.hear(turn.take_messages().await?).await?;
        steps.step().await?;
    }
}

struct ModelLoop<'a> {
    http: &'a reqwest::Client,
    turn: &'a Turn,
    client: ModelClient<'a>,
    tools: AgentTools<'a>,
    transcript: Transcript,
    context: ContextSize,
}

/// A request that was too large for the model.
struct Overflow {
    request_bytes: usize,
    cause: String,
}

impl<'a> ModelLoop<'a> {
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
        self.transcript.add(self.turn, ModelEntry::Retried { turn: self.turn.id(), times, text }).await
    }

    /// The output of this run, if the conversation ends in a reply that can stand. `None` means that the loop goes on.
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
        // The agent waits for its children, so this reply is not its result yet.
        if self.turn.will_wake().await? {
            return Ok(Some(text.clone()));
        }
        let Some(misfit) = misfit else {
            // The model said nothing while it waited for children, and they are gone.
            return Ok(None);
        };
        if self.transcript.turn.corrections >= MAX_CORRECTIONS {
            return Err(misfit.partial_output(text));
        }
        let remedy =
            if self.schema().is_some() { "Reply with the JSON alone." } else { "Give your result to `finish`." };
        self.transcript.add(self.turn, ModelEntry::Correction { text: format!("Error: {misfit}\n{remedy}") }).await?;
        Ok(None)
    }

    /// The schema that the last reply must fit. An agent that has the `finish` tool gives its result to that tool
    /// instead.
    fn schema(&self) -> Option<&'a Value> {
        if self.tools.toolbox.contains("finish") { None } else { self.turn.spec().get_result_schema() }
    }

    /// Adds the messages to the conversation, except those that an earlier attempt has added.
    async fn hear(&mut self, mut messages: Vec<Message>) -> Result<()> {
        messages.retain(|message| !self.transcript.has_heard(message.id()));
        let mut entries = Vec::new();
        for message in &messages {
            let mut entry = self.entry_for(message);
            if let ModelEntry::ToolAnswered { allowed: false, why, .. } = &mut entry {
                *why = reason_for_refusal(self.turn, message).await;
            }
            entries.push(entry);
        }
        try_join_all(entries.iter().map(|entry| self.turn.transcribe(entry))).await?;
        for entry in entries {
            self.transcript.apply(entry);
        }
        Ok(())
    }

    fn entry_for(&self, message: &Message) -> ModelEntry {
        let id = message.id();
        let text = message.text();
        let text = match message.source() {
            Source::Answer(ask) if self.transcript.call_of(ask).is_some() => {
                return ModelEntry::ToolAnswered { id, ask, allowed: text == "true", why: None };
            }
            Source::Answer(ask) => format!("[a person answers question {ask}] {text}"),
            Source::Task | Source::Person | Source::Check => text.into(),
            Source::Parent => format!("[message from your parent] {text}"),
            Source::Child(child) => self.bounded(format!("[agent {child} says] {text}")),
            _ => self.bounded(text.into()),
        };
        ModelEntry::ModelInput { id, text, turn: Some(self.turn.id()) }
    }

    /// Cuts a text to the size of a tool's result. A child must not be able to flood its parent's context.
    fn bounded(&self, text: String) -> String {
        let toolbox = &self.tools.toolbox;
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

    /// Gets one reply of the model. While the request proves too large, the conversation is shortened and sent again.
    async fn step(&mut self) -> Result<(), TurnError> {
        self.check_step_cap()?;
        let system = self.instructions();
        let tools = self.tools.list();
        let reader = self.reader();
        let prompt = Prompt { system: &system, tools: &tools, schema: self.schema(), is_shown: true };
        let fixed_bytes = system.len() + serde_json::to_string(&tools)?.len();

        let mut overflow: Option<Overflow> = None;
        for _ in 0..MAX_SHORTENINGS {
            self.learn_context(fixed_bytes + self.transcript.bytes()).await;
            self.shorten(fixed_bytes).await?;
            let request_bytes = fixed_bytes + self.transcript.bytes();
            if overflow.as_ref().is_some_and(|overflow| request_bytes >= overflow.request_bytes) {
                break;
            }
            match self.client.complete(prompt, || self.transcript.messages(&reader)).await? {
                Completion::Reply(response, usage) => {
                    let counted = usage.input_tokens();
                    self.learn_context(request_bytes).await;
                    if !self.context.was_cut(&self.transcript, &system, request_bytes, counted) {
                        self.context.note_count(request_bytes, counted);
                        return self.record(*response, usage).await;
                    }
                    self.turn.record_usage(usage).await?;
                    self.note_overflow(bytes_that_were_too_many(request_bytes, counted)).await?;
                    overflow = Some(Overflow { request_bytes, cause: self.describe_cut(request_bytes, counted) });
                }
                Completion::StaleReasoning => self.transcript.add(self.turn, ModelEntry::ReasoningDropped).await?,
                Completion::ContextFull(cause) => {
                    self.note_overflow(request_bytes).await?;
                    overflow = Some(Overflow { request_bytes, cause });
                }
            }
        }
        let cause = overflow.map(|overflow| overflow.cause).unwrap_or_default();
        Err(TurnError::new(format!(
            "{cause}; its instructions, tools and newest input alone pass the model's context, so send less"
        )))
    }

    fn check_step_cap(&self) -> Result<(), TurnError> {
        let most = self.turn.spec().get_max_steps().unwrap_or(DEFAULT_MAX_STEPS);
        let steps_since_retry = self.transcript.turn.steps - self.transcript.turn.steps_before_retry;
        if steps_since_retry >= most as usize {
            let error = format!("the turn reached its cap of {most} model calls; send it more input to let it go on");
            return Err(TurnError::new(error).stop_reason(StopReason::MaxSteps));
        }
        Ok(())
    }

    async fn learn_context(&mut self, bytes: usize) {
        self.context.learn(self.http, &self.client.route, bytes).await;
    }

    fn describe_cut(&self, bytes: usize, counted: u64) -> String {
        format!(
            "the server of the model `{}` cut the input, and read only {counted} tokens of its {bytes} bytes. Give the \
             server a larger context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH set)",
            self.client.route.model
        )
    }

    /// Names this model and its wire format. The model is sent only the reasoning that was stored under this name.
    fn reader(&self) -> String {
        format!("{:?} {}", self.client.route.dialect, self.client.route.name)
    }

    async fn record(&mut self, response: ModelResponse, usage: Usage) -> Result<(), TurnError> {
        let turn = self.turn;
        let cut = response.stop == StopCause::Cut;
        let native = response.native.map(|native| Native { from: self.reader(), json: native.to_string() });
        let mut reply = ModelReply { turn: turn.id(), text: response.text, calls: response.calls, cut, native };
        if cut {
            // The calls of a cut reply may be incomplete, so none is run.
            reply.calls.clear();
            reply.native = None;
        }
        for (index, call) in reply.calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = self.new_call_id(index);
            }
        }
        // A model that waits for its children may well say nothing.
        if reply.is_empty() && !cut && !turn.will_wake().await? {
            turn.record_usage(usage).await?;
            return Err(TurnError::transient("the model's reply was empty; send the agent more input to try again"));
        }
        let has_text_beside_calls = !reply.text.trim().is_empty() && !reply.calls.is_empty();
        let remark = has_text_beside_calls.then(|| reply.text.clone());
        tokio::try_join!(turn.record_usage(usage), self.transcript.add(turn, ModelEntry::ModelReply(reply)))?;
        if let Some(text) = remark {
            // The transcript has the text, so a parent whose inbox is full only misses a remark.
            let _ = turn.say(text).await;
        }
        Ok(())
    }

    /// An id for a call to which the server gave none. Mistral's templates take nine letters or digits, and nothing
    /// else.
    fn new_call_id(&self, index: usize) -> String {
        let turn = self.turn.id().to_string();
        let step = self.transcript.turn.steps % 0x1_0000;
        format!("{turn:0>3.3}{step:04x}{:02x}", index % 0x100)
    }

    fn max_request_bytes(&self) -> Option<usize> {
        self.context.max_request_bytes(self.transcript.overflow_of(&self.client.route.model))
    }

    async fn note_overflow(&mut self, bytes: usize) -> Result<()> {
        self.transcript.add(self.turn, ModelEntry::Overflowed { model: self.client.route.model.clone(), bytes }).await
    }

    /// Makes the conversation fit beside the `fixed_bytes` of instructions and tools, as far as that can be done.
    async fn shorten(&mut self, fixed_bytes: usize) -> Result<(), TurnError> {
        if self.max_request_bytes().is_none_or(|most| fixed_bytes + self.transcript.bytes() <= most) {
            return Ok(());
        }
        for _ in 0..MAX_SHORTENINGS {
            // A summary that is refused lowers this bound.
            let request_room = self.max_request_bytes().unwrap_or_default();
            let room = request_room.saturating_sub(fixed_bytes).max(request_room / 4);
            match shorten::next_step(&self.transcript, room) {
                Some(Shortening::Record(entry)) => self.transcript.add(self.turn, entry).await?,
                Some(Shortening::Summarise(items)) => self.summarise(items, request_room, room).await?,
                None => break,
            }
            if self.transcript.bytes() <= shorten::short_enough(room) {
                break;
            }
        }
        Ok(())
    }

    /// Replaces the first `items` by the model's summary of them. If the request for that summary is too large as well,
    /// only the overflow is recorded.
    async fn summarise(&mut self, items: usize, request_room: usize, room: usize) -> Result<(), TurnError> {
        let text = shorten::to_summarise(&self.transcript.items[..items], request_room / 3 * 2);
        let prompt = Prompt { system: shorten::SUMMARY_INSTRUCTIONS, tools: &[], schema: None, is_shown: false };
        match self.client.complete(prompt, || vec![RequestMessage::User(text.clone())]).await? {
            Completion::Reply(_, usage) if cut_input::is_more_than([text.as_str()], usage.input_tokens()) => {
                self.turn.record_usage(usage).await?;
                self.note_overflow(bytes_that_were_too_many(text.len(), usage.input_tokens())).await?;
            }
            Completion::Reply(response, usage) if response.text.trim().is_empty() => {
                self.turn.record_usage(usage).await?;
                return Err(TurnError::transient("the model's summary of its long conversation was empty"));
            }
            Completion::Reply(response, usage) => {
                let entry = shorten::summarised(&self.transcript, items, &response.text, room);
                tokio::try_join!(self.turn.record_usage(usage), self.transcript.add(self.turn, entry))?;
            }
            Completion::ContextFull(_) | Completion::StaleReasoning => {
                self.note_overflow(prompt.system.len() + text.len()).await?;
            }
        }
        Ok(())
    }

    /// Runs the calls of this turn's latest reply that have no result, and that wait for nobody.
    async fn run_calls(&mut self) -> Result<()> {
        if self.transcript.latest().is_some_and(Exchange::waits_for_approval) {
            // The person's answers come as messages.
            self.hear(self.turn.take_messages().await?).await?;
        }
        let Some(exchange) = self.latest_of_this_turn() else { return Ok(()) };
        let entries = self.tools.run_calls(self.transcript.turn.steps, exchange).await?;
        for entry in entries {
            self.transcript.apply(entry);
        }
        Ok(())
    }

    fn waits_for_approval(&self) -> bool {
        self.latest_of_this_turn().is_some_and(Exchange::waits_for_approval)
    }

    fn latest_of_this_turn(&self) -> Option<&Exchange> {
        self.transcript.latest().filter(|exchange| exchange.reply.turn == self.turn.id())
    }
}

/// An answer's message has only its JSON. The person's reason is in the record that brought the message.
async fn reason_for_refusal(turn: &Turn, answer: &Message) -> Option<String> {
    let session = turn.session();
    let record = session.observer().tree_events(session.root(), answer.id().saturating_sub(1)).next().await?.ok()?;
    match record.event() {
        Event::Answered { why, .. } => why.as_ref().map(ToString::to_string),
        _ => None,
    }
}

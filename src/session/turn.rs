//! All that a runner is given.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{caller::SessionCaller, handle::TreeHandle, live_turn::LiveTurn, step_reads, verbs::Session};
use crate::{
    Access, Activity, AgentId, AgentSpec, Ask, AskId, Error, Limit, Message, Permission, Result, Text, TurnError,
    TurnId, Usage,
    lifecycle::{Event, Record, Reply, Verb},
    spec::limits::check,
    text::quote,
};

/// How many records are read first from the end of a journal.
const FIRST_WINDOW: u64 = 32;

/// One run of an agent's [`Runner`](crate::Runner): its input, its pinned spec, and ways to act and to report.
///
/// The async methods are calls of the turn's [`Session`], and can fail as those do.
#[derive(Clone)]
pub struct Turn {
    pub(crate) live: Arc<LiveTurn>,
    session: Session,
    spec: Arc<AgentSpec>,
    message: Message,
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("agent", &self.agent_id()).field("id", &self.id()).finish_non_exhaustive()
    }
}

impl Turn {
    /// `None` if the order has no spec or no input, which only a damaged journal can cause.
    pub(crate) fn new(tree: TreeHandle, live: Arc<LiveTurn>) -> Option<Self> {
        Some(Self {
            spec: live.request.profile.spec()?.clone(),
            message: live.request.input.first()?.clone(),
            session: Session::new(SessionCaller::in_turn(tree, live.clone())),
            live,
        })
    }

    /// The text of the message that started this run. For a runner that spawns, that is
    /// [not always its task](crate::Runner#runners-that-spawn).
    pub fn input(&self) -> &str {
        self.message.text()
    }

    /// The input that began this turn. It stays the same when a child's message or ending runs the turn again.
    pub fn task(&self) -> &str {
        self.live.request.carried.as_ref().and_then(|carried| carried.task.as_deref()).unwrap_or(self.input())
    }

    /// The message that [`input`](Self::input) is the text of. Its [`source`](Message::source) tells a task from the notice that woke a suspended parent.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The agent whose turn this is.
    pub fn agent_id(&self) -> AgentId {
        self.live.request.run.agent
    }

    /// The agent's display name.
    pub fn name(&self) -> Option<&str> {
        self.live.request.name.as_deref()
    }

    /// Which of the agent's turns this is.
    pub fn id(&self) -> TurnId {
        self.live.request.turn
    }

    /// 1, and one more for each retry and each crash. Waking from suspension is not an attempt.
    pub fn attempt(&self) -> u32 {
        self.live.request.attempt
    }

    /// How often a [`retry`](Session::retry) has carried this turn on after it had ended.
    pub fn times_retried(&self) -> u32 {
        self.live.request.carried.as_ref().map_or(0, |carried| carried.times_retried)
    }

    /// If the runner had already done this turn, and a [`retry`](Session::retry) could not save its
    /// [workspace](Self::workspace) as it was, why not. The runner should mend that.
    pub fn unsaved_work(&self) -> Option<&str> {
        Some(&self.live.request.carried.as_ref()?.unsaved.as_ref()?.why)
    }

    /// Checks an output against the spec's [result schema](AgentSpec::result_schema), if it has one. A turn whose output
    /// does not fit fails, so a runner that can mend its output calls this first.
    ///
    /// # Errors
    /// The error that the turn would fail with.
    pub fn check_result(&self, output: &str) -> Result<(), TurnError> {
        let Some(schema) = self.spec.get_result_schema() else { return Ok(()) };
        crate::json::check_output(schema, output).map_err(|why| TurnError::new(why).partial_output(output))
    }

    /// The agent's depth. The root is 0.
    pub fn depth(&self) -> usize {
        self.live.request.profile.depth
    }

    /// The spec as it was when the agent was spawned.
    pub fn spec(&self) -> &AgentSpec {
        &self.spec
    }

    /// The spec's model, or else the nearest ancestor's.
    pub fn model(&self) -> Option<&str> {
        self.live.request.profile.model.as_deref()
    }

    /// The tools that the agent holds, and its permissions.
    pub fn access(&self) -> &Access {
        &self.live.request.profile.access
    }

    /// A limit, as it applies to this agent.
    pub fn limit(&self, limit: Limit) -> u64 {
        self.live.limit(limit)
    }

    /// The handle through which the agent acts on its children and writes to its parent. Read
    /// [Runners that spawn](crate::Runner#runners-that-spawn) first.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Fires when the turn is to stop: on a cancel, a deadline, `finish` or a shutdown.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.live.cancellation
    }

    /// Completes when the turn is to stop. Cancel safe.
    pub async fn cancelled(&self) {
        self.live.cancellation.cancelled().await;
    }

    /// Call this before running a tool.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] if the agent does not hold the tool or is denied it. [`Error::NeedsApproval`] comes only
    /// to an agent that can ask a person, which it should then do.
    pub fn check_tool(&self, tool: &str) -> Result<()> {
        match self.access().permission(tool) {
            Permission::Allow => Ok(()),
            Permission::Ask if self.live.request.profile.may_ask() => Err(Error::NeedsApproval { tool: tool.into() }),
            _ => Err(Error::not_allowed(format!("this agent may not use the tool {}; work without it", quote(tool)))),
        }
    }

    /// Takes all that is in the inbox now. Whatever a turn leaves there starts its next run.
    ///
    /// A repeated attempt first gets again what the lost one had taken outside a [step](Self::step). Cancel safe.
    pub async fn take_messages(&self) -> Result<Vec<Message>> {
        let new = self.session.caller.wait(Verb::Take(None)).await?.messages()?;
        let messages = self.live.replay.before(new);
        step_reads::note_messages(&messages);
        Ok(messages)
    }

    /// Drops what its children have sent it or forwarded to it, and leaves the rest of the inbox. It is for a runner that
    /// reads no messages, and that those would otherwise run again.
    pub async fn dismiss_child_messages(&self) -> Result<()> {
        self.session.act(Verb::DismissChildMessages).await.map(drop)
    }

    /// If the turn times out, `stderr` is called once its runner has gone. The end of what it gives is masked, and added to
    /// the turn's error.
    pub fn keep_stderr_if_timed_out(&self, stderr: impl FnOnce() -> String + Send + 'static) {
        *self.live.stderr_so_far.lock() = Some(Box::new(stderr));
    }

    /// Completes when the inbox has something, and takes nothing. The turn counts as working meanwhile, so a runner can
    /// `select!` on this beside its work and keep its deadline. Cancel safe.
    pub async fn message_arrived(&self) -> Result<()> {
        if self.live.replay.has_messages() {
            Ok(())
        } else {
            self.session.caller.wait(Verb::AwaitArrival).await.map(drop)
        }
    }

    /// Records something that the agent says on the way. The last of these is kept as its output if it is cut short.
    ///
    /// # Errors
    /// [`Error::OverLimit`] if the text is too long, or is forwarded to a full inbox.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        self.record(Verb::Say(Text::new(text))).await
    }

    /// Records a line of progress, for whoever watches.
    ///
    /// # Errors
    /// [`Error::OverLimit`] if the text is too long.
    pub async fn progress(&self, text: impl AsRef<str>) -> Result<()> {
        self.record(Verb::Progress(self.mask(text.as_ref()).into())).await
    }

    /// Shows what the agent is doing. It never blocks, so it can be called for each token.
    ///
    /// [Subscribers](Session::activity) get the piece at once. The journal gets what came since its last such record,
    /// about once a second: the newest 32 KiB of it, merged.
    ///
    /// # Errors
    /// [`Error::Invalid`] above [`Activity::MAX_BYTES`].
    pub fn emit(&self, activity: impl Into<Activity>) -> Result<()> {
        let activity = activity.into();
        if activity.bytes() > Activity::MAX_BYTES {
            let bytes = activity.bytes();
            let most = Activity::MAX_BYTES;
            return Err(Error::invalid(format!(
                "a piece of activity has {bytes} bytes, and the limit is {most}; emit it in parts"
            )));
        }
        self.heartbeat();
        self.session.caller.tree.subscribers().publish(self.agent_id(), &activity);
        self.live.unrecorded.add(activity, self.live.secrets(&self.session.caller.tree));
        Ok(())
    }

    /// Gives diagnostics a sign of life, and writes nothing.
    pub fn heartbeat(&self) {
        self.live.heartbeat(self.session.caller.tree.common().store.now());
    }

    /// Saves a value in the agent's journal, for later attempts and turns to read with [`notes`](Self::notes).
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is not JSON that could be read back, or [`Error::OverLimit`] above four times
    /// the limit on a text.
    pub fn note<T: Serialize + ?Sized>(&self, value: &T) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.save(value, Verb::Note)
    }

    /// Like [`note`](Self::note), for an entry of a model's conversation. Those are kept apart from the notes.
    ///
    /// # Errors
    /// As for `note`.
    pub fn transcribe<T: Serialize + ?Sized>(&self, entry: &T) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.save(entry, Verb::Transcribe)
    }

    /// All that the agent has [transcribed](Self::transcribe), oldest first.
    ///
    /// # Errors
    /// [`Error::Damaged`] if an entry is no `T`, since to skip it could have a finished call made again.
    pub async fn transcript<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        for record in self.session.caller.saved_records().await? {
            if let Event::Transcribed { json } = record.event() {
                entries.push(serde_json::from_str(json).map_err(|error| record.damaged(error.to_string()))?);
            }
        }
        Ok(entries)
    }

    /// The end of the [transcript](Self::transcript), from the last entry for which `is_start` holds, or all of it if
    /// there is none. It costs only what it gives, however long the past is.
    ///
    /// # Errors
    /// As for `transcript`.
    pub async fn transcript_from<T: DeserializeOwned>(&self, is_start: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let caller = &self.session.caller;
        let mut stretches = caller.act(Verb::WhereSaved).await?.stretches()?;
        let mut newest_first = Vec::new();
        let mut window = FIRST_WINDOW;
        'reading: while let Some(stretch) = stretches.pop() {
            let start = stretch.end.saturating_sub(window).max(stretch.start);
            if start > stretch.start {
                stretches.push(stretch.start..start);
            }
            window = window.saturating_mul(2);
            for record in caller.records_in(std::slice::from_ref(&(start..stretch.end))).await?.iter().rev() {
                let Event::Transcribed { json } = record.event() else { continue };
                let entry = serde_json::from_str(json).map_err(|error| record.damaged(error.to_string()))?;
                let is_last_to_read = is_start(&entry);
                newest_first.push(entry);
                if is_last_to_read {
                    break 'reading;
                }
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    fn save<T: Serialize + ?Sized>(
        &self,
        value: &T,
        verb: fn(Text) -> Verb,
    ) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        let json = self.to_json("the note", value);
        async move { self.record(verb(json?)).await }
    }

    /// JSON that can be stored, and read back.
    pub(crate) fn to_json<T: Serialize + ?Sized>(&self, what: &str, value: &T) -> Result<Text> {
        let value =
            serde_json::to_value(value).map_err(|error| Error::invalid(format!("{what} is not JSON: {error}")))?;
        crate::json::check_depth(what, &value)?;
        let json = value.to_string();
        // It may hold a message of the greatest size, with its escapes and more beside it.
        check(Limit::MaxTextBytes, self.limit(Limit::MaxTextBytes).saturating_mul(4), json.len())?;
        Ok(json.into())
    }

    /// The agent's notes that read as a `T`, oldest first, from all its turns.
    pub async fn notes<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let journal = self.session.caller.saved_records().await?;
        let notes = journal.iter().filter_map(|record| match record.event() {
            Event::Noted { json } => serde_json::from_str(json).ok(),
            _ => None,
        });
        Ok(notes.collect())
    }

    /// The agent's whole journal so far.
    pub async fn journal(&self) -> Result<Vec<Record>> {
        self.session.caller.journal().await
    }

    /// Call this before each model call.
    ///
    /// # Errors
    /// [`Error::BudgetExhausted`], which `?` turns into an ending with that stop reason.
    pub async fn check_budget(&self) -> Result<()> {
        self.record(Verb::CheckBudget).await
    }

    /// What is left of the tree's budget in US dollars, if it has one. Give it to a program that calls models by itself.
    ///
    /// # Errors
    /// As for [`check_budget`](Self::check_budget).
    pub async fn dollars_left(&self) -> Result<Option<f64>> {
        match self.session.act(Verb::CheckBudget).await? {
            Reply::NanodollarsLeft(left) => Ok(left.map(|nanodollars| nanodollars as f64 / 1e9)),
            _ => Err(Reply::mismatch()),
        }
    }

    /// Adds to what this turn, and so the tree, has used.
    pub async fn record_usage(&self, usage: Usage) -> Result<()> {
        self.record(Verb::Use(usage)).await
    }

    /// Stores a question for a person. Return after this: the agent is suspended, and runs again with the answer.
    /// [`approve`](Self::approve) and [`question`](Self::question) do that in one line.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] unless this is the root or a spec [escalates](AgentSpec::escalate), or
    /// [`Error::Invalid`] for a bad schema.
    pub async fn ask(&self, ask: Ask) -> Result<AskId> {
        crate::json::check_depth("the JSON Schema", ask.schema())?;
        self.session.act(Verb::Ask(ask)).await?.ask()
    }

    /// Delivers `result` to the parent and closes this agent for good. What the runner returns afterwards is ignored.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] for a root, while a child is at work, or with input from the parent unread,
    /// which [`take_messages`](Self::take_messages) reads, or if its [workspace](Self::workspace) cannot be saved;
    /// [`Error::SchemaMismatch`] if the result does not fit the spec's schema; [`Error::Invalid`] or
    /// [`Error::OverLimit`] if it is too deep or too long.
    pub async fn finish(&self, result: Value) -> Result<()> {
        crate::json::check_depth("the result", &result)?;
        Box::pin(self.save_before_finishing()).await?;
        self.record(Verb::Finish(result)).await
    }

    /// Whether a child is at work, or its message or ending is unread, so that returning now suspends the turn.
    pub async fn will_wake(&self) -> Result<bool> {
        Ok(self.session.act(Verb::StatusOnReturn).await?.status()? == crate::Status::Queued)
    }

    async fn record(&self, verb: Verb) -> Result<()> {
        self.session.act(verb).await.map(drop)
    }
}

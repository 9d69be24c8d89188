//! One run's prompts: the task, and then what it takes to get a reply that can stand.

mod permission;
mod prompt;
mod wording;

use std::{path::Path, time::Duration};

pub(super) use self::{permission::OUR_SERVER, prompt::Prompter};
use super::{
    preset::Product,
    reading::{failure::AgentFailure, meter::Meter, reply::AgentReply},
    record::{AcpEntry, Past, Progress, SavedSession},
};
use crate::{Limit, Turn, Usage, text::without_code_block};

/// How often an agent is asked again for a result that fits its schema.
const MAX_CORRECTIONS: usize = 2;
/// How often an agent that stops at a refusal is told to go on.
const MAX_REFUSALS: usize = 10;

pub(super) struct Conversation<'a> {
    pub turn: &'a Turn,
    pub prompter: Prompter<'a>,
    pub meter: Meter<'a>,
    /// The agent's latest message, which is the output if the turn fails.
    pub partial_output: &'a mut String,
}

impl Conversation<'_> {
    pub async fn run(mut self, past: &Past, cwd: &Path) -> Result<String, AgentFailure> {
        self.begin(past, cwd).await?;
        let opening = wording::opening(self.turn, past, self.prompter.session.is_new).await?;
        let mut reply = self.prompt(opening).await?;
        let running = reply.running_commands();
        if !running.is_empty() {
            let again = self.prompt(wording::about_running_commands(&running)).await?;
            if !again.text().trim().is_empty() {
                reply = again;
            }
        }
        let text = self.fit_to_schema(reply).await?;
        self.prompter.record(AcpEntry::Reply { text: text.clone() }).await?;
        Ok(text)
    }

    async fn begin(&mut self, past: &Past, cwd: &Path) -> Result<(), AgentFailure> {
        let turn = self.turn;
        match past.progress {
            Progress::NotSent => turn.transcribe(&past.prompt_entry(turn)).await?,
            Progress::Replied(_) => turn.transcribe(&AcpEntry::Reopened { times: turn.times_retried() }).await?,
            Progress::MaybeSent | Progress::Acted => {}
        }
        if past.has_lost_usage {
            turn.record_usage(Usage::unknown()).await?;
            turn.transcribe(&AcpEntry::Stopped {}).await?;
        }
        if self.prompter.session.is_new {
            self.prompter.unrecorded_session =
                Some(SavedSession { id: self.prompter.session.id.to_string(), cwd: cwd.into() });
        } else if self.prompter.session.product == Product::Claude {
            // Claude's total goes on from wherever Claude last saved it, which may be any earlier total.
            self.meter.earlier_cost_usd = self.prompter.ask_claude_for_its_cost().await.unwrap_or(past.cost_usd);
        } else {
            self.meter.earlier_cost_usd = past.cost_usd;
        }
        Ok(())
    }

    /// Returns the reply's text. If that does not fit the result's schema, the agent is asked to mend it.
    async fn fit_to_schema(&mut self, mut reply: AgentReply) -> Result<String, AgentFailure> {
        // While the agent waits for its children, its reply is not its result yet.
        if self.turn.spec().get_result_schema().is_none() || self.turn.will_wake().await? {
            return Ok(reply.text());
        }
        let mut corrections = 0;
        loop {
            let text = reply.text();
            let result = without_code_block(&text);
            match self.turn.check_result(result) {
                Ok(()) => return Ok(result.into()),
                Err(misfit) if corrections == MAX_CORRECTIONS => return Err(misfit.into()),
                Err(misfit) => reply = self.prompt(wording::about_misfit(&misfit)).await?,
            }
            corrections += 1;
        }
    }

    /// Prompts the agent. Codex and OpenCode end their turn at a refusal, before their model has heard of it. So they
    /// are prompted again with the refusal, and go on.
    async fn prompt(&mut self, mut text: String) -> Result<AgentReply, AgentFailure> {
        let stops_by_itself = matches!(self.prompter.session.product, Product::Codex | Product::OpenCode);
        let mut refusals = 0;
        loop {
            match self.prompt_once(text).await {
                Err(AgentFailure::StoppedAtRefusal(call)) if stops_by_itself && refusals < MAX_REFUSALS => {
                    text = wording::about_refusal(&call);
                    refusals += 1;
                }
                Err(AgentFailure::StoppedForReasons(reasons)) => text = wording::after_reasons(&reasons),
                ended => return ended,
            }
        }
    }

    /// Sends one prompt, and records what it has used.
    async fn prompt_once(&mut self, text: String) -> Result<AgentReply, AgentFailure> {
        let mut reply = AgentReply::new(self.turn.limit(Limit::MaxTextBytes));
        let so_far = reply.message.clone();
        self.turn.keep_output_if_stopped(move || so_far.lock().clone());
        let ended = self.prompter.send(text, &mut reply).await;
        *self.partial_output = reply.text();

        let counts = ended.response.as_ref().and_then(|response| response.usage.as_ref());
        if reply.cost_usd.is_none() && self.prompter.session.product == Product::Claude && ended.response.is_some() {
            reply.cost_usd = self.prompter.ask_claude_for_its_cost().await;
        }
        let usage = self.meter.read(counts, &reply);
        let mut verdict = match (ended.failure, &ended.response) {
            (Some(AgentFailure::StoppedForReasons(_)), None) => {
                Err(AgentFailure::Silent("did not stop to be told why a call was refused".into()))
            }
            (Some(failure), _) => Err(failure),
            (None, Some(response)) => reply.check(response),
            (None, None) => Err(AgentFailure::ended()),
        };
        let has_used_nothing = !reply.has_called_a_tool() && usage.tokens() == 0 && usage.cost_usd() == 0.0;
        let was_turned_away = has_used_nothing && matches!(verdict, Err(AgentFailure::Limited(_)));
        if !was_turned_away {
            self.turn.record_usage(usage).await?;
        }

        // A new session that has failed before its first act is not worth recording.
        let is_session_kept = self.prompter.unrecorded_session.is_none() || verdict.is_ok();
        if let Some(usd) = reply.cost_usd
            && is_session_kept
        {
            self.prompter.record(AcpEntry::Cost { usd }).await?;
        }
        if verdict.is_err() && reply.has_called_a_tool() {
            self.prompter.record(AcpEntry::Stopped {}).await?;
        }
        if let Err(AgentFailure::Limited(limit)) = &mut verdict
            && let Some(end) = reply.limit_ends_at
        {
            let seconds = end.saturating_sub(jiff::Timestamp::now().as_second());
            limit.resets_in = seconds.try_into().ok().map(Duration::from_secs);
        }
        verdict?;
        Ok(reply)
    }
}

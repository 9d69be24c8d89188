//! One run's prompts: the task, and then what it takes to get a reply that can stand.

use std::path::Path;

use super::{
    super::process::pipes::Collected,
    Approve,
    connection::Connection,
    failure::Failure,
    meter::Meter,
    preset::Product,
    record::{Entry, Past, Progress, SessionPlace},
    reply::Reply,
    session::Session,
    wording,
};
use crate::{Limit, Permit, Result, Turn, Usage, text::without_code_block};

/// How often an agent is asked again for a result that fits its schema.
const CORRECTIONS: usize = 2;
/// How often an agent that stops at a refusal is told to go on.
const MAX_REFUSALS: usize = 10;

pub(super) struct Conversation<'a> {
    pub turn: &'a Turn,
    pub connection: Connection,
    pub session: Session,
    pub approve: Approve,
    pub meter: Meter<'a>,
    pub stderr: &'a Collected,
    pub permit: &'a mut Option<Permit>,
    /// A new session. It is recorded with the agent's first act, since only then is there anything to load.
    pub unrecorded: Option<SessionPlace>,
    /// The latest message, if the turn fails.
    pub partial_output: &'a mut String,
}

impl Conversation<'_> {
    pub async fn hold(mut self, past: &Past, cwd: &Path) -> Result<String, Failure> {
        self.begin(past, cwd).await?;
        let mut reply = self.prompt(wording::opening(self.turn, past, self.session.is_new).await?).await?;
        let running = reply.running_commands();
        if !running.is_empty() {
            let again = self.prompt(wording::about_running_commands(&running)).await?;
            if !again.text().trim().is_empty() {
                reply = again;
            }
        }
        let text = self.fit_to_schema(reply).await?;
        self.record(Entry::Reply { text: text.clone() }).await?;
        Ok(text)
    }

    async fn begin(&mut self, past: &Past, cwd: &Path) -> Result<(), Failure> {
        let turn = self.turn;
        match past.progress {
            Progress::NotSent => turn.transcribe(&past.prompt_entry(turn)).await?,
            Progress::Replied(_) => turn.transcribe(&Entry::Reopened { times: turn.times_retried() }).await?,
            Progress::Sent | Progress::Acted => {}
        }
        if past.has_lost_usage {
            turn.record_usage(Usage::unknown()).await?;
            turn.transcribe(&Entry::Stopped {}).await?;
        }
        if self.session.is_new {
            self.unrecorded = Some(SessionPlace { id: self.session.id.to_string(), cwd: cwd.into() });
        } else if self.session.product == Product::Claude {
            // Its total goes on from wherever it was last saved, which may be any earlier one.
            self.meter.earlier_cost_usd = self.ask_claude_for_its_cost().await.unwrap_or(past.cost_usd);
        } else {
            self.meter.earlier_cost_usd = past.cost_usd;
        }
        Ok(())
    }

    async fn fit_to_schema(&mut self, mut reply: Reply) -> Result<String, Failure> {
        // While it waits for its children, its reply is not its result yet.
        if self.turn.spec().get_result_schema().is_none() || self.turn.will_wake().await? {
            return Ok(reply.text());
        }
        let mut corrections = 0;
        loop {
            let text = reply.text();
            let result = without_code_block(&text);
            match self.turn.check_result(result) {
                Ok(()) => return Ok(result.into()),
                Err(misfit) if corrections == CORRECTIONS => return Err(misfit.into()),
                Err(misfit) => reply = self.prompt(wording::about_misfit(&misfit)).await?,
            }
            corrections += 1;
        }
    }

    /// Codex and OpenCode end their turn at a refusal, before their model has heard of it. So they are told, and go on.
    async fn prompt(&mut self, mut text: String) -> Result<Reply, Failure> {
        let stops_by_itself = matches!(self.session.product, Product::Codex | Product::OpenCode);
        let mut refusals = 0;
        loop {
            match self.prompt_once(text).await {
                Err(Failure::StoppedAtRefusal(call)) if stops_by_itself && refusals < MAX_REFUSALS => {
                    text = wording::about_refusal(&call);
                }
                ended => return ended,
            }
            refusals += 1;
        }
    }

    /// Sends one prompt, and records what it has used.
    async fn prompt_once(&mut self, text: String) -> Result<Reply, Failure> {
        let mut reply = Reply::new(self.turn.limit(Limit::MaxTextBytes));
        let so_far = reply.message.clone();
        self.turn.keep_output_if_stopped(move || so_far.lock().clone());
        let ended = self.listen(text, &mut reply).await;
        *self.partial_output = reply.text();

        let counts = ended.response.as_ref().and_then(|response| response.usage.as_ref());
        if reply.cost_usd.is_none() && self.session.product == Product::Claude && ended.response.is_some() {
            reply.cost_usd = self.ask_claude_for_its_cost().await;
        }
        let usage = self.meter.read(counts, &reply);
        let mut verdict = match (ended.failure, &ended.response) {
            (Some(failure), _) => Err(failure),
            (None, Some(response)) => reply.check(response),
            (None, None) => Err(Failure::ended()),
        };
        let has_used_nothing = !reply.has_called_a_tool() && usage.tokens() == 0 && usage.cost_usd() == 0.0;
        if !(has_used_nothing && matches!(verdict, Err(Failure::Limited(_)))) {
            self.turn.record_usage(usage).await?;
        }

        if let Some(usd) = reply.cost_usd.filter(|_| self.unrecorded.is_none() || verdict.is_ok()) {
            self.record(Entry::Cost { usd }).await?;
        }
        if verdict.is_err() && reply.has_called_a_tool() {
            self.record(Entry::Stopped {}).await?;
        }
        if let (Err(Failure::Limited(limited)), Some(end)) = (&mut verdict, reply.limit_ends) {
            let seconds = end.saturating_sub(jiff::Timestamp::now().as_second());
            limited.resets_in = seconds.try_into().ok().map(std::time::Duration::from_secs);
        }
        verdict.map(|()| reply)
    }

    pub async fn record(&mut self, entry: Entry) -> Result<()> {
        if let Some(session) = self.unrecorded.take() {
            self.turn.transcribe(&Entry::Session(session)).await?;
        }
        self.turn.transcribe(&entry).await
    }
}

//! One prompt: what the agent says and asks until it has answered.

use std::time::Duration;

use agent_client_protocol_schema::v1::{
    CancelNotification, Error as RpcError, PromptRequest, PromptResponse, RequestId, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, ToolCallId,
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, interval, sleep_until, timeout};

use super::{
    super::{
        connection::{Connection, is_answer, to_json},
        preset::Product,
        reading::{
            call::TITLE_BYTES,
            extensions::{self, ClaudeMessage},
            failure::AgentFailure,
            reply::{AgentReply, ToolNews},
            wire::{RawJson, RpcMessage, SessionUpdate},
        },
        record::{AcpEntry, SavedSession},
        session::AgentSession,
        settings::Approve,
    },
    permission, wording,
};
use crate::{
    Activity, Approval, Limit, Permit, Result, Turn,
    runner::{long_text::emit_in_pieces, process::pipe_buffer::PipeBuffer},
    text::head,
};

const MAX_OPEN_REQUESTS: usize = 100;
const LOG_POLL: Duration = Duration::from_millis(200);
/// How long an agent has to stop and save its session, when we have seen that it cannot go on.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const TIME_TO_GIVE_COST: Duration = Duration::from_secs(10);

/// Sends prompts to one session, and deals with all that the agent says and asks before it answers.
pub(crate) struct Prompter<'a> {
    pub turn: &'a Turn,
    pub connection: Connection,
    pub session: AgentSession,
    pub approve: Approve,
    pub stderr: &'a PipeBuffer,
    pub permit: &'a mut Option<Permit>,
    /// A new session is recorded with the agent's first act, since only then is there anything to load.
    pub unrecorded_session: Option<SavedSession>,
}

/// How a prompt has ended. Both fields are set if the agent has answered after it was asked to stop.
pub(super) struct PromptEnd {
    pub response: Option<PromptResponse>,
    pub failure: Option<AgentFailure>,
}

struct PermissionDecision {
    request: RequestId,
    call: ToolCallId,
    outcome: RequestPermissionOutcome,
    is_refused: bool,
    /// The reason that a person gave for a refusal.
    why: Option<String>,
}

/// A prompt that the agent has not answered yet.
struct OpenPrompt<'a> {
    request: RequestId,
    decisions: FuturesUnordered<BoxFuture<'a, PermissionDecision>>,
    /// What a person has said in refusing calls, as the agent is to read it.
    reasons: Vec<String>,
    /// Why the agent was asked to stop.
    failure: Option<AgentFailure>,
    gives_up_at: Option<Instant>,
}

impl<'a> Prompter<'a> {
    /// Sends one prompt, and gathers in `reply` what the agent says until it has answered.
    pub(super) async fn send(&mut self, text: String, reply: &mut AgentReply) -> PromptEnd {
        let prompt = PromptRequest::new(self.session.id.clone(), vec![text.into()]);
        let request = match self.connection.send_request("session/prompt", prompt) {
            Ok(request) => request,
            Err(failure) => return PromptEnd { response: None, failure: Some(failure) },
        };
        let mut open = OpenPrompt {
            request,
            decisions: FuturesUnordered::new(),
            reasons: Vec::new(),
            failure: None,
            gives_up_at: None,
        };
        let answered = self.until_answered(&mut open, reply).await;
        // The agent may have ended by itself at the refusal, while another request was open.
        if !open.reasons.is_empty() {
            open.failure.get_or_insert(AgentFailure::StoppedForReasons(open.reasons.join("\n")));
        }
        match answered {
            Ok(response) => PromptEnd { response, failure: open.failure },
            Err(failure) => PromptEnd { response: None, failure: open.failure.or(Some(failure)) },
        }
    }

    /// Returns `None` if the agent was asked to stop, and has not stopped in time.
    async fn until_answered(
        &mut self,
        open: &mut OpenPrompt<'a>,
        reply: &mut AgentReply,
    ) -> Result<Option<PromptResponse>, AgentFailure> {
        let turn = self.turn;
        let mut log_poll = interval(LOG_POLL);
        loop {
            let is_stopping = open.gives_up_at.is_some();
            tokio::select! {
                biased;
                () = turn.cancelled(), if !is_stopping => {
                    let time_allowed = Duration::from_millis(turn.limit(Limit::GraceMs) / 2);
                    self.ask_to_stop(open, AgentFailure::turn("it was stopped"), time_allowed)?;
                }
                () = sleep_until(open.gives_up_at.unwrap_or_else(Instant::now)), if is_stopping => return Ok(None),
                Some(decision) = open.decisions.next() => self.answer(decision, open, reply).await?,
                _ = log_poll.tick(), if self.session.product == Product::OpenCode && !is_stopping => {
                    if let Some(failure) = extensions::in_opencode_log(&self.stderr.text()) {
                        self.ask_to_stop(open, failure, TIME_TO_STOP)?;
                    }
                }
                message = self.connection.next() => {
                    turn.heartbeat();
                    if let Some(response) = self.hear(message?, open, reply).await? {
                        return Ok(Some(response));
                    }
                }
            }
        }
    }

    fn ask_to_stop(
        &mut self,
        open: &mut OpenPrompt<'a>,
        why: AgentFailure,
        time_allowed: Duration,
    ) -> Result<(), AgentFailure> {
        if open.gives_up_at.is_none() {
            open.failure = Some(why);
            open.gives_up_at = Some(Instant::now() + time_allowed);
            self.connection.notify("session/cancel", CancelNotification::new(self.session.id.clone()))?;
        }
        Ok(())
    }

    /// Deals with one message. Returns the answer to the prompt, if the message is that answer.
    async fn hear(
        &mut self,
        message: RpcMessage,
        open: &mut OpenPrompt<'a>,
        reply: &mut AgentReply,
    ) -> Result<Option<PromptResponse>, AgentFailure> {
        match message {
            RpcMessage::Response { id, result } if is_answer(&id, &open.request) => {
                let response = result?.decode().map_err(AgentFailure::undecodable)?;
                return Ok(Some(response));
            }
            RpcMessage::Notification { method, params } if method == "session/update" => {
                if let Some(update) = SessionUpdate::decode(&params).map_err(AgentFailure::undecodable)? {
                    let news = reply.hear(update)?;
                    emit_in_pieces(self.turn, news.text.as_deref().unwrap_or_default());
                    self.show_call(news.tool).await;
                }
            }
            RpcMessage::Notification { method, params } if method == extensions::CLAUDE_MESSAGE => {
                let message = ClaudeMessage::read(&params);
                reply.cost_usd = message.total_cost_usd.or(reply.cost_usd);
                if let Some(failure) = message.failure() {
                    self.ask_to_stop(open, failure, TIME_TO_STOP)?;
                }
            }
            RpcMessage::Request { id, method, params } if method == "session/request_permission" => {
                self.hear_request(id, &params, open, reply).await?;
            }
            RpcMessage::Request { id, .. } => self.connection.respond(id, Err(RpcError::method_not_found()))?,
            RpcMessage::Response { .. } | RpcMessage::Notification { .. } => {}
        }
        Ok(None)
    }

    async fn hear_request(
        &mut self,
        id: RequestId,
        params: &RawJson,
        open: &mut OpenPrompt<'a>,
        reply: &mut AgentReply,
    ) -> Result<(), AgentFailure> {
        if open.decisions.len() >= MAX_OPEN_REQUESTS {
            return Err(AgentFailure::turn(format!(
                "the coding agent has more than {MAX_OPEN_REQUESTS} requests open"
            )));
        }
        let request: RequestPermissionRequest = params.decode().map_err(AgentFailure::undecodable)?;
        let call_id = request.tool_call.tool_call_id.clone();
        let news = reply.hear_of_call(request.tool_call)?;
        self.show_call(news).await;

        let call = reply.call(&call_id).cloned().unwrap_or_default();
        let answers = permission::Answers::among(&request.options);
        let turn = self.turn;
        let product = self.session.product;
        let approve = self.approve;
        let decide = async move {
            let decision = permission::decide(turn, &call, product, approve).await;
            PermissionDecision {
                request: id,
                call: call_id,
                is_refused: decision != Ok(Approval::Yes),
                outcome: answers.for_decision(&decision),
                why: if let Ok(Approval::No(why)) = decision { why } else { None },
            }
        };
        open.decisions.push(decide.boxed());
        Ok(())
    }

    async fn answer(
        &mut self,
        decision: PermissionDecision,
        open: &mut OpenPrompt<'a>,
        reply: &mut AgentReply,
    ) -> Result<(), AgentFailure> {
        if decision.is_refused {
            self.show_call(reply.note_refusal(&decision.call)).await;
        }
        let response = to_json(RequestPermissionResponse::new(decision.outcome))?;
        self.connection.respond(decision.request, Ok(response))?;
        if let Some(why) = decision.why {
            let call = reply.call(&decision.call).map_or("a tool", |call| head(call.title(), TITLE_BYTES));
            open.reasons.push(wording::about_reason(call, &why));
        }
        // The protocol has no place for a reason. So the agent is stopped, and gets the reason as its next prompt.
        if !open.reasons.is_empty() && open.decisions.is_empty() {
            let reasons = open.reasons.join("\n");
            self.ask_to_stop(open, AgentFailure::StoppedForReasons(reasons), TIME_TO_STOP)?;
        }
        Ok(())
    }

    async fn show_call(&mut self, news: Option<ToolNews>) {
        let Some(news) = news else { return };
        let title = head(&self.turn.mask(&news.title), TITLE_BYTES).to_owned();
        let _ = self.turn.emit(Activity::tool(&title, news.state));
        if news.is_new {
            self.note_that_the_service_works();
            // Recording fails only if the turn is stopped, and `until_answered` deals with that.
            let _ = self.record(AcpEntry::Tool { title }).await;
        }
    }

    /// Tells the gate that the provider answers. Only a call of a tool shows that, since an agent's text may be its
    /// error.
    fn note_that_the_service_works(&mut self) {
        if let Some(permit) = self.permit {
            permit.succeeded();
        }
        // An agent with a roster gives its permit back, since it may wait for children that need the same gate.
        if self.turn.spec().roster().next().is_some() {
            *self.permit = None;
        }
    }

    /// Adds an entry to the transcript, after that of the session if the session is new.
    pub(super) async fn record(&mut self, entry: AcpEntry) -> Result<()> {
        if let Some(session) = self.unrecorded_session.take() {
            self.turn.transcribe(&AcpEntry::Session(session)).await?;
        }
        self.turn.transcribe(&entry).await
    }

    /// Asks for the session's total cost. Claude answers this command without calling its model.
    pub(super) async fn ask_claude_for_its_cost(&mut self) -> Option<f64> {
        let mut cost = None;
        let request = PromptRequest::new(self.session.id.clone(), vec!["/cost".into()]);
        let asking = self.connection.request_and_listen("session/prompt", request, |method, params| {
            if method == extensions::CLAUDE_MESSAGE {
                cost = ClaudeMessage::read(params).total_cost_usd.or(cost);
            }
        });
        let is_stopping = self.turn.cancellation().is_cancelled();
        let time_allowed =
            if is_stopping { Duration::from_millis(self.turn.limit(Limit::GraceMs) / 4) } else { TIME_TO_GIVE_COST };
        let _ = timeout(time_allowed, asking).await;
        cost
    }
}

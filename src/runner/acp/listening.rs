//! One prompt: what the agent says and asks until it has answered.

use std::time::Duration;

use agent_client_protocol_schema::v1::{
    CancelNotification, Error as RpcError, PromptRequest, PromptResponse, RequestId, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, ToolCallId,
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, interval, sleep_until, timeout};

use super::{
    call::TITLE_BYTES,
    connection::{is_answer, to_json},
    conversation::Conversation,
    failure::Failure,
    permission,
    preset::Product,
    record::Entry,
    reply::{Reply, ToolNews},
    signs::{self, ClaudeMessage},
    wire::{Json, Message, Update},
};
use crate::{Activity, Limit, text::head};

const MAX_OPEN_REQUESTS: usize = 100;
const LOG_POLL: Duration = Duration::from_millis(200);
/// For an agent to stop and write its session down, when we have seen that it cannot go on.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const TIME_TO_GIVE_COST: Duration = Duration::from_secs(10);

/// How a prompt has ended. It has both if the agent has answered after it was asked to stop.
#[derive(Default)]
pub(super) struct Ended {
    pub response: Option<PromptResponse>,
    pub failure: Option<Failure>,
}

struct Decision {
    request: RequestId,
    call: ToolCallId,
    outcome: RequestPermissionOutcome,
    is_refused: bool,
}

struct Listening<'a> {
    prompt: RequestId,
    decisions: FuturesUnordered<BoxFuture<'a, Decision>>,
    /// Why the agent was asked to stop.
    failure: Option<Failure>,
    gives_up_at: Option<Instant>,
}

impl<'a> Conversation<'a> {
    pub async fn listen(&mut self, text: String, reply: &mut Reply) -> Ended {
        let request = PromptRequest::new(self.session.id.clone(), vec![text.into()]);
        let prompt = match self.connection.send_request("session/prompt", request) {
            Ok(prompt) => prompt,
            Err(failure) => return Ended { response: None, failure: Some(failure) },
        };
        let mut listening = Listening { prompt, decisions: FuturesUnordered::new(), failure: None, gives_up_at: None };
        match self.until_answered(&mut listening, reply).await {
            Ok(response) => Ended { response, failure: listening.failure },
            Err(failure) => Ended { response: None, failure: listening.failure.or(Some(failure)) },
        }
    }

    /// `None` if it was asked to stop, and has not in time.
    async fn until_answered(
        &mut self,
        listening: &mut Listening<'a>,
        reply: &mut Reply,
    ) -> Result<Option<PromptResponse>, Failure> {
        let turn = self.turn;
        let mut log_poll = interval(LOG_POLL);
        loop {
            let is_stopping = listening.gives_up_at.is_some();
            tokio::select! {
                biased;
                () = turn.cancelled(), if !is_stopping => {
                    let patience = Duration::from_millis(turn.limit(Limit::GraceMs) / 2);
                    self.ask_to_stop(listening, Failure::turn("it was stopped"), patience)?;
                }
                () = sleep_until(listening.gives_up_at.unwrap_or_else(Instant::now)), if is_stopping => return Ok(None),
                Some(decision) = listening.decisions.next() => self.answer(decision, reply).await?,
                _ = log_poll.tick(), if self.session.product == Product::OpenCode && !is_stopping => {
                    if let Some(failure) = signs::in_opencode_log(&self.stderr.text()) {
                        self.ask_to_stop(listening, failure, TIME_TO_STOP)?;
                    }
                }
                message = self.connection.next() => {
                    turn.heartbeat();
                    if let Some(response) = self.hear(message?, listening, reply).await? {
                        return Ok(Some(response));
                    }
                }
            }
        }
    }

    fn ask_to_stop(&mut self, listening: &mut Listening<'a>, why: Failure, patience: Duration) -> Result<(), Failure> {
        if listening.gives_up_at.is_none() {
            listening.failure = Some(why);
            listening.gives_up_at = Some(Instant::now() + patience);
            self.connection.notify("session/cancel", CancelNotification::new(self.session.id.clone()))?;
        }
        Ok(())
    }

    /// Gives the answer to the prompt, if this is it.
    async fn hear(
        &mut self,
        message: Message,
        listening: &mut Listening<'a>,
        reply: &mut Reply,
    ) -> Result<Option<PromptResponse>, Failure> {
        match message {
            Message::Response { id, result } if is_answer(&id, &listening.prompt) => {
                return result?.decode().map(Some).map_err(Failure::undecodable);
            }
            Message::Notification { method, params } if method == "session/update" => {
                if let Some(update) = Update::decode(&params).map_err(Failure::undecodable)? {
                    let news = reply.hear(update)?;
                    self.show_text(news.text.as_deref().unwrap_or_default());
                    self.show_call(news.tool).await;
                }
            }
            Message::Notification { method, params } if method == signs::CLAUDE_MESSAGE => {
                let message = ClaudeMessage::read(&params);
                reply.cost_usd = message.total_cost_usd.or(reply.cost_usd);
                if let Some(failure) = message.failure() {
                    self.ask_to_stop(listening, failure, TIME_TO_STOP)?;
                }
            }
            Message::Request { id, method, params } if method == "session/request_permission" => {
                self.hear_request(id, &params, listening, reply).await?;
            }
            Message::Request { id, .. } => self.connection.respond(id, Err(RpcError::method_not_found()))?,
            Message::Response { .. } | Message::Notification { .. } => {}
        }
        Ok(None)
    }

    async fn hear_request(
        &mut self,
        id: RequestId,
        params: &Json,
        listening: &mut Listening<'a>,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        if listening.decisions.len() >= MAX_OPEN_REQUESTS {
            return Err(Failure::turn(format!("the coding agent has more than {MAX_OPEN_REQUESTS} requests open")));
        }
        let request: RequestPermissionRequest = params.decode().map_err(Failure::undecodable)?;
        let call_id = request.tool_call.tool_call_id.clone();
        let news = reply.hear_of_call(request.tool_call)?;
        self.show_call(news).await;

        let call = reply.call(&call_id).cloned().unwrap_or_default();
        let answers = permission::Answers::among(&request.options);
        let turn = self.turn;
        let product = self.session.product;
        let approve = self.approve;
        let decide = async move {
            let is_allowed = permission::decide(turn, &call, product, approve).await;
            Decision {
                request: id,
                call: call_id,
                is_refused: is_allowed != Ok(true),
                outcome: answers.for_decision(&is_allowed),
            }
        };
        listening.decisions.push(decide.boxed());
        Ok(())
    }

    async fn answer(&mut self, decision: Decision, reply: &mut Reply) -> Result<(), Failure> {
        if decision.is_refused {
            self.show_call(reply.note_refusal(&decision.call)).await;
        }
        let response = to_json(RequestPermissionResponse::new(decision.outcome))?;
        self.connection.respond(decision.request, Ok(response))
    }

    fn show_text(&self, mut text: &str) {
        while !text.is_empty() {
            let piece = head(text, Activity::MAX_BYTES);
            let _ = self.turn.emit(piece);
            text = &text[piece.len()..];
        }
    }

    async fn show_call(&mut self, news: Option<ToolNews>) {
        let Some(news) = news else { return };
        let title = head(&self.turn.mask(&news.title), TITLE_BYTES).to_owned();
        let _ = self.turn.emit(Activity::tool(&title, news.state));
        if news.is_new {
            self.note_that_the_service_works();
            // It fails only if the turn is stopped, which the loop sees to.
            let _ = self.record(Entry::Tool { title }).await;
        }
    }

    /// Only a call of a tool shows that, since an agent's text may be its error.
    fn note_that_the_service_works(&mut self) {
        if let Some(permit) = self.permit {
            permit.succeeded();
        }
        // It may wait for children that need the same gate.
        if self.turn.spec().roster().next().is_some() {
            *self.permit = None;
        }
    }

    /// The session's total. Claude answers this command without calling its model.
    pub async fn ask_claude_for_its_cost(&mut self) -> Option<f64> {
        let mut cost = None;
        let request = PromptRequest::new(self.session.id.clone(), vec!["/cost".into()]);
        let asking = self.connection.request_and_listen("session/prompt", request, |method, params| {
            if method == signs::CLAUDE_MESSAGE {
                cost = ClaudeMessage::read(params).total_cost_usd.or(cost);
            }
        });
        let is_stopping = self.turn.cancellation().is_cancelled();
        let patience =
            if is_stopping { Duration::from_millis(self.turn.limit(Limit::GraceMs) / 4) } else { TIME_TO_GIVE_COST };
        let _ = timeout(patience, asking).await;
        cost
    }
}

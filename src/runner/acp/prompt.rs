//! One prompt: what the agent says and asks on the way, and how it ends.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Approve, Failure,
    connection::{Incoming, Peer},
    permission::{Call, decide},
    record::Entry,
    session::{Session, list},
};
use crate::{Activity, Limit, Result, StopReason, ToolState, Turn, TurnError, Usage, text::head};

const TITLE_BYTES: usize = 500;

pub(super) struct Prompt<'a> {
    turn: &'a Turn,
    session: Session,
    /// A new session's entry. It is recorded with the agent's first act, since only that counts as progress.
    unrecorded: Option<Entry>,
    /// The agent's latest message, so far. It is the output.
    message: Arc<Mutex<String>>,
    message_id: Value,
    is_message_over: bool,
    calls: BTreeMap<String, OpenCall>,
    cost_usd: Option<f64>,
    /// The last call that it was refused.
    refused: Option<String>,
    /// Codex reports a failed model call as a normal end, and says otherwise only in its own fields.
    has_failed: bool,
}

#[derive(Default)]
struct OpenCall {
    call: Call,
    shown: String,
}

impl<'a> Prompt<'a> {
    pub fn new(turn: &'a Turn, session: Session, unrecorded: Option<Entry>) -> Self {
        let message: Arc<Mutex<String>> = Arc::default();
        let so_far = message.clone();
        turn.keep_output_if_stopped(move || so_far.lock().clone());
        Self {
            turn,
            session,
            unrecorded,
            message,
            message_id: Value::Null,
            is_message_over: false,
            calls: BTreeMap::new(),
            cost_usd: None,
            refused: None,
            has_failed: false,
        }
    }

    pub async fn send(
        mut self,
        peer: &Peer,
        inbox: &mut mpsc::UnboundedReceiver<Incoming>,
        text: String,
        approve: Approve,
    ) -> Result<String, Failure> {
        // Loading a session plays its history back.
        while inbox.try_recv().is_ok() {}
        let (turn, id) = (self.turn, self.session.id.clone());
        let mut response =
            pin!(peer.request("session/prompt", json!({"sessionId": id, "prompt": [{"type": "text", "text": text}]})));
        let mut given_up = pin!(async {
            turn.cancelled().await;
            peer.notify("session/cancel", json!({"sessionId": id}));
            tokio::time::sleep(Duration::from_millis(turn.limit(Limit::GraceMs) / 2)).await;
        });
        let mut decisions = FuturesUnordered::new();
        let response = loop {
            tokio::select! {
                biased;
                () = &mut given_up => break Err(TurnError::new("it was stopped").into()),
                Some(refused) = decisions.next() => self.refused = Option::or(refused, self.refused),
                Some(incoming) = inbox.recv() => match incoming {
                    Incoming::Update(update) => self.hear(&update).await,
                    Incoming::Permission { request, responder } => {
                        let call = self.hear_of_call(&request["toolCall"]).await;
                        decisions.push(async move {
                            let decision = decide(turn, &call, approve).await;
                            let _ = responder.respond(json!({"outcome": outcome(&request, &decision)}));
                            (decision != Ok(true)).then(|| head(call.title(), TITLE_BYTES).to_owned())
                        });
                    }
                },
                response = &mut response => break response.map_err(Failure::from),
            }
        };
        drop(decisions);
        // Its last updates can be in the inbox by the time that the response is seen.
        while let Ok(Incoming::Update(update)) = inbox.try_recv() {
            self.hear(&update).await;
        }

        turn.record_usage(self.usage(response.as_ref().map_or(&Value::Null, |response| &response["usage"]))).await?;
        if let Some(usd) = self.cost_usd {
            self.record(Entry::Cost { usd }).await?;
        }
        let text = self.message.lock().clone();
        self.check(&response?, &text).map_err(|error| error.partial_output(&text))?;
        self.record(Entry::Reply { text: text.clone() }).await?;
        Ok(text)
    }

    async fn hear(&mut self, update: &Value) {
        self.turn.heartbeat();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => self.hear_text(update),
            "tool_call" | "tool_call_update" => drop(self.hear_of_call(update).await),
            "plan" => {
                let step = |step: &Value| {
                    format!(
                        "\n[{}] {}",
                        step["status"].as_str().unwrap_or_default(),
                        step["content"].as_str().unwrap_or_default()
                    )
                };
                self.show(&format!("\nPlan:{}\n", list(&update["entries"]).map(step).collect::<String>()));
            }
            "usage_update" if update["cost"]["currency"] == "USD" => self.cost_usd = update["cost"]["amount"].as_f64(),
            "session_info_update" => {
                self.has_failed |= update["_meta"]["codex"]["threadStatus"]["type"] == "systemError"
            }
            _ => {}
        }
    }

    fn hear_text(&mut self, update: &Value) {
        let (text, mut message) = (update["content"]["text"].as_str().unwrap_or_default(), self.message.lock());
        if std::mem::take(&mut self.is_message_over) || self.message_id != update["messageId"] {
            self.message_id = update["messageId"].clone();
            message.clear();
        }
        // One byte over the limit is enough for the turn to fail by it.
        if message.len() as u64 <= self.turn.limit(Limit::MaxTextBytes) {
            message.push_str(text);
        }
        self.show(text);
    }

    /// Gives all that is now known of the call.
    async fn hear_of_call(&mut self, update: &Value) -> Call {
        let id = update["toolCallId"].as_str().unwrap_or_default();
        let is_new = !self.calls.contains_key(id);
        let open = self.calls.entry(id.into()).or_default();
        open.call.update(update);
        let (call, title) = (open.call.clone(), head(&self.turn.mask(open.call.title()), TITLE_BYTES).to_owned());

        let state = match update["status"].as_str() {
            Some("completed") => ToolState::Completed,
            Some("failed") => ToolState::Failed,
            _ => ToolState::Started,
        };
        if state != ToolState::Started || std::mem::replace(&mut open.shown, title.clone()) != title {
            let _ = self.turn.emit(Activity::tool(&title, state));
        }
        if state != ToolState::Started {
            self.calls.insert(id.into(), OpenCall { call: Call::default(), shown: Call::default().title().into() });
        }
        if is_new {
            self.is_message_over = true;
            // It fails only if the turn is stopped, which the loop sees to.
            let _ = self.record(Entry::Tool { title }).await;
        }
        call
    }

    fn show(&self, mut text: &str) {
        while !text.is_empty() {
            let piece = head(text, Activity::MAX_BYTES);
            let _ = self.turn.emit(piece);
            text = &text[piece.len()..];
        }
    }

    async fn record(&mut self, entry: Entry) -> Result<()> {
        if let Some(session) = self.unrecorded.take() {
            self.turn.transcribe(&session).await?;
        }
        self.turn.transcribe(&entry).await
    }

    fn usage(&self, counts: &Value) -> Usage {
        let count = |field: &str| counts[field].as_u64().unwrap_or(0);
        let input =
            count("inputTokens").saturating_add(count("cachedReadTokens")).saturating_add(count("cachedWriteTokens"));
        let usage = if counts.is_object() { Usage::call(input, count("outputTokens")) } else { Usage::unknown() };
        let earlier = self.session.earlier_cost_usd;
        self.cost_usd.map_or(usage, |total| usage.cost(if total >= earlier { total - earlier } else { total }))
    }

    fn check(&self, response: &Value, text: &str) -> Result<(), TurnError> {
        let stop = response["stopReason"].as_str().unwrap_or_default();
        let gave_up = stop == "cancelled" || text.trim().is_empty() || self.is_message_over;
        Err(match (stop, &self.refused) {
            _ if self.has_failed => TurnError::new(format!("the coding agent failed: {}", head(text.trim(), 2000))),
            ("end_turn" | "cancelled", Some(call)) if gave_up => TurnError::new(format!(
                "the coding agent stopped when it was refused `{call}`; allow that, or send it other instructions"
            )),
            ("end_turn", _) => return Ok(()),
            ("max_tokens", _) => {
                TurnError::new("the coding agent reached its token limit; send it more input to let it go on")
                    .stop_reason(StopReason::MaxTokens)
            }
            ("max_turn_requests", _) => {
                TurnError::new("the coding agent reached its cap on model calls; send it more input to let it go on")
                    .stop_reason(StopReason::MaxSteps)
            }
            ("refusal", _) => TurnError::new("the coding agent's model refused the task"),
            (other, _) => TurnError::new(format!("the coding agent stopped for the reason {:?}", head(other, 100))),
        })
    }
}

/// Only ever for this one call: a lasting grant would take later calls past our rules.
fn outcome(request: &Value, decision: &Result<bool>) -> Value {
    let kinds: &[&str] = match decision {
        Ok(true) => &["allow_once"],
        Ok(false) => &["reject_once", "reject_always"],
        Err(_) => &[],
    };
    match kinds.iter().find_map(|kind| list(&request["options"]).find(|option| option["kind"] == *kind)) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    }
}

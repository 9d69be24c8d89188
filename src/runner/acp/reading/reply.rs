//! Pure: what an agent has said and done since a prompt, and whether that is a finished reply.

use std::{collections::VecDeque, sync::Arc};

use agent_client_protocol_schema::v1::{
    ContentBlock, ContentChunk, MessageId, PromptResponse, StopReason, ToolCallId, ToolCallStatus, ToolCallUpdate,
    ToolKind,
};
use parking_lot::Mutex;

use super::{
    call::{AgentCall, TITLE_BYTES},
    extensions,
    failure::{AgentFailure, LimitKind},
    wire::SessionUpdate,
};
use crate::{ToolState, TurnError, text::head};

/// Past this many calls, the oldest call is forgotten.
const KEPT_CALLS: usize = 200;
const MAX_ID_BYTES: usize = 1000;

#[derive(Default)]
pub(crate) struct AgentReply {
    /// The agent's latest message, so far. It is the output.
    pub message: Arc<Mutex<String>>,
    /// The session's total cost, if the agent has reported it.
    pub cost_usd: Option<f64>,
    /// When a usage limit that was reached will lift, in seconds since 1970.
    pub limit_ends_at: Option<i64>,
    /// The size of the context after each reply of the model, added up.
    pub tokens_seen: u64,
    max_text_bytes: u64,
    message_id: Option<MessageId>,
    /// Whether a call of a tool has followed the message, so that more text begins a new message.
    is_message_over: bool,
    calls: VecDeque<KnownCall>,
    /// Whether `tokens_seen` has the model's latest reply.
    is_reply_counted: bool,
    /// The title of the last call, if that call was refused.
    refused: Option<String>,
    has_failed: bool,
    /// Whether the model's last reply was dropped, and no other has been finished since.
    is_retrying: bool,
}

struct KnownCall {
    id: ToolCallId,
    call: AgentCall,
    /// The title that was last shown for the call. `state` is the state that was shown with it.
    title: String,
    state: Option<ToolState>,
}

/// What an update means for those who watch.
#[derive(Default)]
pub(crate) struct UpdateNews {
    pub text: Option<String>,
    pub tool: Option<ToolNews>,
}

pub(crate) struct ToolNews {
    pub title: String,
    pub state: ToolState,
    pub is_new: bool,
}

impl AgentReply {
    pub fn new(max_text_bytes: u64) -> Self {
        Self { max_text_bytes, ..Self::default() }
    }

    pub fn text(&self) -> String {
        self.message.lock().clone()
    }

    pub fn has_called_a_tool(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn hear(&mut self, update: SessionUpdate) -> Result<UpdateNews, AgentFailure> {
        let mut news = UpdateNews::default();
        match update {
            SessionUpdate::Text(chunk) => news.text = self.hear_text(chunk)?,
            SessionUpdate::Call(update) => news.tool = self.hear_of_call(update)?,
            SessionUpdate::Thought(chunk) if extensions::is_gemini_retrying(chunk.meta.as_ref()) => {
                self.is_retrying = true;
                self.is_message_over = true;
            }
            SessionUpdate::Thought(_) => {}
            SessionUpdate::Plan(plan) => {
                let mut text = String::from("\nPlan:");
                for entry in plan.entries {
                    let status = serde_json::to_value(entry.status).unwrap_or_default();
                    text += &format!("\n[{}] {}", status.as_str().unwrap_or_default(), entry.content);
                }
                news.text = Some(text + "\n");
            }
            SessionUpdate::Usage(usage) => {
                // Gemini reports usage when its model has finished a reply, so one that follows text ends a retry.
                if !self.is_message_over {
                    self.is_retrying = false;
                }
                // Codex repeats its last report when it meets a limit.
                if !self.is_reply_counted {
                    self.tokens_seen = self.tokens_seen.saturating_add(usage.used);
                    self.is_reply_counted = true;
                }
                self.limit_ends_at = extensions::claude_limit_ends(usage.meta.as_ref()).or(self.limit_ends_at);
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD") {
                    self.cost_usd = Some(cost.amount);
                }
            }
            SessionUpdate::Info(info) => self.has_failed |= extensions::has_codex_failed(info.meta.as_ref()),
            SessionUpdate::Notice(notice) => news.text = Some(format!("\n{}\n", notice.title)),
        }
        Ok(news)
    }

    fn hear_text(&mut self, chunk: ContentChunk) -> Result<Option<String>, AgentFailure> {
        let text = match chunk.content {
            ContentBlock::Text(content) => content.text,
            ContentBlock::ResourceLink(link) => link.uri,
            _ => "[content that is not text]".into(),
        };
        if text.is_empty() {
            return Ok(None);
        }
        let mut message = self.message.lock();
        if self.is_message_over || self.message_id != chunk.message_id || extensions::is_reset(chunk.meta.as_ref()) {
            message.clear();
        }
        self.is_message_over = false;
        self.is_reply_counted = false;
        self.message_id = chunk.message_id;
        if (message.len() + text.len()) as u64 > self.max_text_bytes {
            let limit = self.max_text_bytes;
            let error = format!("the coding agent's message passed the limit of {limit} bytes (`max_text_bytes`)");
            return Err(TurnError::new(error).stop_reason(crate::StopReason::OutputLimit).into());
        }
        message.push_str(&text);
        Ok(Some(text))
    }

    /// Takes in a new call, or a change to a known one. Returns `None` if nothing that is shown of the call has
    /// changed.
    pub fn hear_of_call(&mut self, update: ToolCallUpdate) -> Result<Option<ToolNews>, AgentFailure> {
        let id = update.tool_call_id.clone();
        if id.0.len() > MAX_ID_BYTES {
            return Err(AgentFailure::undecodable(format!("a call's id is longer than {MAX_ID_BYTES} bytes")));
        }
        let is_new = self.call(&id).is_none();
        if is_new {
            self.begin_call(id.clone());
        }
        let Some(known) = self.calls.iter_mut().rfind(|known| known.id == id) else { return Ok(None) };
        known.call.update(update);

        if known.state == Some(ToolState::Refused) {
            return Ok(None);
        }
        let state = match known.call.status {
            ToolCallStatus::Completed => ToolState::Completed,
            ToolCallStatus::Failed if known.call.is_refused_by_agent => ToolState::Refused,
            ToolCallStatus::Failed => ToolState::Failed,
            _ => ToolState::Started,
        };
        // More of the title is kept than is shown, so that no secret is cut in two before it is masked.
        let title = head(known.call.title(), 4 * TITLE_BYTES).to_owned();
        if known.state == Some(state) && (known.title == title || known.call.has_ended()) {
            return Ok(None);
        }
        known.title = title.clone();
        known.state = Some(state);
        Ok(Some(ToolNews { title, state, is_new }))
    }

    fn begin_call(&mut self, id: ToolCallId) {
        self.is_message_over = true;
        self.is_retrying = false;
        self.refused = None;
        self.is_reply_counted = false;
        if self.calls.len() == KEPT_CALLS {
            self.calls.pop_front();
        }
        self.calls.push_back(KnownCall { id, call: AgentCall::default(), title: String::new(), state: None });
    }

    pub fn call(&self, id: &ToolCallId) -> Option<&AgentCall> {
        self.calls.iter().rfind(|known| known.id == *id).map(|known| &known.call)
    }

    pub fn note_refusal(&mut self, id: &ToolCallId) -> Option<ToolNews> {
        let known = self.calls.iter_mut().rfind(|known| known.id == *id)?;
        known.state = Some(ToolState::Refused);
        self.refused = Some(known.title.clone());
        Some(ToolNews { title: known.title.clone(), state: ToolState::Refused, is_new: false })
    }

    /// The commands that the agent has started, and that have not ended.
    pub fn running_commands(&self) -> Vec<&str> {
        let is_running =
            |known: &&KnownCall| known.call.kind == ToolKind::Execute && known.state == Some(ToolState::Started);
        self.calls.iter().filter(is_running).map(|known| head(&known.title, TITLE_BYTES)).collect()
    }

    /// The call that the agent was refused, if the agent has neither said nor done anything since.
    fn stopped_at_refusal(&self, response: &PromptResponse) -> Option<&str> {
        let has_said_no_more = self.is_message_over || self.message.lock().trim().is_empty();
        let has_stopped = has_said_no_more || response.stop_reason == StopReason::Cancelled;
        if has_stopped { self.refused.as_deref() } else { None }
    }

    /// Fails unless the agent has finished its reply.
    pub fn check(&self, response: &PromptResponse) -> Result<(), AgentFailure> {
        let text = self.text();
        let is_empty = text.trim().is_empty();
        if self.has_failed {
            return Err(AgentFailure::from_words(&text));
        }
        let was_cancelled = match response.stop_reason {
            StopReason::EndTurn => false,
            StopReason::MaxTokens => return Err(AgentFailure::token_limit()),
            StopReason::MaxTurnRequests => return Err(AgentFailure::too_many_steps()),
            StopReason::Refusal => return Err(AgentFailure::turn("the coding agent's model refused the task")),
            _ => true,
        };
        if let Some(call) = self.stopped_at_refusal(response) {
            return Err(AgentFailure::StoppedAtRefusal(call.into()));
        }
        if was_cancelled {
            return Err(AgentFailure::Silent("cancelled its own turn".into()));
        }
        if self.is_retrying {
            return Err(AgentFailure::Silent(
                "got only replies from its model that were blocked, malformed or cut".into(),
            ));
        }
        // After a call of a tool, the tokens may all be those of earlier replies.
        let has_written = response.usage.as_ref().is_some_and(|usage| usage.output_tokens > 0);
        if (self.has_called_a_tool() || !has_written) && extensions::is_notice_of_a_limit(&text) {
            return Err(AgentFailure::limited(text.trim(), LimitKind::Usage));
        }
        if is_empty && !self.has_called_a_tool() {
            return Err(AgentFailure::Silent("ended its turn with no text and no call of a tool".into()));
        }
        Ok(())
    }
}

//! Any other provider that genai knows, in genai's common form.

use genai::chat::{ChatMessage, ChatResponse, ContentPart, MessageContent, ToolCall, ToolResponse};

use super::{
    super::reply::{ModelCall, ModelReply},
    common::{ModelResponse, RequestMessage, StopCause, TokenCounts},
};

pub fn messages(conversation: &[RequestMessage<'_>]) -> Vec<ChatMessage> {
    let mut messages = Vec::new();
    for message in conversation {
        match message {
            RequestMessage::User(text) => messages.push(ChatMessage::user(text)),
            RequestMessage::Model { reply, native, results } => {
                let native_parts = native.clone().and_then(|native| serde_json::from_value(native).ok());
                let parts = native_parts.unwrap_or_else(|| plain(reply));
                messages.push(ChatMessage::assistant(MessageContent::from_parts(parts)));
                for (call, result) in reply.calls.iter().zip(results) {
                    messages.push(ToolResponse::new(&call.id, *result).with_fn_name(&call.name).into());
                }
            }
        }
    }
    messages
}

/// The parts of a reply that has no native form.
fn plain(reply: &ModelReply) -> Vec<ContentPart> {
    let mut parts = Vec::new();
    if !reply.text.trim().is_empty() {
        parts.push(ContentPart::Text(reply.text.clone()));
    }
    for call in &reply.calls {
        parts.push(ContentPart::ToolCall(ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: call.object(),
            thought_signatures: call.signatures.clone(),
        }));
    }
    parts
}

pub fn read(response: ChatResponse) -> ModelResponse {
    let call = |call: &ToolCall| ModelCall {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        arguments: call.fn_arguments.to_string(),
        signatures: call.thought_signatures.clone(),
    };
    let mut parts: Vec<ContentPart> = response.content.iter().cloned().collect();
    let has_reasoning = parts.iter().any(|part| matches!(part, ContentPart::ReasoningContent(_)));
    if !has_reasoning && let Some(reasoning) = response.reasoning_content {
        parts.push(ContentPart::ReasoningContent(reasoning));
    }
    let count = |count: Option<i32>| count.and_then(|count| u64::try_from(count).ok());
    let details = response.usage.prompt_tokens_details.unwrap_or_default();
    ModelResponse {
        text: response.content.joined_texts().unwrap_or_default(),
        calls: response.content.tool_calls().into_iter().map(call).collect(),
        native: serde_json::to_value(parts).ok(),
        stop: match response.stop_reason {
            Some(genai::chat::StopReason::ToolCall(_)) | None => StopCause::Finished,
            Some(reason) => StopCause::named(Some(reason.raw())),
        },
        tokens: count(response.usage.prompt_tokens).map(|input| TokenCounts {
            input,
            output: count(response.usage.completion_tokens).unwrap_or(0),
            cached: count(details.cached_tokens).unwrap_or(0),
            written_to_cache: count(details.cache_creation_tokens).unwrap_or(0),
            cost_usd: None,
        }),
    }
}

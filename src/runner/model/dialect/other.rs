//! Any other provider that genai knows, in genai's common form.

use genai::chat::{ChatMessage, ChatResponse, ContentPart, MessageContent, ToolCall, ToolResponse};

use super::{Call, ModelReply, Reading, Said, Stop, Tokens};

pub fn messages(said: &[Said<'_>]) -> Vec<ChatMessage> {
    let mut messages = Vec::new();
    for said in said {
        match said {
            Said::User(text) => messages.push(ChatMessage::user(text)),
            Said::Model { reply, native, results } => {
                let parts = native.clone().and_then(|native| serde_json::from_value(native).ok());
                messages
                    .push(ChatMessage::assistant(MessageContent::from_parts(parts.unwrap_or_else(|| plain(reply)))));
                for (call, result) in reply.calls.iter().zip(results) {
                    messages.push(ToolResponse::new(&call.id, *result).with_fn_name(&call.name).into());
                }
            }
        }
    }
    messages
}

fn plain(reply: &ModelReply) -> Vec<ContentPart> {
    let text = (!reply.text.trim().is_empty()).then(|| ContentPart::Text(reply.text.clone()));
    let call = |call: &Call| {
        ContentPart::ToolCall(ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: call.object(),
            thought_signatures: call.signatures.clone(),
        })
    };
    text.into_iter().chain(reply.calls.iter().map(call)).collect()
}

pub fn read(response: ChatResponse) -> Reading {
    let call = |call: &ToolCall| Call {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        arguments: call.fn_arguments.to_string(),
        signatures: call.thought_signatures.clone(),
    };
    let mut parts: Vec<ContentPart> = response.content.iter().cloned().collect();
    if !parts.iter().any(|part| matches!(part, ContentPart::ReasoningContent(_))) {
        parts.extend(response.reasoning_content.map(ContentPart::ReasoningContent));
    }
    let count = |count: Option<i32>| count.and_then(|count| u64::try_from(count).ok());
    let details = response.usage.prompt_tokens_details.unwrap_or_default();
    Reading {
        text: response.content.joined_texts().unwrap_or_default(),
        calls: response.content.tool_calls().into_iter().map(call).collect(),
        native: serde_json::to_value(parts).ok(),
        stop: match response.stop_reason {
            Some(genai::chat::StopReason::ToolCall(_)) | None => Stop::Finished,
            Some(reason) => Stop::named(Some(reason.raw())),
        },
        tokens: count(response.usage.prompt_tokens).map(|input| Tokens {
            input,
            output: count(response.usage.completion_tokens).unwrap_or(0),
            cached: count(details.cached_tokens).unwrap_or(0),
            written_to_cache: count(details.cache_creation_tokens).unwrap_or(0),
            cost_usd: None,
        }),
    }
}

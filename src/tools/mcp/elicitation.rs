//! Putting asks to the person at the host. The wait's result is held back until they have answered.

use std::collections::BTreeMap;

use rmcp::{
    ErrorData, RoleServer,
    model::{CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult, ProtocolVersion, ServerRequest},
    service::RequestContext,
};
use serde_json::{Value, json};

use super::complete;
use crate::{
    Ask, OpenAsk, Outcome,
    tools::{ToolResult, Toolbox},
};

pub(super) async fn put_fresh_asks(
    tools: &Toolbox,
    result: ToolResult,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    let fresh = tools.host.as_ref().filter(|_| result.value.get("asks").is_some());
    let fresh = fresh.map(|host| std::mem::take(&mut host.lock().fresh)).unwrap_or_default();
    let has_forms =
        context.client_capabilities().and_then(|client| client.elicitation).is_some_and(|it| it.supports_form());
    if fresh.is_empty() || !has_forms {
        return Ok(complete(result));
    }
    let forms = fresh.iter().filter_map(|open| Some((open.id.to_string(), form(open)?)));

    // In the newer protocol the client calls again, with the answers and with this state.
    if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
        let requests = forms.map(|(id, form)| (id, InputRequest::Elicitation(form))).collect();
        return Ok(InputRequiredResult::new(Some(requests), Some(result.to_string())).into());
    }
    let mut value = result.value;
    for (id, form) in forms.collect::<Vec<(String, ElicitRequest)>>() {
        if let Ok(response) = context.peer.send_request(ServerRequest::ElicitRequest(form)).await {
            value = with_answers(tools, value, [(id, json!(response))].into()).await;
        }
    }
    Ok(complete(ToolResult { value, is_error: false }))
}

pub(super) async fn take_answers(
    tools: &Toolbox,
    state: &str,
    responses: BTreeMap<String, Value>,
) -> Result<CallToolResponse, ErrorData> {
    let held =
        serde_json::from_str(state).ok().filter(|held: &Value| held.is_object() && tools.session.turn().is_none());
    let held =
        held.ok_or_else(|| ErrorData::invalid_params("`requestState` is not one that this server gave", None))?;
    Ok(complete(ToolResult { value: with_answers(tools, held, responses).await, is_error: false }))
}

/// A form has only flat fields, so any other answer is typed as JSON.
fn plain_field(ask: &Ask) -> Option<Value> {
    let schema = ask.schema();
    match (schema["type"].as_str(), schema["enum"].as_array()) {
        (_, Some(options)) => options.iter().all(Value::is_string).then(|| json!({"type": "string", "enum": options})),
        (Some(kind @ ("boolean" | "string" | "number" | "integer")), None) => Some(json!({"type": kind})),
        _ => None,
    }
}

fn form(open: &OpenAsk) -> Option<ElicitRequest> {
    let as_json = || json!({"type": "string", "description": format!("JSON that fits {}", open.ask.schema())});
    let schema = json!({"type": "object", "properties": {"answer": plain_field(&open.ask).unwrap_or_else(as_json)}, "required": ["answer"]});
    let message = format!("Agent {} asks: {}", open.agent.short(), open.ask.prompt());
    let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(json!({"method": "elicitation/create", "params": params})).ok()
}

/// `None` leaves the ask open. To decline a question of yes or no is to refuse.
fn answer_in(response: &Value, ask: &Ask) -> Option<Value> {
    match (response["action"].as_str()?, response["content"].get("answer")) {
        ("accept", Some(answer)) if plain_field(ask).is_some() => Some(answer.clone()),
        ("accept", Some(typed)) => serde_json::from_str(typed.as_str()?).ok(),
        ("decline", _) if ask.schema()["type"] == "boolean" => Some(false.into()),
        _ => None,
    }
}

/// Records the answers, and brings what the result says of its asks up to date.
async fn with_answers(tools: &Toolbox, mut result: Value, responses: BTreeMap<String, Value>) -> Value {
    let Ok(open) = tools.session.asks().await else { return result };
    let mut still_open = Vec::new();
    for (id, ask) in open {
        match responses.get(&id.to_string()).and_then(|response| answer_in(response, &ask)) {
            Some(answer) if tools.session.answer(id, answer.clone()).await.is_ok() => {}
            _ => still_open.push(json!(id)),
        }
    }
    if let Some(asks) = result["asks"].as_array_mut() {
        asks.retain(|ask| still_open.contains(&ask["id"]));
    }
    if still_open.is_empty() {
        let update = |text: &Value| {
            text.as_str().unwrap_or_default().replace(Outcome::ASK_ADVICE, "A person has answered an ask.")
        };
        result["summary"] = update(&result["summary"]).into();
        result["next_actions"] = result["next_actions"].as_array().into_iter().flatten().map(update).collect();
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|name, _| name != "asks" && name != "to_answer");
        }
    }
    result
}

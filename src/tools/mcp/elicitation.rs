//! Putting asks to the person at the host. The wait's result is held back until they have answered.

use std::collections::BTreeMap;

use rmcp::{
    ErrorData, RoleServer,
    model::{CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult, ProtocolVersion, ServerRequest},
    service::RequestContext,
};
use serde_json::{Value, json};

use super::response::complete;
use crate::{
    Ask, AskId, OpenAsk, Outcome, Session,
    tools::{call::ToolResult, toolbox::Toolbox},
};

/// Shows the person a form for each ask in `result` that they have not seen, if the host can show forms.
pub(super) async fn put_fresh_asks(
    tools: &Toolbox,
    result: ToolResult,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    let fresh = match &tools.executor.host {
        Some(host) if result.value.get("asks").is_some() => std::mem::take(&mut host.lock().fresh),
        _ => Vec::new(),
    };
    let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
    let has_forms = elicitation.is_some_and(|capability| capability.supports_form());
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
        let open = tools.executor.session.asks().await.unwrap_or_default();
        if open.iter().all(|(open_id, _)| open_id.to_string() != id) {
            continue;
        }
        if let Ok(response) = context.peer.send_request(ServerRequest::ElicitRequest(form)).await {
            value = with_answers(tools, value, [(id, json!(response))].into()).await;
        }
    }
    Ok(complete(ToolResult::success(value)))
}

/// Ends a call that the client has repeated with the person's answers. `state` is the result that was held back.
pub(super) async fn take_answers(
    tools: &Toolbox,
    state: &str,
    responses: BTreeMap<String, Value>,
) -> Result<CallToolResponse, ErrorData> {
    let held_back: Value = serde_json::from_str(state).unwrap_or_default();
    // An agent is never sent a form, and must not answer in a person's place.
    let is_agent = tools.executor.session.turn().is_some();
    if !held_back.is_object() || is_agent {
        return Err(ErrorData::invalid_params("`requestState` is not one that this server gave", None));
    }
    let value = with_answers(tools, held_back, responses).await;
    Ok(complete(ToolResult::success(value)))
}

/// The schema of the form's field for this ask. A form has only flat fields, so for any other answer this is `None`,
/// and the person types JSON.
fn plain_field(ask: &Ask) -> Option<Value> {
    let schema = ask.schema();
    match (schema["type"].as_str(), schema["enum"].as_array()) {
        (_, Some(options)) => options.iter().all(Value::is_string).then(|| json!({"type": "string", "enum": options})),
        (Some(kind @ ("boolean" | "string" | "number" | "integer")), None) => Some(json!({"type": kind})),
        _ => None,
    }
}

fn form(open: &OpenAsk) -> Option<ElicitRequest> {
    let field = plain_field(&open.ask)
        .unwrap_or_else(|| json!({"type": "string", "description": format!("JSON that fits {}", open.ask.schema())}));
    let mut schema = json!({"type": "object", "properties": {"answer": field}, "required": ["answer"]});
    if !open.ask.rules().is_empty() {
        let description = format!("With a yes, also grant from now on: {}", open.ask.rules().join(", "));
        schema["properties"]["always"] = json!({"type": "boolean", "description": description, "default": false});
    }
    if open.ask.schema()["type"] == "boolean" {
        schema["properties"]["why"] = json!({"type": "string", "description": "With a no, the reason for the agent"});
    }
    let message = format!("Agent {} asks: {}", open.agent.short(), open.ask.prompt());
    let params = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(json!({"method": "elicitation/create", "params": params})).ok()
}

/// The answer in a form's response, or `None` to leave the ask open. Declining a question of yes or no means no.
fn answer_in(response: &Value, ask: &Ask) -> Option<Value> {
    match (response["action"].as_str()?, response["content"].get("answer")) {
        ("accept", Some(answer)) if plain_field(ask).is_some() => Some(answer.clone()),
        ("accept", Some(typed)) => serde_json::from_str(typed.as_str()?).ok(),
        ("decline", _) if ask.schema()["type"] == "boolean" => Some(false.into()),
        _ => None,
    }
}

/// An ask stays open if the response has no answer that fits it.
async fn record(session: &Session, id: AskId, ask: &Ask, response: &Value) {
    let Some(answer) = answer_in(response, ask) else { return };
    let why = response["content"]["why"].as_str().unwrap_or_default().trim();
    let _ = if answer == true && response["content"]["always"] == true {
        session.grant_always(id).await
    } else if answer == false && !why.is_empty() {
        session.refuse(id, why).await
    } else {
        session.answer(id, answer).await
    };
}

/// Records the answers, and brings what the result says of its asks up to date.
async fn with_answers(tools: &Toolbox, mut result: Value, responses: BTreeMap<String, Value>) -> Value {
    let session = &tools.executor.session;
    let Ok(open) = session.asks().await else { return result };
    for (id, ask) in open {
        if let Some(response) = responses.get(&id.to_string()) {
            record(session, id, &ask, response).await;
        }
    }
    // An "always" may have granted other asks too.
    let Ok(open) = session.asks().await else { return result };
    let still_open: Vec<Value> = open.iter().map(|(id, _)| json!(id)).collect();
    if let Some(asks) = result["asks"].as_array_mut() {
        asks.retain(|ask| still_open.contains(&ask["id"]));
    }
    if still_open.is_empty() {
        let update = |text: &Value| {
            text.as_str().unwrap_or_default().replace(Outcome::ASK_ADVICE, "A person has answered an ask.")
        };
        result["summary"] = update(&result["summary"]).into();
        let next_actions = result["next_actions"].as_array().map_or(&[][..], Vec::as_slice);
        result["next_actions"] = next_actions.iter().map(update).collect();
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|name, _| name != "asks" && name != "to_answer");
        }
    }
    result
}

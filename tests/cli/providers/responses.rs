//! OpenAI's Responses API.

use super::*;

pub const OPENAI: Provider =
    Provider { name: "openai", model: "gpt-5.6-codex-max", path: "/v1/responses", check, reply };

fn output(step: usize) -> Vec<Value> {
    let said = |text: &str, phase: &str| json!({"type": "message", "id": format!("msg_{step}"), "role": "assistant", "phase": phase, "status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]});
    let thought = json!({"type": "reasoning", "id": format!("rs_{step}"), "summary": [{"type": "summary_text", "text": THOUGHT}], "encrypted_content": "c2ln"});
    let call = json!({"type": "function_call", "id": format!("fc_{step}"), "call_id": format!("call_{step}"), "name": "Read", "arguments": arguments(step).to_string()});
    vec![thought, said("Looking.", "commentary"), if step < 2 { call } else { said(ANSWER, "final_answer") }]
}

fn check(provider: &Provider, request: &Request) -> Result<usize, String> {
    let body = &request.body;
    require(body["model"] == provider.model && body.get("reasoning").is_none(), "no such model")?;
    require(body["store"] == false && body["include"] == json!(["reasoning.encrypted_content"]), "items are not kept")?;
    require(body["tools"][0]["strict"] == false, "`required` must have every key")?;
    require(body["prompt_cache_key"].is_string() && body.get("prompt_cache_options").is_none(), "the cache is off")?;
    let items: Vec<Value> = list(&body["input"]).iter().filter(|item| item["role"] != "user").cloned().collect();
    for (step, sent) in items.chunks(4).enumerate() {
        require(sent.starts_with(&output(step)), "an item was provided without the one that it requires")?;
        require(sent.last().unwrap()["type"] == "function_call_output", "no tool output found")?;
    }
    Ok(items.len() / 4)
}

fn reply(_: &Provider, step: usize) -> (Value, Vec<Value>) {
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 10, "total_tokens": 110});
    let body = json!({"id": "resp_1", "model": "m", "status": "completed", "error": null, "incomplete_details": null, "output": output(step), "usage": usage});
    let done = |(place, item)| json!({"type": "response.output_item.done", "output_index": place, "item": item});
    let frames =
        output(step).into_iter().enumerate().map(done).chain([json!({"type": "response.completed", "response": body})]);
    (body.clone(), frames.collect())
}

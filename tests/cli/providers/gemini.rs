//! Gemini's `generateContent`.

use super::*;

pub const GEMINI: Provider =
    Provider { name: "gemini", model: "gemini-3-pro-high", path: "/v1/models/gemini-3-pro-high:", check, reply };

fn parts(step: usize) -> Value {
    let call =
        json!({"functionCall": {"name": "Read", "args": arguments(step)}, "thoughtSignature": format!("c2ln{step}")});
    json!([{"text": THOUGHT, "thought": true}, if step < 2 { call } else { json!({"text": ANSWER}) }])
}

fn check(_: &Provider, request: &Request) -> Result<usize, String> {
    let contents = list(&request.body["contents"]);
    let replies: Vec<&[Value]> = contents.windows(2).filter(|pair| pair[0]["role"] == "model").collect();
    for (step, pair) in replies.iter().enumerate() {
        require(pair[0]["parts"] == parts(step), "a function call was changed")?;
        let answers = list(&pair[1]["parts"]);
        require(
            answers.len() == 1 && answers[0]["functionResponse"]["name"] == "Read",
            "the number of responses must equal that of calls",
        )?;
    }
    Ok(replies.len())
}

fn reply(_: &Provider, step: usize) -> (Value, Vec<Value>) {
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": 6});
    let last = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage});
    let frame = |part: &Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    (last(parts(step)), list(&parts(step)).iter().map(frame).chain([last(json!([{"text": ""}]))]).collect())
}

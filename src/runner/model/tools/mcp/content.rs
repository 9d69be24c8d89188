//! What a server answers, as text for a model.

use serde_json::Value;

use super::config::as_text;

/// The text of a tool's result, or of what was read of a resource.
pub(super) fn text_of(result: &Value) -> String {
    let parts = result["content"].as_array().or(result["contents"].as_array());
    let mut texts: Vec<String> = match parts {
        Some(parts) => parts.iter().map(text_of_part).collect(),
        None => Vec::new(),
    };
    let data = &result["structuredContent"];
    if !data.is_null() && !texts.iter().any(|text| says_the_same(text, data)) {
        texts.push(data.to_string());
    }
    texts.join("\n")
}

fn text_of_part(part: &Value) -> String {
    if let Some(text) = part["text"].as_str().or(part["resource"]["text"].as_str()) {
        return text.into();
    }
    if part["type"] == "resource_link" {
        return as_text(&part["uri"]);
    }
    let kind = part["type"].as_str().unwrap_or("binary");
    format!("[{kind} content, which cannot be shown]")
}

/// Whether a text only repeats the data, as servers are advised to do. Python's SDK wraps a plain value in `result`.
fn says_the_same(text: &str, data: &Value) -> bool {
    let is_wrapped = data.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key("result"));
    let parsed: Option<Value> = serde_json::from_str(text).ok();
    let is_same = |value: &Value| *value == text || parsed.as_ref() == Some(value);
    is_same(data) || (is_wrapped && is_same(&data["result"]))
}

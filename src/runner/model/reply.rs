//! A model's reply as it is kept. The serde names here are the stored format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::TurnId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ModelReply {
    pub turn: TurnId,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ModelCall>,
    /// Whether the reply stopped at the token limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// What a provider wants back with a reply: reasoning, signatures, and whatever else it put there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Native {
    /// The wire format and the model that wrote this. No other model can read it.
    pub from: String,
    /// The JSON is kept as text, since it may be nested deeper than a record.
    pub json: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ModelCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which may not be JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

impl ModelReply {
    /// Whether the reply has neither text nor a call.
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty()
    }

    /// The reply in its provider's own form, if `reader` is the model that wrote it.
    pub fn native_for(&self, reader: &str) -> Option<Value> {
        let native = self.native.as_ref().filter(|native| native.from == reader)?;
        serde_json::from_str(&native.json).ok()
    }
}

impl ModelCall {
    /// Reads a call from a provider's JSON. `arguments` is an object, or the text of one.
    pub fn from_json(id: &Value, name: &Value, arguments: &Value) -> Self {
        Self {
            id: id.as_str().unwrap_or_default().into(),
            name: name.as_str().unwrap_or_default().into(),
            arguments: arguments.as_str().map_or_else(|| arguments.to_string(), Into::into),
            signatures: None,
        }
    }

    /// The arguments to send back. Servers refuse a history with malformed arguments, so those become an empty object.
    /// The call's result says what was wrong with them.
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    /// The text of [`object`](Self::object). Well-formed arguments stay as the model wrote them, since any change would
    /// spoil the server's cache.
    pub fn object_text(&self) -> &str {
        let is_well_formed = serde_json::from_str::<Value>(&self.arguments).is_ok_and(|value| value.is_object());
        if is_well_formed { &self.arguments } else { "{}" }
    }
}

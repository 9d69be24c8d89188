//! Pure: reading one line that an agent has written.
//!
//! What we do not use is skipped unread, since agents add messages of their own. What we use is decoded or is an error.

use std::borrow::Cow;

use agent_client_protocol_schema::v1::{
    ContentChunk, Error as RpcError, Notice, Plan, RequestId, SessionInfoUpdate, ToolCallUpdate, UsageUpdate,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// A small value takes some fifty times its bytes once it is decoded, so the number of values is bounded too.
const MAX_VALUES: usize = 200_000;

pub(crate) enum RpcMessage {
    Request { id: RequestId, method: String, params: RawJson },
    Notification { method: String, params: RawJson },
    Response { id: RequestId, result: Result<RawJson, RpcError> },
}

/// A part of a message that is not decoded yet.
pub(crate) struct RawJson(Option<Box<RawValue>>);

#[derive(Deserialize)]
struct RpcFields {
    jsonrpc: Option<String>,
    id: Option<RequestId>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

impl RpcMessage {
    /// Returns `None` for the banners and logs that agents and their wrappers print among their messages.
    pub fn decode(line: &[u8]) -> Result<Option<Self>, String> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.contains("\"jsonrpc\"") {
            return Ok(None);
        }
        if !line.starts_with('{') {
            return if line.ends_with('}') { Err("other text stands before it on its line".into()) } else { Ok(None) };
        }
        let fields: RpcFields =
            serde_json::from_str(&without_lone_surrogates(line)).map_err(|error| error.to_string())?;
        if fields.jsonrpc.is_none() {
            return Ok(None);
        }
        let params = RawJson(fields.params);
        let message = match (fields.id, fields.method, fields.error) {
            (Some(id), Some(method), _) => Self::Request { id, method, params },
            (None, Some(method), _) => Self::Notification { method, params },
            (Some(id), None, None) => Self::Response { id, result: Ok(RawJson(fields.result)) },
            (id, None, Some(error)) => {
                let error = RawJson(Some(error)).decode()?;
                Self::Response { id: id.unwrap_or(RequestId::Null), result: Err(error) }
            }
            (None, None, None) => return Err("it has neither a method nor an id".into()),
        };
        Ok(Some(message))
    }
}

impl RawJson {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        decode(self.text())
    }

    /// Decodes into a type that skips most of the JSON, and so needs no bound on the number of values.
    pub fn pick<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.text()).map_err(|error| error.to_string())
    }

    fn text(&self) -> &str {
        self.0.as_deref().map_or("{}", RawValue::get)
    }
}

/// What an agent says of its session, as far as we use it.
pub(crate) enum SessionUpdate {
    Text(ContentChunk),
    Thought(ContentChunk),
    /// A new call has the same fields as a change to one.
    Call(ToolCallUpdate),
    Plan(Plan),
    Usage(UsageUpdate),
    Info(SessionInfoUpdate),
    Notice(Notice),
}

impl SessionUpdate {
    /// Reads the parameters of `session/update`. Returns `None` for a kind of update that we do not use.
    pub fn decode(params: &RawJson) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        struct UpdateParams {
            update: Box<RawValue>,
        }
        #[derive(Deserialize)]
        struct Tagged {
            #[serde(rename = "sessionUpdate")]
            kind: String,
        }
        let update = RawJson(Some(params.pick::<UpdateParams>()?.update));
        Ok(Some(match &*update.pick::<Tagged>()?.kind {
            "agent_message_chunk" => Self::Text(update.decode()?),
            "agent_thought_chunk" => Self::Thought(update.decode()?),
            "tool_call" | "tool_call_update" => Self::Call(update.decode()?),
            "plan" => Self::Plan(update.decode()?),
            "usage_update" => Self::Usage(update.decode()?),
            "session_info_update" => Self::Info(update.decode()?),
            "notice" => Self::Notice(update.decode()?),
            _ => return Ok(None),
        }))
    }
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(format!("it has more than {MAX_VALUES} values"));
    }
    serde_json::from_str(json).map_err(|error| error.to_string())
}

fn count_values(json: &str) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let _escaped = bytes.next();
            }
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// JavaScript writes half an emoji as `\ud83d` when it cuts a string. No text can hold that, so it becomes U+FFFD.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_BYTES: usize = 6;
    let code_unit_at = |offset: usize| {
        let digits = json.get(offset..offset + ESCAPE_BYTES)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let next_backslash = |from: usize| {
        let distance = json.as_bytes().get(from..)?.iter().position(|&byte| byte == b'\\')?;
        Some(from + distance)
    };
    let mut mended = Cow::Borrowed(json);
    let mut from = 0;
    while let Some(escape) = next_backslash(from) {
        from = match (code_unit_at(escape), code_unit_at(escape + ESCAPE_BYTES)) {
            // A high surrogate and a low one make a whole character.
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => escape + 2 * ESCAPE_BYTES,
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(escape..escape + ESCAPE_BYTES, "\\ufffd");
                escape + ESCAPE_BYTES
            }
            _ => escape + 2,
        };
    }
    mended
}

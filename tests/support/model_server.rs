//! A model server on loopback, whose replies a test writes.

#![allow(dead_code, reason = "each test program uses a part")]

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub authorization: String,
    pub uri: String,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn system(&self) -> &str {
        let first = &self.messages()[0];
        if first["role"] == "system" { first["content"].as_str().unwrap() } else { "" }
    }

    /// How many replies the model has given in this conversation. What stands between a result and a message is not one.
    pub fn step(&self) -> usize {
        let is_bridge =
            |message: &Value| message["content"].as_str().is_some_and(|text| text.starts_with("(I have the"));
        self.messages().iter().filter(|message| message["role"] == "assistant" && !is_bridge(message)).count()
    }

    pub fn last(&self) -> &str {
        self.messages().last().unwrap()["content"].as_str().unwrap()
    }

    /// The tool results so far.
    pub fn results(&self) -> Vec<Value> {
        let results =
            self.messages().iter().filter(|message| message["role"] == "tool").map(|message| &message["content"]);
        results.map(|text| serde_json::from_str(text.as_str().unwrap()).unwrap_or(text.clone())).collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        let Some(tools) = self.body["tools"].as_array() else { return Vec::new() };
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }
}

pub enum Reply {
    Message(Value, &'static str),
    Error(u16, Option<&'static str>, String),
    /// A whole body, with status 200.
    Body(Value),
    /// These frames, and then the end of the connection.
    Stream(Vec<Value>),
    Never,
    /// This reply, once the flag is true.
    After(tokio::sync::watch::Receiver<bool>, Box<Reply>),
}

pub fn text(text: impl ToString) -> Reply {
    Reply::Message(json!({"role": "assistant", "content": text.to_string()}), "stop")
}

/// Arguments that are a string are sent as they are. Every reply uses the same ids, as local servers do.
pub fn calls<const N: usize>(calls: [(&str, Value); N]) -> Reply {
    let call = |(place, (name, arguments)): (usize, (&str, Value))| {
        let arguments = arguments.as_str().map_or(arguments.to_string(), Into::into);
        json!({"id": format!("call_{place}"), "type": "function", "function": {"name": name, "arguments": arguments}})
    };
    let calls: Value = calls.into_iter().enumerate().map(call).collect();
    Reply::Message(json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls")
}

pub struct ModelServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ModelServer {
    pub async fn start(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let reply = Arc::new(reply);
        let log = requests.clone();
        let handle = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let key = ["authorization", "x-api-key", "x-goog-api-key"].into_iter().find_map(|name| headers.get(name));
            let request = Request { body, authorization: key.unwrap().to_str().unwrap().into(), uri: uri.to_string() };
            log.lock().push(request.clone());
            respond(reply(&request)).await
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/{*path}", post(handle))).into_future());
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

async fn respond(reply: Reply) -> Response {
    match reply {
        Reply::Message(message, reason) => Json(json!({
            "id": "1", "object": "chat.completion", "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }))
        .into_response(),
        Reply::Error(status, retry_after, body) => {
            (StatusCode::from_u16(status).unwrap(), retry_after.map(|after| [("retry-after", after)]), body)
                .into_response()
        }
        Reply::After(mut flag, reply) => {
            let _ = flag.wait_for(|&is_set| is_set).await;
            Box::pin(respond(*reply)).await
        }
        Reply::Body(body) => Json(body).into_response(),
        Reply::Stream(frames) => {
            let event =
                |frame: &Value| frame["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
            let text: String = frames.iter().map(|frame| format!("{}data: {frame}\n\n", event(frame))).collect();
            ([("content-type", "text/event-stream")], text).into_response()
        }
        Reply::Never => std::future::pending().await,
    }
}

//! The HTTP side. It keeps no state of its own, and a POST is answered once what it did is durable.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use subagents::{AgentId, Cursor, Error, Input, OpenAsk, Root, Runtime, Session};

use crate::lead;

pub fn router(runtime: Runtime) -> Router {
    Router::new()
        .route("/chats/{chat}/messages", post(post_message))
        .route("/chats/{chat}/events", get(follow_events))
        .route("/chats/{chat}/asks", get(list_asks))
        .route("/chats/{chat}/asks/{ask}", post(answer_ask))
        .route("/chats/{chat}/settled", post(take_webhook))
        .with_state(runtime)
}

/// Only this route creates a conversation. A repeat with the same key sends nothing more.
async fn post_message(
    State(runtime): State<Runtime>,
    Path(chat): Path<String>,
    headers: HeaderMap,
    text: String,
) -> Result<StatusCode, Failure> {
    let key = idempotency_key(&headers)?;
    let session = runtime.session(Root::new(chat).agent(lead::NAME)).await?;
    session.tell(Input::new(text).key(key)).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Sends the root's journal. An event's id is its number there, so a client can reconnect with no gap or repeat.
async fn follow_events(
    State(runtime): State<Runtime>,
    Path(chat): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Failure> {
    let after = last_event_id(&headers)?;
    let root = find(&runtime, &chat).await?;
    let events = runtime.observer().events(root, after).map_ok(move |record| {
        let number = record.number_in(root).unwrap_or_default();
        let data = json!(record.event()).to_string();
        sse::Event::default().id(number.to_string()).event(record.event().name()).data(data)
    });
    Ok(Sse::new(events).keep_alive(sse::KeepAlive::new()))
}

async fn list_asks(State(runtime): State<Runtime>, Path(chat): Path<String>) -> Result<Json<Vec<OpenAsk>>, Failure> {
    let root = find(&runtime, &chat).await?;
    Ok(Json(runtime.observer().asks(root).await?))
}

#[derive(Deserialize)]
struct Answer {
    approved: bool,
    /// The reason for a no.
    why: Option<String>,
}

async fn answer_ask(
    State(runtime): State<Runtime>,
    Path((chat, ask)): Path<(String, u64)>,
    Json(answer): Json<Answer>,
) -> Result<StatusCode, Failure> {
    let session = open(&runtime, &chat).await?;
    match answer.why {
        Some(why) if !answer.approved => session.refuse(ask.into(), why).await?,
        _ => session.answer(ask.into(), answer.approved.into()).await?,
    }
    Ok(StatusCode::ACCEPTED)
}

/// The signal is kept until the lead waits for it. If the lead already waits, a value of the wrong type is refused.
async fn take_webhook(
    State(runtime): State<Runtime>,
    Path(chat): Path<String>,
    headers: HeaderMap,
    Json(value): Json<Value>,
) -> Result<StatusCode, Failure> {
    let key = idempotency_key(&headers)?;
    let session = open(&runtime, &chat).await?;
    session.signal(session.id(), lead::SETTLED, value).key(key).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Looks a conversation up. `Runtime::session` would create one that is missing.
async fn find(runtime: &Runtime, chat: &str) -> Result<AgentId, Failure> {
    let roots = runtime.observer().roots().await?;
    match roots.iter().find(|root| root.name == chat) {
        Some(root) => Ok(root.id),
        None => Err(Failure { status: StatusCode::NOT_FOUND, text: format!("there is no conversation {chat:?}") }),
    }
}

/// Opens a conversation that exists.
async fn open(runtime: &Runtime, chat: &str) -> Result<Session, Failure> {
    find(runtime, chat).await?;
    Ok(runtime.session(Root::new(chat).agent(lead::NAME)).await?)
}

fn idempotency_key(headers: &HeaderMap) -> Result<&str, Failure> {
    let key = headers.get("idempotency-key").and_then(|value| value.to_str().ok());
    key.ok_or_else(|| Failure::bad_request("the request needs an Idempotency-Key header"))
}

fn last_event_id(headers: &HeaderMap) -> Result<Cursor, Failure> {
    let Some(value) = headers.get("last-event-id") else { return Ok(Cursor::START) };
    match value.to_str().unwrap_or_default().parse::<u64>() {
        Ok(number) => Ok(Cursor::from(number)),
        Err(_) => Err(Failure::bad_request("Last-Event-ID must be a number")),
    }
}

struct Failure {
    status: StatusCode,
    text: String,
}

impl Failure {
    fn bad_request(text: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, text: text.into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid { .. } | Error::OverLimit { .. } => StatusCode::BAD_REQUEST,
            Error::KeyConflict { .. } | Error::Ended { .. } => StatusCode::CONFLICT,
            Error::SchemaMismatch { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Store(_) | Error::Owned { .. } | Error::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, text: error.to_string() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, self.text + "\n").into_response()
    }
}

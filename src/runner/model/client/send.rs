//! Sending one request, plain or streamed, and reading its response.

use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;

use super::{
    super::{
        dialect::{ModelResponse, StopCause, other},
        routing::route::ModelRoute,
        settings::ModelSettings,
    },
    failure::{FailureKind, RequestFailure},
    request::ModelRequest,
};
use crate::{Turn, runner::long_text::emit_in_pieces};

pub(super) async fn send(
    settings: &ModelSettings,
    turn: &Turn,
    route: &ModelRoute,
    request: ModelRequest,
) -> Result<ModelResponse, RequestFailure> {
    if request.is_streamed {
        send_streamed(settings, turn, route, request).await
    } else {
        send_unstreamed(settings, route, request).await
    }
}

async fn send_unstreamed(
    settings: &ModelSettings,
    route: &ModelRoute,
    request: ModelRequest,
) -> Result<ModelResponse, RequestFailure> {
    let sending = settings.genai.exec_chat(route.target.clone(), request.chat, Some(&request.options));
    let sent = timeout(settings.request_timeout, sending).await.map_err(|_| no_answer(settings))?;
    let (body, read_by_genai) = match sent {
        Ok(mut response) => (response.captured_raw_body.take().unwrap_or_default(), Ok(response)),
        // genai refuses a whole response for one call whose arguments are not JSON. The model can mend that call.
        Err(genai::Error::ChatResponseGeneration { response_body, cause, .. }) => {
            (*response_body, Err(RequestFailure::new(FailureKind::Permanent, cause)))
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(failure) = RequestFailure::from_error_in_body(&body) {
        return Err(failure);
    }
    match route.dialect.read(&body) {
        Some(response) => Ok(response),
        None => read_by_genai.map(other::read),
    }
}

async fn send_streamed(
    settings: &ModelSettings,
    turn: &Turn,
    route: &ModelRoute,
    request: ModelRequest,
) -> Result<ModelResponse, RequestFailure> {
    let body = Arc::new(Mutex::new(json!({})));
    let dialect = route.dialect;
    let body_so_far = body.clone();
    let turn = turn.clone();
    let options = request.options.with_raw_frame_fn(move |_, frame| {
        let text = dialect.add_frame(&mut body_so_far.lock(), &frame.json().unwrap_or_default());
        emit_in_pieces(&turn, &text);
        turn.heartbeat();
    });
    let options =
        options.with_stream_header_timeout(settings.request_timeout).with_stream_read_timeout(settings.request_timeout);
    let mut stream = settings.genai.exec_chat_stream(route.target.clone(), request.chat, Some(&options)).await?.stream;
    // The function above has seen each frame, so only an error is of use among genai's own events.
    let mut stream_error = None;
    while let Some(event) = stream.next().await {
        if let Err(error) = event {
            stream_error = Some(error);
            break;
        }
    }

    let body = body.lock().take();
    if let Some(failure) = RequestFailure::from_error_in_body(&body) {
        return Err(failure);
    }
    let mut response = dialect.read(&body).ok_or_else(|| no_answer(settings))?;
    if let StopCause::Interrupted(_) = response.stop
        && let Some(error) = stream_error
    {
        let failure = RequestFailure::from(error);
        if body == json!({}) {
            return Err(failure);
        }
        response.stop = StopCause::Interrupted(format!("the stream was cut: {}", failure.cause));
    }
    Ok(response)
}

fn no_answer(settings: &ModelSettings) -> RequestFailure {
    let time = humantime::format_duration(settings.request_timeout);
    RequestFailure::new(FailureKind::Transient, format!("no answer within {time}"))
}

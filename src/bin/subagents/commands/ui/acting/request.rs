//! From a form's request to its action, and from the action's end to a sentence.

use std::sync::Arc;

use axum::{
    Form,
    extract::{Path, State, rejection::FormRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use subagents::AgentId;

use super::{
    fields::{Fields, MAX_BODY_BYTES},
    merging, running, verbs,
};
use crate::{
    Failure,
    commands::ui::{
        app::{App, Shared},
        background::{Refusal, Reply},
        parts::buttons::Action,
    },
    setup::store::refuse_agent_of,
    terminal::text::brief,
};

const MAX_KEY_BYTES: usize = 64;

pub async fn act(
    State(app): Shared,
    Path((action, id)): Path<(Action, AgentId)>,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let reply = match form {
        Ok(Form(fields)) => act_once(app, action, id, fields).await,
        Err(rejection) => Err(unreadable(&rejection)),
    };
    match reply {
        Ok(sentence) => sentence.into_response(),
        Err(Refusal { status, why }) => (status, why).into_response(),
    }
}

async fn act_once(app: Arc<App>, action: Action, id: AgentId, fields: Fields) -> Reply {
    if !(1..=MAX_KEY_BYTES).contains(&fields.key.len()) {
        return Err(not_done("the request lacks its key; load the page again".into()));
    }
    let key = format!("{action}/{id}/{}", fields.key);
    let for_action = app.clone();
    let action = async move { perform(&for_action, action, id, &fields).await.map_err(not_done) };
    app.replies.once(key, action.boxed()).await
}

async fn perform(app: &App, action: Action, id: AgentId, fields: &Fields) -> Result<String, Failure> {
    refuse_agent_of(&app.observer).await?;
    match action {
        Action::Answer => verbs::answer(app, id, fields).await,
        Action::Send => verbs::send(app, id, fields).await,
        Action::Cancel => verbs::cancel(app, id).await,
        Action::Close => verbs::close(app, id).await,
        Action::Resume => running::resume(app, id).await,
        Action::Retry => running::retry(app, id).await,
        Action::Merge => merging::start(app, id, &fields.tasks).await,
        Action::Dismiss => {
            app.commands.forget_problems(id);
            Ok(String::new())
        }
    }
}

fn not_done(error: Failure) -> Refusal {
    Refusal { status: StatusCode::UNPROCESSABLE_ENTITY, why: format!("Not done: {}", brief(&error.to_string(), 400)) }
}

fn unreadable(rejection: &FormRejection) -> Refusal {
    let status = rejection.status();
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        return Refusal {
            status,
            why: format!("It is too large: a request has at most {} MiB.", MAX_BODY_BYTES >> 20),
        };
    }
    Refusal { status, why: rejection.body_text() }
}

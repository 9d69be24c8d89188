//! Cancel, send and answer. The response is one sentence for the person.

use std::process::Stdio;

use axum::{
    Form,
    extract::{Path, State, rejection::FormRejection},
    http::StatusCode,
};
use maud::{Markup, html};
use serde::Deserialize;
use subagents::{AgentId, Error, Operator};

use super::{App, Shared};
use crate::{
    Failure,
    process::detach,
    terminal::{hints, output::brief},
};

pub const MAX_BODY_BYTES: usize = 4 << 20;

type Said = Result<String, (StatusCode, String)>;

#[derive(Deserialize)]
pub struct Typed {
    #[serde(default)]
    text: String,
    json: Option<String>,
}

pub fn cancel_form(id: AgentId, words: &str) -> Markup {
    html! { form method="post" action={ "cancel/" (id) } data-confirm="Cancel its work, and all work below it?" { button { (words) } } }
}

pub fn send_form(id: AgentId) -> Markup {
    html! {
        form #send method="post" action={ "send/" (id) } {
            textarea name="text" rows="2" required placeholder="A follow-up or a correction" aria-label="A message to this agent" {}
            button .primary { "Send" }
        }
    }
}

pub async fn cancel(State(app): Shared, Path(id): Path<AgentId>) -> Said {
    operate(&app, async |operator| operator.cancel(id).await).await.map_err(refusal)?;
    Ok("Any work that it had, and all work below it, is cancelled.".into())
}

pub async fn send(State(app): Shared, Path(id): Path<AgentId>, form: Result<Form<Typed>, FormRejection>) -> Said {
    let text = read(form)?.text;
    if text.trim().is_empty() {
        return Err(refusal("the message is empty".into()));
    }
    operate(&app, async |operator| operator.send_input(id, text).await).await.map_err(refusal)?;
    Ok(format!("Sent.{}", see_that_it_runs(&app, id).await))
}

pub async fn answer(
    State(app): Shared,
    Path((root, ask)): Path<(AgentId, u64)>,
    form: Result<Form<Typed>, FormRejection>,
) -> Said {
    let answer = match read(form)? {
        Typed { json: Some(json), .. } => {
            serde_json::from_str(&json).map_err(|error| refusal(format!("the answer is not JSON: {error}").into()))?
        }
        Typed { text, .. } => text.into(),
    };
    let answered = operate(&app, async |operator| match operator.answer(root, ask.into(), answer).await {
        Err(Error::Invalid { .. }) if operator.asks(root).await?.iter().all(|(open, _)| *open != ask.into()) => {
            Ok(false)
        }
        answered => answered.map(|()| true),
    });
    if !answered.await.map_err(refusal)? {
        return Err((
            StatusCode::CONFLICT,
            "This ask has ended: somebody else answered it, or its time or its turn ran out.".into(),
        ));
    }
    Ok(format!("Answered.{}", see_that_it_runs(&app, root).await))
}

fn read(form: Result<Form<Typed>, FormRejection>) -> Result<Typed, (StatusCode, String)> {
    form.map(|Form(typed)| typed).map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            (status, format!("It is too large: a request has at most {} MiB.", MAX_BODY_BYTES >> 20))
        }
        status => (status, rejection.body_text()),
    })
}

fn refusal(error: Failure) -> (StatusCode, String) {
    (StatusCode::UNPROCESSABLE_ENTITY, format!("Not done: {}", brief(&error.to_string(), 400)))
}

/// An Operator polls the store for as long as it lives, so none is kept.
async fn operate<T>(app: &App, call: impl AsyncFnOnce(&Operator) -> Result<T, Error>) -> Result<T, Failure> {
    let operator = app.options.operator().await?;
    let done = call(&operator).await;
    let _ = operator.leave().await;
    Ok(done?)
}

/// A detached tree gets a process. Gives what the person must be told otherwise.
async fn see_that_it_runs(app: &App, id: AgentId) -> String {
    let Ok(tree) = app.observer.overview(id).await else { return String::new() };
    let resume = || {
        let mut resume = detach::command(["resume", "--detach", &tree.root.id.to_string()].map(Into::into))?;
        resume.env("SUBAGENTS_STORE", &app.options.store).stdin(Stdio::null());
        if app.options.names_agents {
            resume.env("SUBAGENTS_AGENTS", &app.options.agents);
        }
        resume.spawn()
    };
    if tree.root.at_rest || tree.root.owner.is_some() {
        return String::new();
    }
    if detach::is_marked(&tree)
        && let Ok(middle) = resume()
        && middle.wait_with_output().await.is_ok_and(|output| !output.stdout.is_empty())
    {
        return String::new();
    }
    format!(" No process has this tree now. To run it: {} resume {}", hints::program(), tree.root.id.short())
}

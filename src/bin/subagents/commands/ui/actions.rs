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

use super::app::{App, Shared};
use crate::{
    Failure,
    process::detach,
    terminal::{hints, text::brief},
};

pub const MAX_BODY_BYTES: usize = 4 << 20;

type Refusal = (StatusCode, String);
type Reply = Result<String, Refusal>;

#[derive(Deserialize)]
pub struct Fields {
    #[serde(default)]
    text: String,
    json: Option<String>,
}

enum Answered {
    Yes,
    TooLate,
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

pub async fn cancel(State(app): Shared, Path(id): Path<AgentId>) -> Reply {
    operate(&app, async |operator| operator.cancel(id).await).await.map_err(refusal)?;
    Ok("Any work that it had, and all work below it, is cancelled.".into())
}

pub async fn send(State(app): Shared, Path(id): Path<AgentId>, form: Result<Form<Fields>, FormRejection>) -> Reply {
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
    form: Result<Form<Fields>, FormRejection>,
) -> Reply {
    let answer = match read(form)? {
        Fields { json: Some(json), .. } => {
            serde_json::from_str(&json).map_err(|error| refusal(format!("the answer is not JSON: {error}").into()))?
        }
        Fields { text, .. } => text.into(),
    };
    let try_to_answer = async |operator: &Operator| match operator.answer(root, ask.into(), answer).await {
        Ok(()) => Ok(Answered::Yes),
        Err(Error::Invalid { .. }) if operator.asks(root).await?.iter().all(|(open, _)| *open != ask.into()) => {
            Ok(Answered::TooLate)
        }
        Err(error) => Err(error),
    };
    if let Answered::TooLate = operate(&app, try_to_answer).await.map_err(refusal)? {
        return Err((
            StatusCode::CONFLICT,
            "This ask has ended: somebody else answered it, or its time or its turn ran out.".into(),
        ));
    }
    Ok(format!("Answered.{}", see_that_it_runs(&app, root).await))
}

fn read(form: Result<Form<Fields>, FormRejection>) -> Result<Fields, Refusal> {
    form.map(|Form(fields)| fields).map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            (status, format!("It is too large: a request has at most {} MiB.", MAX_BODY_BYTES >> 20))
        }
        status => (status, rejection.body_text()),
    })
}

fn refusal(error: Failure) -> Refusal {
    (StatusCode::UNPROCESSABLE_ENTITY, format!("Not done: {}", brief(&error.to_string(), 400)))
}

/// An Operator polls the store for as long as it lives, so none is kept.
async fn operate<T>(app: &App, call: impl AsyncFnOnce(&Operator) -> Result<T, Error>) -> Result<T, Failure> {
    let operator = app.options.operator().await?;
    let done = call(&operator).await;
    let _ = operator.leave().await;
    Ok(done?)
}

/// Starts a process for a detached tree that has work and no owner. If the tree is left without one, it gives a
/// sentence that tells the person so.
async fn see_that_it_runs(app: &App, id: AgentId) -> String {
    let Ok(tree) = app.observer.overview(id).await else { return String::new() };
    if tree.root.at_rest || tree.root.owner.is_some() {
        return String::new();
    }
    if detach::is_marked(&tree) && resume_in_background(app, tree.root.id).await.is_ok() {
        return String::new();
    }
    format!(" No process has this tree now. To run it: {} resume {}", hints::program(), tree.root.id.short())
}

async fn resume_in_background(app: &App, root: AgentId) -> Result<(), Failure> {
    let mut resume = detach::launcher(["resume", "--detach", &root.to_string()].map(Into::into))?;
    resume.env("SUBAGENTS_STORE", &app.options.store).stdin(Stdio::null());
    if app.options.is_agents_folder_given {
        resume.env("SUBAGENTS_AGENTS", &app.options.agents);
    }
    // The background process prints the root's name once it has opened the root.
    if resume.spawn()?.wait_with_output().await?.stdout.is_empty() {
        return Err("the root was not opened".into());
    }
    Ok(())
}

//! Answer, send, cancel and close: the actions that go through the store.

use subagents::{AgentId, AskId, Input, Operator};

use super::{fields::Fields, follow_up, running};
use crate::{
    Failure,
    commands::{operate::Verdict, ui::app::App},
};

pub async fn answer(app: &App, root: AgentId, fields: &Fields) -> Result<String, Failure> {
    let ask = fields.ask.ok_or("the request names no ask")?;
    let answer = operate(app, async |operator| {
        let answered = record_answer(operator, root, ask, fields).await;
        if answered.is_err() && operator.asks(root).await?.iter().all(|(open, _)| *open != ask) {
            return Err("this ask has ended: somebody else answered it, or its time or its turn ran out".into());
        }
        answered
    });
    let done = match fields.verdict() {
        Some(Verdict::Yes) => "Approved.",
        Some(Verdict::Always) => "Approved, and so is its like from now on.",
        Some(Verdict::No { .. }) => "Refused.",
        None => "Answered.",
    };
    running::see_that_it_runs(app, root, done, answer).await
}

async fn record_answer(operator: &Operator, root: AgentId, ask: AskId, fields: &Fields) -> Result<(), Failure> {
    if let Some(verdict) = fields.verdict() {
        return Ok(verdict.record(operator, root, ask).await?);
    }
    let answer = match &fields.json {
        Some(json) => serde_json::from_str(json).map_err(|error| format!("the answer is not JSON: {error}"))?,
        None => fields.typed_text().into(),
    };
    Ok(operator.answer(root, ask, answer).await?)
}

pub async fn send(app: &App, id: AgentId, fields: &Fields) -> Result<String, Failure> {
    // With its key in the journal, the message is sent once even if the server is restarted in between.
    let input = Input::new(follow_up::text_of(fields)?).key(format!("ui-{}", fields.key));
    let send = operate(app, async |operator| {
        operator.send_input(id, input).await?;
        Ok(())
    });
    running::see_that_it_runs(app, id, "Sent.", send).await
}

pub async fn cancel(app: &App, id: AgentId) -> Result<String, Failure> {
    operate(app, async |operator| Ok(operator.cancel(id).await?)).await?;
    Ok("Any work that it had, and all work below it, is cancelled.".into())
}

pub async fn close(app: &App, id: AgentId) -> Result<String, Failure> {
    // To close a running agent would cancel work that the person has not seen.
    if !app.observer.agent_status(id).await?.status.is_terminal() {
        return Err("it is at work again".into());
    }
    operate(app, async |operator| Ok(operator.close(id).await?)).await?;
    Ok("It is closed. Its branch stays.".into())
}

/// An Operator polls the store for as long as it lives, so none is kept.
async fn operate<T>(app: &App, call: impl AsyncFnOnce(&Operator) -> Result<T, Failure>) -> Result<T, Failure> {
    let operator = app.options.operator().await?;
    let done = call(&operator).await;
    let _ = operator.leave().await;
    done
}

//! `send`, `cancel` and `close`: one verb on one agent.

use serde_json::json;
use subagents::{AgentId, Error, Status};

use crate::{
    Failure,
    args::Options,
    terminal::{describe, output},
};

pub enum Verb {
    Send(String),
    Cancel,
    Close,
}

pub async fn act_on_agent(options: &Options, agent: &str, verb: Verb) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(agent).await?;
    let root = operator.observer().root_of(id).await?;
    let is_owned = root.owner.is_some();
    if matches!(verb, Verb::Cancel) && root.at_rest {
        output::note("nothing in this tree is at work, so there is nothing to cancel");
    }
    let status = match verb {
        Verb::Send(input) => operator.send_input(id, input).await,
        Verb::Cancel => operator.cancel(id).await,
        Verb::Close => operator.close(id).await,
    };
    let _ = operator.leave().await;
    let status = match status {
        Err(error @ Error::Damaged { .. }) => return Err(format!("{error}; `delete` can still remove its tree").into()),
        status => status?,
    };
    if status == Status::Queued && !is_owned && !options.is_postgres() {
        output::note("no process owns this tree, so the turn starts when its root is next opened; --wait runs it now");
    }
    print_status(options, id, status)
}

pub fn print_status(options: &Options, id: AgentId, status: Status) -> Result<(), Failure> {
    if options.json {
        return Ok(output::json(&json!({"id": id, "status": status}))?);
    }
    Ok(output::line(format!("{id} is {}", describe::status(status, None)))?)
}

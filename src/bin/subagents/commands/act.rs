//! The commands that change a tree from outside: `send`, `cancel`, `close`, `delete` and `prune`.

use std::time::Duration;

use serde_json::{Value, json};
use subagents::{AgentId, Error, Operator, Status, observe::Observer};

use crate::{
    Failure,
    args::Options,
    setup::store::Mode,
    terminal::{
        describe,
        output::{self, brief},
    },
};

pub enum Verb {
    Send(String),
    Cancel,
    Close,
}

pub async fn on_agent(options: &Options, agent: &str, verb: Verb) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(agent).await?;
    let is_owned = operator.observer().root_of(id).await?.owner.is_some();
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
    Ok(output::lines([format!("{id} is {}", describe::status(status, None))])?)
}

pub async fn delete(options: &Options, root: &str) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let root = operator.delete(operator.observer().resolve(root).await?).await?;
    if options.json {
        return Ok(output::json(&json!({"id": root.id, "name": root.name}))?);
    }
    Ok(output::lines([format!("removed {} ({})", brief(&root.name, 200), root.id)])?)
}

pub async fn prune(options: &Options, age: Duration, dry_run: bool) -> Result<(), Failure> {
    let operator =
        if dry_run { Operator::shared(options.open(Mode::ReadOnly).await?) } else { options.operator().await? };
    let roots = if dry_run { operator.observer().prunable(age).await? } else { operator.prune(age).await? };
    if options.json {
        let roots: Value = roots.iter().map(|root| json!({"id": root.id, "name": root.name})).collect();
        return Ok(output::json(&json!({"dry_run": dry_run, "roots": roots}))?);
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    let lines = roots.iter().map(|root| format!("{verb} {} ({})", brief(&root.name, 200), root.id));
    let mut lines: Vec<String> = lines.collect();
    if roots.is_empty() {
        lines.push("No tree at rest is that old.".into());
    }
    lines.extend(abandoned_trees(&operator.observer(), age).await?);
    Ok(output::lines(lines)?)
}

/// A line for each tree that is old enough and has no owner, and that `prune` keeps for the work that it is owed.
async fn abandoned_trees(observer: &Observer, age: Duration) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    for root in observer.roots().await? {
        if !root.at_rest && root.owner.is_none() && observer.now().since(root.updated) >= age {
            lines.push(format!(
                "kept {} ({}): it has work owed. To give that up, `cancel` it and `delete` it; on a full disk or with a \
                 damaged history, just `delete` it.",
                brief(&root.name, 200),
                root.id
            ));
        }
    }
    Ok(lines)
}

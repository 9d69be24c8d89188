//! What `retry` does before it goes on as `resume` does.

use futures_util::future::try_join_all;
use subagents::{AgentId, Child, Error, QueueReason, Session, Status, observe::Observer};

use super::run;
use crate::{Failure, terminal::output};

/// The agents that `retry TOP NAME…` means. With no names that is `top`, which is usually the root.
pub async fn targets(observer: &Observer, top: AgentId, names: &[String]) -> Result<Vec<AgentId>, Failure> {
    if names.is_empty() {
        return Ok(vec![top]);
    }
    let root = observer.root_of(top).await?;
    let mut ids = Vec::new();
    for name in names {
        let mut found = observer.resolve(&format!("{top}/{name}")).await;
        if let Err(Error::UnknownAgent { id, .. }) = &mut found {
            id.clone_from(name);
            match observer.resolve(name).await {
                Err(Error::UnknownAgent { .. }) => {}
                elsewhere => found = elsewhere,
            }
        }
        let id = found?;
        if observer.root_of(id).await?.id != root.id {
            return Err(format!("the agent {id} is not in the tree {:?}", root.name).into());
        }
        ids.push(id);
    }
    Ok(ids)
}

pub async fn start(session: &Session, targets: &[AgentId]) -> Result<(), Error> {
    let mut targets = targets.to_vec();
    if targets == [session.id()] && session.observer().agent_status(session.id()).await?.agent.is_none() {
        // Only the command line knows which children an earlier `run --retry` has replaced.
        let mut children = run::current(session.list().await?);
        children.retain(|child| child.ending().is_none_or(|ending| ending.outcome() != Status::Completed));
        children.retain(|child| child.reason() != Some(QueueReason::Slot));
        targets = children.iter().map(Child::id).collect();
    }
    let retried = try_join_all(targets.into_iter().map(|id| session.retry(id))).await?;
    match retried.iter().map(Vec::len).sum::<usize>() {
        0 => {}
        1 => output::note("retrying 1 agent"),
        count => output::note(format_args!("retrying {count} agents")),
    }
    Ok(())
}

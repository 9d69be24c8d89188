//! What `retry` does before it goes on as `resume` does.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use subagents::{
    AgentId, Child, Error, QueueReason, Session, Status,
    backlog::{self, TaskStatus},
    observe::Observer,
};

use super::children;
use crate::{Failure, terminal::output};

/// The agents that `retry TOP NAME…` means. With no names that is `top`, which is usually the root.
pub async fn targets(observer: &Observer, top: AgentId, names: &[String]) -> Result<Vec<AgentId>, Failure> {
    if names.is_empty() {
        return Ok(vec![top]);
    }
    let root = observer.root_of(top).await?;
    let mut ids = Vec::new();
    for name in names {
        let id = resolve(observer, top, name).await?;
        if observer.root_of(id).await?.id != root.id {
            return Err(format!("the agent {id} is not in the tree {:?}", root.name).into());
        }
        ids.push(id);
    }
    Ok(ids)
}

/// Looks for an agent of this name below `top`, and then takes the name for an id or a branch.
async fn resolve(observer: &Observer, top: AgentId, name: &str) -> Result<AgentId, Error> {
    let mut unknown = match observer.resolve(&format!("{top}/{name}")).await {
        Err(unknown @ Error::UnknownAgent { .. }) => unknown,
        found => return found,
    };
    // The first error lists the agents below `top`, so it is the one to show. It must quote what the user has typed.
    if let Error::UnknownAgent { id, .. } = &mut unknown {
        *id = name.into();
    }
    match observer.resolve(name).await {
        Err(Error::UnknownAgent { .. }) => Err(unknown),
        found => found,
    }
}

pub async fn start(session: &Session, targets: &[AgentId]) -> Result<(), Error> {
    let mut targets = targets.to_vec();
    if targets == [session.id()] && session.observer().agent_status(session.id()).await?.agent.is_none() {
        // Only the command line knows which children an earlier `run --retry` has replaced.
        let mut children = children::without_replaced(session.list().await?);
        children.retain(|child| child.ending().is_none_or(|ending| ending.outcome() != Status::Completed));
        children.retain(|child| !matches!(child.reason(), Some(QueueReason::Slot | QueueReason::After)));
        if children.iter().any(|child| child.status() == Status::Closed && child.workspace().is_some()) {
            let beaten = beaten_attempts(session).await?;
            children.retain(|child| !beaten.contains(&child.id()));
        }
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

/// The attempts at tasks of which another attempt is merged.
async fn beaten_attempts(session: &Session) -> Result<HashSet<AgentId>, Error> {
    let attempts = backlog::status(&session.observer(), session.id()).await?;
    let merged: HashSet<&str> = attempts.iter().filter(|it| it.commit.is_some()).map(|it| it.task.as_str()).collect();
    let is_beaten = |it: &&TaskStatus| it.name != it.task && it.commit.is_none() && merged.contains(it.task.as_str());
    Ok(attempts.iter().filter(is_beaten).map(|attempt| attempt.id).collect())
}

//! The two calls that make a retry, and what the store is asked between them.

use std::collections::BTreeMap;

use crate::{
    AgentId, Result,
    lifecycle::{Event, Reply, Verb},
    store::{Store, gates, read},
};

/// `act` gives a verb to the tree `root`.
pub(crate) async fn retry<F: Future<Output = Result<Reply>>>(
    store: &dyn Store,
    root: AgentId,
    id: AgentId,
    act: impl Fn(Verb) -> F,
) -> Result<Vec<AgentId>> {
    let Reply::RetryPlan { to_replace, gates } = act(Verb::PlanRetry(id)).await? else { return Err(Reply::mismatch()) };
    for gate in gates {
        gates::end_pause(store, &gate).await?;
    }
    let mut tasks = BTreeMap::new();
    for agent in to_replace {
        let first = read::journal_stretches(store, root, agent, std::slice::from_ref(&(1..2))).await?;
        if let Some(Event::Spawned { input, .. }) = first.first().map(|record| record.event()) {
            tasks.insert(agent, input.clone());
        }
    }
    match act(Verb::Retry { id, tasks }).await? {
        Reply::Ids(ids) => Ok(ids),
        _ => Err(Reply::mismatch()),
    }
}

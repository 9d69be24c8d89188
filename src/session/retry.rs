//! A retry, which is two calls of the tree with some work on the store between them.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    AgentId, Result,
    lifecycle::{Event, Reply, Verb},
    store::{Store, gates, read},
};

/// The first record of an agent's journal, which has the input that the agent was spawned with.
const FIRST_RECORD: Range<u64> = 1..2;

/// Retries the agent `id`, and gives the topmost agents that go on. `act` makes one call of the tree `root`.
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
    // The tree's state does not keep the tasks that the replacements are to be given.
    let mut tasks = BTreeMap::new();
    for agent in to_replace {
        let first = read::journal_stretches(store, root, agent, &[FIRST_RECORD]).await?;
        if let Some(Event::Spawned { input, .. }) = first.first().map(|record| record.event()) {
            tasks.insert(agent, input.clone());
        }
    }
    match act(Verb::Retry { id, tasks }).await? {
        Reply::Ids(ids) => Ok(ids),
        _ => Err(Reply::mismatch()),
    }
}

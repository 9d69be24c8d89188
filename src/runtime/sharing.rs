//! Sharing roots on a store without leases, whose polls tell nothing of other processes' trees.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{adoption::adopt, context::Context, remote_work::offer};
use crate::{AgentId, lifecycle::Reply, store::RootEntry};

const PERIOD: Duration = Duration::from_millis(50);
/// For a Runtime with no cap.
const TURNS_IN_AN_OFFER: usize = 1024;

/// Takes over each root opened here that has work and no owner, and asks any other owner for turns.
pub(super) async fn watch_own_roots(context: Arc<Context>) {
    // Each tree as it stood before the last offer that found no more turns. It has none for us until it changes.
    let mut drained: BTreeMap<AgentId, RootEntry> = BTreeMap::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let roots: Vec<AgentId> = context.own_roots.iter().flat_map(|own| own.lock().clone()).collect();
        for root in roots {
            let entries = context.store().roots(Some(root)).await.unwrap_or_default();
            let Some(entry) = entries.into_iter().find(|entry| !entry.at_rest) else { continue };
            if entry.owner.is_none() {
                adopt(&context, vec![root]);
            } else if entry.owner != Some(context.worker())
                && drained.get(&root) != Some(&entry)
                && takes_all_turns(&context, root).await
            {
                drained.insert(root, entry);
            }
        }
    }
}

/// False if there may be more.
async fn takes_all_turns(context: &Arc<Context>, root: AgentId) -> bool {
    let _busy = context.busy();
    let share = context.capacity.take_spare(1);
    let count = match &share {
        _ if !context.starts_turns() => return false,
        Some(share) => share.slots(),
        None if context.capacity.limit().is_none() => TURNS_IN_AN_OFFER,
        None => return false,
    };
    matches!(offer(context, root, count).await, Ok(Reply::Started(started)) if started < count)
}

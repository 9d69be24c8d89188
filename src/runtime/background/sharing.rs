//! Sharing roots on a store without leases, whose polls tell nothing of other processes' trees.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{adoption::adopt, remote_work::offer};
use crate::{AgentId, lifecycle::Reply, runtime::shared::Context, store::RootEntry};

const PERIOD: Duration = Duration::from_millis(50);
/// How many turns a Runtime with no cap asks for at once.
const TURNS_IN_AN_OFFER: usize = 1024;

/// Takes over each root opened here that has work and no owner, and asks any other owner for turns.
pub(super) async fn watch_own_roots(context: Arc<Context>) {
    // Each tree as it stood before the last offer that found no more turns. Such a tree has no turn for us
    // until it changes.
    let mut drained: BTreeMap<AgentId, RootEntry> = BTreeMap::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let roots = context.own_roots.as_ref().map(|own| own.lock().clone()).unwrap_or_default();
        for root in roots {
            let entries = context.store().roots(Some(root)).await.unwrap_or_default();
            let Some(entry) = entries.into_iter().find(|entry| !entry.at_rest) else { continue };
            if entry.owner.is_none() {
                adopt(&context, vec![root]);
                continue;
            }
            let may_have_turns_for_us = entry.owner != Some(context.worker()) && drained.get(&root) != Some(&entry);
            if may_have_turns_for_us && take_turns(&context, root).await == TurnsLeft::None {
                drained.insert(root, entry);
            }
        }
    }
}

#[derive(PartialEq)]
enum TurnsLeft {
    None,
    Maybe,
}

/// Offers all spare slots to the tree's owner, and says whether the tree has more turns for us.
async fn take_turns(context: &Arc<Context>, root: AgentId) -> TurnsLeft {
    let _busy = context.busy();
    let share = context.capacity.take_spare(1);
    if !context.starts_turns() {
        return TurnsLeft::Maybe;
    }
    let offered = match &share {
        Some(share) => share.slots(),
        None if context.capacity.limit().is_none() => TURNS_IN_AN_OFFER,
        None => return TurnsLeft::Maybe,
    };
    match offer(context, root, offered).await {
        Ok(Reply::Started(started)) if started < offered => TurnsLeft::None,
        _ => TurnsLeft::Maybe,
    }
}

//! Taking over trees that have work owed and no owner.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use crate::{
    AgentId, Result,
    lifecycle::Command,
    ownership::Input,
    runtime::{shared::Context, tree::handle_of},
    store::RootEntry,
};

const RECOVERED_AT_ONCE: usize = 16;
/// The pause between two looks at all roots is this many times as long as a look takes, within these bounds.
const PAUSE_OVER_LISTING: u32 = 50;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) fn adopt(context: &Arc<Context>, trees_without_owner: Vec<AgentId>) {
    for root in trees_without_owner {
        if context.takes_work_of(root) {
            handle_of(context, root).input(Input::Adopt);
        }
    }
}

/// Completes when each such tree is recovered. A damaged or missing tree is logged, and the others go on.
pub(crate) async fn recover_all(context: &Arc<Context>) -> Result<()> {
    let mut recovered_at = HashMap::default();
    let try_this_code = Command::TryOtherCode(context.runners.worker_info(context.worker()));
    recover_changed(context, context.store().roots(None).await?, &try_this_code, &mut recovered_at).await?;
    // A store with leases names such trees in its polls, and no other process can reach a store that is in this one.
    if context.store().lease().is_none() && !context.store().is_in_process() {
        context.spawn_until_stopped(keep_recovering(context.clone(), recovered_at));
    }
    Ok(())
}

/// A tree whose leads all wait for people or signals has no owner. Another process may then wake one of those leads, and
/// leave its turn queued.
async fn keep_recovering(context: Arc<Context>, mut recovered_at: HashMap<AgentId, u64>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let started = Instant::now();
        let roots = context.store().roots(None).await;
        pause = (started.elapsed() * PAUSE_OVER_LISTING).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // After an outage, the next look tries again.
        if context.starts_turns()
            && let Ok(roots) = roots
        {
            // Two programs that each tried the other's blocked leads at every look would never rest.
            let _ = recover_changed(&context, roots, &Command::Schedule, &mut recovered_at).await;
        }
    }
}

/// Recovers the trees that have work owed and no owner, except those that are still at the position in `recovered_at`.
async fn recover_changed(
    context: &Arc<Context>,
    mut roots: Vec<RootEntry>,
    command: &Command,
    recovered_at: &mut HashMap<AgentId, u64>,
) -> Result<()> {
    roots.retain(RootEntry::is_abandoned);
    let earlier = std::mem::take(recovered_at);
    let mut changed = Vec::new();
    for root in roots {
        if earlier.get(&root.id) == Some(&root.position) {
            recovered_at.insert(root.id, root.position);
        } else {
            changed.push(root);
        }
    }

    let recover = |root: RootEntry| {
        context.add_own_root(root.id);
        let tree = handle_of(context, root.id);
        async move { (root, tree.call(command.clone()).await) }
    };
    let mut recovered = stream::iter(changed).map(recover).buffered(RECOVERED_AT_ONCE);
    while let Some((root, result)) = recovered.next().await {
        if let Err(error) = result
            && error.is_outage()
        {
            return Err(error);
        }
        recovered_at.insert(root.id, root.position);
    }
    Ok(())
}

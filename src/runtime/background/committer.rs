//! Group commit: one task writes the batches of all trees in one transaction. Batches that come meanwhile form
//! the next group, so batching needs no delay.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::{sync::mpsc, time::Instant};

use crate::{
    AgentId, StoreError, StoreErrorKind,
    ownership::{CommitResult, Input},
    runtime::shared::{ALL_WAITING, Commit, telemetry::CommitCounts},
    store::{Store, StoreResult, Write},
};

pub(super) async fn run(store: Arc<dyn Store>, mut queue: mpsc::UnboundedReceiver<Commit>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, ALL_WAITING).await > 0 {
        let mut writes = Vec::new();
        let mut waiting = Vec::new();
        for Commit { tree, batch, write } in group.drain(..) {
            writes.push(*write);
            waiting.push((tree, batch));
        }

        let committed = commit(&*store, writes).await;
        for (tree, batch) in waiting {
            let result = match &committed {
                Ok(refused) if refused.contains(&tree.root()) => CommitResult::Refused,
                Ok(_) => CommitResult::Durable,
                Err(error) => CommitResult::Unknown(error.clone().into()),
            };
            tree.input(Input::CommitEnded { batch, result });
        }
    }
}

/// Commits the writes in one transaction. Gives the roots whose writes were refused.
async fn commit(store: &dyn Store, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
    let counts = CommitCounts::of(writes.iter().flat_map(Write::records));
    let started = Instant::now();
    // A store that panics must not take the only committer with it.
    let committed = AssertUnwindSafe(store.commit(writes)).catch_unwind().await;
    let committed = committed.unwrap_or_else(|_| Err(StoreError::new(StoreErrorKind::Other, "it panicked")));
    let all_landed = committed.as_ref().is_ok_and(|refused| refused.is_empty());
    counts.publish(all_landed, started.elapsed());
    committed
}

//! Staying alive in a store whose workers expire.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{ownership::backoff, shared::Shared};
use crate::{Error, StoreError, StoreErrorKind};

pub(super) fn lost() -> Error {
    StoreError::new(StoreErrorKind::Unavailable, "this worker lost its lease").into()
}

/// Renews the lease, which was taken no earlier than `renewed`. If that fails for four fifths of a term, every turn
/// here is killed before anyone else may take it for dead, and the runtime joins again as a new worker.
pub(super) async fn keep(shared: Arc<Shared>, term: Duration, mut renewed: Instant) {
    loop {
        sleep_until(renewed + term / 4).await;
        renewed = match timeout_at(renewed + term * 4 / 5, renew(&shared)).await {
            Ok(Some(asked)) => asked,
            _ => rejoin(&shared).await,
        };
    }
}

/// When the renewal that succeeded was asked for, or `None` if the worker is dead.
async fn renew(shared: &Shared) -> Option<Instant> {
    for pause in backoff() {
        let asked = Instant::now();
        match shared.store.renew(shared.worker()).await {
            Ok(is_alive) => return is_alive.then_some(asked),
            Err(_) => sleep(pause.min(Duration::from_millis(100))).await,
        }
    }
    None
}

async fn rejoin(shared: &Arc<Shared>) -> Instant {
    // An id that never joined: until there is a new one, every claim and write is refused.
    let old = std::mem::replace(&mut *shared.worker.lock(), crate::WorkerId::generate());
    tracing::warn!(worker = %old, "the lease could not be renewed; stopping this worker's turns");
    shared.courier.fail_all(&lost());
    for tree in shared.trees() {
        tree.lose(&mut tree.inner.lock(), lost());
        tree.disown_turns(true);
    }
    let mut pauses = backoff();
    loop {
        let asked = Instant::now();
        if shared.store.leave(old).await.is_ok()
            && let Ok(worker) = shared.store.join().await
        {
            *shared.worker.lock() = worker;
            shared.courier.fail_all(&lost());
            shared.courier.look_for_mail();
            return asked;
        }
        sleep(pauses.next().unwrap_or_default()).await;
    }
}

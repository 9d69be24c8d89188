//! Staying alive in a store whose workers expire.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::{
    ownership::{Input, backoff::Backoff},
    runtime::shared::{Context, Membership},
};

/// A renewal is due this many times in each term, and a renewal that hangs is tried again just as often.
///
/// An outage that lasts half a term is then over 0.6 terms after the last renewal, and the next try comes by 0.7. That
/// is in time, since the worker gives up at 0.8.
const TRIES_PER_TERM: u32 = 10;

/// Renews the lease, which was taken no earlier than `renewed_at`. If that fails for four fifths of a term, every turn
/// here is killed before anyone else may take it for dead, and the Runtime joins again as a new worker.
pub(super) async fn keep(context: Arc<Context>, term: Duration, mut renewed_at: Instant) {
    let period = term / TRIES_PER_TERM;
    loop {
        sleep_until(renewed_at + period).await;
        let give_up_at = renewed_at + term * 4 / 5;
        renewed_at = match timeout_at(give_up_at, renew(&context, period)).await {
            Ok(Some(asked_at)) => asked_at,
            Ok(None) | Err(_) => rejoin(&context).await,
        };
    }
}

/// Tries until the store answers. Gives the time at which the successful try began, or `None` if the worker is dead.
///
/// A try that hangs may be on a dead connection or on a slow disk, so it is left to run beside the next.
async fn renew(context: &Context, period: Duration) -> Option<Instant> {
    let try_once = async || (Instant::now(), context.store().renew(context.worker()).await);
    let mut tries = FuturesUnordered::new();
    let mut backoff = Backoff::default();
    let mut next_try = Instant::now();
    loop {
        tokio::select! {
            biased;
            Some((asked_at, is_alive)) = tries.next() => match is_alive {
                Ok(true) => return Some(asked_at),
                Ok(false) => return None,
                Err(_) => next_try = next_try.min(Instant::now() + backoff.next_pause()),
            },
            () = sleep_until(next_try) => {
                tries.push(try_once());
                next_try = Instant::now() + period;
            }
        }
    }
}

/// Gives up all the old worker's turns, and joins as a new worker. Gives the time at which the new lease was asked for.
async fn rejoin(context: &Context) -> Instant {
    let old_worker = context.worker();
    context.membership.lock().is_valid = false;
    tracing::warn!(worker = %old_worker, "the lease could not be renewed; stopping this worker's turns");
    context.tell_all_trees(|| Input::LeaseLost);

    let mut backoff = Backoff::default();
    loop {
        let asked_at = Instant::now();
        if context.store().leave(old_worker).await.is_ok()
            && let Ok(worker) = context.store().join().await
        {
            // Calls that were made meanwhile carry the old worker's id, so they must fail too.
            context.tell_all_trees(|| Input::LeaseLost);
            *context.membership.lock() = Membership { worker, is_valid: true };
            if let Some(host) = &context.common.host {
                *host.lock() = context.runners.worker_info(worker);
            }
            context.poll_now.notify_one();
            return asked_at;
        }
        sleep(backoff.next_pause()).await;
    }
}

//! Staying alive in a store whose workers expire.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::context::{Context, Membership};
use crate::ownership::{Input, backoff::Backoff};

/// A renewal is due this often in each term, and so is each new try of one. So an outage of half a term ends by six
/// tenths, and the next try comes by seven: in time for the eight at which the worker gives up.
const TRIES_PER_TERM: u32 = 10;

/// Renews the lease, which was taken no earlier than `renewed`. If that fails for four fifths of a term, every turn
/// here is killed before anyone else may take it for dead, and the Runtime joins again as a new worker.
pub(super) async fn keep(context: Arc<Context>, term: Duration, mut renewed: Instant) {
    let period = term / TRIES_PER_TERM;
    loop {
        sleep_until(renewed + period).await;
        renewed = match timeout_at(renewed + term * 4 / 5, renew(&context, period)).await {
            Ok(Some(asked)) => asked,
            _ => rejoin(&context).await,
        };
    }
}

/// When the renewal that succeeded was asked for, or `None` if the worker is dead.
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
            Some((asked, renewed)) = tries.next() => match renewed {
                Ok(true) => return Some(asked),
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

/// When the new lease was asked for.
async fn rejoin(context: &Context) -> Instant {
    let old = context.worker();
    context.membership.lock().is_valid = false;
    tracing::warn!(worker = %old, "the lease could not be renewed; stopping this worker's turns");
    let tell_trees = || context.living_trees().iter().for_each(|tree| tree.input(Input::LeaseLost));
    tell_trees();

    let mut backoff = Backoff::default();
    loop {
        let asked = Instant::now();
        if context.store().leave(old).await.is_ok()
            && let Ok(worker) = context.store().join().await
        {
            // Calls that were made meanwhile carry the old id.
            tell_trees();
            *context.membership.lock() = Membership { worker, is_valid: true };
            if let Some(host) = &context.common.host {
                *host.lock() = context.runners.worker_info(worker);
            }
            context.poll_now.notify_one();
            return asked;
        }
        sleep(backoff.next_pause()).await;
    }
}

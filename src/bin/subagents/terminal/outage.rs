//! Staying up while the store is in trouble. A host's calls fail then, so they are made again.

use std::time::{Duration, Instant};

use subagents::{Error, Result, StoreErrorKind};

use super::output;

const PAUSE: Duration = Duration::from_millis(250);
/// A store that will not take a job's first write for this long is more likely set up wrongly than in passing trouble.
const START_PATIENCE: Duration = Duration::from_secs(5);

pub async fn however_long<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    retry(call, Error::is_outage).await
}

/// For opening a root and giving it its work. Also covers a tree that is pruned in between.
pub async fn while_starting<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let was_pruned = |error: &Error| matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::NotFound);
    retry(call, |error| {
        error.is_transient() || (started.elapsed() < START_PATIENCE && (error.is_outage() || was_pruned(error)))
    })
    .await
}

async fn retry<T>(call: impl AsyncFn() -> Result<T>, may_pass: impl Fn(&Error) -> bool) -> Result<T> {
    let mut has_said = false;
    loop {
        match call().await {
            Err(error) if may_pass(&error) => {
                if !std::mem::replace(&mut has_said, true) {
                    output::note(format_args!("waiting: {error}"));
                }
                tokio::time::sleep(PAUSE).await;
            }
            answer => return answer,
        }
    }
}

//! Staying up while the store is in trouble. A host's calls fail then, so they are made again.

use std::time::{Duration, Instant};

use subagents::{Error, Result, StoreErrorKind};

use super::output;

const PAUSE: Duration = Duration::from_millis(250);
/// A store that will not take a job's first write for this long is more likely set up wrongly than in passing trouble.
const LONGEST_OUTAGE_AT_START: Duration = Duration::from_secs(5);

/// Repeats the call for as long as the store is out.
pub async fn retry_forever<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    retry(call, Error::is_outage).await
}

/// Repeats a call that opens a root or gives it its work. That also covers a tree that is pruned between two calls.
pub async fn retry_at_start<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let may_pass = |error: &Error| {
        if error.is_transient() {
            return true;
        }
        let was_pruned = matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::NotFound);
        (error.is_outage() || was_pruned) && started.elapsed() < LONGEST_OUTAGE_AT_START
    };
    retry(call, may_pass).await
}

async fn retry<T>(call: impl AsyncFn() -> Result<T>, may_pass: impl Fn(&Error) -> bool) -> Result<T> {
    let mut has_told_the_user = false;
    loop {
        match call().await {
            Err(error) if may_pass(&error) => {
                if !has_told_the_user {
                    output::note(format_args!("waiting: {error}"));
                    has_told_the_user = true;
                }
                tokio::time::sleep(PAUSE).await;
            }
            answer => return answer,
        }
    }
}

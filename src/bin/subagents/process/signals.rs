//! Stopping at Ctrl-C or SIGTERM.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::terminal::{output, warnings::log_warnings};

/// Sends warnings, such as a failing store, to stderr, and gives the [`stop_signal`].
pub fn log_and_listen() -> io::Result<CancellationToken> {
    log_warnings();
    stop_signal()
}

/// Fires on the first Ctrl-C or SIGTERM. A second one ends the process at once, which the store takes as a crash.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let fired = stop.clone();
    tokio::spawn(async move {
        loop {
            let code = tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 };
            if fired.is_cancelled() {
                std::process::exit(code);
            }
            fired.cancel();
        }
    });
    Ok(stop)
}

/// `None` if `stop` fired first. That is said only once `work` is gone, or its progress bar would draw over it.
pub async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let done = stop.run_until_cancelled(work).await;
    if done.is_none() {
        output::note("stopping; Ctrl-C again stops at once");
    }
    done
}

//! Stopping at Ctrl-C or SIGTERM.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::terminal::{output, warnings::log_warnings};

/// The exit codes that a shell gives for these signals.
const EXIT_ON_INTERRUPT: i32 = 130;
const EXIT_ON_TERMINATE: i32 = 143;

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
    let stop_in_task = stop.clone();
    tokio::spawn(async move {
        loop {
            let code = tokio::select! {
                _ = interrupt.recv() => EXIT_ON_INTERRUPT,
                _ = terminate.recv() => EXIT_ON_TERMINATE,
            };
            if stop_in_task.is_cancelled() {
                std::process::exit(code);
            }
            stop_in_task.cancel();
        }
    });
    Ok(stop)
}

/// Runs `work`, and gives `None` if `stop` fires first.
///
/// The user is told of the stop only once `work` is dropped, because its progress bar would draw over the message.
pub async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let done = stop.run_until_cancelled(work).await;
    if done.is_none() {
        output::note("stopping; Ctrl-C again stops at once");
    }
    done
}

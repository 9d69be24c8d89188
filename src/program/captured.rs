//! Running a program to its end, and keeping the end of all that it prints.

use std::{
    collections::VecDeque,
    io::{self, PipeReader, Read},
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{family::Family, shortage::retry_during_shortage};

/// More is kept than is shown, so that no secret is cut in two before it is masked.
const KEPT_BYTES: usize = 32 << 10;
/// A process that was spared may hold the pipe for ever.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

/// What becomes of the processes that have left the group of a program which has succeeded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Daemons {
    Kill,
    Spare,
}

/// How a program went.
pub(crate) struct Captured {
    /// The end of its stdout and stderr, in the order in which they were written.
    pub output: String,
    /// How it ended, unless it exited with 0.
    pub failure: Option<String>,
}

/// Runs the command with no input. If `stop` completes first, or this future is dropped, the program is killed with all that
/// it has started. `stop` gives the reason. An error means that the program did not start.
pub(crate) async fn capture(
    mut command: Command,
    daemons: Daemons,
    stop: impl Future<Output = String>,
) -> io::Result<Captured> {
    let (pipe, writing_end) = retry_during_shortage(io::pipe).await?;
    command.stdin(Stdio::null()).stdout(writing_end.try_clone()?).stderr(writing_end);
    let mut family = retry_during_shortage(|| Family::prepare(&mut command)).await?;
    let mut child = retry_during_shortage(|| command.spawn()).await?;
    // The command holds the pipe's writing end, and the pipe must end with the program.
    drop(command);
    family.started(child.id())?;

    let tail = Arc::new(Mutex::new(VecDeque::new()));
    let shared_tail = tail.clone();
    let read_to_end = in_thread(move || keep_tail(pipe, &shared_tail))?;
    let exit = in_thread(move || child.wait())?;
    let failure = tokio::select! {
        biased;
        exit = exit => describe(exit.map_err(io::Error::other)??),
        reason = stop => Some(format!("it was killed, since {reason}")),
    };
    if failure.is_none() && daemons == Daemons::Spare {
        family.release();
    } else {
        drop(family);
        tokio::task::spawn_blocking(crate::program::wait_for_kills).await?;
    }

    let _ = tokio::time::timeout(LONGEST_DRAIN, read_to_end).await;
    let output = String::from_utf8_lossy(tail.lock().make_contiguous()).into_owned();
    Ok(Captured { output, failure })
}

fn describe(status: ExitStatus) -> Option<String> {
    if status.success() { None } else { Some(status.to_string()) }
}

fn keep_tail(mut pipe: PipeReader, tail: &Mutex<VecDeque<u8>>) {
    let mut chunk = vec![0; KEPT_BYTES];
    while let Ok(count @ 1..) = pipe.read(&mut chunk) {
        let mut tail = tail.lock();
        tail.extend(&chunk[..count]);
        let surplus = tail.len().saturating_sub(KEPT_BYTES);
        tail.drain(..surplus);
    }
}

/// Unlike a blocking task of tokio's, such a thread does not hold up the end of the process.
fn in_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<oneshot::Receiver<T>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    Ok(receiver)
}

//! A command as the child, and what it takes to run any program for a turn.

mod enclosing;
pub(crate) mod pipes;
pub(crate) mod socket;
pub(crate) mod start;

use std::{io, pin::pin, process::ExitStatus, time::Duration};

use async_trait::async_trait;
use tokio::{
    io::AsyncWriteExt,
    process::Child,
    time::{Instant, sleep},
};

pub use self::enclosing::Enclosing;
use self::{pipes::Collected, socket::Socket, start::Program};
use crate::{Error, Limit, Runner, StopReason, Turn, TurnError, TurnResult, Wait, program::Family, text::quote};

/// After the command's exit, its pipes are read until they end, or until nothing has happened for this long.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// Runs the spec's [`command`](crate::AgentSpec::command), with no shell and no terminal.
///
/// The input goes to its stdin, and its stdout is the output. A non-zero exit fails the turn with the end of stderr;
/// exit code 75 (`EX_TEMPFAIL`) marks the error as transient. With a roster, it can spawn through [`Enclosing`].
///
/// On a cancel or a deadline it and all that it started get SIGTERM, and SIGKILL after the grace period; its output so
/// far is kept, and a timeout's error has the end of stderr. They all get SIGKILL if the host dies. After its own exit, only its process group does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProcessRunner {}

impl ProcessRunner {
    /// A runner whose commands inherit this process's variables and folder, unless their spec or spawn says otherwise.
    pub fn new() -> Self {
        Self {}
    }
}

#[async_trait]
impl Runner for ProcessRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let Some((program, arguments)) = turn.spec().get_command().split_first() else {
            return Err(TurnError::new(format!("the agent type `{}` has no command", turn.spec().name())));
        };
        let socket = Socket::open(&turn)?;
        let mut command = turn.command(program);
        Socket::hand_to(socket.as_ref(), command.args(arguments));
        let started = turn.cancellation().run_until_cancelled(Program::start(command, &turn)).await;
        let mut running = started.ok_or(Error::TurnEnded)?.map_err(|error| {
            let hint = if program.contains(' ') { "; give each word of a command on its own" } else { "" };
            cannot_start(&turn, program, &error, hint)
        })?;

        let stdout = Collected::default();
        let stderr = Collected::default();
        let so_far = stdout.clone();
        turn.keep_output_if_stopped(move || so_far.text());
        stderr.show_if_timed_out(&turn);
        let exit = tokio::select! {
            biased;
            exit = see_through(&turn, &running.family, &mut running.child, [&stdout, &stderr]) => exit,
            never = Socket::serve(socket.as_ref(), &turn) => match never {},
        };
        if exit.is_ok() && !turn.cancellation().is_cancelled() {
            running.family.release();
        } else {
            running.family.kill().await;
        }

        let error = match exit {
            Ok(status) if status.success() => {
                if socket.is_some() {
                    see_children_out(&turn).await?;
                }
                return Ok(stdout.text());
            }
            Ok(status) => failure(status, &stderr.tail(&turn)),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let limit = turn.limit(Limit::MaxTextBytes);
                TurnError::new(format!(
                    "the command's output passed the limit of {limit} bytes (`max_text_bytes`), so it was stopped; \
                     have it write to a file"
                ))
                .stop_reason(StopReason::OutputLimit)
            }
            Err(error) => error.into(),
        };
        Err(error.partial_output(stdout.text()))
    }
}

/// Nothing from below may wake a command, since it would run again with that as its input. So its turn waits for the
/// children that it did not, and drops what they have said.
async fn see_children_out(turn: &Turn) -> Result<(), Error> {
    while !turn.session().lean().wait_outcome(Wait::all().forever()).await?.incomplete().is_empty() {}
    turn.dismiss_child_messages().await
}

/// The system gives the same error for a missing program and a missing folder.
pub(crate) fn cannot_start(turn: &Turn, program: &str, error: &io::Error, hint: &str) -> TurnError {
    if turn.dir().is_dir() {
        TurnError::new(format!("cannot start the command {}: {error}{hint}", quote(program)))
    } else {
        TurnError::new(format!("the agent's folder {} does not exist; make it, or mend `cwd`", turn.dir().display()))
    }
}

/// Feeds the command, waits for its exit, and reads what is left in its pipes.
async fn see_through(
    turn: &Turn,
    family: &Family,
    child: &mut Child,
    [stdout, stderr]: [&Collected; 2],
) -> io::Result<ExitStatus> {
    let limit = usize::try_from(turn.limit(Limit::MaxTextBytes)).unwrap_or(usize::MAX);
    let input = child.stdin.take();
    let output = child.stdout.take();
    let errors = child.stderr.take();
    let mut read =
        pin!(async { tokio::try_join!(stdout.read_all(output, limit, turn), stderr.read_tail(errors, Some(turn))) });
    let mut has_read_all = false;
    let feed = async {
        // A command is free not to read its input.
        if let Some(mut input) = input {
            let _ = input.write_all(turn.input().as_bytes()).await;
        }
        turn.cancelled().await;
        family.ask_to_stop().await;
        std::future::pending::<io::Result<ExitStatus>>().await
    };
    let mut exit = pin!(async {
        tokio::select! { biased; never = feed => never, status = child.wait() => status }
    });
    let status = loop {
        tokio::select! {
            biased;
            ended = &mut read, if !has_read_all => has_read_all = ended.map(|_| true)?,
            status = &mut exit => break status?,
        }
    };

    // A `tee` behind the command may still be writing. Anything else may hold a pipe for ever.
    let exited = Instant::now();
    while !has_read_all && exited.elapsed() < LONGEST_DRAIN {
        let before = stdout.len();
        tokio::select! {
            biased;
            ended = &mut read => has_read_all = ended.map(|_| true)?,
            () = sleep(QUIET) => if stdout.len() == before && !family.is_busy().await { break },
        }
    }
    Ok(status)
}

fn failure(status: ExitStatus, stderr: &str) -> TurnError {
    let message = if stderr.is_empty() { status.to_string() } else { format!("{status}: {stderr}") };
    if status.code() == Some(75) { TurnError::transient(message) } else { TurnError::new(message) }
}

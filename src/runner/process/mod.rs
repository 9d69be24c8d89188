//! A command as the child, and what it takes to run any program for a turn.

mod enclosing;
pub(crate) mod pipe_buffer;
pub(crate) mod socket;
pub(crate) mod start;

use std::{borrow::Cow, convert::Infallible, io, pin::pin, process::ExitStatus, time::Duration};

use async_trait::async_trait;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin},
    time::{Instant, sleep},
};

pub use self::enclosing::Enclosing;
use self::{
    pipe_buffer::PipeBuffer,
    socket::Socket,
    start::{Program, cannot_start},
};
use crate::{
    Error, Limit, ProgramNeeds, Runner, Source, StopReason, Turn, TurnError, TurnResult, Wait, program::Family,
};

/// `EX_TEMPFAIL` of sysexits.h.
const TRANSIENT_EXIT_CODE: i32 = 75;
/// After the command's exit, its pipes are read until they end, or until nothing has happened for this long.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// Runs the spec's [`command`](crate::AgentSpec::command), with no shell and no terminal.
///
/// The input goes to its stdin, and its stdout is the output. A non-zero exit fails the turn with the end of stderr;
/// exit code 75 (`EX_TEMPFAIL`) marks the error as transient. With a roster, it can spawn through [`Enclosing`].
///
/// On a cancel or a deadline, the command and all that it started get SIGTERM, and SIGKILL after the grace period. Its
/// output so far is kept, and a timeout's error has the end of stderr. If the host dies, they all get SIGKILL. After
/// the command's own exit, only its process group gets SIGKILL.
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
        let mut command = turn.unconfined_command(program);
        command.args(arguments);
        let mut needs = ProgramNeeds::default();
        Socket::hand_to(socket.as_ref(), &mut command, &mut needs);
        let command = turn.confine(command, &needs)?;
        let started = turn.cancellation().run_until_cancelled(Program::start(command, &turn)).await;
        let mut running = started.ok_or(Error::TurnEnded)?.map_err(|error| {
            let hint = if program.contains(' ') { "; give each word of a command on its own" } else { "" };
            cannot_start(&turn, program, &error, hint)
        })?;

        let stdout = PipeBuffer::default();
        let stderr = PipeBuffer::default();
        let so_far = stdout.clone();
        turn.keep_output_if_stopped(move || so_far.text());
        stderr.show_if_timed_out(&turn);
        let exit = tokio::select! {
            biased;
            exit = run_to_exit(&turn, &running.family, &mut running.child, &stdout, &stderr) => exit,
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
                    wait_for_children(&turn).await?;
                }
                return Ok(stdout.text());
            }
            Ok(status) => error_of_exit(status, &stderr.tail(&turn)),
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

/// No child may wake a command, since the command would run again with the child's message as its input. So the turn
/// waits for the children that the command did not wait for, and drops what they have said.
async fn wait_for_children(turn: &Turn) -> Result<(), Error> {
    loop {
        let outcome = turn.session().lean().wait_outcome(Wait::all().forever()).await?;
        if outcome.incomplete().is_empty() {
            break;
        }
    }
    turn.dismiss_child_messages().await
}

/// Feeds the command, waits for its exit, and reads what is left in its pipes.
async fn run_to_exit(
    turn: &Turn,
    family: &Family,
    child: &mut Child,
    stdout: &PipeBuffer,
    stderr: &PipeBuffer,
) -> io::Result<ExitStatus> {
    let max_bytes = usize::try_from(turn.limit(Limit::MaxTextBytes)).unwrap_or(usize::MAX);
    let stdin_pipe = child.stdin.take();
    let stdout_pipe = child.stdout.take();
    let stderr_pipe = child.stderr.take();
    let mut read = pin!(async {
        tokio::try_join!(stdout.read_all(stdout_pipe, max_bytes, turn), stderr.read_tail(stderr_pipe, Some(turn)))
    });
    let mut exit = pin!(async {
        tokio::select! {
            biased;
            never = feed_and_stop_if_cancelled(turn, family, stdin_pipe) => match never {},
            status = child.wait() => status,
        }
    });
    let mut has_read_all = false;
    let status = loop {
        tokio::select! {
            biased;
            ended = &mut read, if !has_read_all => {
                ended?;
                has_read_all = true;
            }
            status = &mut exit => break status?,
        }
    };

    // A `tee` behind the command may still be writing. Anything else may hold a pipe for ever.
    let exited = Instant::now();
    while !has_read_all && exited.elapsed() < LONGEST_DRAIN {
        let bytes_before = stdout.len();
        tokio::select! {
            biased;
            ended = &mut read => {
                ended?;
                has_read_all = true;
            }
            () = sleep(QUIET) => {
                if stdout.len() == bytes_before && !family.is_busy().await {
                    break;
                }
            }
        }
    }
    Ok(status)
}

/// Writes the turn's input and closes the pipe. Then asks the command to stop if the turn is cancelled.
async fn feed_and_stop_if_cancelled(turn: &Turn, family: &Family, stdin: Option<ChildStdin>) -> Infallible {
    if let Some(mut stdin) = stdin {
        // A command is free not to read its input.
        let _ = stdin.write_all(input_of(turn).as_bytes()).await;
    }
    turn.cancelled().await;
    family.ask_to_stop().await;
    std::future::pending().await
}

/// A command remembers nothing, so it gets its task again with the news of a failed check.
fn input_of(turn: &Turn) -> Cow<'_, str> {
    if turn.message().source() == Source::Check {
        return format!("{}\n\n{}", turn.task(), turn.input()).into();
    }
    turn.input().into()
}

fn error_of_exit(status: ExitStatus, stderr: &str) -> TurnError {
    let message = if stderr.is_empty() { status.to_string() } else { format!("{status}: {stderr}") };
    if status.code() == Some(TRANSIENT_EXIT_CODE) { TurnError::transient(message) } else { TurnError::new(message) }
}

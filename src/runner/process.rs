//! A command as the child.

use std::{
    io,
    process::{ExitStatus, Stdio},
};

use async_trait::async_trait;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, Command},
};

use crate::{Limit, Runner, StopReason, Turn, TurnError, TurnResult, text::quote};

const STDERR_KEPT: usize = 2000;

/// Leads the command's process group, and waits on a pipe from us. A line has it ask the group to stop. The pipe's
/// end, which the system sees to even if we are killed, has it kill the group. No text of a user's is in it.
const WARDEN: &str = "trap '' TERM INT HUP; while read -r line; do kill -s TERM 0; done; kill -s KILL 0";

/// Runs the spec's [`command`](crate::AgentSpec::command), with no shell.
///
/// The input goes to its stdin, and its stdout is the output. A non-zero exit fails the turn with the end of stderr;
/// exit code 75 (`EX_TEMPFAIL`) marks the error as transient. The command has a process group of its own, which gets
/// SIGTERM on a cancel or deadline, and SIGKILL when the command exits, after the grace period, or if the host dies.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProcessRunner {}

impl ProcessRunner {
    /// A runner whose commands inherit this process's environment and working directory.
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
        let mut group = Group::new().map_err(|error| TurnError::new(format!("cannot start /bin/sh: {error}")))?;
        let mut child = Command::new(program)
            .args(arguments)
            .env("SUBAGENTS_AGENT_ID", turn.agent_id().to_string())
            .env("SUBAGENTS_TURN_ID", turn.id().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group.id)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                let hint = if program.contains(' ') { "; give each word of a command on its own" } else { "" };
                TurnError::new(format!("cannot start the command {}: {error}{hint}", quote(program)))
            })?;

        let limit = usize::try_from(turn.limit(Limit::MaxTextBytes)).unwrap_or(usize::MAX);
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            // A command is free not to read its input.
            if let Some(mut input) = input {
                let _ = input.write_all(turn.input().as_bytes()).await;
            }
            std::future::pending::<()>().await;
        };
        let read = async {
            let read_output = drain(output, &turn, |chunk| {
                stdout.extend_from_slice(chunk);
                if stdout.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
            });
            let read_errors = drain(errors, &turn, |chunk| {
                stderr.extend_from_slice(chunk);
                stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
                Ok(())
            });
            tokio::try_join!(group.outlast(&mut child, &turn), read_output, read_errors)
        };
        let exit = tokio::select! {
            biased;
            exit = read => exit,
            () = feed => Err(io::ErrorKind::BrokenPipe.into()),
        };

        let text = String::from_utf8_lossy(&stdout);
        let error = match exit {
            Ok((status, ..)) if status.success() => return Ok(text.into_owned()),
            Ok((status, ..)) => failure(status, String::from_utf8_lossy(&stderr).trim()),
            Err(_) if stdout.len() > limit => {
                TurnError::new(format!("the command's output passed the limit of {limit} bytes, so it was stopped"))
                    .stop_reason(StopReason::OutputLimit)
            }
            Err(error) => error.into(),
        };
        Err(error.partial_output(text))
    }
}

fn failure(status: ExitStatus, stderr: &str) -> TurnError {
    let message = if stderr.is_empty() { status.to_string() } else { format!("{status}: {stderr}") };
    if status.code() == Some(75) { TurnError::transient(message) } else { TurnError::new(message) }
}

async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    turn: &Turn,
    mut keep: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut buffer = vec![0; 16 << 10];
    loop {
        match pipe.read(&mut buffer).await? {
            0 => return Ok(()),
            read => keep(&buffer[..read])?,
        }
        turn.heartbeat();
    }
}

/// A process group that dies with this value, or with this process.
struct Group {
    id: i32,
    leash: Option<ChildStdin>,
    warden: Child,
}

impl Group {
    fn new() -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh")
            .args(["-c", WARDEN])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = warden.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { id, leash: warden.stdin.take(), warden })
    }

    /// Waits for the command, then kills whatever it left behind, which could hold its pipes open for ever.
    async fn outlast(&mut self, child: &mut Child, turn: &Turn) -> io::Result<ExitStatus> {
        if turn.cancellation().run_until_cancelled(child.wait()).await.is_none()
            && let Some(leash) = &mut self.leash
        {
            let _ = leash.write_all(b"\n").await;
        }
        let status = child.wait().await;
        self.leash = None;
        self.warden.wait().await?;
        status
    }
}

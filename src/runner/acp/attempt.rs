//! One life of an agent's program: starting it, talking to it, and ending it.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use agent_client_protocol_schema::v1::{EnvVariable, McpServer, McpServerStdio};
use tempfile::TempDir;
use tokio::{
    process::Child,
    time::{sleep, timeout},
};

use super::{
    confined,
    connection::Connection,
    conversation::{Conversation, OUR_SERVER, Prompter},
    handover,
    preset::{Preset, Product},
    reading::{
        failure::{AgentFailure, LimitMet},
        meter::Meter,
    },
    record::Past,
    session::{self, AgentSession},
    settings::{AcpSettings, Approve},
};
use crate::{
    Error, Permit, Turn, TurnError,
    runner::process::{
        pipe_buffer::PipeBuffer,
        socket::{SOCKET_VARIABLE, Socket},
        start::{Program, cannot_start},
    },
    text::head,
};

/// How long a program has to save its session and exit, once its pipes are closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

/// How an attempt has ended without a reply.
pub(super) enum AttemptError {
    Failed(TurnError),
    /// Every other turn on this coding agent would fail in the same way.
    NoAccess(String),
    Limited(LimitMet),
}

impl<E: Into<TurnError>> From<E> for AttemptError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Attempt<'a> {
    pub settings: &'a AcpSettings,
    pub turn: &'a Turn,
    pub past: &'a Past,
}

/// What a conversation borrows from its attempt, which still needs these when the conversation has ended.
struct Borrowed<'a> {
    cwd: &'a Path,
    socket: Option<&'a Socket>,
    stderr: &'a PipeBuffer,
    permit: &'a mut Option<Permit>,
    partial_output: &'a mut String,
}

impl Attempt<'_> {
    pub async fn run(&self, permit: &mut Option<Permit>) -> Result<String, AttemptError> {
        let turn = self.turn;
        let socket = Socket::open(turn)?;
        let cwd = self.cwd()?;
        let (mut program, _policy_folder) = start(turn, &cwd, socket.as_ref(), self.settings.approve).await?;

        let stderr = PipeBuffer::default();
        stderr.show_if_timed_out(turn);
        let stderr_pipe = program.child.stderr.take();
        let read_stderr = async {
            let _ = stderr.read_tail(stderr_pipe, Some(turn)).await;
            std::future::pending::<Infallible>().await
        };
        let mut partial_output = String::new();
        let borrowed = Borrowed {
            cwd: &cwd,
            socket: socket.as_ref(),
            stderr: &stderr,
            permit,
            partial_output: &mut partial_output,
        };
        let result = tokio::select! {
            biased;
            never = read_stderr => match never {},
            result = self.talk_and_await_exit(&mut program.child, borrowed) => result,
            never = Socket::serve(socket.as_ref(), turn) => match never {},
        };
        let status = program.child.try_wait().ok().flatten();
        program.family.kill().await;
        result.map_err(|failure| self.explain(failure, status, &stderr, partial_output))
    }

    /// Puts a failure into words for the user. `status` is `None` if the program had not exited by itself.
    fn explain(
        &self,
        failure: AgentFailure,
        status: Option<ExitStatus>,
        stderr: &PipeBuffer,
        partial_output: String,
    ) -> AttemptError {
        let turn = self.turn;
        let error = match failure {
            AgentFailure::Limited(limit) => return AttemptError::Limited(limit),
            AgentFailure::NotLoggedIn(said) => {
                let preset = Preset::of(turn.spec().get_acp());
                let remedy = preset.map_or("start it by hand, and log in", |preset| preset.login);
                let said = turn.mask(&said);
                let said = head(&said, 500);
                return AttemptError::NoAccess(format!("the coding agent is not logged in ({said}); {remedy}"));
            }
            AgentFailure::AccountEmpty(said) => {
                return AttemptError::NoAccess(format!("the coding agent's account has no credit left: {said}"));
            }
            AgentFailure::Turn(error) => error,
            AgentFailure::StoppedAtRefusal(call) => TurnError::new(format!(
                "the coding agent stopped when it was refused `{call}`; send it other instructions"
            )),
            AgentFailure::Refused(said) | AgentFailure::StoppedForReasons(said) => {
                TurnError::new(format!("the coding agent failed: {said}"))
            }
            AgentFailure::Silent(what) => {
                let status = match status {
                    Some(status) if !status.success() => format!(", with {status}"),
                    _ => String::new(),
                };
                let mut error = format!("the coding agent {what}{status}");
                let tail = stderr.tail(turn);
                if !tail.is_empty() {
                    error += &format!(". The end of its stderr: {tail}");
                }
                TurnError::new(error)
            }
        };
        AttemptError::Failed(error.partial_output(partial_output))
    }

    /// An agent without a workspace stays in the folder in which its session began.
    fn cwd(&self) -> std::io::Result<PathBuf> {
        match &self.past.session {
            Some(session) if self.turn.workspace().is_none() => Ok(session.cwd.clone()),
            _ => std::path::absolute(self.turn.dir()),
        }
    }

    async fn talk_and_await_exit(&self, child: &mut Child, borrowed: Borrowed<'_>) -> Result<String, AgentFailure> {
        let input = child.stdin.take().ok_or(Error::TurnEnded)?;
        let output = child.stdout.take().ok_or(Error::TurnEnded)?;
        // The pipes may never end, since a process that the program started can hold them after the program has gone.
        let died = async {
            let _ = child.wait().await;
            sleep(TIME_TO_EXIT).await;
        };
        let result = tokio::select! {
            biased;
            result = self.talk(Connection::new(input, output), borrowed) => result,
            () = died => Err(AgentFailure::ended()),
        };
        let _ = self.turn.cancellation().run_until_cancelled(timeout(TIME_TO_EXIT, child.wait())).await;
        result
    }

    async fn talk(&self, mut connection: Connection, borrowed: Borrowed<'_>) -> Result<String, AgentFailure> {
        let Self { settings, turn, past } = *self;
        let Borrowed { cwd, socket, stderr, permit, partial_output } = borrowed;
        let session = self.open_session(&mut connection, cwd, socket).await?;
        let product = session.product;
        let priced_as = settings.priced_as(turn.spec());
        if product.needs_a_price() {
            settings.prices.check(turn, &priced_as)?;
        }
        let meter = Meter { product, prices: &settings.prices, priced_as: &priced_as, earlier_cost_usd: 0.0 };
        let approve = settings.approve;
        let prompter = Prompter { turn, connection, session, approve, stderr, permit, unrecorded_session: None };
        Conversation { turn, prompter, meter, partial_output }.run(past, cwd).await
    }

    async fn open_session(
        &self,
        connection: &mut Connection,
        cwd: &Path,
        socket: Option<&Socket>,
    ) -> Result<AgentSession, AgentFailure> {
        let Self { settings, turn, past } = *self;
        let mut servers = Vec::new();
        if let Some(socket) = socket {
            servers.push(our_server(&settings.subagents_program, socket));
        }
        let opening =
            timeout(settings.start_timeout, session::open(connection, turn, past, cwd, servers, settings.approve));
        match turn.cancellation().run_until_cancelled(opening).await {
            Some(Ok(opened)) => opened,
            Some(Err(_elapsed)) => {
                let time = humantime::format_duration(settings.start_timeout);
                Err(AgentFailure::Silent(format!(
                    "gave no session within {time}; check that this command speaks the Agent Client Protocol"
                )))
            }
            None => Err(Error::TurnEnded.into()),
        }
    }
}

/// The MCP server through which an agent with a roster spawns.
fn our_server(program: &Path, socket: &Socket) -> McpServer {
    let variable = EnvVariable::new(SOCKET_VARIABLE, socket.path().to_string_lossy());
    McpServer::Stdio(McpServerStdio::new(OUR_SERVER, program).args(vec!["mcp".into()]).env(vec![variable]))
}

/// Starts the agent's program. If the program was handed a file of policies, this also returns that file's folder,
/// which must outlive the program.
async fn start(
    turn: &Turn,
    cwd: &Path,
    socket: Option<&Socket>,
    approve: Approve,
) -> Result<(Program, Option<TempDir>), TurnError> {
    let acp = turn.spec().get_acp();
    let preset = Preset::of(acp);
    let words = match preset {
        Some(preset) => preset.command.to_vec(),
        None => acp.iter().map(String::as_str).collect(),
    };
    let Some((program, arguments)) = words.split_first() else {
        let name = turn.spec().name();
        return Err(TurnError::new(format!("the agent type `{name}` names no coding agent; give it `acp`")));
    };
    let mut command = turn.unconfined_command(program);
    command.args(arguments).current_dir(cwd).env("PWD", cwd);
    let policy_folder = handover::prepare(Product::of(acp), turn, &mut command)?;
    for name in turn.store_variables() {
        command.env_remove(name);
    }
    let mut needs = confined::prepare(Product::of(acp), turn, approve, &mut command)?;
    Socket::hand_to(socket, &mut command, &mut needs);
    let command = turn.confine(command, &needs)?;

    let starting = turn.cancellation().run_until_cancelled(Program::start(command, turn));
    match starting.await.ok_or(Error::TurnEnded)? {
        Ok(running) => Ok((running, policy_folder)),
        Err(error) => {
            let hint = preset.map(|preset| format!("; {}", preset.how_to_install()));
            Err(cannot_start(turn, program, &error, &hint.unwrap_or_default()))
        }
    }
}

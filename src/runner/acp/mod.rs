//! A coding agent as the child, over the Agent Client Protocol.

mod connection;
mod permission;
mod preset;
mod prompt;
mod record;
mod session;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::{
    process::Child,
    sync::mpsc,
    time::{sleep, timeout},
};

use self::{
    connection::{Incoming, Peer, RpcError},
    preset::Preset,
    prompt::Prompt,
    record::{Entry, Past, Progress},
};
use super::process::{cannot_start, pipes::Collected, socket, socket::Socket, start::Program};
use crate::{Error, Runner, Turn, TurnError, TurnResult, Usage, text::head};

/// How long a program has to write its session down and go, once its pipes are closed.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const INTERRUPTED: &str = "Your process was stopped in the middle of this work, and has been started again.";

/// What becomes of a coding agent's request that no rule decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = unknown_approval)]
#[non_exhaustive]
pub enum Approve {
    /// A person is asked.
    #[default]
    Ask,
    /// It is granted.
    All,
    /// It is refused.
    None,
}

fn unknown_approval(word: &str) -> Error {
    Error::setup(format!("{word:?} is none of ask, all and none"))
}

/// Runs the spec's [coding agent](crate::AgentSpec::acp) for each turn, and gives its final message.
///
/// The agent's session is journaled, so a follow-up remembers, and a resumed attempt goes on from where it was. Its text
/// and tool calls are activity, and its usage counts towards the budget. All that it starts ends with its turn.
///
/// ```
/// # use subagents::*;
/// let fixer = AgentSpec::new("fixer", "Fixes one bug, with a test")
///     .acp(["claude"])
///     .isolation(Isolation::Worktree)
///     .permissions(Permissions::new().allow(["Bash(cargo test:*)"]))
///     .on_crash(OnCrash::Resume);
/// let builder = Runtime::builder().agent(fixer, AcpRunner::new());
/// ```
#[derive(Clone, Debug)]
pub struct AcpRunner {
    approve: Approve,
    start_timeout: Duration,
    program: PathBuf,
}

impl Default for AcpRunner {
    fn default() -> Self {
        Self { approve: Approve::Ask, start_timeout: Duration::from_secs(60), program: "subagents".into() }
    }
}

impl AcpRunner {
    /// A runner that asks a person whatever its rules do not decide.
    pub fn new() -> Self {
        Self::default()
    }

    /// What becomes of a request that no rule decides.
    #[must_use]
    pub fn approve(self, approve: Approve) -> Self {
        Self { approve, ..self }
    }

    /// How long an agent has to greet us and give a session. Default: a minute.
    #[must_use]
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// The `subagents` command, through which an agent with a roster gets its tools. Default: the one on the `PATH`.
    #[must_use]
    pub fn subagents_program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }
}

/// Why a turn failed, before the program's own state is added.
enum Failure {
    Turn(TurnError),
    /// The agent answered with an error.
    Refused(String),
    NotLoggedIn(String),
    /// It said nothing, or its connection ended. Its stderr may tell why.
    Silent(String),
}

impl From<TurnError> for Failure {
    fn from(error: TurnError) -> Self {
        Self::Turn(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Turn(error.into())
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        let details = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
        let said = format!("{}{details}", error.message);
        if agent_client_protocol::is_incoming_transport_closed(&error) {
            Self::Silent("ended before it had answered".into())
        } else if error.code == RpcError::auth_required().code {
            Self::NotLoggedIn(said)
        } else {
            Self::Refused(said)
        }
    }
}

#[async_trait]
impl Runner for AcpRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let past = Past::load(&turn).await?;
        if let Progress::Replied(text) = past.progress_of(turn.message().id()) {
            return Ok(text.into());
        }
        turn.check_budget().await?;
        let cwd = match past.session().filter(|_| turn.workspace().is_none()) {
            Some((_, cwd)) => cwd.into(),
            None => std::path::absolute(turn.dir())?,
        };
        let socket = Socket::open(&turn)?;
        let mut running = start(&turn, &cwd, socket.as_ref()).await?;

        let (stderr, errors) = (Collected::default(), running.child.stderr.take());
        let listen = async {
            let _ = stderr.read_tail(errors, Some(&turn)).await;
            std::future::pending::<std::convert::Infallible>().await
        };
        let result = tokio::select! {
            biased;
            result = self.see_through(&turn, &mut running.child, &past, &cwd, socket.as_ref()) => result,
            never = listen => match never {},
            never = Socket::serve(socket.as_ref(), &turn) => match never {},
        };
        drop(running.family);
        result.map_err(|failure| explain(failure, &turn, &mut running.child, &stderr))
    }
}

impl AcpRunner {
    async fn see_through(
        &self,
        turn: &Turn,
        child: &mut Child,
        past: &Past,
        cwd: &Path,
        socket: Option<&Socket>,
    ) -> Result<String, Failure> {
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(Error::TurnEnded)?;
        let servers = socket.iter().map(|socket| self.mcp_server(socket)).collect();
        let talk = connection::connect(input, output, |peer, inbox| self.talk(peer, inbox, turn, past, cwd, servers));
        // Something that it started may hold its pipes after it has gone.
        let died = async {
            let _ = child.wait().await;
            sleep(EXIT_PATIENCE).await;
        };
        let result = tokio::select! {
            biased;
            talked = talk => talked.unwrap_or_else(|error| Err(Failure::Silent(format!("broke its connection ({})", error.message)))),
            () = died => Err(Failure::Silent("ended before it had answered".into())),
        };
        let _ = turn.cancellation().run_until_cancelled(timeout(EXIT_PATIENCE, child.wait())).await;
        result
    }

    async fn talk(
        &self,
        peer: Peer,
        mut inbox: mpsc::UnboundedReceiver<Incoming>,
        turn: &Turn,
        past: &Past,
        cwd: &Path,
        servers: Value,
    ) -> Result<String, Failure> {
        let opening = timeout(self.start_timeout, session::open(&peer, turn, past, cwd, servers));
        let session =
            turn.cancellation().run_until_cancelled(opening).await.ok_or(Error::TurnEnded)?.map_err(|_| {
                let time = humantime::format_duration(self.start_timeout);
                Failure::Silent(format!(
                    "gave no session within {time}; check that this command speaks the Agent Client Protocol"
                ))
            })??;

        let input = turn.input();
        let mut text = match past.progress_of(turn.message().id()) {
            Progress::NotSent => {
                turn.transcribe(&Entry::Prompt { message: turn.message().id(), text: input.into() }).await?;
                input.to_owned()
            }
            // Some agents forget a prompt that they had not begun to answer.
            Progress::Sent => {
                format!("{INTERRUPTED} You had used no tool yet. This is what you were asked:\n\n{input}")
            }
            _ => {
                turn.record_usage(Usage::unknown()).await?;
                format!(
                    "{INTERRUPTED} Your last tool call may or may not have taken effect. Check what is done, do nothing twice, and finish the work."
                )
            }
        };
        if session.is_new && past.has_memories() {
            text = format!("{}---\n\n{text}", past.recap());
        }
        if session.is_new && !turn.spec().get_instructions().trim().is_empty() {
            text = format!("{}\n\n---\n\n{text}", turn.spec().get_instructions());
        }
        let unrecorded = session.is_new.then(|| Entry::Session { id: session.id.clone(), cwd: cwd.into() });
        Prompt::new(turn, session, unrecorded).send(&peer, &mut inbox, text, self.approve).await
    }

    fn mcp_server(&self, socket: &Socket) -> Value {
        let env = [json!({"name": socket::VARIABLE, "value": socket.path().to_string_lossy()})];
        json!({"name": permission::SERVER, "command": self.program.to_string_lossy(), "args": ["mcp"], "env": env})
    }
}

async fn start(turn: &Turn, cwd: &Path, socket: Option<&Socket>) -> Result<Program, TurnError> {
    let preset = Preset::of(turn.spec().get_acp());
    let words = preset
        .map_or_else(|| turn.spec().get_acp().iter().map(String::as_str).collect(), |preset| preset.command.to_vec());
    let Some((program, arguments)) = words.split_first() else {
        return Err(TurnError::new(format!(
            "the agent type `{}` names no coding agent; give it `acp`",
            turn.spec().name()
        )));
    };
    let mut command = turn.command(program);
    command
        .args(arguments)
        .current_dir(cwd)
        .env("PWD", cwd)
        .envs(preset.into_iter().flat_map(|preset| preset.env).copied());
    for name in turn.store_variables() {
        command.env_remove(name);
    }
    Socket::hand_to(socket, &mut command);

    let started =
        turn.cancellation().run_until_cancelled(Program::start(command, turn)).await.ok_or(Error::TurnEnded)?;
    started.map_err(|error| {
        let hint = preset.map(|preset| format!("; install it with `npm install -g {}`", preset.package));
        cannot_start(turn, program, &error, &hint.unwrap_or_default())
    })
}

fn explain(failure: Failure, turn: &Turn, child: &mut Child, stderr: &Collected) -> TurnError {
    TurnError::new(match failure {
        Failure::Turn(error) => return error,
        Failure::Refused(said) => format!("the coding agent failed: {}", head(&turn.mask(&said), 4000)),
        Failure::NotLoggedIn(said) => {
            let remedy =
                Preset::of(turn.spec().get_acp()).map_or("start it by hand, and log in", |preset| preset.login);
            format!("the coding agent is not logged in ({}); {remedy}", head(&turn.mask(&said), 500))
        }
        Failure::Silent(what) => {
            let status = child.try_wait().ok().flatten().map(|status| format!(", with {status}")).unwrap_or_default();
            format!(
                "the coding agent {what}{status}; more input starts it again. The end of its stderr: {}",
                stderr.tail(turn)
            )
        }
    })
}

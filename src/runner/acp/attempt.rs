//! One life of an agent's program: starting it, talking to it, and ending it.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use agent_client_protocol_schema::v1::{EnvVariable, McpServer, McpServerStdio};
use tempfile::TempDir;
use tokio::{
    process::Child,
    time::{sleep, timeout},
};

use super::{
    super::process::{
        cannot_start,
        pipes::Collected,
        socket::{self, Socket},
        start::Program,
    },
    AcpRunner,
    connection::Connection,
    conversation::Conversation,
    failure::{Failure, Limited},
    handover,
    meter::Meter,
    permission,
    preset::{Preset, Product},
    record::Past,
    session,
};
use crate::{Error, Permit, Turn, TurnError, text::head};

/// How long a program has to write its session down and go, once its pipes are closed.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// How an attempt has ended without a reply.
pub(super) enum Setback {
    Failed(TurnError),
    /// Every other turn on this agent would fail in the same way.
    NoAccess(String),
    Limited(Limited),
}

impl<E: Into<TurnError>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Attempt<'a> {
    pub runner: &'a AcpRunner,
    pub turn: &'a Turn,
    pub past: &'a Past,
}

impl Attempt<'_> {
    pub async fn run(&self, permit: &mut Option<Permit>) -> Result<String, Setback> {
        let turn = self.turn;
        let socket = Socket::open(turn)?;
        let cwd = self.cwd()?;
        let (mut running, _settings) = start(turn, &cwd, socket.as_ref()).await?;

        let stderr = Collected::default();
        stderr.show_if_timed_out(turn);
        let errors = running.child.stderr.take();
        let read_stderr = async {
            let _ = stderr.read_tail(errors, Some(turn)).await;
            std::future::pending::<Infallible>().await
        };
        let mut partial_output = String::new();
        let talking = Talking {
            cwd: &cwd,
            socket: socket.as_ref(),
            stderr: &stderr,
            permit,
            partial_output: &mut partial_output,
        };
        let result = tokio::select! {
            biased;
            never = read_stderr => match never {},
            result = self.see_through(&mut running.child, talking) => result,
            never = Socket::serve(socket.as_ref(), turn) => match never {},
        };
        let status = running.child.try_wait().ok().flatten();
        running.family.kill().await;

        let error = match result {
            Ok(reply) => return Ok(reply),
            Err(Failure::Limited(limited)) => return Err(Setback::Limited(limited)),
            Err(Failure::NotLoggedIn(said)) => {
                let preset = Preset::of(turn.spec().get_acp());
                let remedy = preset.map_or("start it by hand, and log in", |preset| preset.login);
                let said = turn.mask(&said);
                return Err(Setback::NoAccess(format!(
                    "the coding agent is not logged in ({}); {remedy}",
                    head(&said, 500)
                )));
            }
            Err(Failure::AccountEmpty(said)) => {
                return Err(Setback::NoAccess(format!("the coding agent's account has no credit left: {said}")));
            }
            Err(Failure::Turn(error)) => error,
            Err(Failure::StoppedAtRefusal(call)) => TurnError::new(format!(
                "the coding agent stopped when it was refused `{call}`; send it other instructions"
            )),
            Err(Failure::Refused(said)) => TurnError::new(format!("the coding agent failed: {said}")),
            Err(Failure::Silent(what)) => {
                let status = status.filter(|status| !status.success());
                let status = status.map(|status| format!(", with {status}")).unwrap_or_default();
                TurnError::new(format!("the coding agent {what}{status}. The end of its stderr: {}", stderr.tail(turn)))
            }
        };
        Err(Setback::Failed(error.partial_output(partial_output)))
    }

    fn cwd(&self) -> std::io::Result<PathBuf> {
        match &self.past.session {
            Some(session) if self.turn.workspace().is_none() => Ok(session.cwd.clone()),
            _ => std::path::absolute(self.turn.dir()),
        }
    }

    async fn see_through(&self, child: &mut Child, talking: Talking<'_>) -> Result<String, Failure> {
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(Error::TurnEnded)?;
        // Something that it started may hold its pipes after it has gone.
        let died = async {
            let _ = child.wait().await;
            sleep(EXIT_PATIENCE).await;
        };
        let result = tokio::select! {
            biased;
            result = self.talk(Connection::new(input, output), talking) => result,
            () = died => Err(Failure::ended()),
        };
        let _ = self.turn.cancellation().run_until_cancelled(timeout(EXIT_PATIENCE, child.wait())).await;
        result
    }

    async fn talk(&self, mut connection: Connection, talking: Talking<'_>) -> Result<String, Failure> {
        let Self { runner, turn, past } = *self;
        let servers = talking.socket.iter().map(|socket| our_server(&runner.program, socket)).collect();
        let opening = timeout(runner.start_timeout, session::open(&mut connection, turn, past, talking.cwd, servers));
        let Ok(session) = turn.cancellation().run_until_cancelled(opening).await.ok_or(Error::TurnEnded)? else {
            let time = humantime::format_duration(runner.start_timeout);
            let what =
                format!("gave no session within {time}; check that this command speaks the Agent Client Protocol");
            return Err(Failure::Silent(what));
        };
        let session = session?;
        let priced_as = runner.priced_as(turn.spec());
        if session.product.needs_a_price() {
            runner.prices.check(turn, &priced_as)?;
        }
        let meter =
            Meter { product: session.product, prices: &runner.prices, priced_as: &priced_as, earlier_cost_usd: 0.0 };
        let conversation = Conversation {
            turn,
            connection,
            session,
            approve: runner.approve,
            meter,
            stderr: talking.stderr,
            permit: talking.permit,
            unrecorded: None,
            partial_output: talking.partial_output,
        };
        conversation.hold(past, talking.cwd).await
    }
}

/// What a conversation borrows from its attempt.
struct Talking<'a> {
    cwd: &'a Path,
    socket: Option<&'a Socket>,
    stderr: &'a Collected,
    permit: &'a mut Option<Permit>,
    partial_output: &'a mut String,
}

fn our_server(program: &Path, socket: &Socket) -> McpServer {
    let variable = EnvVariable::new(socket::VARIABLE, socket.path().to_string_lossy());
    McpServer::Stdio(McpServerStdio::new(permission::SERVER, program).args(vec!["mcp".into()]).env(vec![variable]))
}

/// It also gives the folder of any settings that the program was handed.
async fn start(turn: &Turn, cwd: &Path, socket: Option<&Socket>) -> Result<(Program, Option<TempDir>), TurnError> {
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
    let mut command = turn.command(program);
    command.args(arguments).current_dir(cwd).env("PWD", cwd);
    let settings = handover::prepare(Product::of(acp), turn, &mut command)?;
    for name in turn.store_variables() {
        command.env_remove(name);
    }
    Socket::hand_to(socket, &mut command);

    let starting = turn.cancellation().run_until_cancelled(Program::start(command, turn));
    match starting.await.ok_or(Error::TurnEnded)? {
        Ok(running) => Ok((running, settings)),
        Err(error) => {
            let hint = preset.map(|preset| format!("; install it with `npm install -g {}`", preset.package));
            Err(cannot_start(turn, program, &error, &hint.unwrap_or_default()))
        }
    }
}

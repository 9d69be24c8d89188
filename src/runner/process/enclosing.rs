//! The agent that this process is a part of.

use std::{ffi::OsString, io, path::PathBuf};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use super::socket::{Request, VARIABLE};
use crate::{Child, Error, Outcome, Result, Spawn, summarize};

const AGENT_VARIABLE: &str = "SUBAGENTS_AGENT_ID";
const MAX_ANCESTORS: usize = 64;

/// The agent whose command or coding agent this process is a part of. `subagents run` and `subagents mcp` use it.
#[derive(Clone, Debug)]
pub struct Enclosing {
    socket: PathBuf,
}

impl Enclosing {
    /// `None` unless this process was started, at any remove, by the turn of an agent that has a roster.
    pub fn agent() -> Option<Self> {
        let socket = Variables::of_agent()?.socket.filter(|path| !path.is_empty())?;
        Some(Self { socket: socket.into() })
    }

    /// The id of the agent whose turn started this process, at any remove, with a roster or without.
    ///
    /// It is a guard rail: a program can hide from it by leaving its parent and its variables.
    pub fn agent_id() -> Option<String> {
        Some(Variables::of_agent()?.agent?.to_string_lossy().into())
    }

    /// Spawns these as the agent's children, and waits for all of them. Their keys are replaced.
    ///
    /// # Errors
    /// [`Error::TurnEnded`] if the agent's turn is over, or as for [`Session::spawn`](crate::Session::spawn).
    pub async fn run(&self, requests: impl IntoIterator<Item = Spawn>) -> Result<Outcome> {
        let mut stream = self.connect(Request::Run(requests.into_iter().collect())).await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await.map_err(|_| Error::TurnEnded)?;
        serde_json::from_slice::<Result<Vec<Child>>>(&answer).map_err(|_| Error::TurnEnded)?.map(summarize)
    }

    /// A connection on which the agent's `manager` tools are served by MCP, if its host has the feature `mcp`.
    ///
    /// # Errors
    /// [`Error::TurnEnded`] if the agent's turn is over.
    pub async fn connect_mcp(
        &self,
    ) -> Result<impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + use<>> {
        self.connect(Request::Mcp).await
    }

    async fn connect(&self, request: Request) -> Result<UnixStream> {
        let mut stream = UnixStream::connect(&self.socket).await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Error::TurnEnded,
            _ => Error::setup(format!("cannot reach the agent's socket {}: {error}", self.socket.display())),
        })?;
        let line = serde_json::to_string(&request).unwrap_or_default() + "\n";
        stream.write_all(line.as_bytes()).await.map_err(|_| Error::TurnEnded)?;
        Ok(stream)
    }
}

/// What an agent's program was given.
struct Variables {
    agent: Option<OsString>,
    socket: Option<OsString>,
}

impl Variables {
    /// Codex starts a server with few of its own variables, so this process's ancestors are asked too.
    fn of_agent() -> Option<Self> {
        let own = Self { agent: std::env::var_os(AGENT_VARIABLE), socket: std::env::var_os(VARIABLE) };
        if own.agent.is_some() || own.socket.is_some() {
            return Some(own);
        }
        let mut system = System::new().ok()?;
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let mut id = Pid::from_u32(std::os::unix::process::parent_id());
        for _ in 0..MAX_ANCESTORS {
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, details);
            let process = system.process(id)?;
            let value_of = |name: &str| {
                let mut pairs = process.environ().iter().filter_map(|pair| pair.to_str()?.split_once('='));
                pairs.find(|(set, _)| *set == name).map(|(_, value)| OsString::from(value))
            };
            if let Some(agent) = value_of(AGENT_VARIABLE) {
                return Some(Self { agent: Some(agent), socket: value_of(VARIABLE) });
            }
            id = process.parent()?;
        }
        None
    }
}

//! The agent that this process is a part of.

use std::{ffi::OsString, io, net::Ipv4Addr, path::PathBuf};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};

use super::socket::{PortAddress, SOCKET_VARIABLE, SocketRequest, Stream};
use crate::{Child, Error, Outcome, Result, Spawn, summarize};

const AGENT_VARIABLE: &str = "SUBAGENTS_AGENT_ID";
const MAX_ANCESTORS: usize = 64;

/// The agent whose command or coding agent this process is a part of. `subagents run` and `subagents mcp` use it.
#[derive(Clone, Debug)]
pub struct Enclosing {
    socket: PathBuf,
}

impl Enclosing {
    /// Finds the agent whose turn started this process, directly or through other processes. Returns `None` if there is
    /// no such agent, or if the agent has no roster.
    pub fn agent() -> Option<Self> {
        let socket = AgentVariables::of_agent()?.socket.filter(|path| !path.is_empty())?;
        Some(Self { socket: socket.into() })
    }

    /// The id of the agent whose turn started this process, directly or through other processes. The agent need not
    /// have a roster.
    ///
    /// This guards against mistakes only: a program can hide from it by leaving its parent and its variables.
    pub fn agent_id() -> Option<String> {
        Some(AgentVariables::of_agent()?.agent?.to_string_lossy().into())
    }

    /// Spawns these as the agent's children, and waits for all of them. Their keys are replaced.
    ///
    /// # Errors
    /// [`Error::TurnEnded`] if the agent's turn is over, or as for [`Session::spawn`](crate::Session::spawn).
    pub async fn run(&self, requests: impl IntoIterator<Item = Spawn>) -> Result<Outcome> {
        let mut stream = self.connect(SocketRequest::Run(requests.into_iter().collect())).await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await.map_err(|_| Error::TurnEnded)?;
        let children: Result<Vec<Child>> = serde_json::from_slice(&answer).map_err(|_| Error::TurnEnded)?;
        Ok(summarize(children?))
    }

    /// A connection on which the agent's `manager` tools are served by MCP, if its host has the feature `mcp`.
    ///
    /// # Errors
    /// [`Error::TurnEnded`] if the agent's turn is over.
    pub async fn connect_mcp(
        &self,
    ) -> Result<impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + use<>> {
        self.connect(SocketRequest::Mcp).await
    }

    async fn open_stream(&self) -> io::Result<Box<dyn Stream>> {
        if !self.socket.is_file() {
            return Ok(Box::new(UnixStream::connect(&self.socket).await?));
        }
        let address: PortAddress = serde_json::from_slice(&std::fs::read(&self.socket)?)?;
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, address.port)).await?;
        stream.write_all(address.token.as_bytes()).await?;
        Ok(Box::new(stream))
    }

    async fn connect(&self, request: SocketRequest) -> Result<Box<dyn Stream>> {
        let mut stream = self.open_stream().await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Error::TurnEnded,
            _ => Error::setup(format!("cannot reach the agent's socket {}: {error}", self.socket.display())),
        })?;
        let line = serde_json::to_string(&request).unwrap_or_default() + "\n";
        stream.write_all(line.as_bytes()).await.map_err(|_| Error::TurnEnded)?;
        Ok(stream)
    }
}

/// The variables that a turn gives to its program.
struct AgentVariables {
    agent: Option<OsString>,
    socket: Option<OsString>,
}

impl AgentVariables {
    /// Codex passes few of its variables on to a server, so those of this process's ancestors are read too.
    fn of_agent() -> Option<Self> {
        let own = Self { agent: std::env::var_os(AGENT_VARIABLE), socket: std::env::var_os(SOCKET_VARIABLE) };
        if own.agent.is_some() || own.socket.is_some() {
            return Some(own);
        }
        let mut system = System::new().ok()?;
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let mut id = Pid::from_u32(std::os::unix::process::parent_id());
        for _ in 0..MAX_ANCESTORS {
            let remove_dead_processes = false;
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), remove_dead_processes, details);
            let process = system.process(id)?;
            let value_of = |name: &str| {
                let mut pairs = process.environ().iter().filter_map(|pair| pair.to_str()?.split_once('='));
                pairs.find(|(set, _)| *set == name).map(|(_, value)| OsString::from(value))
            };
            if let Some(agent) = value_of(AGENT_VARIABLE) {
                return Some(Self { agent: Some(agent), socket: value_of(SOCKET_VARIABLE) });
            }
            id = process.parent()?;
        }
        None
    }
}

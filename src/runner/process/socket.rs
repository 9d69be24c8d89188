//! The private socket through which a program acts as its agent, for one run.
//!
//! A connection begins with one line of JSON, a [`SocketRequest`].

use std::{collections::BTreeMap, convert::Infallible, io, path::PathBuf, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use crate::{Child, Error, Result, Spawn, Turn, Wait, program::temp_folder};

pub(crate) const SOCKET_VARIABLE: &str = "SUBAGENTS_SOCKET";
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const MAX_REQUEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SocketRequest {
    /// Spawns these children. The answer is one line: the children once all have ended, or an error.
    Run(Vec<Spawn>),
    /// The rest of the connection speaks MCP.
    Mcp,
}

/// The listening end. Only the user who runs this process can enter the socket's folder.
pub(crate) struct Socket {
    folder: TempDir,
    listener: UnixListener,
}

impl Socket {
    /// Opens the turn's socket. An agent with no roster gets none.
    pub fn open(turn: &Turn) -> Result<Option<Self>> {
        if turn.spec().roster().next().is_none() {
            return Ok(None);
        }
        let socket = Self::bind().map_err(|error| {
            Error::setup(format!("cannot open the agent's socket: {error}; set TMPDIR to a short, writable path"))
        })?;
        Ok(Some(socket))
    }

    fn bind() -> io::Result<Self> {
        let folder = temp_folder()?;
        let listener = UnixListener::bind(folder.path().join("socket"))?;
        Ok(Self { folder, listener })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Tells the command of this socket, or of none. It must never inherit the socket of an agent further up.
    pub fn hand_to(socket: Option<&Self>, command: &mut std::process::Command) {
        match socket {
            Some(socket) => command.env(SOCKET_VARIABLE, socket.path()),
            None => command.env_remove(SOCKET_VARIABLE),
        };
    }

    /// Answers connections until the future is dropped.
    pub async fn serve(socket: Option<&Self>, turn: &Turn) -> Infallible {
        let Some(socket) = socket else { return std::future::pending().await };
        let repeats = Repeats::default();
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = socket.listener.accept() => match accepted {
                    Ok((stream, _)) => connections.push(answer(stream, turn, &repeats)),
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
                },
                Some(_) = connections.next() => {}
            }
        }
    }
}

/// How often the program has sent each request, by the request's digest.
#[derive(Default)]
struct Repeats(Mutex<BTreeMap<String, usize>>);

impl Repeats {
    /// Counts a request, and returns how often it was sent before.
    fn count(&self, digest: &str) -> usize {
        let mut counts = self.0.lock();
        let count = counts.entry(digest.to_owned()).or_default();
        let earlier = *count;
        *count += 1;
        earlier
    }
}

async fn answer(stream: UnixStream, turn: &Turn, repeats: &Repeats) -> io::Result<()> {
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::new(input);
    let mut line = String::new();
    (&mut input).take(MAX_REQUEST_BYTES).read_line(&mut line).await?;
    match serde_json::from_str(&line)? {
        SocketRequest::Run(requests) => {
            // The keys follow from the request, so a resumed program that asks the same gets the same children.
            let digest = format!("{:.32x}", Sha256::digest(&line));
            let repeat = repeats.count(&digest);
            let mut keyed = Vec::new();
            for (index, request) in requests.into_iter().enumerate() {
                keyed.push(request.key(format!("turn {} run {digest} {repeat} {index}", turn.id())));
            }
            let children = tokio::select! {
                children = spawn_and_wait(turn, keyed) => children,
                // The caller has gone, and its agent's deadline must run again.
                _ = input.fill_buf() => return Ok(()),
            };
            output.write_all(&serde_json::to_vec(&children)?).await
        }
        #[cfg(feature = "mcp")]
        SocketRequest::Mcp => {
            crate::tools::McpServer::new(turn.session()).serve(input, output).await.map_err(io::Error::other)
        }
        #[cfg(not(feature = "mcp"))]
        SocketRequest::Mcp => Ok(()),
    }
}

async fn spawn_and_wait(turn: &Turn, requests: Vec<Spawn>) -> Result<Vec<Child>> {
    let ids = turn.session().spawn_all(requests).await?;
    loop {
        let children = turn.session().wait(Wait::all().ids(ids.iter().copied()).forever()).await?;
        if children.iter().all(|child| child.status().is_terminal()) {
            return Ok(children);
        }
    }
}

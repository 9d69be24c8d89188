//! The private socket through which a program acts as its agent, for one run.
//!
//! A connection begins with one line of JSON, a [`SocketRequest`]. A sandbox blocks Unix sockets, so a confined agent gets a
//! port on the loopback. Its socket's path is then a plain file with a [`PortAddress`], whose token goes before that line.

use std::{collections::BTreeMap, convert::Infallible, io, net::Ipv4Addr, path::PathBuf, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, UnixListener},
};

use crate::{Child, Error, ProgramNeeds, Result, Spawn, Turn, Wait, program::temp_folder};

pub(crate) const SOCKET_VARIABLE: &str = "SUBAGENTS_SOCKET";
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const TIME_FOR_TOKEN: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SocketRequest {
    /// Spawns these children. The answer is one line: the children once all have ended, or an error.
    Run(Vec<Spawn>),
    /// The rest of the connection speaks MCP.
    Mcp,
}

/// Any user of the machine can connect to the port, and only ours can read the token.
#[derive(Serialize, Deserialize)]
pub(super) struct PortAddress {
    pub port: u16,
    pub token: String,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Listener {
    Unix(UnixListener),
    Port(TcpListener, PortAddress),
}

/// The listening end. Only the user who runs this process can enter the socket's folder.
pub(crate) struct Socket {
    folder: TempDir,
    listener: Listener,
}

impl Socket {
    /// Opens the turn's socket. An agent with no roster gets none.
    pub fn open(turn: &Turn) -> Result<Option<Self>> {
        if turn.spec().roster().next().is_none() {
            return Ok(None);
        }
        let socket = Self::bind(turn).map_err(|error| {
            Error::setup(format!("cannot open the agent's socket: {error}; set TMPDIR to a short, writable path"))
        })?;
        Ok(Some(socket))
    }

    fn bind(turn: &Turn) -> io::Result<Self> {
        let folder = temp_folder()?;
        let path = folder.path().join("socket");
        if turn.sandbox().is_none() {
            return Ok(Self { folder, listener: Listener::Unix(UnixListener::bind(path)?) });
        }
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = PortAddress { port: listener.local_addr()?.port(), token: uuid::Uuid::new_v4().to_string() };
        std::fs::write(path, serde_json::to_vec(&address)?)?;
        Ok(Self { folder, listener: Listener::Port(TcpListener::from_std(listener)?, address) })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Tells the command of this socket, or of none. It must never inherit the socket of an agent further up.
    pub fn hand_to(socket: Option<&Self>, command: &mut std::process::Command, needs: &mut ProgramNeeds) {
        let Some(socket) = socket else {
            command.env_remove(SOCKET_VARIABLE);
            return;
        };
        command.env(SOCKET_VARIABLE, socket.path());
        if let Listener::Port(_, address) = &socket.listener {
            needs.hosts.push(format!("localhost:{}", address.port));
        }
    }

    async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        Ok(match &self.listener {
            Listener::Unix(listener) => Box::new(listener.accept().await?.0),
            Listener::Port(listener, _) => Box::new(listener.accept().await?.0),
        })
    }

    /// Reads the token, if the connection must begin with one.
    async fn admit(&self, stream: &mut dyn Stream) -> io::Result<()> {
        let Listener::Port(_, address) = &self.listener else { return Ok(()) };
        let mut given = vec![0; address.token.len()];
        tokio::time::timeout(TIME_FOR_TOKEN, stream.read_exact(&mut given)).await??;
        // The time that it takes to compare digests tells nothing of the token.
        if Sha256::digest(given) != Sha256::digest(&address.token) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(())
    }

    /// Answers connections until the future is dropped.
    pub async fn serve(socket: Option<&Self>, turn: &Turn) -> Infallible {
        let Some(socket) = socket else { return std::future::pending().await };
        let repeats = Repeats::default();
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = socket.accept() => match accepted {
                    Ok(stream) => connections.push(answer(socket, stream, turn, &repeats)),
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

async fn answer(socket: &Socket, mut stream: Box<dyn Stream>, turn: &Turn, repeats: &Repeats) -> io::Result<()> {
    socket.admit(&mut *stream).await?;
    let (input, mut output) = tokio::io::split(stream);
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

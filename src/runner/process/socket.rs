//! The private socket through which a program acts as its agent, for one run.
//!
//! A connection begins with one line of JSON, a [`Request`].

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

pub(crate) const VARIABLE: &str = "SUBAGENTS_SOCKET";
const MAX_REQUEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    /// The answer is one line: the children once all have ended, or an error.
    Run(Vec<Spawn>),
    /// MCP follows.
    Mcp,
}

/// The listening end. Only its user can enter its folder.
pub(crate) struct Socket {
    folder: TempDir,
    listener: UnixListener,
}

impl Socket {
    /// `None` for an agent with no roster.
    pub fn open(turn: &Turn) -> Result<Option<Self>> {
        let open = || {
            let folder = temp_folder()?;
            io::Result::Ok(Self { listener: UnixListener::bind(folder.path().join("socket"))?, folder })
        };
        let opened = turn.spec().roster().next().map(|_| open()).transpose();
        opened.map_err(|error| {
            Error::setup(format!("cannot open the agent's socket: {error}; set TMPDIR to a short, writable path"))
        })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Has the command use this socket, or none: never one of an agent further up.
    pub fn hand_to(socket: Option<&Self>, command: &mut std::process::Command) {
        match socket {
            Some(socket) => command.env(VARIABLE, socket.path()),
            None => command.env_remove(VARIABLE),
        };
    }

    pub async fn serve(socket: Option<&Self>, turn: &Turn) -> Infallible {
        let Some(socket) = socket else { return std::future::pending().await };
        let seen = Mutex::default();
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = socket.listener.accept() => match accepted {
                    Ok((stream, _)) => connections.push(answer(stream, turn, &seen)),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(_) = connections.next() => {}
            }
        }
    }
}

async fn answer(stream: UnixStream, turn: &Turn, seen: &Mutex<BTreeMap<String, usize>>) -> io::Result<()> {
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::new(input);
    let mut line = String::new();
    (&mut input).take(MAX_REQUEST_BYTES).read_line(&mut line).await?;
    match serde_json::from_str(&line)? {
        Request::Run(requests) => {
            // The keys follow from the request, so a resumed program that asks the same gets the same children.
            let digest = format!("{:.32x}", Sha256::digest(&line));
            let repeat = *seen.lock().entry(digest.clone()).and_modify(|count| *count += 1).or_insert(0);
            let key = |place: usize| format!("turn {} run {digest} {repeat} {place}", turn.id());
            let requests = requests.into_iter().enumerate().map(|(place, request)| request.key(key(place)));
            let children = tokio::select! {
                children = run(turn, requests.collect()) => children,
                // The caller has gone, and its agent's deadline must run again.
                _ = input.fill_buf() => return Ok(()),
            };
            output.write_all(&serde_json::to_vec(&children)?).await
        }
        #[cfg(feature = "mcp")]
        Request::Mcp => {
            crate::tools::McpServer::new(turn.session()).serve(input, output).await.map_err(io::Error::other)
        }
        #[cfg(not(feature = "mcp"))]
        Request::Mcp => Ok(()),
    }
}

async fn run(turn: &Turn, requests: Vec<Spawn>) -> Result<Vec<Child>> {
    let ids = turn.session().spawn_all(requests).await?;
    loop {
        let children = turn.session().wait(Wait::all().ids(ids.iter().copied()).forever()).await?;
        if children.iter().all(|child| child.status().is_terminal()) {
            return Ok(children);
        }
    }
}

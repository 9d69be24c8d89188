//! The live page of a large tree, from the real binary.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use subagents::SqliteStore;

use crate::{
    Fallible,
    rig::{builder, fan_out, scratch},
};

const IDLE: Duration = Duration::from_secs(4);
const WEBSOCKET: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";

pub async fn first_view(agents: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runtime = builder(SqliteStore::open(&path)?).start().await?;
    let session = runtime.session("bench").await?;
    fan_out(&session, "echo", agents).await?;
    runtime.shutdown().await?;

    let mut command = Command::new(env!("CARGO_BIN_EXE_subagents"));
    let mut server = command.arg("ui").arg("--store").arg(&path).stdout(Stdio::piped()).spawn()?;
    let url = BufReader::new(server.stdout.take().ok_or("no output")?).lines().next().ok_or("no URL")??;
    let measured = measure(&format!("{url}tree/{}", session.id()), server.id());
    server.kill().and_then(|()| server.wait())?;
    measured
}

fn measure(url: &str, server: u32) -> Fallible<Value> {
    let started = Instant::now();
    let mut page = String::new();
    get(url, "Connection: close")?.read_to_string(&mut page)?;
    let seconds = started.elapsed().as_secs_f64();
    if !page.contains("Next page") {
        return Err(page.into());
    }

    let mut stream = get(url, WEBSOCKET)?;
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains("Next page") {
        let mut part = [0; 1 << 16];
        match stream.read(&mut part)? {
            0 => return Err("the stream ended".into()),
            length => received.extend(&part[..length]),
        }
    }
    // What is stuck is read after the view has been sent.
    std::thread::sleep(IDLE);
    let before = bytes_read(server)?;
    std::thread::sleep(IDLE);
    Ok(json!({"bytes": page.len(), "seconds": seconds, "idle_bytes": bytes_read(server)? - before}))
}

fn get(url: &str, headers: &str) -> Fallible<TcpStream> {
    let (host, path) = url.trim_start_matches("http://").split_once('/').ok_or("no path")?;
    let mut stream = TcpStream::connect(host)?;
    let request = format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    Ok(stream)
}

fn bytes_read(process: u32) -> Fallible<u64> {
    let counts = std::fs::read_to_string(format!("/proc/{process}/io"))?;
    Ok(counts.lines().find_map(|line| line.strip_prefix("rchar: ")).ok_or("no count of bytes")?.parse()?)
}

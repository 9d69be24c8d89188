//! Running the person's command. Its failure is a warning, and no more.

use std::{
    io::{self, Read, Seek, Write},
    process::Stdio,
    time::Duration,
};

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::{process::Command, time::timeout};

use crate::{
    process::detach::NOTIFYING_VARIABLE,
    terminal::{output, text::brief},
};

const LONGEST_RUN: Duration = Duration::from_secs(30);
/// A command that takes longer than this does not hold up the next of its batch.
const HEAD_START: Duration = Duration::from_secs(2);
const MOST_STDERR_BYTES: u64 = 2000;
/// A longer word of the command's stderr may be a token or an address with one, and is left out of the warning.
const LONGEST_PLAIN_WORD: usize = 15;

/// Runs the command once for each notice, in their order, and waits for all.
pub async fn run_for_each(line: &str, notices: Vec<Value>) {
    let mut slow_runs = Vec::new();
    for notice in notices {
        let line = line.to_owned();
        let mut running = tokio::spawn(async move {
            if let Err(error) = run(&line, &notice).await {
                output::note(format_args!("warning: the --notify command failed for {}: {error}", notice["event"]));
            }
        });
        if timeout(HEAD_START, &mut running).await.is_err() {
            slow_runs.push(running);
        }
    }
    join_all(slow_runs).await;
}

/// The process group of a command that is still running.
struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Files take the place of pipes, so that a command which reads nothing or leaves a process behind holds nothing up.
async fn run(line: &str, notice: &Value) -> io::Result<()> {
    let mut stdin = tempfile::tempfile()?;
    output::write_json(&mut stdin, notice)?;
    stdin.write_all(b"\n")?;
    stdin.rewind()?;
    let mut stderr = tempfile::tempfile()?;
    let mut shell = Command::new("sh");
    shell
        .env(NOTIFYING_VARIABLE, "1")
        .args(["-c", line])
        .stdin(stdin)
        .stdout(Stdio::null())
        .stderr(stderr.try_clone()?);
    let mut child = shell.process_group(0).spawn()?;
    let mut group = KillOnDrop(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

    let Ok(status) = timeout(LONGEST_RUN, child.wait()).await else {
        return Err(io::Error::other(format!("it was killed after {}", humantime::format_duration(LONGEST_RUN))));
    };
    // A command that has ended may leave a process behind on purpose.
    group.0 = None;
    let status = status?;
    if status.success() {
        return Ok(());
    }
    let mut said = Vec::new();
    stderr.rewind()?;
    stderr.take(MOST_STDERR_BYTES).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    let words = said.split_whitespace().map(|word| if word.len() > LONGEST_PLAIN_WORD { "…" } else { word });
    Err(io::Error::other(brief(&format!("{status} {}", Vec::from_iter(words).join(" ")), 300)))
}

//! `--detach`: the same command again, in a process that outlives the terminal or the host.
//!
//! Three processes take part:
//! - The foreground process is the one that the user or the host has started. It starts the launcher.
//! - The launcher starts the background process in a new session, and exits. So the background process is no
//!   descendant of a host that kills its descendants.
//! - The background process does the work. It talks only to the foreground process, so that no pipe of the host's
//!   stays open. Once it has nothing more to say, it releases the foreground process, which then exits.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Seek, Write},
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use subagents::{Root, Runtime, Session, observe::Overview};
use tokio::{
    io::{AsyncBufReadExt, BufReader, copy},
    process::ChildStderr,
};

use super::log;
use crate::{
    Exit, Failure,
    args::Options,
    terminal::{hints, outage, output, text::safe},
};

/// The label of a root whose work is run in the background.
const LABEL: &str = "subagents.detach";
/// The background process's last line on stderr. No note can be mistaken for it, since notes spell this character out.
const RELEASE_LINE: &str = "\0";
/// A `--notify` command has this variable. A `subagents` that it runs gives no notices, since it would wait for the command's
/// own end. A background process outlasts the command, and so does give them.
pub const NOTIFYING_VARIABLE: &str = "SUBAGENTS_NOTIFYING";
const POLL: Duration = Duration::from_millis(100);

static IS_RELEASED: AtomicBool = AtomicBool::new(false);

/// What the background process gets as its stdin.
pub enum BackgroundInput {
    Nothing,
    /// An MCP host's messages are relayed, so that they end when the foreground process does.
    OurStdin,
    /// A list of inputs is read whole beforehand. Ctrl-C does not reach the background process, which would otherwise
    /// run the part of the list that had come.
    Lines(Vec<String>),
}

impl BackgroundInput {
    fn into_stdin(self) -> io::Result<Stdio> {
        match self {
            Self::Nothing => Ok(Stdio::null()),
            Self::OurStdin => Ok(Stdio::piped()),
            Self::Lines(lines) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(lines.join("\n").as_bytes())?;
                file.rewind()?;
                Ok(file.into())
            }
        }
    }
}

pub fn mark(root: Root) -> Root {
    root.label(LABEL, "true")
}

pub fn is_marked(tree: &Overview) -> bool {
    tree.labels.get(LABEL).is_some()
}

/// This program as the launcher of a command that has these arguments.
pub fn launcher(arguments: impl IntoIterator<Item = OsString>) -> io::Result<tokio::process::Command> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.env_remove(NOTIFYING_VARIABLE);
    command.arg("--stage=middle").args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// Does the foreground process's job: it starts this same command in the background, and passes on all that it says.
pub async fn run_in_background(input: BackgroundInput) -> Result<Exit, Failure> {
    let stdin = input.into_stdin()?;
    let mut child = launcher(std::env::args_os().skip(1))?.stdin(stdin).spawn()?;
    if let Some(mut its_stdin) = child.stdin.take() {
        tokio::spawn(async move { copy(&mut tokio::io::stdin(), &mut its_stdin).await });
    }
    let mut its_stdout = child.stdout.take().ok_or("the background process has no pipes")?;
    let its_stderr = child.stderr.take().ok_or("the background process has no pipes")?;
    let mut our_stdout = tokio::io::stdout();
    let (exit, _, _) = tokio::join!(pass_on_notes(its_stderr), copy(&mut its_stdout, &mut our_stdout), child.wait());
    exit
}

/// Prints the background process's stderr, until that process releases this one or ends.
async fn pass_on_notes(stderr: ChildStderr) -> Result<Exit, Failure> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let mut has_printed_an_error = false;
    while let Ok(Some(line)) = lines.next_segment().await {
        if line == RELEASE_LINE.as_bytes() {
            return Ok(Exit::Success);
        }
        if line.starts_with(b"error: ") {
            has_printed_an_error = true;
        }
        output::note(String::from_utf8_lossy(&line));
    }
    if has_printed_an_error {
        return Ok(Exit::Error);
    }
    Err(format!("the background process has stopped; `{} resume ROOT` carries its work on", hints::program()).into())
}

/// Does the launcher's job.
pub fn launch_background() -> Result<(), Failure> {
    rustix::process::setsid()?;
    // The first two are the program and the launcher's own `--stage`.
    let arguments = std::env::args_os().skip(2);
    Command::new(std::env::current_exe()?).arg("--stage=back").args(arguments).spawn()?;
    Ok(())
}

/// Prints the root whose work goes on here, and releases the foreground process.
pub fn print_root_and_release(options: &Options, root_name: &str, session: &Session) -> io::Result<()> {
    // The work goes on even if nobody reads this.
    if options.json {
        let _ = output::json(&serde_json::json!({"root": root_name, "id": session.id()}));
    } else {
        let command = format!("{} watch {}", hints::program(), session.id().short());
        output::note(format_args!("it runs in the background; follow it with: {command}"));
        let _ = output::line(safe(root_name));
    }
    release_foreground(session)
}

/// Closes the background process's pipes, which ends the foreground process. Its stderr goes to the root's log from now on.
pub fn release_foreground(session: &Session) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let log = log::open(session.root());
    if let Err(error) = &log {
        output::note(format_args!("warning: the background process has no log: {error}"));
    }
    let _ = writeln!(io::stderr(), "{RELEASE_LINE}");
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(log.as_ref().unwrap_or(&null))?;
    IS_RELEASED.store(true, Relaxed);
    output::note(format_args!("{} process {} goes on in the background", log::now(), std::process::id()));
    Ok(())
}

/// Whether this is a background process whose stderr is the log.
pub fn is_released() -> bool {
    IS_RELEASED.load(Relaxed)
}

/// A log that has a process's start and not its end shows that the process was killed, or still runs.
pub fn log_exit(exit: Exit) {
    if is_released() {
        output::note(format_args!("{} process {} ends with the code {}", log::now(), std::process::id(), exit.code()));
    }
}

/// Waits until the tree has no work left. It polls, since a session's wait would take endings from a later host.
pub async fn until_at_rest(runtime: &Runtime, session: &Session) -> subagents::Result<()> {
    loop {
        runtime.idle().await;
        let root = outage::retry_forever(async || session.observer().root_of(session.id()).await).await?;
        if root.at_rest {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

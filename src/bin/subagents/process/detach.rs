//! `--detach`: the same command again, in a process that outlives the terminal or the host.
//!
//! The front starts the middle, which starts the back and leaves. So the back has a session of its own, and is no
//! descendant of a host that kills its descendants. It talks only to the front, so no pipe of the host's stays open.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Seek, Write},
    process::{Command, Stdio},
    time::Duration,
};

use subagents::{Root, Runtime, Session, observe::Overview};
use tokio::io::{AsyncBufReadExt, BufReader, copy};

use crate::{
    Failure, args,
    terminal::{hints, outage, output},
};

/// The label of a root whose work is run in the background.
const LABEL: &str = "subagents.detach";
/// The back's last line on stderr. No other can have this character.
const LETTING_GO: &str = "\0";
const POLL: Duration = Duration::from_millis(100);

pub fn mark(root: Root) -> Root {
    root.label(LABEL, "true")
}

pub fn is_marked(tree: &Overview) -> bool {
    tree.labels.get(LABEL).is_some()
}

/// This program as the middle, for a command that has these arguments.
pub fn command(arguments: impl IntoIterator<Item = OsString>) -> io::Result<tokio::process::Command> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.arg("--stage=middle").args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// A host's input is relayed, so that it ends when the front does. A list is read whole by the front, since Ctrl-C
/// does not reach the back, which would run the part that had come.
fn input_of_back(command: &args::Command) -> Result<Stdio, Failure> {
    Ok(match command {
        args::Command::Mcp(_) => Stdio::piped(),
        args::Command::Run(run) => {
            let mut list = tempfile::tempfile()?;
            list.write_all(run.listed()?.join("\n").as_bytes())?;
            list.rewind()?;
            list.into()
        }
        _ => Stdio::null(),
    })
}

/// Passes on all that the back says. Gives whether it let go, as it does unless it fails and says why.
pub async fn front(given: &args::Command) -> Result<bool, Failure> {
    let input = input_of_back(given)?;
    let mut middle = command(std::env::args_os().skip(1))?.stdin(input).spawn()?;
    if let Some(mut input) = middle.stdin.take() {
        tokio::spawn(async move { copy(&mut tokio::io::stdin(), &mut input).await });
    }
    let (mut out, err) = middle.stdout.take().zip(middle.stderr.take()).ok_or("the background process has no pipes")?;
    let pass_on_notes = async {
        let mut lines = BufReader::new(err).split(b'\n');
        let mut has_said_why = false;
        while let Ok(Some(line)) = lines.next_segment().await {
            if line == LETTING_GO.as_bytes() {
                return Ok(true);
            }
            has_said_why |= line.starts_with(b"error: ");
            output::note(String::from_utf8_lossy(&line));
        }
        if has_said_why {
            Ok(false)
        } else {
            Err(format!("the background process has stopped; `{} resume ROOT` carries its work on", hints::program())
                .into())
        }
    };
    let mut stdout = tokio::io::stdout();
    tokio::join!(pass_on_notes, copy(&mut out, &mut stdout), middle.wait()).0
}

pub fn middle() -> Result<(), Failure> {
    rustix::process::setsid()?;
    Command::new(std::env::current_exe()?).arg("--stage=back").args(std::env::args_os().skip(2)).spawn()?;
    Ok(())
}

/// Closes the back's pipes, which ends the front.
pub fn let_go() -> io::Result<()> {
    let nowhere = File::options().read(true).write(true).open("/dev/null")?;
    let _ = writeln!(io::stderr(), "{LETTING_GO}");
    rustix::stdio::dup2_stdin(&nowhere)?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// It only looks, so it takes no ending from a later host.
pub async fn until_at_rest(runtime: &Runtime, session: &Session) -> subagents::Result<()> {
    loop {
        runtime.idle().await;
        if outage::however_long(async || session.observer().root_of(session.id()).await).await?.at_rest {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

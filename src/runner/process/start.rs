//! Starting a program with three pipes. While descriptors or processes are short, it waits.

use std::{io, process::Stdio, sync::LazyLock};

use rustix::process::{Resource, getrlimit};
use tokio::{
    process::{Child, Command},
    sync::{Semaphore, SemaphorePermit},
};

use crate::{
    Turn, TurnError,
    program::{Family, retry_during_shortage},
    text::quote,
};

/// A program takes descriptors for three pipes, for the process itself, and perhaps for a socket.
const DESCRIPTORS_EACH: u64 = 5;
/// These descriptors are left for the store and for the host's own files.
const DESCRIPTORS_KEPT: u64 = 128;

/// One permit for each program that this process has descriptors for.
static PROGRAM_SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let programs = descriptors.saturating_sub(DESCRIPTORS_KEPT) / DESCRIPTORS_EACH;
    Semaphore::new(programs.clamp(4, 1 << 20) as usize)
});

/// A program that has started. Dropping it kills the program and all that it started.
pub(crate) struct Program {
    pub family: Family,
    pub child: Child,
    _slot: Option<SemaphorePermit<'static>>,
}

impl Program {
    /// Starts a turn's program. The turn's deadline does not run while the program waits to start.
    pub async fn start(command: std::process::Command, turn: &Turn) -> io::Result<Self> {
        let _pause = turn.pause_deadline();
        // A program that waits for children takes no slot, since its children may need that slot.
        let has_roster = turn.spec().roster().next().is_some();
        let slot = if has_roster { None } else { PROGRAM_SLOTS.acquire().await.ok() };
        let Self { family, child, .. } = Self::start_for_host(command).await?;
        Ok(Self { family, child, _slot: slot })
    }

    /// Starts a program that belongs to no turn.
    pub async fn start_for_host(mut command: std::process::Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut family = retry_during_shortage(|| Family::prepare(&mut command)).await?;
        let mut command = Command::from(command);
        let child = retry_during_shortage(|| command.spawn()).await?;
        family.started(child.id().unwrap_or_default())?;
        Ok(Self { family, child, _slot: None })
    }
}

/// The error for a program that did not start. The system gives the same error for a missing program and for a missing
/// folder, so this tells the two apart.
pub(crate) fn cannot_start(turn: &Turn, program: &str, error: &io::Error, hint: &str) -> TurnError {
    if turn.dir().is_dir() {
        TurnError::new(format!("cannot start the command {}: {error}{hint}", quote(program)))
    } else {
        TurnError::new(format!("the agent's folder {} does not exist; make it, or mend `cwd`", turn.dir().display()))
    }
}

//! Starting a program with three pipes. While descriptors or processes are short, it waits.

use std::{io, process::Stdio, sync::LazyLock, time::Duration};

use rustix::process::{Resource, getrlimit};
use tokio::{
    process::{Child, Command},
    sync::{Semaphore, SemaphorePermit},
};

use crate::{
    Turn,
    program::{Family, is_shortage},
};

/// Three pipes, the process itself, and room for a socket.
const DESCRIPTORS_EACH: u64 = 5;
/// For the store and the host's own files.
const DESCRIPTORS_KEPT: u64 = 128;
const PAUSE_IN_SHORTAGE: Duration = Duration::from_millis(100);

/// One permit for each program that this process has descriptors for.
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Semaphore::new((descriptors.saturating_sub(DESCRIPTORS_KEPT) / DESCRIPTORS_EACH).clamp(4, 1 << 20) as usize)
});

/// A program that has started. Dropping it kills the program and all that it started.
pub(crate) struct Program {
    pub family: Family,
    pub child: Child,
    _room: Option<SemaphorePermit<'static>>,
}

impl Program {
    pub async fn start(command: std::process::Command, turn: &Turn) -> io::Result<Self> {
        let _pause = turn.pause_deadline();
        // A program that waits for children would keep their room from them.
        let has_roster = turn.spec().roster().next().is_some();
        let room = if has_roster { None } else { ROOM.acquire().await.ok() };
        let Self { family, child, .. } = Self::start_for_host(command).await?;
        Ok(Self { family, child, _room: room })
    }

    /// For a program that belongs to no turn.
    pub async fn start_for_host(mut command: std::process::Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut family = when_there_is_room(|| Family::prepare(&mut command)).await?;
        let mut command = Command::from(command);
        let child = when_there_is_room(|| command.spawn()).await?;
        family.started(child.id().unwrap_or_default())?;
        Ok(Self { family, child, _room: None })
    }
}

async fn when_there_is_room<T>(mut start: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match start() {
            Err(error) if is_shortage(&error) => tokio::time::sleep(PAUSE_IN_SHORTAGE).await,
            started => return started,
        }
    }
}

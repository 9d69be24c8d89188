//! A program with all that it starts, wherever that goes.
//!
//! A process belongs to it if it is in its process group, has its [mark](super::mark), or descends from one that has.

use std::{fs, io, os::unix::process::CommandExt, process::Command, sync::LazyLock};

use foldhash::HashSet;
use parking_lot::Mutex;
use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process_group},
};
use tokio::sync::oneshot;

use super::{mark::Mark, processes::Clues, scanner, warden::Entry};

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| fs::File::open("/dev/tty").is_ok());

/// Dropping it stops the group at once, and has them all killed a moment later, unless it was
/// [released](Self::release).
pub(crate) struct Family {
    clues: Mutex<Clues>,
    /// `None` once it is released, or its kill has begun.
    entry: Option<Entry>,
}

impl Family {
    /// Marks the command, and gives it a process group and no terminal. Start it, and then call [`Self::started`].
    pub fn prepare(command: &mut Command) -> io::Result<Self> {
        scanner::start()?;
        let mark = Mark::next();
        let entry = Entry::new(mark)?;
        mark.set_variable(command);
        // A session of its own takes a `fork`, which is slow. It is needed only to get away from a terminal.
        if *HAS_TERMINAL {
            ProcessSession.pre_spawn(command, &CommandWrap::with_new("", |_| {}))?;
        } else {
            command.process_group(0);
        }
        let clues = Clues { mark, leader: None, seen: HashSet::default() };
        Ok(Self { clues: Mutex::new(clues), entry: Some(entry) })
    }

    pub fn started(&mut self, process_id: u32) -> io::Result<()> {
        let clues = self.clues.get_mut();
        clues.leader = Pid::from_raw(process_id.cast_signed());
        let (Some(leader), Some(entry)) = (clues.leader, &self.entry) else { return Ok(()) };
        clues.mark.set_limit(leader);
        entry.add_group(leader)
    }

    /// Kills the group, and lets be what has left it.
    pub fn release(mut self) {
        self.signal_group(Signal::KILL);
        self.entry = None;
    }

    /// `None` if there is nothing left to kill.
    fn begin_kill(&mut self) -> Option<oneshot::Receiver<()>> {
        let entry = self.entry.take()?;
        // If the group died before the scan, its descendants could no longer be traced to it.
        self.signal_group(Signal::STOP);
        Some(scanner::kill(self.clues.get_mut().clone(), entry))
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(group) = self.clues.lock().leader {
            let _ = kill_process_group(group, signal);
        }
    }
}

#[cfg(feature = "process")]
impl Family {
    /// Sends each of them SIGTERM, once.
    pub async fn ask_to_stop(&self) {
        let mut members = self.members().await;
        members.retain(|member| !self.has_in_group(member.identity.id));
        self.signal_group(Signal::TERM);
        for member in members {
            let _ = rustix::process::kill_process(member.identity.id, Signal::TERM);
        }
    }

    /// Whether one of the group is at work, rather than waiting for something.
    pub async fn is_busy(&self) -> bool {
        self.members().await.iter().any(|member| member.is_busy && self.has_in_group(member.identity.id))
    }

    /// Like dropping it, but completes only when each of them has had SIGKILL.
    pub async fn kill(mut self) {
        if let Some(ended) = self.begin_kill() {
            let _ = ended.await;
        }
    }

    async fn members(&self) -> Vec<super::processes::Process> {
        let clues = self.clues.lock().clone();
        let members = scanner::find(clues).await;
        self.clues.lock().seen = members.iter().map(|member| member.identity).collect();
        members
    }

    fn has_in_group(&self, process: Pid) -> bool {
        rustix::process::getpgid(Some(process)).is_ok_and(|group| Some(group) == self.clues.lock().leader)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.begin_kill();
    }
}

/// Whether a program could not start for lack of descriptors or processes, which passes.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read},
        process::Stdio,
    };

    use super::*;

    #[test]
    fn a_helper_outside_the_group_does_not_go_on_when_its_child_is_killed() {
        let script = "for n in $(seq 30); do setsid sh -c '(echo up; exec sleep 60); echo survived' & done; wait";
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut family = Family::prepare(&mut command).unwrap();
        let mut program = command.spawn().unwrap();
        family.started(program.id()).unwrap();
        let mut output = BufReader::new(program.stdout.take().unwrap());
        assert_eq!(output.by_ref().lines().take(30).count(), 30);

        drop(family);

        assert_eq!(io::read_to_string(output).unwrap(), "");
        assert!(!program.wait().unwrap().success());
    }
}

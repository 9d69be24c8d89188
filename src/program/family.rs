//! A program together with every process that it starts.
//!
//! A process belongs to the program's family if it is in the program's process group, has the program's
//! [mark](super::mark), or descends from a process that has.

use std::{fs, io, os::unix::process::CommandExt, process::Command, sync::LazyLock};

use foldhash::HashSet;
use parking_lot::Mutex;
use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process_group},
};
use tokio::sync::oneshot;

use super::{cleanup::Entry, mark::Mark, processes::Membership, scanner};

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| fs::File::open("/dev/tty").is_ok());

/// Dropping a family stops its group at once, and has all its processes killed a moment later, unless it was
/// [released](Self::release).
pub(crate) struct Family {
    membership: Mutex<Membership>,
    /// The family's line in the cleanup process's table. It is `None` once the family is released or being killed.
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
        let membership = Membership { mark, leader: None, seen: HashSet::default() };
        Ok(Self { membership: Mutex::new(membership), entry: Some(entry) })
    }

    /// Records the id of the program's own process, which leads its group.
    pub fn started(&mut self, process_id: u32) -> io::Result<()> {
        let membership = self.membership.get_mut();
        membership.leader = Pid::from_raw(process_id.cast_signed());
        let Some(leader) = membership.leader else { return Ok(()) };
        let Some(entry) = &self.entry else { return Ok(()) };
        membership.mark.set_limit(leader);
        entry.add_group(leader)
    }

    /// Kills the group, and spares the processes that have left the group.
    pub fn release(mut self) {
        self.signal_group(Signal::KILL);
        self.entry = None;
    }

    /// Gives a receiver that closes when the kill has ended, or `None` if there is nothing left to kill.
    fn begin_kill(&mut self) -> Option<oneshot::Receiver<()>> {
        let entry = self.entry.take()?;
        // If the group died before the scan, its descendants could no longer be traced to it.
        self.signal_group(Signal::STOP);
        Some(scanner::kill(self.membership.get_mut().clone(), entry))
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(group) = self.membership.lock().leader {
            let _ = kill_process_group(group, signal);
        }
    }
}

#[cfg(feature = "process")]
impl Family {
    /// Sends each process of the family SIGTERM, once. A sandbox is spared, since its program would die with it at once.
    pub async fn ask_to_stop(&self) {
        let mut members = self.members().await;
        let leader = self.membership.lock().leader;
        let is_confined = members.iter().any(|member| member.is_part_of_sandbox && Some(member.identity.id) == leader);
        if is_confined && members.iter().any(|member| !member.is_part_of_sandbox) {
            members.retain(|member| !member.is_part_of_sandbox);
        } else {
            members.retain(|member| !self.has_in_group(member.identity.id));
            self.signal_group(Signal::TERM);
        }
        for member in members {
            let _ = rustix::process::kill_process(member.identity.id, Signal::TERM);
        }
    }

    /// Whether a process of the group is at work, rather than waiting for something.
    pub async fn is_busy(&self) -> bool {
        self.members().await.iter().any(|member| member.is_busy && self.has_in_group(member.identity.id))
    }

    /// Like dropping the family, but completes only when each process has had SIGKILL.
    pub async fn kill(mut self) {
        if let Some(ended) = self.begin_kill() {
            let _ = ended.await;
        }
    }

    async fn members(&self) -> Vec<super::processes::Process> {
        let membership = self.membership.lock().clone();
        let members = scanner::find(membership).await;
        self.membership.lock().seen = members.iter().map(|member| member.identity).collect();
        members
    }

    fn has_in_group(&self, process: Pid) -> bool {
        rustix::process::getpgid(Some(process)).is_ok_and(|group| Some(group) == self.membership.lock().leader)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.begin_kill();
    }
}

/// Whether a program could not start for lack of descriptors or processes. Such a shortage is temporary.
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

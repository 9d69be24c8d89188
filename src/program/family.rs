//! A program with all that it starts, wherever that goes.
//!
//! A process belongs to it if it is in its process group, has its mark among its variables, or descends from one that
//! does. The last two need Linux's `/proc`.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::process::CommandExt,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};

use super::warden::Entry;
use crate::AgentId;

/// Its name is this process's alone, so a program that runs children of its own hands our mark on beside theirs.
static MARK_NAME: LazyLock<String> = LazyLock::new(|| format!("SUBAGENTS_MARK_{}", AgentId::generate().short()));
static STARTED: AtomicU64 = AtomicU64::new(0);
static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| fs::File::open("/dev/tty").is_ok());

/// Dropping it kills them all, unless it was [released](Self::release).
pub(crate) struct Family {
    group: Option<Pid>,
    /// `NAME=value`, as it stands in a process's variables.
    mark: String,
    is_released: bool,
    entry: Entry,
}

impl Family {
    /// Marks the command, and gives it a process group and no terminal. Start it, and then call [`Self::started`].
    pub fn prepare(command: &mut Command) -> io::Result<Self> {
        let value = format!("{}.", STARTED.fetch_add(1, Relaxed));
        let mark = format!("{}={value}", *MARK_NAME);
        let entry = Entry::new(&mark)?;
        command.env(&*MARK_NAME, value);
        // A session of its own takes a `fork`, which is slow. It is needed only to get away from a terminal.
        if *HAS_TERMINAL {
            ProcessSession.pre_spawn(command, &CommandWrap::with_new("", |_| {}))?;
        } else {
            command.process_group(0);
        }
        Ok(Self { group: None, mark, is_released: false, entry })
    }

    pub fn started(&mut self, process_id: u32) -> io::Result<()> {
        self.group = Pid::from_raw(process_id.cast_signed());
        self.entry.add_group(&self.mark, process_id)
    }

    #[cfg(feature = "process")]
    pub fn ask_to_stop(&self) {
        let outside_the_group: Vec<Member> = self.members().into_iter().filter(|member| !member.is_in_group).collect();
        self.signal_group(Signal::TERM);
        outside_the_group.iter().for_each(|member| member.signal(Signal::TERM));
    }

    /// Whether one of the group is at work, rather than waiting for something.
    #[cfg(feature = "process")]
    pub fn is_busy(&self) -> bool {
        self.members().iter().any(|member| member.is_in_group && member.is_busy)
    }

    /// Kills the group, and lets be what has left it.
    pub fn release(mut self) {
        self.is_released = true;
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }

    fn members(&self) -> Vec<Member> {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut others: Vec<Member> =
            processes.filter_map(|entry| Member::read(entry.file_name().to_str()?, self.group)).collect();
        let is_marked = |id: Pid| {
            fs::read(format!("/proc/{}/environ", id.as_raw_pid()))
                .is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == self.mark.as_bytes()))
        };
        let mut members: Vec<Member> =
            others.extract_if(.., |process| process.is_in_group || is_marked(process.id)).collect();
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.id.as_raw_pid()) {
            members.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        members
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // One may start another while the list is read, so it is read until it has nothing new.
        let mut killed = BTreeSet::new();
        for _ in 0..if self.is_released { 0 } else { 10 } {
            let new: Vec<Member> =
                self.members().into_iter().filter(|member| killed.insert(member.id.as_raw_pid())).collect();
            if new.is_empty() {
                break;
            }
            new.iter().for_each(|member| member.signal(Signal::KILL));
        }
        self.signal_group(Signal::KILL);
    }
}

struct Member {
    id: Pid,
    parent: i32,
    is_in_group: bool,
    #[cfg_attr(not(feature = "process"), expect(dead_code, reason = "only a command's pipes are drained"))]
    is_busy: bool,
}

impl Member {
    /// It may have gone meanwhile.
    fn signal(&self, signal: Signal) {
        let _ = kill_process(self.id, signal);
    }

    fn read(id: &str, group: Option<Pid>) -> Option<Self> {
        let (pid, stat) = (Pid::from_raw(id.parse().ok()?)?, fs::read(format!("/proc/{id}/stat")).ok()?);
        // The program's name comes in brackets, and can hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let (state, parent, its_group) = (fields.next()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self {
            id: pid,
            parent,
            is_in_group: group.is_some() && Pid::from_raw(its_group) == group,
            is_busy: matches!(state, "R" | "D"),
        })
    }
}

/// Whether a program could not start for lack of descriptors or processes, which passes.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN))
}

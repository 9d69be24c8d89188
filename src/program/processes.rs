//! The machine's processes at one moment, and which of them belong to a program.

use foldhash::{HashMap, HashSet};
use rustix::process::{Pid, getpid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::mark::Mark;

/// The processes that make up a sandbox have this variable, and the program inside it has not.
pub(crate) const SANDBOX_VARIABLE: &str = "SUBAGENTS_SANDBOX_PLAN";

/// One process. With the time of its start, it is not mistaken for a later one that has the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub id: Pid,
    started: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub identity: Identity,
    parent: Option<Pid>,
    /// Whether it is at work, rather than waiting for something.
    #[cfg_attr(not(feature = "process"), expect(dead_code, reason = "only a command's pipes are drained"))]
    pub is_busy: bool,
    #[cfg_attr(not(feature = "process"), expect(dead_code, reason = "only a command is asked to stop"))]
    pub is_part_of_sandbox: bool,
}

/// What tells a program's processes from all others.
#[derive(Clone, Debug)]
pub(super) struct Membership {
    pub mark: Mark,
    /// The program's own process, whose id is also that of its group.
    pub leader: Option<Pid>,
    /// The processes that an earlier scan found. They may have lost their parent since.
    pub seen: HashSet<Identity>,
}

/// The result of one scan. Its indexes keep the search for one program's processes from visiting all the others.
#[derive(Default)]
pub(super) struct Processes {
    by_id: HashMap<Pid, Process>,
    by_parent: HashMap<Pid, Vec<Pid>>,
    by_mark: HashMap<Mark, Vec<Pid>>,
}

impl Processes {
    /// The result is empty if the system does not list its processes.
    pub fn scan() -> Self {
        let mut processes = Self::default();
        let Ok(mut system) = System::new() else { return processes };
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let remove_dead_processes = true;
        system.refresh_processes_specifics(ProcessesToUpdate::All, remove_dead_processes, details);
        for listed in system.processes().values() {
            processes.add(listed);
        }
        processes
    }

    fn add(&mut self, listed: &sysinfo::Process) {
        let Some(id) = to_pid(listed.pid()) else { return };
        let process = Process {
            identity: Identity { id, started: listed.start_time() },
            parent: listed.parent().and_then(to_pid),
            is_busy: matches!(listed.status(), ProcessStatus::Run | ProcessStatus::UninterruptibleDiskSleep),
            is_part_of_sandbox: listed.environ().iter().any(is_sandbox_variable),
        };
        self.by_id.insert(id, process);
        if let Some(parent) = process.parent {
            self.by_parent.entry(parent).or_default().push(id);
        }
        if let Some(mark) = Mark::of(id, listed.environ()) {
            self.by_mark.entry(mark).or_default().push(id);
        }
    }

    /// The program's own process, those that have its mark or were seen before, and the descendants of them all.
    pub fn of_program(&self, membership: &Membership) -> Vec<Process> {
        let mut to_visit = self.by_mark.get(&membership.mark).cloned().unwrap_or_default();
        // Once the program has ended, its id may be a stranger's.
        if let Some(leader) = membership.leader
            && self.by_id.get(&leader).is_some_and(|process| process.parent == Some(getpid()))
        {
            to_visit.push(leader);
        }
        for seen in &membership.seen {
            if self.by_id.get(&seen.id).is_some_and(|process| process.identity == *seen) {
                to_visit.push(seen.id);
            }
        }

        let mut visited = HashSet::default();
        let mut found = Vec::new();
        while let Some(id) = to_visit.pop() {
            if !visited.insert(id) {
                continue;
            }
            if let Some(&process) = self.by_id.get(&id) {
                found.push(process);
            }
            if let Some(children) = self.by_parent.get(&id) {
                to_visit.extend(children);
            }
        }
        found
    }
}

fn is_sandbox_variable(variable: &std::ffi::OsString) -> bool {
    variable.as_encoded_bytes().starts_with(SANDBOX_VARIABLE.as_bytes())
}

fn to_pid(id: sysinfo::Pid) -> Option<Pid> {
    Pid::from_raw(i32::try_from(id.as_u32()).ok()?)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use rustix::process::{Signal, kill_process};

    use super::*;

    /// The helper has no mark, as on a system where only a variable can be one.
    #[test]
    fn a_helper_is_found_through_its_parent_and_again_when_that_has_gone() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "env -i sleep 100 & echo $!; wait"]).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let line = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let helper = Pid::from_raw(line.parse().unwrap()).unwrap();
        let find = |membership: &Membership| -> HashSet<Identity> {
            Processes::scan().of_program(membership).iter().map(|process| process.identity).collect()
        };

        let mut membership =
            Membership { mark: Mark::next(), leader: Some(Pid::from_child(&shell)), seen: HashSet::default() };
        let with_parent = find(&membership);
        shell.kill().unwrap();
        shell.wait().unwrap();
        let as_stranger = find(&membership);
        membership.seen = with_parent.clone();
        let remembered = find(&membership);
        kill_process(helper, Signal::KILL).unwrap();

        assert_eq!(with_parent.len(), 2);
        assert!(as_stranger.is_empty());
        assert_eq!(Vec::from_iter(remembered.iter().map(|process| process.id)), [helper]);
    }
}

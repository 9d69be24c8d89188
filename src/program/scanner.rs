//! The one thread that lists the machine's processes, for all programs together.
//!
//! A scan costs as much as there are processes. All who ask during one scan share the next, so to stop many programs
//! takes about as many scans as to stop one.

use std::{io, sync::mpsc};

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use rustix::process::{Signal, kill_process, kill_process_group};
use tokio::sync::oneshot;

use super::{
    cleanup::Entry,
    processes::{Identity, Membership, Process, Processes},
};

/// A process may start another during a scan, so a kill goes on until a scan has nothing new, or for this many.
const MOST_SCANS_PER_KILL: u32 = 10;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { has_thread: false, jobs: Vec::new(), kills_under_way: 0 });
static HAS_JOBS: Condvar = Condvar::new();

struct Queue {
    has_thread: bool,
    jobs: Vec<Job>,
    kills_under_way: usize,
}

enum Job {
    #[cfg_attr(not(feature = "process"), expect(dead_code, reason = "git is only ever killed"))]
    Find {
        membership: Membership,
        found: oneshot::Sender<Vec<Process>>,
    },
    Kill(Kill),
    /// The sender gets a message once the kills ahead of this job have ended.
    AfterKills(mpsc::Sender<()>),
}

struct Kill {
    membership: Membership,
    killed: HashSet<Identity>,
    scans: u32,
    /// Should this process die first, the cleanup process takes over.
    _entry: Entry,
    /// Dropping this sender says that the kill has ended.
    _on_end: oneshot::Sender<()>,
}

/// Starts the thread, unless it runs. Call this before a program starts, so that no kill fails for lack of a thread.
pub(super) fn start() -> io::Result<()> {
    let mut queue = QUEUE.lock();
    if !queue.has_thread {
        std::thread::Builder::new().name("subagents-scanner".into()).spawn(serve)?;
        queue.has_thread = true;
    }
    Ok(())
}

/// The program's processes, by a scan that begins after this call.
#[cfg(feature = "process")]
pub(super) async fn find(membership: Membership) -> Vec<Process> {
    let (found, answer) = oneshot::channel();
    QUEUE.lock().jobs.push(Job::Find { membership, found });
    HAS_JOBS.notify_one();
    answer.await.unwrap_or_default()
}

/// Kills the program's processes and its group. The receiver is closed when each has had its signal.
pub(super) fn kill(membership: Membership, entry: Entry) -> oneshot::Receiver<()> {
    let (on_end, ended) = oneshot::channel();
    let mut queue = QUEUE.lock();
    queue.kills_under_way += 1;
    queue.jobs.push(Job::Kill(Kill {
        membership,
        killed: HashSet::default(),
        scans: 0,
        _entry: entry,
        _on_end: on_end,
    }));
    HAS_JOBS.notify_one();
    ended
}

/// Blocks until the processes of each [`Family`](super::Family) that has been dropped so far are killed.
pub(crate) fn wait_for_kills() {
    let (on_end, ended) = mpsc::channel();
    let mut queue = QUEUE.lock();
    if queue.kills_under_way == 0 {
        return;
    }
    queue.jobs.push(Job::AfterKills(on_end));
    drop(queue);
    HAS_JOBS.notify_one();
    let _ = ended.recv();
}

fn serve() {
    let mut jobs = Vec::new();
    loop {
        let mut queue = QUEUE.lock();
        while jobs.is_empty() && queue.jobs.is_empty() {
            HAS_JOBS.wait(&mut queue);
        }
        jobs.append(&mut queue.jobs);
        drop(queue);
        jobs = carry_out(jobs, &Processes::scan());
    }
}

/// Gives the jobs that need another scan, in their order.
fn carry_out(jobs: Vec<Job>, processes: &Processes) -> Vec<Job> {
    let mut unfinished = Vec::new();
    for job in jobs {
        match job {
            Job::Find { membership, found } => {
                let _ = found.send(processes.of_program(&membership));
            }
            Job::Kill(mut kill) => {
                if kill.signal_new_processes(processes) == Progress::NeedsAnotherScan {
                    unfinished.push(Job::Kill(kill));
                } else {
                    QUEUE.lock().kills_under_way -= 1;
                }
            }
            Job::AfterKills(on_end) if unfinished.is_empty() => {
                let _ = on_end.send(());
            }
            Job::AfterKills(_) => unfinished.push(job),
        }
    }
    unfinished
}

#[derive(PartialEq)]
enum Progress {
    NeedsAnotherScan,
    Done,
}

impl Kill {
    /// Kills those of the program's processes that no earlier scan has shown.
    fn signal_new_processes(&mut self, processes: &Processes) -> Progress {
        let mut found = processes.of_program(&self.membership);
        found.retain(|process| self.killed.insert(process.identity));
        // All stand still first, or a shell could go on to its next command when its child is killed.
        for signal in [Signal::STOP, Signal::KILL] {
            for process in &found {
                // It may have gone meanwhile.
                let _ = kill_process(process.identity.id, signal);
            }
        }
        if self.scans == 0
            && let Some(group) = self.membership.leader
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
        self.scans += 1;
        if found.is_empty() || self.scans >= MOST_SCANS_PER_KILL { Progress::Done } else { Progress::NeedsAnotherScan }
    }
}

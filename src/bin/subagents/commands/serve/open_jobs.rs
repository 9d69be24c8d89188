//! The jobs that the client is doing, and the way from the reader to each.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use subagents::Hold;
use tokio::sync::mpsc;

use super::{
    protocol::{
        calls::{Report, SessionCall, TurnCall},
        jobs::{JobError, JobResult},
        values::{Handle, RequestId},
    },
    run::{Doing, Responder, Run},
};

/// A try or a round that the engine has given up stays here until the client has answered it, or its run has ended. What the
/// client sends on it meanwhile still belongs to the run.
#[derive(Default)]
pub struct OpenJobs(Mutex<HashMap<Handle, JobAddress>>);

#[derive(Clone)]
pub struct JobAddress {
    pub run: Arc<Run>,
    inbox: mpsc::UnboundedSender<Mail>,
    /// The inbox of the run's own job.
    inbox_of_run: mpsc::UnboundedSender<Mail>,
    /// This is for the clock of `--in-memory`.
    has_calls: Arc<AtomicBool>,
    /// The run's other jobs that are in the table.
    inner_jobs: Arc<Mutex<HashSet<Handle>>>,
}

/// The run is not parked, and gives no result, before this has been dealt with.
pub struct Mail {
    pub content: FromClient,
    pub hold: Hold,
}

pub enum FromClient {
    Call { responder: Responder, trace: Option<String>, call: JobCall },
    Report(Report),
    Release(Handle),
    Cancel(RequestId),
    Ended(Result<JobResult, JobError>),
}

pub enum JobCall {
    Turn(TurnCall),
    Session(SessionCall),
    Next { feed: Handle },
}

impl OpenJobs {
    /// `outer` is the job that has made the step or the loop, unless this is a run's own job.
    pub fn add(
        &self,
        job: Handle,
        run: Arc<Run>,
        outer: Option<&JobAddress>,
    ) -> (JobAddress, mpsc::UnboundedReceiver<Mail>) {
        let (inbox, mail) = mpsc::unbounded_channel();
        let has_calls = Arc::default();
        let address = match outer {
            Some(outer) => {
                outer.inner_jobs.lock().insert(job);
                JobAddress { inbox, has_calls, ..outer.clone() }
            }
            None => JobAddress { run, inbox_of_run: inbox.clone(), inbox, has_calls, inner_jobs: Arc::default() },
        };
        self.0.lock().insert(job, address.clone());
        (address, mail)
    }

    /// Takes a job out that the client has answered.
    pub fn take(&self, job: Handle) -> Option<JobAddress> {
        let address = self.0.lock().remove(&job)?;
        address.inner_jobs.lock().remove(&job);
        Some(address)
    }

    pub fn remove_run(&self, job: Handle, address: &JobAddress) {
        let inner_jobs = std::mem::take(&mut *address.inner_jobs.lock());
        let mut table = self.0.lock();
        for job in inner_jobs.into_iter().chain([job]) {
            table.remove(&job);
        }
    }

    pub fn get(&self, job: Handle) -> Option<JobAddress> {
        self.0.lock().get(&job).cloned()
    }

    /// What the busiest of the jobs is doing. One without an open call is at work.
    pub fn doing(&self) -> Doing {
        let jobs: Vec<JobAddress> = self.0.lock().values().cloned().collect();
        let doing = |job: &JobAddress| if job.has_calls.load(Relaxed) { job.run.doing() } else { Doing::Works };
        jobs.iter().filter(|job| !job.inbox.is_closed()).map(doing).max().unwrap_or(Doing::Waits)
    }
}

impl JobAddress {
    pub fn send(&self, content: FromClient) {
        if let Err(unsent) = self.inbox.send(Mail { content, hold: self.run.turn.hold_results() }) {
            self.pass_to_run(unsent.0);
        }
    }

    /// A job that has been given up takes no call, but what it has used and what it lets go of still count.
    pub fn pass_to_run(&self, mail: Mail) {
        if matches!(mail.content, FromClient::Report(_) | FromClient::Release(_)) {
            let _ = self.inbox_of_run.send(mail);
        }
    }

    pub fn set_has_calls(&self, has_calls: bool) {
        self.has_calls.store(has_calls, Relaxed);
    }
}

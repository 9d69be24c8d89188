//! The jobs that the client is doing, and the way from the reader to each.

use std::{
    collections::HashMap,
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

#[derive(Default)]
pub struct OpenJobs(Mutex<HashMap<Handle, JobAddress>>);

#[derive(Clone)]
pub struct JobAddress {
    pub run: Arc<Run>,
    inbox: mpsc::UnboundedSender<Mail>,
    has_calls: Arc<AtomicBool>,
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
    pub fn add(&self, job: Handle, run: Arc<Run>, has_calls: Arc<AtomicBool>) -> mpsc::UnboundedReceiver<Mail> {
        let (inbox, mail) = mpsc::unbounded_channel();
        self.0.lock().insert(job, JobAddress { run, inbox, has_calls });
        mail
    }

    pub fn remove(&self, job: Handle) {
        // The run may be dropped with its address, and that must not happen under the lock.
        let _address = self.0.lock().remove(&job);
    }

    pub fn get(&self, job: Handle) -> Option<JobAddress> {
        self.0.lock().get(&job).cloned()
    }

    /// What the busiest of the jobs is doing. One without an open call is at work.
    pub fn doing(&self) -> Doing {
        let jobs: Vec<JobAddress> = self.0.lock().values().cloned().collect();
        let doing = |job: &JobAddress| if job.has_calls.load(Relaxed) { job.run.doing() } else { Doing::Works };
        jobs.iter().map(doing).max().unwrap_or(Doing::Waits)
    }
}

impl JobAddress {
    pub fn send(&self, content: FromClient) {
        let _ = self.inbox.send(Mail { content, hold: self.run.turn.hold_results() });
    }
}

//! The jobs that the client is doing, and the way from the reader to each.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use subagents::Hold;
use tokio::sync::mpsc;

use super::{
    protocol::{
        calls::{Report, SessionCall, TurnCall},
        jobs::{JobError, JobResult},
        values::{Handle, RequestId},
    },
    run::{Responder, Run},
};

#[derive(Default)]
pub struct OpenJobs(Mutex<HashMap<Handle, JobAddress>>);

#[derive(Clone)]
pub struct JobAddress {
    pub run: Arc<Run>,
    inbox: mpsc::UnboundedSender<Mail>,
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
    pub fn add(&self, job: Handle, run: Arc<Run>) -> mpsc::UnboundedReceiver<Mail> {
        let (inbox, mail) = mpsc::unbounded_channel();
        self.0.lock().insert(job, JobAddress { run, inbox });
        mail
    }

    pub fn remove(&self, job: Handle) {
        // The run may be dropped with its address, and that must not happen under the lock.
        let _address = self.0.lock().remove(&job);
    }

    pub fn get(&self, job: Handle) -> Option<JobAddress> {
        self.0.lock().get(&job).cloned()
    }

    /// Whether all of the client's code only waits for the engine.
    pub fn all_wait(&self) -> bool {
        let runs: Vec<Arc<Run>> = self.0.lock().values().map(|job| job.run.clone()).collect();
        runs.iter().all(|run| run.only_waits())
    }
}

impl JobAddress {
    pub fn send(&self, content: FromClient) {
        let _ = self.inbox.send(Mail { content, hold: self.run.turn.hold_results() });
    }
}

//! One run of the client's code, as the engine sees it.
//!
//! A lead in Rust runs from one result to its next calls without a break. The client's code gets the same effect from a
//! hold: the run stands still from each message to or from the client, until the client yields.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use subagents::{Error, Hold, Turn, TurnError};

use super::{
    client::Client,
    handles::Handles,
    protocol::{
        errors::{Fault, Kind},
        replies::Reply,
        values::RequestId,
    },
};

/// The code can still fail with the errors of this many steps.
const FAILURES_KEPT: usize = 1024;

pub struct Run {
    pub turn: Turn,
    pub client: Arc<Client>,
    pub handles: Handles,
    pace: Mutex<Pace>,
    failures: Mutex<VecDeque<GivenFailure>>,
}

#[derive(Default)]
struct Pace {
    /// How many jobs and responses of this run the client has been sent.
    sent: u64,
    /// This is `None` while the client's code only waits for the engine.
    hold: Option<Hold>,
    awaits_yield: bool,
}

/// What the client's code is doing, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doing {
    Waits,
    /// The code waits for something that the client cannot see through.
    MayWork,
    Works,
}

struct GivenFailure {
    call: RequestId,
    error: TurnError,
}

impl Run {
    pub fn new(turn: Turn, client: Arc<Client>) -> Arc<Self> {
        let handles = Handles::new(client.clone());
        Arc::new(Self { turn, client, handles, pace: Mutex::default(), failures: Mutex::default() })
    }

    /// Comes before each job and each response of this run.
    pub fn before_sending(&self) {
        let mut pace = self.pace.lock();
        pace.sent += 1;
        self.stand_still(&mut pace);
    }

    pub fn await_yield(&self) {
        self.stand_still(&mut self.pace.lock());
    }

    fn stand_still(&self, pace: &mut Pace) {
        if !pace.awaits_yield {
            pace.awaits_yield = true;
            pace.hold = Some(self.turn.hold_results());
        }
    }

    /// A yield does not count if something was still on its way to the client.
    pub fn yielded(&self, seen: u64, is_busy: bool) {
        let mut pace = self.pace.lock();
        if seen == pace.sent {
            pace.awaits_yield = false;
            pace.hold = is_busy.then(|| self.turn.stay_in_memory());
        }
    }

    pub fn doing(&self) -> Doing {
        let pace = self.pace.lock();
        if pace.awaits_yield {
            Doing::Works
        } else if pace.hold.is_some() {
            Doing::MayWork
        } else {
            Doing::Waits
        }
    }

    /// Gives a step's error to the client. The error knows its step, so it is kept for when the code fails with it.
    pub fn give_failure(&self, call: &RequestId, error: TurnError) -> Fault {
        let fault = Fault::new(kind_of(&error), &error);
        let mut failures = self.failures.lock();
        failures.truncate(FAILURES_KEPT - 1);
        failures.push_front(GivenFailure { call: call.clone(), error });
        fault
    }

    pub fn failure_of(&self, call: &RequestId) -> Option<TurnError> {
        self.failures.lock().iter().find(|given| given.call == *call).map(|given| given.error.clone())
    }
}

/// An error that is not saved has lost its type on the way.
fn kind_of(error: &TurnError) -> Kind {
    if error.is_saved() {
        Kind::StepFailed
    } else if *error == Error::TurnEnded.into() {
        Kind::Cancelled
    } else if *error == Error::BudgetExhausted.into() {
        Kind::BudgetExhausted
    } else {
        Kind::Invalid
    }
}

/// Answers one request exactly once. If it is dropped before that, the answer is that the request was cancelled.
pub struct Responder {
    pub id: RequestId,
    client: Arc<Client>,
    /// The run that the request was made on.
    run: Option<Arc<Run>>,
    has_answered: bool,
}

impl Responder {
    pub fn new(id: RequestId, client: Arc<Client>, run: Option<Arc<Run>>) -> Self {
        Self { id, client, run, has_answered: false }
    }

    pub fn answer(mut self, result: Result<Reply, Fault>) {
        self.send(&result);
    }

    fn send(&mut self, result: &Result<Reply, Fault>) {
        self.has_answered = true;
        if let Some(run) = &self.run {
            run.before_sending();
        }
        self.client.respond(Some(&self.id), result);
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if !self.has_answered {
            self.send(&Err(Fault::new(Kind::Cancelled, "the call was given up, or its job has ended")));
        }
    }
}

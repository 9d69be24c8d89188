//! Taking each of the client's messages to where it is dealt with. Nothing here waits, so the reader never stops reading.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::{runtime::Handle as Tasks, sync::mpsc};
use tokio_util::sync::CancellationToken;

use super::{
    host::{Host, meaning_for_clock},
    job::ClientRunner,
    open_jobs::{FromClient, JobAddress, JobCall},
    protocol::{
        calls::{Control, Initialize, Report},
        errors::{Fault, Kind},
        reading::{Call, Incoming, Method},
        values::{Handle, Millis, RequestId},
    },
    run::Responder,
};

/// What only the command's own task can do.
pub enum LifeEvent {
    Initialize(Box<Initialize>, Responder),
    Shutdown(Option<Millis>, Responder),
}

pub struct Router {
    pub runner: ClientRunner,
    pub host: OnceLock<Arc<Host>>,
    life: mpsc::UnboundedSender<LifeEvent>,
    host_calls: Arc<Mutex<HashMap<RequestId, CancellationToken>>>,
    tasks: Tasks,
}

impl Router {
    pub fn new(runner: ClientRunner, life: mpsc::UnboundedSender<LifeEvent>) -> Self {
        Self { runner, host: OnceLock::new(), life, host_calls: Arc::default(), tasks: Tasks::current() }
    }

    pub fn route(&self, message: Incoming) {
        let _in_runtime = self.tasks.enter();
        let client = &self.runner.client;
        client.count_message();
        match message {
            Incoming::Call(Call { id: Some(id), on, trace, method }) => self.route_request(id, on, trace, method),
            Incoming::Call(Call { id: None, on, method, .. }) => self.route_notification(on, method),
            Incoming::JobEnded { job, result } => {
                if let Some(job) = self.runner.jobs.take(job) {
                    job.send(FromClient::Ended(result));
                }
            }
            Incoming::Malformed { id: Some(id), on, fault } => {
                self.responder(id, self.job(on).as_ref()).answer(Err(fault))
            }
            Incoming::Malformed { id: None, fault, .. } => client.respond(None, &Err(fault)),
        }
    }

    fn job(&self, on: Option<Handle>) -> Option<JobAddress> {
        self.runner.jobs.get(on?)
    }

    fn responder(&self, id: RequestId, job: Option<&JobAddress>) -> Responder {
        Responder::new(id, self.runner.client.clone(), job.map(|job| job.run.clone()))
    }

    fn route_request(&self, id: RequestId, on: Option<Handle>, trace: Option<String>, method: Method) {
        let job = self.job(on);
        let responder = self.responder(id, job.as_ref());
        let Some(job) = job else {
            return match method {
                Method::Control(Control::Initialize(request)) => self.tell(LifeEvent::Initialize(request, responder)),
                Method::Control(Control::Shutdown { drain_ms }) => self.tell(LifeEvent::Shutdown(drain_ms, responder)),
                method => self.begin_host_call(responder, on, trace, method),
            };
        };
        let call = match method {
            Method::Turn(call) => JobCall::Turn(call),
            Method::Session(call) => JobCall::Session(call),
            Method::Control(Control::Next { feed }) => JobCall::Next { feed },
            _ => return responder.answer(Err(Fault::new(Kind::InvalidRequest, "this is no request to make on a job"))),
        };
        job.run.await_yield();
        job.send(FromClient::Call { responder, trace, call });
    }

    fn tell(&self, event: LifeEvent) {
        let _ = self.life.send(event);
    }

    fn begin_host_call(&self, responder: Responder, on: Option<Handle>, trace: Option<String>, method: Method) {
        let Some(host) = self.host.get().cloned() else {
            return responder.answer(Err(Fault::new(Kind::InvalidRequest, "call `initialize` first, and await it")));
        };
        let id = responder.id.clone();
        let cancelled = CancellationToken::new();
        let host_calls = self.host_calls.clone();
        host_calls.lock().insert(id.clone(), cancelled.clone());
        if let Some(clock) = &host.clock {
            clock.begin_call(id.clone(), meaning_for_clock(&method));
        }
        self.tasks.spawn(async move {
            let performing = Box::pin(host.perform(on, method));
            let result = match &trace {
                Some(trace) => cancelled.run_until_cancelled(subagents::in_trace(trace, performing)).await,
                None => cancelled.run_until_cancelled(performing).await,
            };
            host_calls.lock().remove(&id);
            if let Some(clock) = &host.clock {
                clock.end_call(&id);
            }
            if let Some(result) = result {
                responder.answer(result);
            }
        });
    }

    /// A notification for a job that has ended is dropped, since the client could not know that.
    fn route_notification(&self, on: Option<Handle>, method: Method) {
        match (method, self.job(on)) {
            // An error that another job of the run is about to give must be masked too.
            (Method::Report(Report::Secret { value }), Some(job)) => job.run.turn.keep_secret(&value),
            (Method::Report(report), Some(job)) => job.send(FromClient::Report(report)),
            (Method::Control(Control::Yield { seen, busy }), Some(job)) => job.run.yielded(seen, busy),
            (Method::Report(_) | Method::Control(Control::Yield { .. }), None) => {}
            (Method::Control(Control::Cancel { id }), Some(job)) => job.send(FromClient::Cancel(id)),
            (Method::Control(Control::Cancel { id }), None) => {
                if let Some(call) = self.host_calls.lock().get(&id) {
                    call.cancel();
                }
            }
            (Method::Control(Control::Release { handle }), Some(job)) => job.send(FromClient::Release(handle)),
            (Method::Control(Control::Release { handle }), None) => {
                if let Some(host) = self.host.get() {
                    host.handles.take(handle);
                }
            }
            _ => {
                let fault = Fault::new(Kind::InvalidRequest, "this method is a request; give it an id");
                self.runner.client.respond(None, &Err(fault));
            }
        }
    }
}

//! The requests, workers and errors that the scenarios use.

use std::{sync::Arc, time::Duration};

use crate::{
    AgentId, AgentSpec, Error, LimitWait, Spawn, StoreError, StoreErrorKind, Timestamp, WorkerId,
    id::RunId,
    lifecycle::{Caller, Command, Exit, Open, Park, Verb, WaitTimeout, WorkerInfo},
    ownership::wire::Request,
    spec::Pinned,
};

/// The number of the worker whose machine is under test.
pub const ME: u8 = 1;
pub const OTHER: u8 = 2;
pub const THIRD: u8 = 3;

pub fn worker(number: u8) -> WorkerId {
    WorkerId::from_bytes([number; 16])
}

pub fn root() -> AgentId {
    AgentId::from_bytes([255; 16])
}

/// A run for the scenarios in which this process never decides the run's calls.
pub fn some_run() -> RunId {
    RunId { agent: root(), start: 1 }
}

pub fn store_down() -> Error {
    StoreError::new(StoreErrorKind::Unavailable, "it is down").into()
}

pub fn store_corrupt() -> Error {
    StoreError::new(StoreErrorKind::Corrupt, "it is corrupt").into()
}

pub fn host(verb: Verb) -> Request {
    Request::Command(Command::Act(Caller::Host, verb))
}

pub fn turn(run: RunId, verb: Verb) -> Request {
    Request::Command(Command::Act(Caller::Turn(run), verb))
}

pub fn spawning(spawn: Spawn) -> Verb {
    let types = vec![Pinned::new(Arc::new(AgentSpec::new("helper", "Does whatever the test says")))];
    Verb::Spawn { requests: vec![spawn], types }
}

pub fn child(name: &str) -> Spawn {
    Spawn::new("helper", "").name(name)
}

pub fn spawn(name: &str) -> Request {
    host(spawning(child(name)))
}

pub fn spawn_with_timeout(name: &str, ms: u64) -> Request {
    host(spawning(child(name).timeout(Duration::from_millis(ms))))
}

/// A host's call that writes nothing and never blocks.
pub fn read() -> Request {
    host(Verb::Asks)
}

pub fn recv(ms: u64) -> Verb {
    Verb::Recv(WaitTimeout::Millis(ms), None)
}

pub fn recv_forever() -> Verb {
    Verb::Recv(WaitTimeout::Forever, None)
}

pub fn note(run: RunId, number: u32) -> Request {
    turn(run, Verb::Note(number.to_string().as_str().into()))
}

pub fn exit(run: RunId) -> Request {
    Request::Command(Command::Exit { run, exit: Exit::Returned("done".into()), clock: None })
}

/// The runner was dropped, to be run again at this time. That leaves the tree a timer, and no runner.
pub fn park(run: RunId, until: Timestamp) -> Request {
    let limit = Some(Box::new(LimitWait { gate: "model".into(), until, why: "busy".into() }));
    let exit = Exit::Parked(Box::new(Park { limit, ..Park::default() }));
    Request::Command(Command::Exit { run, exit, clock: None })
}

pub fn opening() -> Open {
    Open::new(root(), "test".into())
}

pub fn open(open: Open) -> Request {
    Request::Command(Command::Open(Box::new(open)))
}

/// That worker offers to run one turn.
pub fn offer(number: u8) -> Request {
    let worker_info = Arc::new(WorkerInfo { worker: worker(number), runners: None, machine: None });
    Request::Command(Command::Offer { worker_info, count: 1 })
}

pub fn diagnose(parent: AgentId) -> Request {
    Request::Diagnose { parent, silent_ms: 7 }
}

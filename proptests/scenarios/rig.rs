//! The core with a clock that the test sets, and short ways to say the usual commands.

use std::{collections::BTreeMap, num::NonZeroU64, sync::Arc};

use super::*;
use crate::{
    AskId, Child, LimitWait,
    lifecycle::{
        CallId, Decision, Env, LateResults, Record, RunClock, RunReport, Selection, TreeState, TurnRequest, Waiters,
        WorkerInfo, decide,
    },
};

#[derive(Default)]
pub struct Core {
    pub state: TreeState,
    pub waiters: Waiters,
    pub now: Timestamp,
    /// How many turns the owner can start itself.
    pub free_slots: usize,
    /// A runner that the owner does not have.
    pub missing_runner: Option<&'static str>,
    /// How long each call was on its way.
    pub waited_ms: u64,
    /// What the owner knows of its own runs. By default they have used up their time.
    pub report: Option<RunReport>,
    /// The names of the events of the last decision, and its effects other than answers.
    pub events: Vec<&'static str>,
    pub effects: Vec<Effect>,
    calls: u64,
    answers: BTreeMap<CallId, Result<Reply>>,
}

impl From<RunId> for Caller {
    fn from(run: RunId) -> Self {
        Self::Turn(run)
    }
}

/// Making a tree.
impl Core {
    /// A root with a queued child of each type.
    pub fn with<const N: usize>(types: [&str; N]) -> (Self, [AgentId; N]) {
        let mut core = Self::new(Limits::new());
        let requests = types.map(|name| Spawn::new(name, "")).into();
        let ids = ids_in(core.ok(Host, Verb::Spawn { requests, types: types.map(pin).into() }));
        (core, ids.try_into().unwrap())
    }

    /// A root that host code drives.
    pub fn new(limits: Limits) -> Self {
        let mut core = Self::default();
        core.configure(limits);
        core
    }

    /// A root that has a runner, in its first turn.
    pub fn with_running_root(limits: Limits) -> (Self, RunId) {
        let mut core = Self::default();
        core.open(Open { pinned: Some(pin("root")), limits, ..opening() }).unwrap();
        core.ok(Host, Verb::Tell("task".into()));
        let run = core.start("root").run;
        (core, run)
    }

    /// A root that host code drives, with one child that runs.
    pub fn with_running_child(spec: AgentSpec, limits: Limits) -> (Self, RunId) {
        let mut core = Self::new(limits);
        let run = core.run(Host, spec);
        (core, run)
    }

    pub fn with_running_lead() -> (Self, RunId) {
        Self::with_running_child(spec("lead"), Limits::new())
    }

    pub fn open(&mut self, open: Open) -> Result<Reply> {
        self.command(Command::Open(Box::new(open)))
    }

    pub fn configure(&mut self, limits: Limits) {
        self.open(Open { limits, ..opening() }).unwrap();
    }
}

/// Commands and their answers.
impl Core {
    pub fn decide(&mut self, command: Command) -> Decision {
        let mut out = Decision::default();
        let env = Env {
            free_slots: self.free_slots,
            waited_ms: self.waited_ms,
            can_run: &|queue| Some(queue) != self.missing_runner,
            report_on: &|_| self.report.unwrap_or(RunReport::Working { worked_ms: u64::MAX }),
            ..Env::at(self.now, owner(), &AgentId::generate)
        };
        self.calls += 1;
        decide(&mut self.state, &mut self.waiters, CallId(self.calls), command, &env, &mut out).unwrap();

        self.events = out.records.iter().map(|record| record.event.name()).collect();
        self.effects.clear();
        for effect in out.effects.iter().cloned() {
            match effect {
                Effect::Answer(call, answer) => assert_eq!(self.answers.insert(call, answer), None, "answered twice"),
                other => self.effects.push(other),
            }
        }
        out
    }

    pub fn host(&mut self, verb: Verb) -> Decision {
        self.decide(Command::Act(Host, verb))
    }

    /// A command that must be answered at once.
    #[track_caller]
    pub fn command(&mut self, command: Command) -> Result<Reply> {
        self.decide(command);
        self.answer(CallId(self.calls))
    }

    #[track_caller]
    pub fn call(&mut self, caller: impl Into<Caller>, verb: Verb) -> Result<Reply> {
        self.command(Command::Act(caller.into(), verb))
    }

    #[track_caller]
    pub fn ok(&mut self, caller: impl Into<Caller>, verb: Verb) -> Reply {
        self.call(caller, verb).unwrap()
    }

    /// A call that must be refused, and so must write nothing.
    #[track_caller]
    pub fn refused(&mut self, caller: impl Into<Caller>, verb: Verb) -> Error {
        let error = self.call(caller, verb).unwrap_err();
        self.assert_wrote_nothing();
        error
    }

    /// A call that must block.
    #[track_caller]
    pub fn block(&mut self, caller: impl Into<Caller>, verb: Verb) -> CallId {
        self.decide(Command::Act(caller.into(), verb));
        let call = CallId(self.calls);
        self.assert_blocked(call);
        call
    }

    #[track_caller]
    pub fn answer(&self, call: CallId) -> Result<Reply> {
        assert!(!self.waiters.contains(call), "the call is still blocked");
        self.answers[&call].clone()
    }

    #[track_caller]
    pub fn selection(&self, call: CallId) -> Selection {
        self.answer(call).unwrap().selection().unwrap()
    }

    /// A call that must give children at once.
    #[track_caller]
    pub fn select(&mut self, caller: impl Into<Caller>, verb: Verb) -> Selection {
        self.ok(caller, verb).selection().unwrap()
    }

    #[track_caller]
    pub fn assert_blocked(&self, call: CallId) {
        assert_eq!(self.answers.get(&call), None);
        assert!(self.waiters.contains(call));
    }

    #[track_caller]
    pub fn assert_wrote_nothing(&self) {
        assert_eq!(self.events, [""; 0]);
    }

    pub fn tick(&mut self, now_ms: u64) {
        self.now = at(now_ms);
        self.decide(Command::Tick);
    }

    /// Applies to a copy of the state a record that is numbered rightly.
    pub fn forge(&self, agent: AgentId, event: Event) -> Result<()> {
        let root = &self.state[Index::ROOT];
        let known = self.state.find(agent).ok();
        let number = known.map_or(0, |index| self.state[index].journal_length()) + 1;
        let parent = known.map(|_| (root.id(), NonZeroU64::new(root.journal_length() + 1).unwrap()));
        let position = self.state.position() + 1;
        self.state.clone().apply(&Record { position, at: self.state.updated(), agent, number, parent, event })
    }
}

/// An agent's life.
impl Core {
    #[track_caller]
    pub fn spawn(&mut self, parent: impl Into<Caller>, spec: AgentSpec) -> AgentId {
        ids_in(self.ok(parent, spawn(spec)))[0]
    }

    /// Spawns a child, and has the remote worker start it.
    #[track_caller]
    pub fn run(&mut self, parent: impl Into<Caller>, spec: AgentSpec) -> RunId {
        let id = self.spawn(parent, spec.clone());
        let run = self.start(spec.name()).run;
        assert_eq!(run.agent, id, "an older child of that type was queued");
        run
    }

    /// Has the remote worker start the next turn of this type.
    #[track_caller]
    pub fn start(&mut self, runner: &str) -> TurnRequest {
        self.offer(worker_info(remote(), Some(runner)), 1).pop().expect("no turn could start")
    }

    /// Has another worker start all that it can with this runner.
    pub fn claim(&mut self, runner: &str) -> Vec<RunId> {
        self.offer(worker_info(WorkerId::generate(), Some(runner)), 9).iter().map(|request| request.run).collect()
    }

    pub fn offer(&mut self, worker: WorkerInfo, count: usize) -> Vec<TurnRequest> {
        let reply = self.command(Command::Offer { worker_info: worker.into(), count });
        let started = self.started();
        assert_eq!(reply, Ok(Reply::Started(started.len())));
        started
    }

    /// The turns that the last decision started.
    pub fn started(&self) -> Vec<TurnRequest> {
        let start = |effect: &Effect| if let Effect::Start(_, turn) = effect { Some((**turn).clone()) } else { None };
        self.effects.iter().filter_map(start).collect()
    }

    pub fn exit(&mut self, run: RunId, exit: Exit) {
        self.decide(Command::Exit { run, exit, clock: None });
    }

    /// An exit that happens now, by the runner's own clock after this much work.
    pub fn exit_after(&mut self, run: RunId, exit: Exit, worked_ms: u64) {
        self.decide(Command::Exit { run, exit, clock: Some(RunClock { at: self.now, worked_ms }) });
    }

    pub fn returns(&mut self, run: RunId) {
        self.exit(run, Exit::Returned("done".into()));
    }

    pub fn fails(&mut self, run: RunId) {
        self.exit(run, failure("broke"));
    }

    /// A new child whose turn has completed.
    pub fn completed(&mut self, parent: impl Into<Caller>) -> AgentId {
        let run = self.run(parent, spec("completes"));
        self.returns(run);
        run.agent
    }

    /// A new child whose turn has failed.
    pub fn failed(&mut self, parent: impl Into<Caller>) -> AgentId {
        let run = self.run(parent, spec("fails"));
        self.fails(run);
        run.agent
    }

    pub fn crash(&mut self, worker: WorkerId) {
        self.decide(Command::Recover { dead: vec![worker], crashed: true, detach_queued: false });
    }

    /// An ask whose answer is a message.
    pub fn ask(&mut self, run: RunId, prompt: &str) -> AskId {
        self.ask_as(run, None, prompt)
    }

    pub fn ask_named(&mut self, run: RunId, name: &str) -> AskId {
        self.ask_as(run, Some(name), "ok?")
    }

    fn ask_as(&mut self, run: RunId, name: Option<&str>, prompt: &str) -> AskId {
        let saved = self.ok(run, asking(name, Ask::confirm(prompt))).wait().unwrap();
        saved.wait.as_ref().unwrap().ask_id().unwrap()
    }
}

/// How things stand.
impl Core {
    pub fn root(&self) -> AgentId {
        self.state[Index::ROOT].id()
    }

    pub fn index(&self, id: AgentId) -> Index {
        self.state.find(id).unwrap()
    }

    pub fn child(&self, id: AgentId) -> Child {
        self.state.agent(id).unwrap()
    }

    pub fn status(&self, id: AgentId) -> Status {
        self.child(id).status()
    }

    pub fn reason(&self, id: AgentId) -> Option<QueueReason> {
        self.child(id).reason()
    }

    #[track_caller]
    pub fn outcome(&self, id: AgentId) -> (Status, StopReason) {
        let child = self.child(id);
        (child.status(), child.stop_reason().unwrap())
    }

    pub fn deadline_ms(&self, id: AgentId) -> Option<u64> {
        self.state.deadline(self.index(id)).map(Timestamp::as_millis)
    }

    pub fn next_timer_ms(&self) -> Option<u64> {
        self.waiters.next_timer(&self.state).map(Timestamp::as_millis)
    }
}

/// The worker that decides.
pub fn owner() -> WorkerId {
    WorkerId::from_bytes([1; 16])
}

pub fn remote() -> WorkerId {
    WorkerId::from_bytes([2; 16])
}

/// With no `runner`, the worker can run any type.
pub fn worker_info(worker: WorkerId, runner: Option<&str>) -> WorkerInfo {
    WorkerInfo { worker, runners: runner.map(|runner| vec![runner.into()]), machine: None }
}

pub fn at(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn opening() -> Open {
    Open::new(AgentId::generate(), "test".into())
}

pub fn spec(name: &str) -> AgentSpec {
    AgentSpec::new(name, "Does whatever the test says")
}

pub fn pin(name: &str) -> Pinned {
    Pinned::new(Arc::new(spec(name)))
}

pub fn spawn(spec: AgentSpec) -> Verb {
    Verb::Spawn { requests: vec![Spawn::new(spec.name(), "task")], types: vec![Pinned::new(spec.into())] }
}

/// Spawns children of the type `a`, or composed ones.
pub fn spawn_all(requests: impl Into<Vec<Spawn>>) -> Verb {
    Verb::Spawn { requests: requests.into(), types: vec![pin("a")] }
}

pub fn send(to: AgentId, text: &str) -> Verb {
    Verb::Send { to, input: text.into() }
}

pub fn wait(wait: Wait) -> Verb {
    Verb::Wait(wait, Reading::INBOX)
}

/// A wait for one ending, which leaves out the children at work.
pub fn one_ending() -> Wait {
    Wait::any().only_ended().forever()
}

pub fn begin_wait(name: Option<&str>, request: WaitRequest) -> Verb {
    Verb::BeginWait { name: name.map(Into::into), request: Box::new(request) }
}

pub fn asking(name: Option<&str>, ask: Ask) -> Verb {
    begin_wait(name, WaitRequest { ask: Some(ask), ..WaitRequest::default() })
}

pub fn nap(millis: u64) -> Verb {
    begin_wait(Some("nap"), WaitRequest { time: Some(WaitTime::AfterMs(millis)), ..WaitRequest::default() })
}

pub fn parked_for<const N: usize>(waits: [&str; N]) -> Exit {
    Exit::Parked(Box::new(Park { waits: waits.map(Into::into).into(), ..Park::default() }))
}

#[track_caller]
pub fn end_of_wait(reply: Result<Reply>) -> Option<WaitEnd> {
    reply.unwrap().wait().unwrap().end.clone()
}

pub fn retry(id: AgentId) -> Verb {
    Verb::Retry { id, tasks: BTreeMap::new() }
}

pub fn failure(error: &str) -> Exit {
    Exit::Failed {
        error: error.into(),
        reason: StopReason::Error,
        transient: false,
        partial: None,
        ended_by: Vec::new(),
    }
}

pub fn transient_failure() -> Exit {
    Exit::Failed {
        error: "busy".into(),
        reason: StopReason::Error,
        transient: true,
        partial: None,
        ended_by: Vec::new(),
    }
}

pub fn limit_until(until_ms: u64) -> Option<Box<LimitWait>> {
    Some(Box::new(LimitWait { gate: "model".into(), until: at(until_ms), why: "too many calls".into() }))
}

pub fn nothing_left_by(run: RunId) -> LateResults {
    let start = Some(run.start);
    LateResults {
        agent: run.agent,
        start,
        output: None,
        stderr: None,
        workspace: None,
        put_away: false,
        usage: Default::default(),
    }
}

pub fn over(limit: Limit, max: u64, needed: u64) -> Error {
    Error::OverLimit { limit, max, needed }
}

#[track_caller]
pub fn ids_in(reply: Reply) -> Vec<AgentId> {
    if let Reply::Ids(ids) = reply { ids } else { panic!("{reply:?}") }
}

pub fn ids(selection: &Selection) -> Vec<AgentId> {
    selection.children.iter().map(Child::id).collect()
}

pub fn texts(messages: &[crate::Message]) -> Vec<&str> {
    messages.iter().map(crate::Message::text).collect()
}

pub fn starts(decision: Decision) -> Vec<RunId> {
    let start = |effect| if let Effect::Start(_, request) = effect { Some(request.run) } else { None };
    decision.effects.into_iter().filter_map(start).collect()
}

pub fn answers(decision: Decision) -> Vec<Result<Reply>> {
    let answer = |effect| if let Effect::Answer(_, answer) = effect { Some(answer) } else { None };
    decision.effects.into_iter().filter_map(answer).collect()
}

//! One machine, with the test in the place of its process, its clock and its store.

use std::cell::Cell;

use super::{
    log::{FIRST_LETTER, Log},
    requests::*,
};
use crate::{
    AgentId, Error, Result, Timestamp,
    id::RunId,
    lifecycle::{CallId, Decision, Effect, Env, Record, Reply, RunReport, TreeState, Waiters, Wanted, decide},
    ownership::{
        Action, ClaimResult, CommitResult, Incoming, Input, Ownership, ProcessInfo, Role,
        wire::{PostedCall, Request, Token},
    },
    proptests::snapshots::StoredParts,
    store::{Lease, Write, snapshot::Fetched},
};

pub const ANSWER_WITHIN_MS: u64 = 1_000;
pub const DEFAULT_WAIT_MS: u64 = 2_000;

pub struct Rig {
    pub machine: Ownership,
    pub now: Timestamp,
    pub worker: u8,
    pub has_lease: bool,
    pub has_runner: bool,
    /// Each turn that starts here takes one of these for good.
    pub slots: usize,
    /// In tests, snapshots fall due at random. Unless this is set, the rig stores them at once and logs nothing of them.
    pub shows_snapshots: bool,
    pub log: Log,
    /// The commit that awaits its result, with its batch's id.
    pub commit: Option<(u64, Box<Write>)>,
    /// The fetch that awaits its result, with its id.
    pub fetch: Option<(u64, Vec<Wanted>)>,
    pub history: Vec<Record>,
    pub stored: StoredParts,
    last_number: Cell<u64>,
}

/// Setting the scene.
impl Rig {
    /// The store has a tree that is only a root, and nobody owns it.
    pub fn new(role: Role) -> Self {
        let mut rig = Self {
            machine: Ownership::new(role),
            now: Timestamp::from_millis(1_000_000),
            worker: ME,
            has_lease: true,
            has_runner: true,
            slots: 0,
            shows_snapshots: false,
            log: Log::default(),
            commit: None,
            fetch: None,
            history: Vec::new(),
            stored: StoredParts::default(),
            last_number: Cell::new(0),
        };
        rig.earlier(open(opening()));
        rig
    }

    /// A sole owner with an open Session, which keeps the tree once it has it.
    pub fn with_session() -> Self {
        let mut rig = Self::new(Role::SoleOwner);
        rig.feed(Input::SessionOpened);
        rig
    }

    pub fn owning() -> Self {
        let mut rig = Self::with_session();
        rig.own();
        rig
    }

    /// The tree is owned, and its child `a` runs here.
    pub fn owning_a_turn() -> (Self, RunId) {
        let mut rig = Self::with_session();
        let run = rig.earlier_turn("a", ME);
        rig.own();
        (rig, run)
    }

    /// Another worker has just been named as the owner.
    pub fn remote() -> Self {
        let mut rig = Self::new(Role::SharingWorker);
        rig.feed(Input::OwnedElsewhere);
        rig
    }

    /// Adds to the store what an earlier owner made of this request.
    pub fn earlier(&mut self, request: Request) {
        let Request::Command(command) = request else { panic!("only a command has records") };
        let new_id = || self.new_id();
        let env = Env::at(self.now, worker(THIRD), &new_id);
        let mut decision = Decision::default();
        decide(&mut self.whole_state(), &mut Waiters::default(), CallId::NOBODY, command, &env, &mut decision).unwrap();
        self.history.extend(decision.records);
        for effect in decision.effects {
            if let Effect::Start(_, request) = effect {
                self.log.note_start(&request);
            }
        }
    }

    /// Adds to the store a child that runs on this worker.
    pub fn earlier_turn(&mut self, name: &str, worker: u8) -> RunId {
        self.earlier(spawn(name));
        self.earlier(offer(worker));
        self.log.runs[name]
    }

    /// Takes the tree, and leaves that out of the log.
    pub fn own(&mut self) {
        self.feed(Input::Adopt);
        self.win();
        self.skip();
    }

    pub fn whole_state(&self) -> TreeState {
        let mut state = TreeState::lean();
        for record in &self.history {
            state.apply(record).unwrap();
        }
        state
    }

    /// The state as it is read from a snapshot that is up to date.
    pub fn stored_state(&mut self) -> TreeState {
        let mut state = self.whole_state();
        self.stored.save(&mut state, &Waiters::default());
        state
    }

    pub fn next_number(&self) -> u64 {
        self.last_number.set(self.last_number.get() + 1);
        self.last_number.get()
    }

    fn new_id(&self) -> AgentId {
        AgentId::from_bytes([u8::try_from(self.next_number()).unwrap(); 16])
    }
}

/// Inputs.
impl Rig {
    /// Gives the machine one input, and then says that no other is waiting.
    pub fn feed(&mut self, input: Input) {
        self.feed_alone(input);
        self.advance();
    }

    pub fn advance(&mut self) {
        self.feed_alone(Input::Advance);
        if !self.shows_snapshots && self.commit.as_ref().is_some_and(|(_, write)| is_only_a_snapshot(write)) {
            let batch = self.land();
            self.feed_alone(Input::CommitEnded { batch, result: CommitResult::Durable });
            self.feed_alone(Input::Advance);
        }
    }

    /// Gives the machine one input, as if more were waiting.
    pub fn feed_alone(&mut self, input: Input) {
        let mut machine = std::mem::replace(&mut self.machine, Ownership::new(Role::Operator));
        let process = ProcessInfo {
            now: self.now,
            worker: worker(self.worker),
            has_lease: self.has_lease,
            free_slots: self.slots - machine.pending_starts(),
            can_run: &|_| self.has_runner,
            report_on: &|_| RunReport::Working { worked_ms: u64::MAX },
            new_id: &|| self.new_id(),
            next_number: &|| self.next_number(),
            answer_within_ms: ANSWER_WITHIN_MS,
            default_wait_ms: DEFAULT_WAIT_MS,
        };
        machine.handle(input, &process);
        self.machine = machine;
        for action in self.machine.take_actions() {
            self.take_action(action);
        }
    }

    fn take_action(&mut self, mut action: Action) {
        if let Action::Commit { batch, write } = &mut action {
            assert!(self.commit.replace((*batch, write.clone())).is_none(), "two commits are in flight");
            if !self.shows_snapshots {
                if is_only_a_snapshot(write) {
                    return;
                }
                write.snapshot.clear();
            }
        }
        self.log.add(&action);
        match action {
            Action::Fetch { id, wanted } => self.fetch = Some((id, wanted)),
            Action::StartTurn(_) => self.slots -= 1,
            _ => {}
        }
    }

    pub fn call(&mut self, name: &str, request: Request) -> CallId {
        let call = self.call_alone(name, request);
        self.advance();
        call
    }

    pub fn call_alone(&mut self, name: &str, request: Request) -> CallId {
        let call = self.name_call(name);
        self.log.request_names.insert(serde_json::to_string(&request).unwrap(), name.into());
        self.feed_alone(Input::Call { call, request });
        call
    }

    fn name_call(&mut self, name: &str) -> CallId {
        let call = CallId(self.next_number());
        self.log.call_names.insert(call, name.into());
        call
    }

    /// Another worker's call, as a poll that begins now would find it.
    pub fn incoming(&mut self, name: &str, from: u8, token: Token, request: Request) -> Box<Incoming> {
        let call = self.name_call(name);
        let posted = PostedCall { from: worker(from), token, made_at: self.now, request: Ok(request) };
        Box::new(Incoming { call, letter: FIRST_LETTER + call.0, poll_number: self.next_number(), posted })
    }

    pub fn mail(&mut self, name: &str, from: u8, token: Token, request: Request) -> CallId {
        let incoming = self.incoming(name, from, token, request);
        let call = incoming.call;
        self.feed(Input::RemoteCall(incoming));
        call
    }

    pub fn win(&mut self) {
        let state = self.stored_state();
        self.win_with(state, &[]);
    }

    pub fn win_with(&mut self, state: TreeState, dead: &[u8]) {
        let lease = Lease::new(root(), worker(ME), self.next_number());
        let dead = dead.iter().copied().map(worker).collect();
        self.feed(Input::ClaimEnded(Ok(ClaimResult::Won { lease, state: Box::new(state), dead })));
    }

    pub fn refuse_claim(&mut self) {
        self.feed(Input::ClaimEnded(Ok(ClaimResult::Refused)));
    }

    pub fn fail_claim(&mut self, error: Error) {
        self.feed(Input::ClaimEnded(Err(error)));
    }

    /// Stores the commit in flight without telling the machine, and gives its batch's id.
    pub fn land(&mut self) -> u64 {
        let (batch, write) = self.commit.take().expect("a commit is in flight");
        self.history.extend(write.records);
        self.stored.parts.extend(write.snapshot.into_iter().map(|stored| (stored.part.number(), stored.body)));
        batch
    }

    pub fn confirm_commit(&mut self) {
        let batch = self.land();
        self.feed(Input::CommitEnded { batch, result: CommitResult::Durable });
    }

    /// Ends the commit in flight, of which nothing is stored.
    pub fn end_commit(&mut self, result: CommitResult) {
        let (batch, _) = self.commit.take().expect("a commit is in flight");
        self.feed(Input::CommitEnded { batch, result });
    }

    pub fn lose_commit(&mut self) {
        self.end_commit(CommitResult::Unknown(store_down()));
    }

    pub fn supply_parts(&mut self) {
        let (_, wanted) = self.fetch.as_ref().expect("a fetch is under way");
        let parts = wanted.iter().map(|wanted| wanted.decode(&self.stored.parts[&wanted.part.number()]).unwrap());
        self.end_fetch(Ok(Fetched::Parts(parts.collect())));
    }

    pub fn end_fetch(&mut self, result: Result<Fetched>) {
        let (id, _) = self.fetch.take().expect("a fetch is under way");
        self.feed(Input::FetchEnded { id, result });
    }

    pub fn fail_post(&mut self, name: &str) {
        self.feed(Input::PostFailed { token: self.log.posts[name].token, error: store_down() });
    }

    pub fn answer_post(&mut self, name: &str) {
        self.feed(Input::RemoteAnswer { token: self.log.posts[name].token, answer: Ok(Reply::Done) });
    }
}

/// Assertions.
impl Rig {
    /// The machine has done exactly this since the last look.
    #[track_caller]
    pub fn did(&mut self, expected: &[&str]) {
        assert_eq!(std::mem::take(&mut self.log.lines), expected);
    }

    /// Leaves what the machine has done so far out of the next look.
    pub fn skip(&mut self) {
        self.log.lines.clear();
    }

    /// The machine does nothing for this long.
    #[track_caller]
    pub fn idles_for(&mut self, ms: u64) {
        self.after(ms, &[]);
    }

    /// The machine does nothing until exactly `ms` have passed, and then does this. It must have asked to be woken then.
    #[track_caller]
    pub fn after(&mut self, ms: u64, expected: &[&str]) {
        for passed in 0..ms {
            assert!(self.log.lines.is_empty(), "after only {passed} ms: {:?}", self.log.lines);
            let wake = self.machine.next_wake();
            assert!(wake.is_none_or(|wake| wake > self.now), "the machine asks to be woken in the past");
            self.now = self.now.plus(1);
            self.advance();
            assert!(self.log.lines.is_empty() || wake == Some(self.now), "unannounced: {:?}", self.log.lines);
        }
        self.did(expected);
    }

    #[track_caller]
    pub fn error_of(&self, name: &str) -> Error {
        self.log.answers[name].clone().unwrap_err()
    }
}

fn is_only_a_snapshot(write: &Write) -> bool {
    !write.snapshot.is_empty() && write.records.is_empty() && write.letters.is_empty() && write.answered.is_empty()
}

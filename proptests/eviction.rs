//! Two cores take the same random commands. One keeps everything, and one saves, evicts and reopens at random.

use std::{cell::Cell, sync::Arc, time::Duration};

use serde_json::json;

use super::{first_seed, setting, snapshots::StoredParts};
use crate::{
    AgentId, AgentSpec, Ask, AskId, Input, Limits, Spawn, Status, StopReason, Text, Timestamp, Usage, Wait, WorkerId,
    id::RunId,
    lifecycle::{
        CallId, Caller, Command, Decision, Effect, Env, Exit, LateResults, Open, Reading, Reads, Record, Reply, Save,
        Saved, SeenEndings, SignalCase, TreeState, Verb, WaitRequest, WaitTime, WaitTimeout, Waiters, WorkerInfo,
        decide,
    },
    observe::diagnose::{Facts, Owner, diagnose},
    spec::Pinned,
};

/// A group inside a round, whose members the end of that round closes.
const GROUP: &str = "loop\t0\tgroup";

struct Core {
    state: TreeState,
    waiters: Waiters,
    ids_made: Cell<u64>,
}

/// They mostly grow, as real ones do, but clocks differ between workers.
fn id(n: u64) -> AgentId {
    AgentId::from_bytes((u128::from(n * 2 + u64::from(n.is_multiple_of(5)) * 7)).to_be_bytes())
}

impl Core {
    fn new() -> Self {
        Self { state: TreeState::lean(), waiters: Waiters::default(), ids_made: Cell::new(0) }
    }

    fn decide(&mut self, call: u64, command: Command, now: Timestamp, worker: WorkerId) -> Decision {
        let new_id = || id(self.ids_made.replace(self.ids_made.get() + 1) + 1);
        let env = Env { free_slots: usize::MAX, ..Env::at(now, worker, &new_id) };
        let mut out = Decision::default();
        decide(&mut self.state, &mut self.waiters, CallId(call), command, &env, &mut out).unwrap();
        out
    }
}

/// What a caller could know.
struct Chooser {
    random: fastrand::Rng,
    spec: Pinned,
    has_runner: bool,
    shares_root: bool,
    agents: Vec<AgentId>,
    runs: Vec<RunId>,
    cursors: Vec<SeenEndings>,
    asks: Vec<AskId>,
    worker: WorkerId,
    /// Each opener allows one more call, if the tree has a budget.
    budget_calls: Option<u64>,
}

impl Chooser {
    fn below(&mut self, bound: u64) -> u64 {
        self.random.u64(..bound)
    }

    fn open(&mut self) -> Command {
        let mut limits = Limits::new().max_depth(4).max_running(3);
        if self.below(4) == 0 {
            limits = limits.keep_ended(self.below(4) as usize);
        }
        if let Some(calls) = &mut self.budget_calls {
            *calls += 1;
            limits = limits.budget_calls(*calls);
        }
        let pinned = self.has_runner.then(|| self.spec.clone());
        Command::Open(Box::new(Open { limits, pinned, ..Open::new(id(0), "test".into()) }))
    }

    fn agent(&mut self) -> AgentId {
        if self.below(12) == 0 { id(self.below(200)) } else { self.random.choice(&self.agents).copied().unwrap() }
    }

    fn text(&mut self) -> &'static str {
        ["a", "a long text"][self.below(2) as usize]
    }

    fn key(&mut self) -> Option<crate::Text> {
        (self.below(2) == 0).then(|| self.below(12).to_string().into())
    }

    fn input(&mut self) -> Input {
        Input { key: self.key(), ..Input::new(self.text()) }
    }

    fn receipt(&mut self) -> Option<u64> {
        Some(self.below(40)).filter(|&receipt| receipt < 4)
    }

    fn wait(&mut self) -> Wait {
        let mut wait = [Wait::all(), Wait::any(), Wait::count(2)][self.below(3) as usize].clone();
        if self.below(3) == 0 {
            wait = wait.ids([self.agent(), self.agent()]);
        }
        let timeout = WaitTimeout::Millis([0, 0, 3000][self.below(3) as usize]);
        Wait { timeout, key: self.key(), tells_novelty: self.random.bool(), ..wait }
    }

    fn verb(&mut self, caller: Caller) -> Verb {
        let is_turn = matches!(caller, Caller::Turn(_));
        let mut seen = self.random.choice(&self.cursors).cloned();
        if caller != Caller::Host {
            seen = None;
        }
        if is_turn && self.below(4) == 0 {
            return self.verb_of_a_turn();
        }
        match (self.below(26), seen) {
            (0..5, _) => {
                let mut spawn = Spawn { input: self.input(), ..Spawn::new("worker", "") };
                if is_turn && self.below(3) == 0 {
                    spawn.details.get_or_insert_default().group = Some(GROUP.into());
                }
                match self.below(8) {
                    0 => spawn = spawn.replacing(self.agent()),
                    1 => spawn = spawn.priority(self.random.i16(-1..=1)),
                    2 => spawn = spawn.timeout(Duration::from_secs(2)),
                    _ => {}
                }
                while self.below(4) == 0 {
                    spawn = spawn.after(self.agent());
                }
                let verb = Verb::Spawn { requests: vec![spawn], types: vec![self.spec.clone()] };
                if self.shares_root && caller == Caller::Host && self.random.bool() {
                    let host = WorkerInfo { worker: self.worker, runners: None, machine: None };
                    return Verb::FromHost(Arc::new(host), Box::new(verb));
                }
                verb
            }
            (5 | 6, _) => Verb::Send { to: self.agent(), input: self.input() },
            (7, _) => Verb::Tell(self.input()),
            (8, _) => Verb::Cancel(self.agent()),
            (9, _)
                if let agent = self.agent()
                    && agent != id(0) =>
            {
                Verb::Close(agent)
            }
            (10, _) => Verb::Status(self.agent()),
            (11, _) => Verb::List,
            (12, Some(seen)) => Verb::Wait(self.wait(), Reading::LookingOn(seen)),
            (13, Some(seen)) => Verb::NextEnding(Reading::LookingOn(seen)),
            // A session reads the endings of a root that has a runner only by its own cursor.
            (14..20 | 22, Some(seen)) => Verb::Wait(self.wait(), Reading::LookingOn(seen)),
            (12 | 13, None) => Verb::Recv(WaitTimeout::Millis(0), self.receipt()),
            (14, _) => Verb::NextEnding(Reading::Consuming(self.receipt())),
            (15, _) if is_turn => Verb::Finish(json!(self.text())),
            (16, _) if is_turn => Verb::Use(Usage::call(2, 3).cost(0.000_000_007)),
            (17, _) if is_turn => Verb::ReadGroup { name: GROUP.into(), from: 0, needed: 1 },
            (23, _) => Verb::PlanRetry(self.agent()),
            (24, _) => Verb::Answer(self.asks.pop().unwrap_or(AskId::from(0)), json!(true)),
            (25, _) => Verb::Signal { to: self.agent(), name: "paid".into(), value: json!(1), key: self.key() },
            (20 | 21, _) => {
                let tasks = self.agents.iter().map(|&agent| (agent, "a".into())).collect();
                Verb::Retry { id: if self.below(4) == 0 { id(0) } else { self.agent() }, tasks }
            }
            _ => Verb::Wait(self.wait(), Reading::Consuming(self.receipt())),
        }
    }

    fn verb_of_a_turn(&mut self) -> Verb {
        let name: Text = self.text().into();
        let ask = Some(Ask::confirm("Go on?"));
        let wait = |name, request| Verb::BeginWait { name, request: Box::new(request) };
        match self.below(12) {
            0 | 1 => Verb::Take(self.receipt()),
            2 => Verb::CancelGroup(GROUP.into()),
            3 => wait(None, WaitRequest { ask, ..WaitRequest::default() }),
            4 => wait(Some(name), WaitRequest { ask, in_place: self.random.bool(), ..WaitRequest::default() }),
            5 => {
                let what =
                    Save::Step { json: "1".into(), reads: Reads::default(), usage: Usage::default(), in_step: false };
                Verb::Save { name, what }
            }
            6 => Verb::Note("1".into()),
            7 => {
                let signals = vec![SignalCase { name: "paid".into(), schema: json!(true) }];
                let time = Some(WaitTime::AfterMs(2000));
                wait(Some(name), WaitRequest { signals, time, message: self.random.bool(), ..WaitRequest::default() })
            }
            8 => Verb::DropWait(name),
            9 => {
                let round = self.random.u64(..9);
                let what = Save::Round {
                    round,
                    json: "1".into(),
                    is_last: false,
                    reads: Reads::default(),
                    usage: Default::default(),
                    in_step: false,
                };
                Verb::Save { name: "loop".into(), what }
            }
            _ => Verb::Use(Usage::call(1, 1)),
        }
    }

    /// What a runner that may be stopping leaves, or what comes for an agent that has no runner.
    fn late_results(&mut self) -> LateResults {
        let run = self.random.choice(&self.runs).copied();
        let (agent, start) = match run {
            Some(run) if self.random.bool() => (run.agent, Some(run.start)),
            _ => (self.agent(), None),
        };
        LateResults {
            agent,
            start,
            output: Some(self.text().into()),
            stderr: None,
            workspace: None,
            put_away: false,
            usage: Default::default(),
        }
    }

    fn command(&mut self) -> Command {
        let place = self.random.usize(..self.runs.len().max(1));
        let caller = match (self.below(12), self.runs.get(place).copied()) {
            (0, _) => {
                return match self.below(5) {
                    0 => Command::HandIn(Box::new(self.late_results())),
                    1 if self.budget_calls.is_some() => self.open(),
                    _ => Command::Tick,
                };
            }
            (1..5, Some(run)) => {
                self.runs.remove(place);
                let transient = self.below(4) == 0;
                let failed = Exit::Failed {
                    error: "no".into(),
                    reason: StopReason::Error,
                    transient,
                    partial: None,
                    ended_by: Vec::new(),
                };
                let exit = if self.below(8) == 0 { failed } else { Exit::Returned(self.text().into()) };
                return Command::Exit { run, exit, clock: None };
            }
            (5..8, Some(run)) => Caller::Turn(run),
            (8, _) => Caller::Operator,
            _ => Caller::Host,
        };
        Command::Act(caller, self.verb(caller))
    }

    fn learn(&mut self, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::Start(_, request) => self.runs.push(request.run),
                Effect::Answer(_, Ok(Reply::Ids(ids))) => self.agents.extend(ids),
                Effect::Answer(_, Ok(Reply::Saved(Saved::Wait(saved)))) => {
                    self.asks.extend(saved.wait.as_ref().and_then(|wait| wait.ask_id()));
                }
                Effect::Answer(_, Ok(Reply::Opened { seen, .. })) => self.cursors.extend(seen.clone()),
                Effect::Answer(_, Ok(Reply::Children(selection))) => self.cursors.extend(selection.seen.clone()),
                _ => {}
            }
        }
    }
}

/// Gives the history, and how many parts had to be read back.
pub fn run(seed: u64) -> (Vec<Record>, usize) {
    let spec = Pinned::new(Arc::new(AgentSpec::new("worker", "Does whatever the test says")));
    let random = fastrand::Rng::with_seed(seed);
    let has_runner = seed.is_multiple_of(3);
    let mut chooser = Chooser {
        random,
        spec,
        has_runner,
        shares_root: seed % 5 == 2,
        agents: vec![id(0)],
        runs: Vec::new(),
        cursors: Vec::new(),
        asks: Vec::new(),
        worker: WorkerId::generate(),
        budget_calls: (seed % 4 == 1).then_some(1),
    };
    let mut plain = Core::new();
    let mut evicting = Core::new();
    let mut stored = StoredParts::default();
    let mut history = Vec::new();
    let mut next = vec![chooser.open()];
    for call in 1..300 {
        let command = next.pop().unwrap_or_else(|| chooser.command());
        let now = Timestamp::from_millis(call * 100);
        let worker = chooser.worker;
        stored.supply(&mut evicting.state, |state| state.wanted_to_decide(&command));
        let got = evicting.decide(call, command.clone(), now, worker);
        let expected = plain.decide(call, command.clone(), now, worker);
        assert_eq!((&got.effects, &got.records), (&expected.effects, &expected.records), "seed {seed}: {command:?}");
        history.extend(got.records);
        let lacks_input = |effect: &Effect| matches!(effect, Effect::Start(_, request) if request.input.is_empty());
        assert!(!got.effects.iter().any(lacks_input), "seed {seed}: a run has no input");
        chooser.learn(&got.effects);
        // A wrong count stays wrong, so it need not be looked for after every command.
        if call.is_multiple_of(25) {
            plain.state.assert_totals_match_agents();
        }

        match chooser.below(30) {
            0..8 => stored.save(&mut evicting.state, &evicting.waiters),
            8..16 => evicting.state.unload_unneeded(&evicting.waiters),
            16 => {
                evicting.state = stored.reopen(&history);
                (evicting.waiters, plain.waiters, chooser.runs) = Default::default();
                let dead = vec![std::mem::replace(&mut chooser.worker, WorkerId::generate())];
                next = vec![chooser.open(), Command::Recover { dead, crashed: true, detach_queued: false }];
            }
            17 if call.is_multiple_of(4) => {
                evicting.state.complete_from(plain.state.clone());
                assert_eq!(evicting.state, plain.state, "seed {seed}");
                stored = StoredParts { reads: stored.reads, ..StoredParts::default() };
            }
            18 | 19 => {
                let agent = chooser.agent();
                let facts = Facts::from_outside(now, 500, Owner::Nobody { dead: vec![worker] });
                stored.supply(&mut evicting.state, |state| state.wanted_to_show(agent));
                assert_eq!(
                    diagnose(&evicting.state, agent, &facts),
                    diagnose(&plain.state, agent, &facts),
                    "seed {seed}"
                );
                check_counts(&plain.state, agent, &facts);
            }
            _ => {}
        }
    }
    let reads = stored.reads;
    stored.supply(&mut evicting.state, TreeState::all_wanted);
    assert_eq!(evicting.state, plain.state, "seed {seed}");
    assert_eq!(crate::testing::check_history(&history), Ok(()), "seed {seed}");
    (history, reads)
}

/// The counts that are kept up as agents change are those that a walk finds.
fn check_counts(state: &TreeState, top: AgentId, facts: &Facts) {
    let Ok(found) = diagnose(state, top, facts) else { return };
    let children = state.children(top);
    let mut below = state.children(top);
    let mut next = 0;
    while let Some(parent) = below.get(next).map(crate::Child::id) {
        below.extend(state.children(parent));
        next += 1;
    }
    for status in Status::ALL {
        let counts = [&children, &below].map(|agents| agents.iter().filter(|agent| agent.status() == status).count());
        assert_eq!([found.counts[&status], found.descendants[&status]], counts);
    }
    let used = below.iter().map(crate::Child::id).chain([top]).map(|id| state[state.find(id).unwrap()].usage());
    assert_eq!(found.usage, used.fold(Usage::default(), |sum, usage| sum + usage));
}

#[test]
fn eviction_changes_no_answer() {
    let seeds = setting("SUBAGENTS_SEEDS").unwrap_or(150) as usize;
    let reads: usize = (first_seed()..).take(seeds).map(|seed| run(seed).1).sum();
    println!("{seeds} seeds, {reads} parts read back");
    assert!(reads > seeds * 30, "next to nothing was evicted");
}

#[test]
fn an_earlier_ending_that_the_host_never_reads_keeps_no_part_loaded() {
    let mut core = Core::new();
    let worker = WorkerId::generate();
    let spec = AgentSpec::new("worker", "Does as it is told to");
    let mut decide = |command: Command| core.decide(1, command, Timestamp::default(), worker).effects;
    decide(Command::Open(Box::new(Open::new(id(0), "test".into()))));
    for n in 1..=20 {
        let types = vec![Pinned::new(Arc::new(spec.clone()))];
        let spawn = Verb::Spawn { requests: vec![Spawn::new("worker", "")], types };
        for verb in [spawn, Verb::Send { to: id(n), input: Input::new("more") }] {
            for effect in decide(Command::Act(Caller::Host, verb)) {
                if let Effect::Start(_, request) = effect {
                    decide(Command::Exit { run: request.run, exit: Exit::Returned("".into()), clock: None });
                }
            }
        }
        decide(Command::Act(Caller::Host, Verb::Wait(Wait::all().ids([id(n)]), Reading::INBOX)));
    }
    core.state.take_snapshot(&core.waiters);
    assert_eq!(core.state.all_wanted().len(), 9, "only the root's part and the newest stay");
}

#[test]
fn a_blocked_wait_keeps_the_children_that_it_will_answer_with() {
    let unloaded_during = |wait: Wait| {
        let mut core = Core::new();
        let worker = WorkerId::generate();
        let spec = Pinned::new(Arc::new(AgentSpec::new("worker", "Does as it is told to")));
        let mut decide = |call, command| core.decide(call, command, Timestamp::default(), worker).effects;
        decide(1, Command::Open(Box::new(Open::new(id(0), "test".into()))));
        // Eight children complete and are read. The ninth stays at work.
        for n in 1..=9 {
            let spawn = Verb::Spawn { requests: vec![Spawn::new("worker", "")], types: vec![spec.clone()] };
            for effect in decide(1, Command::Act(Caller::Host, spawn)) {
                if let Effect::Start(_, request) = effect
                    && n < 9
                {
                    decide(1, Command::Exit { run: request.run, exit: Exit::Returned("".into()), clock: None });
                    decide(1, Command::Act(Caller::Host, Verb::Wait(Wait::any(), Reading::INBOX)));
                }
            }
        }
        decide(2, Command::Act(Caller::Host, Verb::Wait(wait, Reading::INBOX)));
        core.state.take_snapshot(&core.waiters);
        core.state.all_wanted().len()
    };
    assert_eq!(unloaded_during(Wait::any()), 3);
    assert_eq!(unloaded_during(Wait::all().ids([id(4), id(9)])), 2);
    assert_eq!(unloaded_during(Wait::all()), 0);
    assert_eq!(unloaded_during(Wait { tells_novelty: true, ..Wait::any() }), 0);
}

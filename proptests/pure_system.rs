//! The core alone, on a made-up clock.

use std::collections::BTreeMap;

use super::{against_the_model::System, model::Act};
use crate::{
    AgentId, AgentSpec, Limits, Result, StopReason, Timestamp, Usage, WorkerId,
    id::RunId,
    lifecycle::{
        CallId, Caller, Command, Decision, Effect, Env, Exit, Open, Park, Record, Reply, TreeState, Verb, WaitRequest,
        WaitTime, Waiters, decide, reconstruct,
    },
};

pub struct Pure {
    state: TreeState,
    /// Built from the records alone.
    replica: TreeState,
    history: Vec<Record>,
    now: Timestamp,
    worker: WorkerId,
    runners: BTreeMap<AgentId, (RunId, String)>,
}

impl Pure {
    fn decide(&mut self, command: Command) -> Result<Reply> {
        let now = self.now;
        let worker = self.worker;
        let mut out = Decision::default();
        let env = Env { free_slots: usize::MAX, ..Env::at(now, worker, &AgentId::generate) };
        decide(&mut self.state, &mut Waiters::default(), CallId(1), command, &env, &mut out).unwrap();
        out.records.iter().for_each(|record| self.replica.apply(record).unwrap());
        assert_eq!(self.state, self.replica);
        let mut answers = Vec::new();
        for effect in out.effects {
            match effect {
                Effect::Answer(_, answer) => answers.push(answer),
                Effect::Start(_, request) => {
                    assert!(
                        self.runners.insert(request.run.agent, (request.run, request.input[0].text().into())).is_none()
                    );
                }
                Effect::Stop(_, run) => assert_eq!(self.runners[&run.agent].0, run),
                Effect::CheckDeadline(..) => panic!("there is no other worker"),
            }
        }
        let [answer] = answers.try_into().unwrap();
        assert!(answer.is_ok() || out.records.is_empty(), "a refusal wrote something");
        self.history.extend(out.records);
        answer
    }
}

impl System for Pure {
    async fn open(_: Vec<AgentSpec>, limits: Limits) -> Self {
        let (state, replica, history, now, runners) = Default::default();
        let mut system = Self { state, replica, history, now, worker: WorkerId::generate(), runners };
        let open = Command::Open(Box::new(Open { limits, ..Open::new(AgentId::generate(), "test".into()) }));
        system.decide(open).unwrap();
        system
    }

    async fn call(&mut self, verb: Verb) -> Result<Reply> {
        self.decide(Command::Act(Caller::Host, verb))
    }

    async fn runner(&mut self, child: AgentId, act: Act) {
        let (run, input) = self.runners[&child].clone();
        let failed = |reason, transient| Exit::Failed {
            error: "it broke".into(),
            reason,
            transient,
            partial: None,
            ended_by: Vec::new(),
        };
        let exit = match act {
            Act::SpendTheBudget => {
                return drop(self.decide(Command::Act(Caller::Turn(run), Verb::Use(Usage::call(1, 1)))));
            }
            Act::Sleep => {
                let request = Box::new(WaitRequest { time: Some(WaitTime::AfterMs(2000)), ..WaitRequest::default() });
                let sleep = Verb::BeginWait { name: Some("nap".into()), request };
                match self.decide(Command::Act(Caller::Turn(run), sleep)).and_then(Reply::wait) {
                    Ok(saved) if saved.end.is_none() => {
                        Exit::Parked(Box::new(Park { waits: vec!["nap".into()], ..Park::default() }))
                    }
                    _ => return,
                }
            }
            Act::Return => Exit::Returned(input.into()),
            Act::Fail => failed(StopReason::Error, false),
            Act::FailForNow => failed(StopReason::Error, true),
            Act::Panic => failed(StopReason::Panic, false),
        };
        self.runners.remove(&child);
        self.decide(Command::Exit { run, exit, clock: None }).unwrap();
        let position = self.state.position();
        self.decide(Command::Exit { run, exit: Exit::Lost, clock: None }).unwrap();
        assert_eq!(self.state.position(), position, "a late signal counted");
    }

    async fn pass_a_second(&mut self) {
        self.now = self.now.plus(1000);
        self.decide(Command::Tick).unwrap();
    }

    async fn crash(&mut self, detach_queued: bool) {
        let dead = vec![std::mem::replace(&mut self.worker, WorkerId::generate())];
        self.state = reconstruct(&self.history).unwrap();
        self.runners.clear();
        self.decide(Command::Recover { dead, crashed: true, detach_queued }).unwrap();
    }

    fn runners(&self) -> BTreeMap<AgentId, String> {
        self.runners.iter().map(|(&id, (_, input))| (id, input.clone())).collect()
    }

    async fn position(&self) -> u64 {
        self.state.position()
    }

    async fn history(&self) -> Vec<Record> {
        self.history.clone()
    }
}

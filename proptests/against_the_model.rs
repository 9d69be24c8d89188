//! Random operations on the model and on a real system, compared after each one.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use proptest::prelude::*;

use super::{
    cases,
    model::{ATTEMPTS, Act, Answer, Kind, Model, Op, View, WORK_LIMIT},
    paused,
    pure_system::Pure,
    running_system::Running,
};
use crate::{
    AgentId, AgentSpec, Child, Limits, OnCrash, Result, Retry, Spawn, Status, Wait,
    lifecycle::{Reading, Record, Reply, Verb, reconstruct, reconstruct_children},
    spec::Pinned,
    summarize,
    testing::check_history,
};

pub trait System {
    async fn open(specs: Vec<AgentSpec>, limits: Limits) -> Self;
    /// A call of the host's that does not block.
    async fn call(&mut self, verb: Verb) -> Result<Reply>;
    async fn runner(&mut self, child: AgentId, act: Act);
    async fn pass_a_second(&mut self);
    async fn crash(&mut self, detach_queued: bool);
    /// The input of each runner that exists.
    fn runners(&self) -> BTreeMap<AgentId, String>;
    async fn position(&self) -> u64;
    async fn history(&self) -> Vec<Record>;
}

fn spec(kind: Kind) -> AgentSpec {
    let spec = AgentSpec::new(kind.to_string(), "Does as the test says");
    let second = Duration::from_secs(1);
    match kind {
        Kind::Plain => spec,
        Kind::Resumes => spec.on_crash(OnCrash::Resume),
        Kind::Retries => spec.retry(Retry::attempts(ATTEMPTS).backoff(second, second)),
    }
}

fn scenario() -> impl Strategy<Value = (usize, Vec<Op>)> {
    let child = || 0..60_usize;
    let kind = prop_oneof![Just(Kind::Plain), Just(Kind::Resumes), Just(Kind::Retries)];
    let priority = prop::sample::select(&[0, 0, 0, 1, -1, i16::MAX, i16::MIN]);
    let spawn = (kind, prop::option::of(1..4_u64), prop::option::weighted(0.2, 0..2_u8), priority);
    let act = prop_oneof![
        12 => Just(Act::Return), 3 => Just(Act::Fail), 12 => Just(Act::FailForNow), 3 => Just(Act::Panic),
        1 => Just(Act::SpendTheBudget), 6 => Just(Act::Sleep),
    ];
    let op = prop_oneof![
        4 => spawn.prop_map(|(kind, timeout, key, priority)| Op::Spawn { kind, timeout, key, priority }),
        6 => child().prop_map(Op::Send),
        2 => child().prop_map(Op::Cancel),
        2 => child().prop_map(Op::Close),
        10 => (child(), act).prop_map(|(child, act)| Op::Runner(child, act)),
        6 => Just(Op::PassASecond),
        2 => prop::bool::weighted(0.2).prop_map(|detach_queued| Op::Crash { detach_queued }),
        1 => Just(Op::PollAll),
        2 => Just(Op::PollAny),
    ];
    (1..4_usize, prop::collection::vec(op, 1..70))
}

/// Points the operation at a child that it can apply to, if there is one.
fn aim(op: Op, views: &[View]) -> Option<Op> {
    let any = |child: usize| child.checked_rem(views.len());
    let busy: Vec<usize> = (0..views.len()).filter(|&child| views[child].runner.is_some()).collect();
    Some(match op {
        Op::Send(child) => Op::Send(any(child)?),
        Op::Cancel(child) => Op::Cancel(any(child)?),
        Op::Close(child) => Op::Close(any(child)?),
        Op::Runner(child, act) => Op::Runner(busy[child.checked_rem(busy.len())?], act),
        other => other,
    })
}

async fn perform(system: &mut impl System, ids: &mut Vec<AgentId>, op: &Op, text: &str) -> Answer {
    let verb = match *op {
        Op::Spawn { kind, timeout, key, priority } => {
            let request =
                key.into_iter().fold(Spawn::new(kind.to_string(), text), |request, key| request.key(key.to_string()));
            let request = timeout.map(Duration::from_secs).into_iter().fold(request, Spawn::timeout).priority(priority);
            Verb::Spawn { requests: vec![request], types: vec![Pinned::new(spec(kind).into())] }
        }
        Op::Send(child) => Verb::Send { to: ids[child], input: text.into() },
        Op::Cancel(child) => Verb::Cancel(ids[child]),
        Op::Close(child) => Verb::Close(ids[child]),
        Op::PollAll => Verb::Wait(Wait::all().timeout(Duration::ZERO), Reading::INBOX),
        Op::PollAny => Verb::Wait(Wait::any().timeout(Duration::ZERO), Reading::INBOX),
        _ => {
            match *op {
                Op::Runner(child, act) => system.runner(ids[child], act).await,
                Op::Crash { detach_queued } => system.crash(detach_queued).await,
                _ => system.pass_a_second().await,
            }
            return Answer::Nothing;
        }
    };
    let mut place = |id: AgentId| {
        ids.extend(Some(id).filter(|id| !ids.contains(id)));
        ids.iter().position(|&known| known == id).unwrap()
    };
    match system.call(verb).await {
        Ok(Reply::Ids(new)) => Answer::Child(place(new[0])),
        Ok(Reply::Status(status)) => Answer::Status(status),
        Ok(Reply::Children(selection)) => {
            assert_partition(&selection.children);
            Answer::Children(selection.children.iter().map(|child| place(child.id())).collect())
        }
        Ok(other) => panic!("{other:?}"),
        Err(_) => Answer::Refused,
    }
}

fn assert_partition(selected: &[Child]) {
    use Status::*;
    let outcome = summarize(selected.iter().cloned());
    let by_outcome = |child: &Child| child.ending().map_or(Running, |ending| ending.outcome());
    for ((_, bucket), status) in outcome.buckets().zip([Completed, Failed, TimedOut, Cancelled, Detached, Running]) {
        assert!(bucket.iter().eq(selected.iter().filter(|child| by_outcome(child) == status)));
    }
    assert_eq!(outcome.children().len(), selected.len());
    assert_eq!(outcome.is_complete(), selected.iter().all(|child| by_outcome(child) == Completed));
}

/// Gives the changes of status that the system made.
async fn compare<S: System>(cap: usize, ops: Vec<Op>) -> Vec<(Status, Status)> {
    let limits = Limits::new().max_running(cap).budget_calls(1).turn_timeout(Duration::from_secs(WORK_LIMIT));
    let specs = [Kind::Plain, Kind::Resumes, Kind::Retries].map(spec).into();
    let mut system = S::open(specs, limits.grace(Duration::from_secs(3600))).await;
    let mut model = Model::new(cap);
    let mut ids = Vec::new();
    let mut seen = Vec::new();
    for (step, op) in ops.into_iter().enumerate() {
        let Some(op) = aim(op, &model.views()) else { continue };
        let text = if let Op::Spawn { key: Some(_), .. } = op { "keyed".into() } else { step.to_string() };
        assert_eq!(perform(&mut system, &mut ids, &op, &text).await, model.apply(&op, &text), "step {step}: {op:?}");

        let Ok(Reply::Children(listed)) = system.call(Verb::List).await else { panic!("no list") };
        let runners = system.runners();
        let view = |child: &Child| View {
            status: child.status(),
            ending: child.ending().map(|e| (e.turn_id().get(), e.outcome(), e.output().map(Into::into), e.discarded())),
            runner: runners.get(&child.id()).cloned(),
        };
        assert_eq!(Vec::from_iter(listed.children.iter().map(view)), model.views(), "step {step}: {op:?}");
        seen.push((system.position().await, listed.children));
    }

    let history = system.history().await;
    check_history(&history).unwrap();
    let root = history[0].agent();
    let mut state = reconstruct([]).unwrap();
    let mut statuses = BTreeMap::new();
    let mut edges = Vec::new();
    for (record, length) in history.iter().zip(1..) {
        state.apply(record).unwrap();
        let children = state.children(root);
        assert!(seen.iter().all(|(position, live)| *position != length || *live == children), "prefix {length}");
        let from_journal = reconstruct_children(root, &history[..length as usize]);
        assert!(from_journal.into_iter().eq(children.iter().map(|child| (child.id(), child.status()))));
        let status = record.event().status();
        edges.extend(status.and_then(|to| Some((statuses.insert(record.agent(), to)?, to))));
    }
    edges
}

fn takes_every_edge<S: System>(count: u32) {
    let taken = RefCell::new(BTreeSet::new());
    let result = cases(count).run(&scenario(), |(cap, ops)| {
        taken.borrow_mut().extend(paused(compare::<S>(cap, ops)));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    // Waking changes only what a queued agent waits for.
    taken.borrow_mut().remove(&(Status::Queued, Status::Queued));
    assert_eq!(taken.into_inner(), Status::transitions().collect());
}

#[test]
fn the_core_agrees_with_the_model_and_takes_every_edge() {
    takes_every_edge::<Pure>(400);
}

#[test]
fn the_running_manager_agrees_with_the_model_and_takes_every_edge() {
    takes_every_edge::<Running>(200);
}

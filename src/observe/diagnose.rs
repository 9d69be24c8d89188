//! Finds what is stuck, from a tree's state and what its owner knows besides.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Diagnostics, Finding, FindingKind as Kind, QueueInfo, SlotInfo, TurnInfo, TurnState};
use crate::{
    AgentId, Error, Limit, QueueReason, Result, Status, Text, Timestamp, WaitsFor, WorkerId, Workspace,
    id::RunId,
    lifecycle::{CallId, Command, Decision, Env, Index, TreeState, Waiters, decide},
    text::quote,
    time::{millis, words},
};

pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_secs(60);
const LAGGING: Duration = Duration::from_secs(1);
/// How long a runner that had to be killed is worth mentioning.
const KILL_MEMORY: Duration = Duration::from_secs(600);
/// A worker with a free slot takes a turn well within this.
const MACHINE_PATIENCE_MS: u64 = 5_000;
const MOST_OF_A_KIND: usize = 10;

/// What the journal cannot say.
pub(crate) struct Facts {
    pub now: Timestamp,
    pub silent_ms: u64,
    pub owner: Owner,
    /// The runtime that has gathered these, with its runners (`None` for any) and its actors.
    pub worker: Option<WorkerId>,
    pub runners: Option<Vec<Text>>,
    pub actors: BTreeMap<RunId, Actor>,
    pub stuck: Vec<AgentId>,
}

pub(crate) struct Actor {
    pub seen: Timestamp,
    pub has_exited: bool,
}

pub(crate) enum Owner {
    Here {
        durable: u64,
        lag: Duration,
        waiters: usize,
    },
    /// We own it, and lost its state to this error.
    Reloading(Error),
    /// It is alive and did not answer.
    Silent(WorkerId),
    /// `dead` are the workers of its runners that have died.
    Nobody {
        dead: Vec<WorkerId>,
    },
}

impl Facts {
    pub fn from_outside(now: Timestamp, silent_ms: u64, owner: Owner) -> Self {
        Self { now, silent_ms, owner, worker: None, runners: None, actors: BTreeMap::new(), stuck: Vec::new() }
    }

    fn age(&self, then: Timestamp) -> u64 {
        millis(self.now.since(then))
    }
}

pub(crate) fn diagnose(state: &TreeState, parent: AgentId, facts: &Facts) -> Result<Diagnostics> {
    let top = state.find(parent)?;
    // Nothing can be wrong with an agent that has left memory.
    let mut scope = vec![top];
    let mut next = 0;
    while let Some(&agent) = scope.get(next) {
        scope.extend(state.children_here(agent));
        next += 1;
    }
    let family = state[top].family();
    let usage = state[top].usage() + family.map(|family| family.usage).unwrap_or_default();

    let mut exam = Exam { state, facts, findings: Vec::new(), found: BTreeMap::new() };
    exam.owner();
    let turns: Vec<TurnInfo> = scope.iter().filter_map(|&agent| exam.turn(agent)).collect();
    exam.leftovers(&scope);
    if matches!(facts.owner, Owner::Here { .. }) {
        scope.iter().for_each(|&agent| exam.queue(agent, &turns));
    }
    scope.iter().for_each(|&agent| exam.location(agent));
    exam.limits(&scope);
    exam.root();
    let findings = exam.finish();

    let (lag, waiters) =
        if let Owner::Here { lag, waiters, .. } = facts.owner { (lag, waiters) } else { Default::default() };
    let mut seen = BTreeSet::new();
    Ok(Diagnostics {
        parent,
        owner: match facts.owner {
            Owner::Here { .. } | Owner::Reloading(_) => facts.worker,
            Owner::Silent(worker) => Some(worker),
            Owner::Nobody { .. } => None,
        },
        live: matches!(facts.owner, Owner::Here { .. } | Owner::Reloading(_)),
        counts: family.map(|family| family.children).unwrap_or_default().counts().collect(),
        descendants: family.map(|family| family.descendants).unwrap_or_default().counts().collect(),
        usage,
        queue: queue_info(state, &scope[1..], facts),
        waiters,
        slots: SlotInfo {
            running: state.seats(Some(top)).map_or(0, |seats| seats.taken),
            max_running: state.limit(top, Limit::MaxRunning),
            tree_running: state.slots_taken(),
            max_tree_running: state.tree_limit(Limit::MaxTreeRunning),
        },
        commit_lag_ms: millis(lag),
        turns,
        next_actions: findings
            .iter()
            .map(|found| found.remedy.clone())
            .filter(|remedy| seen.insert(remedy.clone()))
            .collect(),
        findings,
    })
}

fn queue_info(state: &TreeState, agents: &[Index], facts: &Facts) -> QueueInfo {
    let mut queue = QueueInfo::default();
    for &index in agents {
        let agent = &state[index];
        if let Some(until) = state.parked_until(index) {
            queue.next_wake = Some(queue.next_wake.map_or(until, |earlier| earlier.min(until)));
        }
        match agent.reason() {
            Some(QueueReason::Slot) => {
                queue.waiting += 1;
                queue.oldest_ms = queue.oldest_ms.max(facts.age(agent.since()));
            }
            Some(QueueReason::Retry) => queue.retrying += 1,
            Some(QueueReason::Children | QueueReason::Ask | QueueReason::Timer | QueueReason::Limit) => {
                queue.suspended += 1
            }
            None => {}
        }
    }
    queue
}

struct Exam<'a> {
    state: &'a TreeState,
    facts: &'a Facts,
    findings: Vec<Finding>,
    found: BTreeMap<Kind, usize>,
}

impl Exam<'_> {
    fn find(&mut self, kind: Kind, agent: Option<Index>, detail: impl Into<String>, remedy: impl Into<String>) {
        let found = self.found.entry(kind).or_default();
        *found += 1;
        if *found <= MOST_OF_A_KIND {
            let agent = agent.map(|agent| self.state[agent].id());
            self.findings.push(Finding { kind, agent, detail: detail.into(), remedy: remedy.into() });
        }
    }

    fn finish(mut self) -> Vec<Finding> {
        for (&kind, &found) in self.found.iter().filter(|&(_, &found)| found > MOST_OF_A_KIND) {
            let detail = format!("and {} more of this kind", found - MOST_OF_A_KIND);
            let remedy = format!("See them all: subagents tree {}", self.state[Index::ROOT].id());
            self.findings.push(Finding { kind, agent: None, detail, remedy });
        }
        self.findings.sort_by_key(|finding| finding.kind);
        self.findings
    }

    fn owner(&mut self) {
        let root = self.state[Index::ROOT].id();
        let check_store =
            format!("Check the store's disk, server and locks, then look again: subagents diagnostics {root}");
        match &self.facts.owner {
            Owner::Here { lag, .. } if *lag >= LAGGING => {
                self.find(
                    Kind::LaggingStore,
                    None,
                    format!("a commit has been waiting for {}", words(millis(*lag))),
                    check_store,
                );
            }
            Owner::Reloading(error) => {
                self.find(Kind::LaggingStore, None, format!("commits are failing: {error}"), check_store)
            }
            Owner::Silent(_) => {
                let detail = "the owner is alive and did not answer through the store: the store is lagging or cannot be \
                              written, or that process is paused";
                self.find(Kind::LaggingStore, None, detail, check_store);
            }
            Owner::Nobody { dead } if !self.state.is_at_rest() => {
                let detail = format!("no process owns this tree; {}", self.rehearse(dead));
                let remedy = format!(
                    "Start the program that opens this root or `subagents resume {root}`, or give the work up: subagents cancel {root}"
                );
                self.find(Kind::NoOwner, None, detail, remedy);
            }
            _ => {}
        }
    }

    /// Runs recovery on a copy of the state, and says what it did.
    fn rehearse(&self, dead: &[WorkerId]) -> String {
        let mut after = self.state.clone();
        let worker = WorkerId::from_bytes([0; 16]);
        let env = Env::at(self.facts.now, worker, &AgentId::generate);
        let recover = Command::Recover { dead: dead.to_vec(), crashed: true, detach_queued: false };
        let _ = decide(&mut after, &mut Waiters::default(), CallId(0), recover, &env, &mut Decision::default());
        let mut plan: BTreeMap<&str, usize> = BTreeMap::new();
        for agent in self.state.indexes().filter(|&agent| self.state[agent].is_working()) {
            let before = &self.state[agent];
            let after = &after[agent];
            let step = match (before.status(), after.status()) {
                (_, Status::Detached) => "detach",
                (_, Status::TimedOut) => "time out",
                (_, Status::Failed) => "fail",
                (_, Status::Cancelled) => "cancel",
                (Status::Running, Status::Queued) => "resume",
                _ if after.is_suspended() || after.status() == Status::Running => "keep",
                _ => "start",
            };
            *plan.entry(step).or_default() += 1;
        }
        let steps: Vec<String> = plan.into_iter().map(|(step, agents)| format!("{step} {agents}")).collect();
        format!("recovery will {}", steps.join(", "))
    }

    fn turn(&mut self, index: Index) -> Option<TurnInfo> {
        let state = self.state;
        let facts = self.facts;
        let agent = &self.state[index];
        let run = agent.runner()?;
        let actor = state.run_id(index).and_then(|run| facts.actors.get(&run));
        let info = TurnInfo {
            id: agent.id(),
            agent: state.profile(index).type_name(),
            name: agent.name().cloned(),
            state: match run.working_since {
                _ if agent.status() != Status::Running => TurnState::Stopping,
                Some(_) => TurnState::Working,
                None => TurnState::Waiting,
            },
            worker: run.worker,
            age_ms: facts.age(run.started),
            deadline_in_ms: state.deadline(index).map(|deadline| millis(deadline.since(facts.now))),
            silent_ms: facts.age(actor.map_or(run.seen, |actor| actor.seen.max(run.seen))),
            activity: agent.activity().cloned(),
            waits_for: state.waits_for(index),
        };

        let id = agent.id();
        let is_ours = facts.worker == Some(run.worker);
        match facts.owner {
            Owner::Reloading(_) if actor.is_some_and(|actor| actor.has_exited) => {
                let detail =
                    "the journal says that it is running, but its runner has returned and the result is not recorded";
                let remedy = format!("Mend the store and keep this process alive, then check: subagents events {id}");
                self.find(Kind::Disagreement, Some(index), detail, remedy);
            }
            Owner::Here { durable, .. }
                if is_ours && run.start <= durable && actor.is_none() && info.state != TurnState::Stopping =>
            {
                let detail = "the journal says that it is running here, and it has no actor";
                self.find(Kind::Disagreement, Some(index), detail, format!("End it: subagents cancel {id}"));
            }
            Owner::Nobody { .. } => {}
            _ if info.state == TurnState::Stopping => {
                let grace = state.limit(index, Limit::GraceMs);
                if facts.age(agent.since()) >= (grace / 2).min(1000) {
                    let detail =
                        format!("its runner has not stopped, and is killed {} after it was asked to", words(grace));
                    self.find(Kind::IgnoredCancel, Some(index), detail, watch_token(id));
                }
            }
            _ if info.state == TurnState::Working && info.silent_ms >= facts.silent_ms => {
                let detail = format!("it has given no sign of life for {}", words(info.silent_ms));
                let remedy =
                    format!("See what it did last with `subagents events {id}`, or end it: subagents cancel {id}");
                self.find(Kind::SilentTurn, Some(index), detail, remedy);
            }
            // It may hang in code beside the wait, and nothing else would ever say so.
            _ if info.state == TurnState::Waiting
                && agent.working_children() == 0
                && info.waits_for.is_none()
                && info.silent_ms >= facts.silent_ms =>
            {
                let deadline = if info.deadline_in_ms.is_none() { ", and no deadline runs" } else { "" };
                let detail = format!(
                    "it has been silent in a wait for {} with no child at work{deadline}",
                    words(info.silent_ms)
                );
                let remedy =
                    format!("Send what it waits for with `subagents send {id} TEXT`, or end it: subagents cancel {id}");
                self.find(Kind::SilentTurn, Some(index), detail, remedy);
            }
            _ => {}
        }
        Some(info)
    }

    /// Runners that the journal has already written off.
    fn leftovers(&mut self, scope: &[Index]) {
        let state = self.state;
        let facts = self.facts;
        for (agent, at) in
            state.killed().filter(|(agent, at)| facts.now.since(*at) < KILL_MEMORY && scope.contains(agent))
        {
            let detail = format!("its runner ignored its cancel, and was killed {} ago", words(facts.age(at)));
            self.find(Kind::IgnoredCancel, Some(agent), detail, watch_token(state[agent].id()));
        }
        for agent in facts.stuck.iter().filter_map(|&id| state.lookup(id)).filter(|agent| scope.contains(agent)) {
            let detail = "the journal says that its runner is gone, but its actor is still stuck in blocking code";
            let remedy = format!(
                "Only restarting the owner frees its thread; move that code to `spawn_blocking`. Find it: subagents events {}",
                state[agent].id()
            );
            self.find(Kind::Disagreement, Some(agent), detail, remedy);
        }
    }

    fn queue(&mut self, parent: Index, turns: &[TurnInfo]) {
        let state = self.state;
        let facts = self.facts;
        let id = self.state[parent].id();
        let Some(seats) = state.seats(Some(parent)).filter(|seats| seats.waiting() > 0) else { return };
        let waiting = || state[parent].working_ones().filter(|&child| state.awaits_slot(child));
        // The queue last moved when a child left it; one that joined it since does not count.
        let moved = state[parent].family().map(|family| family.moved);
        let still_ms = facts.age(waiting().map(|child| state[child].since()).min().max(moved).unwrap_or(facts.now));
        let has_room = (seats.taken as u64) < state.limit(parent, Limit::MaxRunning) && state.has_free_slot();
        let lacks =
            |child: &Index| facts.runners.as_ref().is_some_and(|names| !names.contains(&state.profile(*child).runner));

        if let Some(child) = waiting().find(lacks).filter(|_| has_room && still_ms >= facts.silent_ms.min(1000)) {
            let runner = quote(&state.profile(child).runner);
            let detail = format!(
                "{} of its children wait for a runner that the owner lacks, such as {runner}",
                waiting().filter(lacks).count()
            );
            let remedy =
                format!("Start a process that has that runner, or close them: subagents close {}", state[child].id());
            self.find(Kind::StalledQueue, Some(parent), detail, remedy);
        } else if still_ms >= facts.silent_ms {
            let detail = format!(
                "{} of its children wait for a slot, and none has started for {}",
                seats.waiting(),
                words(still_ms)
            );
            let is_its_own = |turn: &&TurnInfo| state.child_of(parent, turn.id).is_ok();
            let remedy = match turns.iter().max_by_key(|turn| (is_its_own(turn), turn.silent_ms)).filter(|_| !has_room)
            {
                Some(turn) => format!(
                    "Raise `--max-running`, or free the slot of the quietest turn: subagents cancel {}",
                    turn.id
                ),
                None => {
                    format!("Add capacity with `subagents worker`, or see what holds the slots: subagents tree {id}")
                }
            };
            self.find(Kind::StalledQueue, Some(parent), detail, remedy);
        }
    }

    fn location(&mut self, index: Index) {
        let state = self.state;
        let agent = &self.state[index];
        let Some(location) = agent.location() else { return };
        if let Some(Workspace { path, problem: Some(problem), .. }) = &location.workspace {
            self.find(Kind::UnsavedWork, Some(index), problem, format!("Look in its workspace: {path}"));
        }
        let cap = agent.parent().map_or(1, |parent| state.limit(parent, Limit::MaxRunning));
        let has_room =
            state.seats(agent.parent()).is_some_and(|seats| (seats.taken as u64) < cap) && state.has_free_slot();
        let waited_ms = self.facts.age(agent.since());
        if let Some(machine) = location.machine.as_ref().filter(|_| state.awaits_slot(index) && has_room)
            && waited_ms >= self.facts.silent_ms.min(MACHINE_PATIENCE_MS)
        {
            let detail = format!(
                "its files or its session are on the machine {}, and no worker there has taken it for {}",
                quote(machine),
                words(waited_ms)
            );
            let remedy = format!(
                "Start a worker there, or add capacity to it, or give the work up: subagents cancel {}",
                agent.id()
            );
            self.find(Kind::MachineGone, Some(index), detail, remedy);
        }
    }

    fn limits(&mut self, scope: &[Index]) {
        let mut by_gate: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &agent in scope {
            if let Some(WaitsFor::Limit(limit)) = self.state.waits_for(agent) {
                by_gate.entry(limit.gate.clone()).or_default().push(limit);
            }
        }
        let root = self.state[Index::ROOT].id();
        for waits in by_gate.values() {
            let Some(limit) = waits.iter().max_by_key(|limit| limit.until) else { continue };
            let detail = format!(
                "{} has reached a limit, and {} of these agents wait until {}: {}",
                quote(&limit.gate),
                waits.len(),
                limit.until,
                limit.why
            );
            let remedy = format!("Wait, or if the limit has been raised, try now: subagents retry {root}");
            self.find(Kind::UsageLimit, None, detail, remedy);
        }
    }

    fn root(&mut self) {
        let state = self.state;
        let root = self.state[Index::ROOT].id();
        for open in state.asks() {
            let detail = format!("it asks: {}", quote(open.ask.prompt()));
            self.find(
                Kind::OpenAsk,
                state.find(open.agent).ok(),
                detail,
                format!("Answer it: subagents answer {root} {} ANSWER", open.id),
            );
        }
        if state.budget_is_spent() {
            let remedy = format!(
                "Raise it with `subagents resume {root} --budget-usd USD` or `--budget-tokens N`. See where it went: subagents report {root}"
            );
            self.find(Kind::BudgetSpent, None, "no model call can start, and queued agents fail", remedy);
        }
    }
}

fn watch_token(id: AgentId) -> String {
    format!("Have its runner watch `Turn::cancelled`. See where it hung: subagents events {id}")
}

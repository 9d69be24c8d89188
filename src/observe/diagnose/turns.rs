//! Findings about runners: they are silent, they ignore a cancel, or the journal and their actors disagree.

use std::time::Duration;

use super::{
    facts::{Actor, Facts, Owner},
    findings::Findings,
};
use crate::{
    AgentId, Limit, Status,
    lifecycle::{Index, TreeState},
    observe::diagnostics::{FindingKind, TurnInfo, TurnState},
    time::{millis, words},
};

/// A runner that has been asked to stop is a finding after half of its grace period, or after this time if that is less.
const LONGEST_UNREPORTED_STOP_MS: u64 = 1_000;
/// How long a runner that had to be killed is worth mentioning.
const KILL_IS_REPORTED_FOR: Duration = Duration::from_secs(600);

/// Describes the agent's runner, if it has one.
pub(super) fn turn_info(state: &TreeState, facts: &Facts, index: Index) -> Option<TurnInfo> {
    let agent = &state[index];
    let run = agent.runner()?;
    let turn_state = if agent.status() != Status::Running {
        TurnState::Stopping
    } else if run.working_since.is_some() {
        TurnState::Working
    } else {
        TurnState::Waiting
    };
    let last_sign_of_life = match actor_of(state, facts, index) {
        Some(actor) => actor.seen.max(run.seen),
        None => run.seen,
    };
    Some(TurnInfo {
        id: agent.id(),
        agent: state.profile(index).type_name(),
        name: agent.name().cloned(),
        state: turn_state,
        worker: run.worker,
        age_ms: facts.ms_since(run.started),
        deadline_in_ms: state.deadline(index).map(|deadline| millis(deadline.since(facts.now))),
        silent_ms: facts.ms_since(last_sign_of_life),
        activity: agent.activity().cloned(),
        waits_for: state.waits_for(index),
    })
}

fn actor_of<'a>(state: &TreeState, facts: &'a Facts, index: Index) -> Option<&'a Actor> {
    facts.actors.get(&state.run_id(index)?)
}

/// Adds at most one finding about the runner that `turn` describes.
pub(super) fn check_turn(state: &TreeState, facts: &Facts, index: Index, turn: &TurnInfo, findings: &mut Findings) {
    let id = turn.id;
    let agent = &state[index];
    let actor = actor_of(state, facts, index);
    match facts.owner {
        // That the tree has no owner is a finding of its own, and explains all the rest.
        Owner::Nobody { .. } => return,
        Owner::Reloading(_) if actor.is_some_and(|actor| actor.has_exited) => {
            let detail =
                "the journal says that it is running, but its runner has returned and the result is not recorded";
            let remedy = format!("Mend the store and keep this process alive, then check: subagents events {id}");
            findings.add_for_agent(FindingKind::Disagreement, id, detail, remedy);
            return;
        }
        Owner::Here { durable, .. } => {
            // An actor is started only once the record of its start is durable.
            let start_is_durable = agent.runner().is_some_and(|run| run.start <= durable);
            let should_run_here = facts.worker == Some(turn.worker) && turn.state != TurnState::Stopping;
            if should_run_here && start_is_durable && actor.is_none() {
                let detail = "the journal says that it is running here, and it has no actor";
                findings.add_for_agent(FindingKind::Disagreement, id, detail, format!("End it: subagents cancel {id}"));
                return;
            }
        }
        Owner::Reloading(_) | Owner::Silent(_) => {}
    }

    if let Some(stall) = actor.and_then(|actor| actor.stall.as_deref()) {
        let remedy = "Await that call, or make it a step of a plain function, which runs in a thread".to_owned();
        findings.add_for_agent(FindingKind::BlockingCode, id, stall, remedy);
        return;
    }

    let is_silent = turn.silent_ms >= facts.silent_ms;
    match turn.state {
        TurnState::Stopping => {
            let grace_ms = state.limit(index, Limit::GraceMs);
            if facts.ms_since(agent.since()) >= (grace_ms / 2).min(LONGEST_UNREPORTED_STOP_MS) {
                let detail =
                    format!("its runner has not stopped, and is killed {} after it was asked to", words(grace_ms));
                findings.add_for_agent(FindingKind::IgnoredCancel, id, detail, ignored_cancel_remedy(id));
            }
        }
        TurnState::Working => {
            if is_silent {
                let detail = format!("it has given no sign of life for {}", words(turn.silent_ms));
                let remedy =
                    format!("See what it did last with `subagents events {id}`, or end it: subagents cancel {id}");
                findings.add_for_agent(FindingKind::SilentTurn, id, detail, remedy);
            }
        }
        TurnState::Waiting => {
            // The runner may hang in code beside the wait, and nothing else would ever say so.
            if is_silent && agent.working_child_count() == 0 && turn.waits_for.is_none() {
                let silence = words(turn.silent_ms);
                let deadline = if turn.deadline_in_ms.is_none() { ", and no deadline runs" } else { "" };
                let detail = format!("it has been silent in a wait for {silence} with no child at work{deadline}");
                let remedy =
                    format!("Send what it waits for with `subagents send {id} TEXT`, or end it: subagents cancel {id}");
                findings.add_for_agent(FindingKind::SilentTurn, id, detail, remedy);
            }
        }
    }
}

/// Looks at the runners that were killed, which the journal no longer counts as running.
pub(super) fn check_killed_runners(state: &TreeState, facts: &Facts, scope: &[Index], findings: &mut Findings) {
    for (index, killed_at) in state.killed() {
        if facts.now.since(killed_at) < KILL_IS_REPORTED_FOR && scope.contains(&index) {
            let id = state[index].id();
            let detail =
                format!("its runner ignored its cancel, and was killed {} ago", words(facts.ms_since(killed_at)));
            findings.add_for_agent(FindingKind::IgnoredCancel, id, detail, ignored_cancel_remedy(id));
        }
    }
    for &id in &facts.stuck {
        if state.lookup(id).is_some_and(|index| scope.contains(&index)) {
            let detail = "the journal says that its runner is gone, but its actor is still stuck in blocking code";
            let remedy = format!(
                "Only restarting the owner frees its thread; move that code to `spawn_blocking`. Find it: subagents events {id}"
            );
            findings.add_for_agent(FindingKind::Disagreement, id, detail, remedy);
        }
    }
}

fn ignored_cancel_remedy(id: AgentId) -> String {
    format!("Have its runner watch `Turn::cancelled`. See where it hung: subagents events {id}")
}

//! Finding what is stuck, from a tree's state and what its owner knows besides. Each child module has the checks for a
//! few kinds of finding.

mod attention;
mod facts;
mod findings;
mod owner;
mod queues;
mod turns;

use std::time::Duration;

pub(crate) use self::facts::{Actor, DEFAULT_SILENCE, Facts, Owner};
use self::findings::Findings;
use super::diagnostics::{Diagnostics, Finding, SlotInfo};
use crate::{
    AgentId, Limit, Result,
    lifecycle::{Index, TreeState},
    time::millis,
};

/// The diagnostics of `parent` and all below it.
pub(crate) fn diagnose(state: &TreeState, parent: AgentId, facts: &Facts) -> Result<Diagnostics> {
    let top = state.find(parent)?;
    let scope = with_loaded_descendants(state, top);

    let mut findings = Findings::default();
    let mut turns = Vec::new();
    owner::check_owner(state, facts, &mut findings);
    for &agent in &scope {
        if let Some(turn) = turns::turn_info(state, facts, agent) {
            turns::check_turn(state, facts, agent, &turn, &mut findings);
            turns.push(turn);
        }
    }
    turns::check_killed_runners(state, facts, &scope, &mut findings);
    for &agent in &scope {
        // Without an owner that is at work, no queue is expected to move.
        if matches!(facts.owner, Owner::Here { .. }) {
            queues::check_queue(state, facts, agent, &turns, &mut findings);
        }
        queues::check_machine(state, facts, agent, &mut findings);
        attention::check_blocked(state, agent, &mut findings);
        attention::check_workspace(state, agent, &mut findings);
    }
    attention::check_usage_limits(state, &scope, &mut findings);
    attention::check_asks(state, &mut findings);
    attention::check_budget(state, &mut findings);
    let findings = findings.into_sorted(state[Index::ROOT].id());

    let owner = match facts.owner {
        Owner::Here { .. } | Owner::Reloading(_) => facts.worker,
        Owner::Silent(worker) => Some(worker),
        Owner::Nobody { .. } => None,
    };
    let (commit_lag, waiters) = match facts.owner {
        Owner::Here { lag, waiters, .. } => (lag, waiters),
        _ => (Duration::ZERO, 0),
    };
    let family = state[top].family();
    Ok(Diagnostics {
        parent,
        owner,
        live: matches!(facts.owner, Owner::Here { .. } | Owner::Reloading(_)),
        counts: family.map(|family| family.children).unwrap_or_default().counts().collect(),
        descendants: family.map(|family| family.descendants).unwrap_or_default().counts().collect(),
        usage: state[top].usage() + family.map(|family| family.usage).unwrap_or_default(),
        queue: queues::queue_info(state, facts, &scope[1..]),
        waiters,
        slots: slot_info(state, top),
        commit_lag_ms: millis(commit_lag),
        next_timer: state.next_timer(),
        turns,
        next_actions: distinct_remedies(&findings),
        findings,
    })
}

/// `top`, and then its descendants level by level. Nothing can be wrong with an agent that is unloaded, so those are left out.
fn with_loaded_descendants(state: &TreeState, top: Index) -> Vec<Index> {
    let mut agents = vec![top];
    let mut next = 0;
    while let Some(&agent) = agents.get(next) {
        agents.extend(state.loaded_children(agent));
        next += 1;
    }
    agents
}

fn slot_info(state: &TreeState, parent: Index) -> SlotInfo {
    SlotInfo {
        running: state.child_queue(Some(parent)).map_or(0, |queue| queue.slots_taken - queue.slots_lent),
        max_running: state.limit(parent, Limit::MaxRunning),
        tree_running: state.slots_taken(),
        max_tree_running: state.tree_limit(Limit::MaxTreeRunning),
    }
}

fn distinct_remedies(findings: &[Finding]) -> Vec<String> {
    let mut remedies = Vec::new();
    for finding in findings {
        if !remedies.contains(&finding.remedy) {
            remedies.push(finding.remedy.clone());
        }
    }
    remedies
}

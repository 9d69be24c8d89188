//! Findings that are no fault of the runtime's, and that a person may have to act on: asks, blocked leads, the budget, usage
//! limits and unsaved work.

use std::collections::BTreeMap;

use super::findings::Findings;
use crate::{
    WaitsFor,
    lifecycle::{Index, TreeState},
    observe::diagnostics::FindingKind,
    text::quote,
};

pub(super) fn check_workspace(state: &TreeState, index: Index, findings: &mut Findings) {
    let agent = &state[index];
    if let Some(location) = agent.location()
        && let Some(workspace) = &location.workspace
        && let Some(problem) = &workspace.problem
    {
        let remedy = format!("Look in its workspace: {}", workspace.path);
        findings.add_for_agent(FindingKind::UnsavedWork, agent.id(), problem, remedy);
    }
}

pub(super) fn check_blocked(state: &TreeState, index: Index, findings: &mut Findings) {
    if let Some(WaitsFor::Code { why }) = state.waits_for(index) {
        let id = state[index].id();
        let detail = format!("its code does not fit what it has saved: {why}");
        let remedy = format!("Open its root in a program whose code fits, or give the work up: subagents cancel {id}");
        findings.add_for_agent(FindingKind::Blocked, id, detail, remedy);
    }
}

/// Adds one finding for each gate at which agents wait for the end of a limit.
pub(super) fn check_usage_limits(state: &TreeState, scope: &[Index], findings: &mut Findings) {
    let mut waits_by_gate: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &agent in scope {
        if let Some(WaitsFor::Limit(limit)) = state.waits_for(agent) {
            waits_by_gate.entry(limit.gate.clone()).or_default().push(limit);
        }
    }
    let root = state[Index::ROOT].id();
    for waits in waits_by_gate.values() {
        let Some(latest) = waits.iter().max_by_key(|limit| limit.until) else { continue };
        let detail = format!(
            "{} has reached a limit, and {} of these agents wait until {}: {}",
            quote(&latest.gate),
            waits.len(),
            latest.until,
            latest.why
        );
        let remedy = format!("Wait, or if the limit has been raised, try now: subagents retry {root}");
        findings.add_for_tree(FindingKind::UsageLimit, detail, remedy);
    }
}

pub(super) fn check_asks(state: &TreeState, findings: &mut Findings) {
    let root = state[Index::ROOT].id();
    for open in state.asks() {
        let detail = format!("it asks: {}", quote(open.ask.prompt()));
        let remedy = format!("Answer it: subagents answer {root} {} ANSWER", open.id);
        findings.add_for_agent(FindingKind::OpenAsk, open.agent, detail, remedy);
    }
}

pub(super) fn check_budget(state: &TreeState, findings: &mut Findings) {
    if state.budget_is_spent() {
        let root = state[Index::ROOT].id();
        let remedy = format!(
            "Raise it with `subagents resume {root} --budget-usd USD` or `--budget-tokens N`. See where it went: subagents report {root}"
        );
        findings.add_for_tree(FindingKind::BudgetSpent, "no model call can start, and queued agents fail", remedy);
    }
}

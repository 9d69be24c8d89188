//! Findings about agents that wait for a slot and do not get one.

use super::{facts::Facts, findings::Findings};
use crate::{
    Limit, QueueReason,
    lifecycle::{Index, TreeState},
    observe::diagnostics::{FindingKind, QueueInfo, TurnInfo},
    text::quote,
    time::words,
};

/// A worker that has the runner and a free slot takes a turn well within this time.
const MISSING_RUNNER_AFTER_MS: u64 = 1_000;
/// A worker on the right machine that has a free slot takes a turn well within this time.
const MISSING_MACHINE_AFTER_MS: u64 = 5_000;

/// Counts the queued ones among these agents.
pub(super) fn queue_info(state: &TreeState, facts: &Facts, agents: &[Index]) -> QueueInfo {
    let mut queue = QueueInfo::default();
    for &index in agents {
        let agent = &state[index];
        match agent.reason() {
            Some(QueueReason::Slot) => {
                queue.waiting += 1;
                queue.oldest_ms = queue.oldest_ms.max(facts.ms_since(agent.since()));
            }
            Some(QueueReason::Retry) => queue.retrying += 1,
            Some(_) => queue.suspended += 1,
            None => {}
        }
    }
    queue.next_wake = agents.iter().filter_map(|&index| state.parked_until(index)).min();
    queue
}

/// Adds a finding if the queue of the parent's children has stood still for too long.
pub(super) fn check_queue(
    state: &TreeState,
    facts: &Facts,
    parent: Index,
    turns: &[TurnInfo],
    findings: &mut Findings,
) {
    let Some(queue) = state.child_queue(Some(parent)) else { return };
    if queue.waiting() == 0 {
        return;
    }
    let parent_id = state[parent].id();
    let waiting: Vec<Index> = state[parent].working_children().filter(|&child| state.awaits_slot(child)).collect();
    let still_ms = ms_since_queue_moved(state, facts, parent, &waiting);
    let has_room = has_room_below(state, Some(parent));

    let without_runner: Vec<Index> = waiting.into_iter().filter(|&child| lacks_runner(state, facts, child)).collect();
    if let Some(&child) = without_runner.first()
        && has_room
        && still_ms >= facts.silent_ms.min(MISSING_RUNNER_AFTER_MS)
    {
        let runner = quote(&state.profile(child).runner);
        let detail = format!(
            "{} of its children wait for a runner that the owner lacks, such as {runner}",
            without_runner.len()
        );
        let remedy =
            format!("Start a process that has that runner, or close them: subagents close {}", state[child].id());
        findings.add_for_agent(FindingKind::StalledQueue, parent_id, detail, remedy);
        return;
    }

    if still_ms >= facts.silent_ms {
        let detail = format!(
            "{} of its children wait for a slot, and none has started for {}",
            queue.waiting(),
            words(still_ms)
        );
        let remedy = if !has_room && let Some(turn) = quietest_turn(state, parent, turns) {
            format!("Raise `--max-running`, or free the slot of the quietest turn: subagents cancel {}", turn.id)
        } else {
            format!("Add capacity with `subagents worker`, or see what holds the slots: subagents tree {parent_id}")
        };
        findings.add_for_agent(FindingKind::StalledQueue, parent_id, detail, remedy);
    }
}

/// A queue moves when a child leaves it, and not when one joins it. But it has not stood still for longer than its oldest
/// child has waited.
fn ms_since_queue_moved(state: &TreeState, facts: &Facts, parent: Index, waiting: &[Index]) -> u64 {
    let last_child_left = state[parent].family().map(|family| family.last_moved);
    let oldest_child_joined = waiting.iter().map(|&child| state[child].since()).min();
    let still_since = last_child_left.max(oldest_child_joined).unwrap_or(facts.now);
    facts.ms_since(still_since)
}

/// Whether the caps would let another child of `parent` start. `None` stands for the root's own turn.
fn has_room_below(state: &TreeState, parent: Option<Index>) -> bool {
    let Some(queue) = state.child_queue(parent) else { return false };
    let cap = parent.map_or(1, |parent| state.limit(parent, Limit::MaxRunning));
    queue.has_room(cap) && state.has_free_slot()
}

fn lacks_runner(state: &TreeState, facts: &Facts, agent: Index) -> bool {
    facts.runners.as_ref().is_some_and(|runners| !runners.contains(&state.profile(agent).runner))
}

/// The turn that has been silent for longest. The turns of the parent's own children come before all others.
fn quietest_turn<'a>(state: &TreeState, parent: Index, turns: &'a [TurnInfo]) -> Option<&'a TurnInfo> {
    turns.iter().max_by_key(|turn| {
        let is_own_child = state.child_of(parent, turn.id).is_ok();
        (is_own_child, turn.silent_ms)
    })
}

/// Adds a finding if the agent could start, but only on a machine where no worker takes it.
pub(super) fn check_machine(state: &TreeState, facts: &Facts, index: Index, findings: &mut Findings) {
    let agent = &state[index];
    let Some(machine) = agent.location().and_then(|location| location.machine.as_ref()) else { return };
    let could_start = state.awaits_slot(index) && has_room_below(state, agent.parent());
    let waited_ms = facts.ms_since(agent.since());
    if could_start && waited_ms >= facts.silent_ms.min(MISSING_MACHINE_AFTER_MS) {
        let id = agent.id();
        let detail = format!(
            "its files or its session are on the machine {}, and no worker there has taken it for {}",
            quote(machine),
            words(waited_ms)
        );
        let remedy = format!("Start a worker there, or add capacity to it, or give the work up: subagents cancel {id}");
        findings.add_for_agent(FindingKind::MachineGone, id, detail, remedy);
    }
}

//! Findings about the tree's owner: there is none, or its store lags.

use std::{collections::BTreeMap, time::Duration};

use super::{
    facts::{Facts, Owner},
    findings::Findings,
};
use crate::{
    AgentId, Status, Timestamp, WorkerId,
    lifecycle::{CallId, Command, Decision, Env, Index, TreeState, Waiters, decide},
    observe::diagnostics::FindingKind,
    time::{millis, words},
};

/// A commit that has waited this long is a finding.
const LEAST_REPORTED_LAG: Duration = Duration::from_secs(1);

pub(super) fn check_owner(state: &TreeState, facts: &Facts, findings: &mut Findings) {
    let root = state[Index::ROOT].id();
    let mut add_lagging_store = |detail: String| {
        let remedy = format!("Check the store's disk, server and locks, then look again: subagents diagnostics {root}");
        findings.add_for_tree(FindingKind::LaggingStore, detail, remedy);
    };
    match &facts.owner {
        Owner::Here { lag, .. } => {
            if *lag >= LEAST_REPORTED_LAG {
                add_lagging_store(format!("a commit has been waiting for {}", words(millis(*lag))));
            }
        }
        Owner::Reloading(error) => add_lagging_store(format!("commits are failing: {error}")),
        Owner::Silent(_) => {
            let detail = "the owner is alive and did not answer through the store: the store is lagging or cannot be \
                          written, or that process is paused";
            add_lagging_store(detail.into());
        }
        Owner::Nobody { dead } => {
            if !state.is_at_rest() {
                let detail = format!("no process owns this tree; {}", describe_recovery(state, dead, facts.now));
                let remedy = format!(
                    "Start the program that opens this root, or `subagents resume {root}` if agent files describe its agents. To give the work up: subagents cancel {root}"
                );
                findings.add_for_tree(FindingKind::NoOwner, detail, remedy);
            }
        }
    }
}

/// Runs recovery on a copy of the state, and says what became of the agents that had work owed.
fn describe_recovery(state: &TreeState, dead: &[WorkerId], now: Timestamp) -> String {
    let mut recovered = state.clone();
    let any_worker = WorkerId::from_bytes([0; 16]);
    let env = Env::at(now, any_worker, &AgentId::generate);
    let recover = Command::Recover { dead: dead.to_vec(), crashed: true, detach_queued: false };
    let _ = decide(&mut recovered, &mut Waiters::default(), CallId(0), recover, &env, &mut Decision::default());

    let mut agents_by_step: BTreeMap<&str, usize> = BTreeMap::new();
    for index in state.indexes() {
        let before = &state[index];
        if !before.is_working() {
            continue;
        }
        let after = &recovered[index];
        let step = match after.status() {
            Status::Detached => "detach",
            Status::TimedOut => "time out",
            Status::Failed => "fail",
            Status::Cancelled => "cancel",
            Status::Queued if before.status() == Status::Running => "resume",
            Status::Running => "keep",
            _ if after.is_suspended() => "keep",
            _ => "start",
        };
        *agents_by_step.entry(step).or_default() += 1;
    }
    let steps: Vec<String> = agents_by_step.into_iter().map(|(step, agents)| format!("{step} {agents}")).collect();
    format!("recovery will {}", steps.join(", "))
}

//! The decisions of one commit, and how they become a write.

use std::collections::BTreeMap;

use super::{call::RemoteCall, wire::Directive};
use crate::{
    AgentId, Timestamp,
    lifecycle::{CallId, Decision, Effect, TreeState},
    store::{Demand, Lease, Write, row::Row, summary::Summary},
};

/// Decisions that wait for the next commit.
#[derive(Default)]
pub(super) struct OpenBatch {
    pub decision: Decision,
    /// How many turns it starts here.
    pub starts: usize,
    /// It goes to the store even if it has nothing to write.
    pub is_probe: bool,
    pub takes_snapshot: bool,
    /// When its first decision was made. `None` while it is empty.
    pub since: Option<Timestamp>,
}

/// What is left to do here once a write is durable.
pub(super) struct SentBatch {
    pub id: u64,
    /// The tree's position after it.
    pub end: u64,
    pub decided_at: Timestamp,
    pub sent_at: Timestamp,
    pub starts: usize,
    pub has_snapshot: bool,
    pub makes_snapshot_due: bool,
    pub local_effects: Vec<Effect>,
    /// The remote calls whose letters it deletes.
    pub served: Vec<CallId>,
    pub ended_parents: Vec<AgentId>,
}

impl OpenBatch {
    /// Effects for other workers become letters of the write itself, so they happen exactly if it does.
    pub fn seal(
        self,
        id: u64,
        now: Timestamp,
        lease: Lease,
        state: &TreeState,
        remote_calls: &mut BTreeMap<CallId, RemoteCall>,
    ) -> (SentBatch, Write) {
        let Decision { records, mut changed, effects } = self.decision;
        changed.sort_unstable();
        changed.dedup();
        let rows = changed.iter().map(|&agent| Row::of(state, agent)).collect();
        let mut write = Write {
            lease,
            demand: demand(state),
            answered: Vec::new(),
            letters: Vec::new(),
            records,
            rows,
            summary: Summary::of(state),
            snapshot: Vec::new(),
        };
        let mut sent = SentBatch {
            id,
            end: state.position(),
            decided_at: self.since.unwrap_or(now),
            sent_at: now,
            starts: self.starts,
            has_snapshot: false,
            makes_snapshot_due: state.is_snapshot_due(),
            local_effects: Vec::with_capacity(effects.len()),
            served: Vec::new(),
            ended_parents: changed.iter().filter_map(|&agent| state.id_if_parent_at_rest(agent)).collect(),
        };

        for effect in effects {
            let (worker, directive) = match effect {
                Effect::Start(worker, request) if worker != lease.worker => (worker, Directive::Start(request)),
                Effect::Stop(worker, run) if worker != lease.worker => (worker, Directive::Stop(run)),
                Effect::CheckDeadline(worker, run) => (worker, Directive::CheckDeadline(run)),
                Effect::Answer(call, answer) if let Some(remote) = remote_calls.remove(&call) => {
                    write.answered.push(remote.letter);
                    sent.served.push(call);
                    if !remote.wants_answer {
                        continue;
                    }
                    (remote.from, Directive::Answer { token: remote.token, answer })
                }
                local => {
                    sent.local_effects.push(local);
                    continue;
                }
            };
            write.letters.push((worker, directive.encode()));
        }
        (sent, write)
    }
}

fn demand(state: &TreeState) -> Demand {
    Demand {
        position: state.position(),
        updated: state.updated(),
        at_rest: state.is_at_rest(),
        wake_at: if state.needs_owner() { Some(Timestamp::default()) } else { state.next_timer() },
        wanted: state.wanted(),
    }
}

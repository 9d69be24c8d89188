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
    /// How many turns the batch starts in this process.
    pub starts: usize,
    /// A probe goes to the store even if it has nothing to write.
    pub is_probe: bool,
    pub takes_snapshot: bool,
    /// When the batch's first decision was made. This is `None` while the batch is empty.
    pub decided_at: Option<Timestamp>,
}

/// What is left to do here once a write is durable.
pub(super) struct SentBatch {
    pub id: u64,
    /// The tree's position after the write.
    pub end_position: u64,
    pub decided_at: Timestamp,
    pub sent_at: Timestamp,
    pub starts: usize,
    pub has_snapshot: bool,
    pub makes_snapshot_due: bool,
    /// The effects for this process. Those for other workers are letters in the write.
    pub local_effects: Vec<Effect>,
    /// The remote calls whose letters the write deletes.
    pub served: Vec<CallId>,
    /// The agents with children that have come to rest.
    pub ended_parents: Vec<AgentId>,
}

impl OpenBatch {
    pub fn is_empty(&self) -> bool {
        self.decided_at.is_none()
    }

    pub fn has_records(&self) -> bool {
        !self.decision.records.is_empty()
    }

    /// Marks the batch as having something to send.
    pub fn note_decision(&mut self, now: Timestamp) {
        self.decided_at.get_or_insert(now);
    }

    /// Splits the batch into the write for the store, and what is left to do here once that write is durable.
    ///
    /// Effects for other workers become letters in the write itself, so they happen exactly if the write does.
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
            end_position: state.position(),
            decided_at: self.decided_at.unwrap_or(now),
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
    let at_once = Timestamp::default();
    Demand {
        position: state.position(),
        updated: state.updated(),
        at_rest: state.is_at_rest(),
        wake_at: if state.needs_owner() { Some(at_once) } else { state.next_timer() },
        wanted: state.startable_queues(),
    }
}

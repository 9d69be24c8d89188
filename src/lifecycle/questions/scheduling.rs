//! Slots, queues and deadlines.

use crate::{
    Limit, QueueReason, Text, Timestamp, WorkerId,
    lifecycle::state::{ChildQueue, Index, TreeState, host_of_queue, host_queue_name, machine_queue_name},
};

impl TreeState {
    pub(crate) fn awaits_slot(&self, agent: Index) -> bool {
        self[agent].reason == Some(QueueReason::Slot)
    }

    /// How many runners are not blocked in a wait.
    pub(crate) fn slots_taken(&self) -> usize {
        self.slots_taken
    }

    /// Whether the tree is under its own cap.
    pub(crate) fn has_free_slot(&self) -> bool {
        (self.slots_taken as u64) < self.limits.get(Limit::MaxTreeRunning)
    }

    /// Where this parent's children queue. With no parent, that is where the root queues.
    pub(crate) fn child_queue(&self, parent: Option<Index>) -> Option<&ChildQueue> {
        match parent {
            Some(parent) => self[parent].family().map(|family| &family.queue),
            None => Some(&self.root_queue),
        }
    }

    /// How many of this parent's children may run at once. The root has one slot to itself.
    pub(in crate::lifecycle) fn max_running(&self, parent: Option<Index>) -> u64 {
        parent.map_or(1, |parent| self.limit(parent, Limit::MaxRunning))
    }

    /// The name of the queue that the agent waits in.
    pub(crate) fn queue_name(&self, agent: Index) -> Text {
        self.queue_name_under(agent, self[agent].host())
    }

    /// The name of the queue that the agent would wait in as this host's child.
    pub(in crate::lifecycle) fn queue_name_under(&self, agent: Index, host: Option<WorkerId>) -> Text {
        let runner = &self.profile(agent).runner;
        if let Some(host) = host {
            return host_queue_name(runner, host);
        }
        match self[agent].location().and_then(|location| location.machine.as_ref()) {
            Some(machine) => machine_queue_name(runner, machine),
            None => runner.clone(),
        }
    }

    /// The names of the queues from which a turn could start now.
    pub(crate) fn startable_queues(&self) -> Vec<Text> {
        if self.has_free_slot() { self.ready.queue_names().cloned().collect() } else { Vec::new() }
    }

    /// Whether a turn could start now on a worker that serves the queues which pass `can_run`.
    pub(crate) fn can_start(&self, can_run: impl Fn(&str) -> bool) -> bool {
        self.has_free_slot() && self.ready.next(can_run).is_some()
    }

    /// Whether somebody must watch over the tree: a runner exists, or a turn waits for a host that may die.
    pub(crate) fn needs_owner(&self) -> bool {
        self.has_runs() || self.ready.queue_names().any(|name| host_of_queue(name).is_some())
    }

    pub(crate) fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(due, _)| due)
    }

    /// The timeout that the agent's spawn or its spec gives each of its turns.
    pub(in crate::lifecycle) fn timeout_ms(&self, agent: Index) -> Option<u64> {
        let of_spawn = self[agent].extras.as_ref().and_then(|extras| extras.timeout_ms);
        let of_spec = self.spec(agent).and_then(|spec| spec.timeout_ms);
        of_spawn.or(of_spec)
    }

    /// When the agent's turn times out, as things stand.
    pub(crate) fn deadline(&self, agent: Index) -> Option<Timestamp> {
        if self[agent].is_deadline_held() { None } else { self.deadline_if_not_held(agent) }
    }

    pub(in crate::lifecycle) fn deadline_if_not_held(&self, agent: Index) -> Option<Timestamp> {
        let turn = self[agent].open_turn.as_ref()?;
        if turn.deadline.is_some() {
            return turn.deadline;
        }
        // The default deadline runs only while the agent works.
        let working_since = self[agent].run.as_ref()?.working_since?;
        let left_ms = self.limit(agent, Limit::TurnTimeoutMs).saturating_sub(turn.worked_ms);
        Some(working_since.plus(left_ms))
    }

    pub(crate) fn parked_until(&self, agent: Index) -> Option<Timestamp> {
        if self[agent].is_parked() { self[agent].wake_at() } else { None }
    }
}

//! Giving an agent a new status, if the table of statuses allows it.

use super::Applied;
use crate::{
    Status, TurnId,
    lifecycle::{
        events::{Record, StatusChange},
        state::{Agent, Index, TreeState},
    },
};

impl TreeState {
    pub(super) fn change_status(&mut self, index: Index, change: StatusChange<'_>, record: &Record) -> Applied {
        let Some(status) = change.new_status() else { return Ok(()) };
        let agent = self.agent_mut(index);
        if !agent.allows(change, status) {
            return Err(format!("`{}` cannot make a {} agent {status}", record.event.name(), agent.status).into());
        }

        let leaves_its_rest = !agent.is_working() && !status.is_terminal();
        if leaves_its_rest && !matches!(change, StatusChange::Reopens) {
            agent.begin_next_turn();
        }
        if status.is_final()
            && let Some(extras) = &mut agent.extras
        {
            extras.unfinished = None;
        }
        if agent.status == Status::Running {
            agent.forget_unsaved_output();
        }
        // Closing an agent that is at rest leaves its ending, and the id of that ending, as they are.
        if agent.is_working() || status != Status::Closed {
            agent.status_position = record.position;
        }
        agent.status = status;
        agent.reason = change.queue_reason();
        agent.since = record.at;

        // A child's receipts are its runner's, and end with the run. The root's may be its host's.
        if agent.parent.is_some()
            && let Some(family) = &mut agent.family
        {
            family.deliveries.forget_receipts();
        }
        self.end_waits_of_last_status(index);
        Ok(())
    }

    /// Drops what lasts only as long as the agent's status does.
    fn end_waits_of_last_status(&mut self, index: Index) {
        let Some(turn) = &mut self.agent_mut(index).open_turn else { return };
        let Some(details) = &mut turn.details else { return };
        details.is_parked = false;
        details.gate = None;
        details.limit = None;
        details.mismatch = None;
        self.end_waits_in_place(index);
    }
}

impl Agent {
    fn allows(&self, change: StatusChange<'_>, status: Status) -> bool {
        match change {
            StatusChange::Keeps => true,
            // Only an agent's first record creates it.
            StatusChange::Opens | StatusChange::Spawns => self.journal_length == 1,
            StatusChange::Wakes => self.status != Status::Running && !self.status.is_final(),
            StatusChange::Requeues(_) => self.status == Status::Queued,
            StatusChange::Reopens => self.unfinished_turn().is_some(),
            StatusChange::Ends(_) => self.is_working() && status.is_terminal() && self.status.can_become(status),
            StatusChange::Starts | StatusChange::Queues(_) | StatusChange::Closes(_) => self.status.can_become(status),
        }
    }

    fn begin_next_turn(&mut self) {
        self.turn_id = TurnId(self.turn_id.0.saturating_add(1));
        if let Some(extras) = &mut self.extras {
            extras.replaced_by = None;
            extras.check = None;
            extras.unfinished = None;
        }
    }

    /// The runner has run again, and may have changed the work that its earlier output was for.
    fn forget_unsaved_output(&mut self) {
        if let Some(turn) = &mut self.open_turn
            && let Some(details) = &mut turn.details
            && let Some(unsaved) = &mut details.unsaved
        {
            unsaved.output = None;
        }
    }
}

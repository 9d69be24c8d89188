//! Which trace each turn belongs to.

use crate::{
    Text,
    lifecycle::state::{Agent, MessageTrace},
};

impl Agent {
    /// Remembers the trace of a message that has just come.
    pub(super) fn keep_trace(&mut self, message: u64, trace: Option<&Text>) {
        let Some(trace) = trace else { return };
        let oldest_unread = self.unread_message_ids().next().unwrap_or(message);
        let traces = &mut self.extras_mut().traces;
        while traces.pop_front_if(|kept| kept.message < oldest_unread).is_some() {}
        traces.push_back(MessageTrace { message, trace: trace.clone() });
    }

    /// The open turn has just begun with this message, and joins the message's trace.
    pub(super) fn join_trace_of(&mut self, message: u64) {
        let Some(extras) = &mut self.extras else { return };
        let Ok(place) = extras.traces.binary_search_by_key(&message, |kept| kept.message) else { return };
        let trace = extras.traces.remove(place).map(|kept| kept.trace);
        extras.traces.shrink_to(2 * extras.traces.len());
        if let Some(details) = self.turn_details_mut() {
            details.trace = trace;
        }
    }
}

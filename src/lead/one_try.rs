//! One try of a step, from the start of its work until the work is over or is dropped.

use std::sync::Arc;

use super::name::ClaimedName;
use crate::{
    Source, Text, Turn, TurnError, Usage,
    lifecycle::{FailedTry, StepFailure, Verb},
    session::Scope,
};

pub(super) struct OneTry<'a> {
    turn: &'a Turn,
    step: Text,
    /// How many tries of the step came before this one.
    pub number: usize,
    pub scope: Arc<Scope>,
    /// The work has given a value or an error.
    pub is_over: bool,
}

impl<'a> OneTry<'a> {
    pub fn begin(step: &ClaimedName<'a>) -> Self {
        let number = step.so_far.failed_tries;
        let scope = Scope::of_try(step.scope.as_deref(), &step.stored, &step.chosen, number);
        step.turn.live.calls.begin_try();
        Self { turn: step.turn, step: step.stored.clone(), number, scope, is_over: false }
    }

    pub fn used(&self) -> Usage {
        self.scope.step.as_ref().map(|step| *step.used.lock()).unwrap_or_default()
    }

    /// Gives back what the try has read, and gives the record of its failure.
    pub fn give_up(&self, failure: StepFailure) -> FailedTry {
        // The core puts messages back into the inbox. Endings cannot go back there, so the run gives those again itself.
        let mut taken = self.scope.take_reads();
        let notices = taken.messages.extract_if(.., |message| matches!(message.source(), Source::Ending(_))).collect();
        let messages = Vec::from_iter(taken.ids().messages);
        self.turn.live.replay.give_again(notices, taken.endings);
        // The run can forget these waits, since the failure's record closes them and gives back what they took.
        self.turn.live.calls.take_unreached_waits(Some(&self.step));
        let name = self.step.clone();
        FailedTry { name, number: self.number, failure, messages, usage: Usage::default(), ended_by: Vec::new() }
    }
}

/// A try that is dropped at its work has lost a `select!` or a `try_join!`. That is recorded, so that a later run does not
/// begin the work only to drop it again.
impl Drop for OneTry<'_> {
    fn drop(&mut self) {
        let calls = &self.turn.live.calls;
        calls.end_try();
        if !self.is_over {
            let failure = StepFailure { dropped: true, ..TurnError::new("the lead went on without it").to_failure() };
            calls.note_dropped(Verb::SaveFailure(Box::new(self.give_up(failure))));
        }
    }
}
